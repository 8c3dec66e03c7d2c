"""Letting a published run stay as it is while its source cannot be converted."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from runsets.pipeline.outcomes import Draft, Outcome
from runsets.pipeline.results import RunChange
from runsets.store import run_names
from runsets.store.manifest import RunEntry


def kept(
    outcomes: Sequence[Outcome],
    statuses: Collection[str],
    published: Mapping[str, RunEntry],
    draft: Draft,
) -> list[Outcome]:
    """Gives the runs of these statuses, and the runs inside them, their published conversions."""
    stuck = {outcome.name: outcome for outcome in outcomes if outcome.status in statuses}
    if not stuck:
        return list(outcomes)
    by_name = {outcome.name: outcome for outcome in outcomes}
    for name, entry in published.items():
        if name not in draft.may_stay or name in draft.removals:
            continue
        if name in stuck and not stuck[name].entry:
            by_name[name] = _keeping(stuck[name], entry)
        elif name not in by_name:
            around = [stuck[each] for each in run_names.containers(name) if each in stuck]
            if around:
                by_name[name] = _inside(around[0], entry)
    return list(by_name.values())


def _keeping(outcome: Outcome, entry: RunEntry) -> Outcome:
    change = RunChange.UNCHANGED if outcome.status == "waiting" else outcome.change
    return dataclasses.replace(outcome, entry=entry, change=change)


def _inside(whole: Outcome, entry: RunEntry) -> Outcome:
    carried = Outcome.carried(entry)
    if whole.status == "waiting":
        return dataclasses.replace(carried, status="waiting", reason=whole.reason)
    reason = "kept, since its source cannot be read"
    return dataclasses.replace(carried, change=RunChange.CHANGED, reason=reason)
