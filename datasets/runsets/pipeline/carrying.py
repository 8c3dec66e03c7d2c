"""Carrying the latest snapshot into the next, for changes that read no source."""

import dataclasses

from runsets.pipeline.draft import Context, Draft, Outcome
from runsets.pipeline.review import Review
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
        (own.kind, own.options) != (inherited.kind, inherited.options)
        or any(map(run_names.matcher(inherited.exclude), context.published))
        or Review(context, draft(context, inherited)).changes_anything
    )
    return dataclasses.replace(own, sources=inherited.sources) if differ else inherited


def draft(context: Context, chosen: Settings, but: str | None = None) -> Draft:
    """Returns a draft of the published runs as they are, and of those that were left out."""
    outcomes = [*map(Outcome.carried, context.published.values()), *left_out(context, chosen)]
    return Draft(chosen, [outcome for outcome in outcomes if outcome.name != but])


def left_out(context: Context, chosen: Settings) -> list[Outcome]:
    """Returns the runs that the latest snapshot skipped, so that the next records them too."""
    if not context.previous or chosen.on_error != "skip":
        return []
    excluded, reasons = run_names.matcher(chosen.exclude), context.previous.manifest.left_out
    return [Outcome(name, "", "failed", why) for name, why in reasons.items() if not excluded(name)]
