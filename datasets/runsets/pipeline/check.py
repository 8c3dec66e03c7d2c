"""Step 4, check: which runs go in, in which splits, and whether that may be published."""

import dataclasses
import shlex
from collections.abc import Mapping, Sequence

from runsets.edits.vla import rules as vla_rules
from runsets.errors import count
from runsets.pipeline import source_info, transaction
from runsets.pipeline.checks import agreement, safeguards, splits
from runsets.pipeline.outcomes import Draft, Outcome
from runsets.pipeline.results import RunChange
from runsets.pipeline.settings import SETTINGS, Republishes
from runsets.pipeline.transaction import Context
from runsets.pipeline.verdict import Verdict
from runsets.store import layout, run_names
from runsets.store.manifest import Manifest, RunEntry, Settings

_MOST_NAMED_RUNS = 3


def check(context: Context, draft: Draft) -> Verdict:
    """Returns the draft with its features settled and its splits chosen. It writes nothing."""
    outcomes = sorted(draft.outcomes, key=lambda outcome: layout.sort_key(outcome.name))
    with transaction.reading_the_cache(context, outcomes):
        agreed = agreement.settle(context, outcomes, draft.binding)
    outcomes = [agreed.failed.get(outcome.name, outcome) for outcome in outcomes]
    features = agreed.features
    errors = [agreed.error] if agreed.error else []

    failed = [outcome.name for outcome in outcomes if outcome.status == "failed"]
    if failed and draft.settings.on_error == "fail":
        errors.append(_advice(failed))
    elif failed and context.previous and features in ({}, context.previous.manifest.features):
        last_good = {n: run for n, run in context.published.items() if n in draft.may_stay}
        if last_good:
            features = context.previous.manifest.features
            outcomes = _with_last_good(outcomes, last_good, draft.removals)

    runs = [outcome.entry for outcome in outcomes if outcome.entry]
    assignment = splits.assign(runs, draft.settings, context.published)
    outcomes = [_placed(outcome, assignment.splits) for outcome in outcomes]
    entries = {outcome.name: outcome.entry for outcome in outcomes if outcome.entry}
    warnings = list(draft.warnings)
    if not errors:
        warnings += assignment.warnings
        if draft.settings.preset:
            warnings += vla_rules.split_warnings({run.split for run in entries.values()})
        if not any(run.examples for run in runs):
            errors.append("No run gave any example, and a dataset cannot be empty.")
    warnings += safeguards.copies(list(entries.values()))

    is_known = not any(outcome.awaits_conversion for outcome in outcomes)
    keys = source_info.check_keys(draft.settings, features if is_known else {})
    warnings += keys.warnings
    errors += keys.errors

    settings = dataclasses.replace(keys.settings, pins=assignment.pins)
    left_out = {outcome.name: outcome.reason for outcome in outcomes if not outcome.entry}
    old = context.previous.manifest if context.previous else None
    return Verdict(
        settings=settings,
        features=features,
        outcomes=outcomes,
        removals=draft.removals,
        left_out=left_out,
        changes_anything=draft.force or not old or _differs(old, settings, entries, left_out),
        errors=errors,
        concerns=safeguards.concerns(context.published, entries),
        warnings=warnings,
    )


def _with_last_good(
    outcomes: Sequence[Outcome], last_good: Mapping[str, RunEntry], removals: Mapping[str, str]
) -> list[Outcome]:
    """Lets each failed run, and each run in a failed file, keep its published conversion."""
    failed = {outcome.name for outcome in outcomes if outcome.status == "failed"}
    kept = []
    for outcome in outcomes:
        if outcome.name in failed and not outcome.entry:
            outcome = dataclasses.replace(outcome, entry=last_good.get(outcome.name))
        kept.append(outcome)
    accounted_for = {outcome.name for outcome in outcomes} | removals.keys()
    reason = "kept, since its source cannot be read"
    for name, entry in last_good.items():
        if name not in accounted_for and not failed.isdisjoint(run_names.containers(name)):
            carried = Outcome.carried(entry)
            kept.append(dataclasses.replace(carried, change=RunChange.CHANGED, reason=reason))
    return kept


def _placed(outcome: Outcome, split_of: Mapping[str, str]) -> Outcome:
    entry = outcome.entry
    if not entry or entry.split == split_of[entry.name]:
        return outcome
    placed = dataclasses.replace(entry, split=split_of[entry.name])
    return dataclasses.replace(outcome, entry=placed)


def _differs(
    old: Manifest, settings: Settings, entries: Mapping[str, RunEntry], left_out: Mapping[str, str]
) -> bool:
    """Returns whether a new snapshot would differ from the old in more than its settings."""
    before = {run.name: (run.uuid, run.split) for run in old.runs}
    after = {run.name: (run.uuid, run.split) for run in entries.values()}
    if before != after:
        return True
    if any(getattr(old.settings, name) != getattr(settings, name) for name in _shaping(settings)):
        return True
    newly_left_out = left_out.keys() - old.left_out.keys()
    if not newly_left_out:
        return False
    # A file or store that failed as a whole keeps its runs, so nothing of it is left out.
    kept = {name for run in entries for name in run_names.containers(run)}
    return not newly_left_out <= kept


def _shaping(settings: Settings) -> list[str]:
    """Returns the names of the settings that shape a snapshot's files."""
    applying = {Republishes.ALWAYS}
    if settings.layout == "pack":
        applying.add(Republishes.WHEN_PACKED)
    declared = [name for name, setting in SETTINGS.items() if setting.republishes in applying]
    return [*declared, "description", "metadata", "about"]


def _advice(failed: Sequence[str]) -> str:
    them = "it" if len(failed) == 1 else "them"
    globs = map(shlex.quote, failed) if len(failed) <= _MOST_NAMED_RUNS else ["GLOB"]
    excludes = " ".join(f"--exclude {glob}" for glob in globs)
    return (
        f"{count(len(failed), 'run')} failed, so nothing was published. Fix {them} and build "
        f"again (the good runs are cached), or leave {them} out with `--on-error skip` or "
        f"`{excludes}`."
    )
