"""Carrying the latest snapshot's runs into the next, without reading any source."""

import dataclasses

from runsets.pipeline.check import check
from runsets.pipeline.outcomes import Draft, Outcome
from runsets.pipeline.results import RunChange
from runsets.pipeline.transaction import Context
from runsets.store import run_names
from runsets.store.manifest import Settings


def settings(context: Context) -> Settings:
    """Returns the inherited settings, or the latest snapshot's own if those do not describe it.

    They do not once a later snapshot has been removed, and only a build can apply them again.
    """
    inherited, previous = context.state.settings, context.previous
    if not previous or context.state.highest_version == previous.manifest.version:
        return inherited
    own = previous.manifest.settings
    differ = (
        own.conversion() != inherited.conversion()
        or any(map(run_names.matcher(inherited.exclude), context.published))
        or check(context, Draft(inherited, all_runs(context, inherited))).changes_anything
    )
    return dataclasses.replace(own, sources=inherited.sources) if differ else inherited


def all_runs(context: Context, chosen: Settings) -> list[Outcome]:
    """Returns the published runs as they are, and those that were left out."""
    published = [Outcome.carried(run) for run in context.published.values()]
    return published + left_out(context, chosen)


def left_out(context: Context, chosen: Settings) -> list[Outcome]:
    """Returns the runs that the latest snapshot skipped, so that the next records them too."""
    if not context.previous or chosen.on_error != "skip":
        return []
    is_excluded = run_names.matcher(chosen.exclude)
    return [
        Outcome(name, builder="", status="failed", change=RunChange.CHANGED, reason=reason)
        for name, reason in context.previous.manifest.left_out.items()
        if not is_excluded(name)
    ]


def owned_runs(context: Context, chosen: Settings) -> list[Outcome]:
    """Returns the published runs that have no source. Only --exclude removes such a run."""
    is_excluded = run_names.matcher(chosen.exclude)
    return [
        Outcome.carried(run)
        for run in context.published.values()
        if run.source is None and not is_excluded(run.name)
    ]


def owned_draft(context: Context, chosen: Settings) -> Draft:
    """Returns the draft of a dataset that has no sources."""
    excluded = filter(run_names.matcher(chosen.exclude), context.published)
    outcomes = left_out(context, chosen) + owned_runs(context, chosen)
    return Draft(chosen, outcomes, removals=dict.fromkeys(excluded, "excluded"))
