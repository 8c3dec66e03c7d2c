"""Step 4, check: which runs go in, in which splits, and whether that may be published."""

import dataclasses
from collections.abc import Mapping, Sequence

from runsets import quoting
from runsets.edits.vla import rules as vla_rules
from runsets.errors import abridged, count
from runsets.pipeline import source_info, transaction
from runsets.pipeline.built_sources import versions
from runsets.pipeline.checks import (
    agreement,
    episode_advice,
    last_good,
    moved_examples,
    moves,
    safeguards,
    split_rules,
    splits,
)
from runsets.pipeline.outcomes import Draft, Outcome
from runsets.pipeline.settings import SETTINGS, Republishes
from runsets.pipeline.transaction import Context
from runsets.pipeline.verdict import Verdict
from runsets.store import layout, run_names
from runsets.store.manifest import Manifest, RunEntry, Settings

_MOST_NAMED_RUNS = 3


def check(context: Context, draft: Draft) -> Verdict:
    """Returns the draft with its features settled and its splits chosen. It stores only columns."""
    outcomes = sorted(draft.outcomes, key=lambda outcome: layout.sort_key(outcome.name))
    with transaction.reading_the_cache(context, outcomes):
        agreed = agreement.settle(context, outcomes, draft)
    outcomes = [agreed.failed.get(outcome.name, outcome) for outcome in outcomes]
    features = agreed.features
    errors = [agreed.error] if agreed.error else []
    errors += _errors_for_failed_runs(context, outcomes, draft.settings)
    if draft.may_stay and context.previous and (agreed.as_published or not features):
        staying = ("waiting",) if errors else ("waiting", "failed")
        outcomes = last_good.kept(outcomes, staying, context.published, draft)
        if any(outcome.is_carried for outcome in outcomes):
            features = context.previous.manifest.features

    with transaction.reading_the_cache(context, outcomes):
        ruling = split_rules.apply(context, draft.settings, outcomes, features)
    outcomes = list(ruling.outcomes)
    runs = [outcome.entry for outcome in outcomes if outcome.entry]
    assignment = splits.assign(runs, draft.settings, context.published, ruling.groups)
    outcomes = [_placed(outcome, assignment.splits) for outcome in outcomes]
    entries = {outcome.name: outcome.entry for outcome in outcomes if outcome.entry}
    warnings = list(draft.warnings)
    if not errors:
        warnings += [*ruling.warnings, *assignment.warnings]
        warnings += episode_advice.warnings(features, draft.settings)
        if draft.settings.preset:
            warnings += vla_rules.split_warnings({run.split for run in entries.values()})
        if not any(run.examples for run in runs):
            errors.append(_why_empty(ruling))
    warnings += safeguards.copies(list(entries.values()))

    is_known = not any(outcome.awaits_conversion for outcome in outcomes)
    keys = source_info.check_keys(ruling.settings, features if is_known else {})
    warnings += keys.warnings
    errors += keys.errors

    settings = dataclasses.replace(keys.settings, pins=assignment.pins)
    left_out = {
        outcome.name: outcome.reason
        for outcome in outcomes
        if outcome.status == "failed" and not outcome.entry
    }
    moved = moves.follow(context, entries, draft)
    if not errors:
        traded = moved_examples.find(context, outcomes, [*moved.certain, *moved.possible])
        moved = dataclasses.replace(moved, certain=[*traded, *moved.certain])
    concerns = safeguards.concerns(moved, len(context.published))
    concerns += versions.concerns(context.published, entries, settings)
    old = context.previous.manifest if context.previous else None
    is_forced = draft.force or context.reshuffles
    return Verdict(
        settings=settings,
        features=features,
        outcomes=outcomes,
        removals={**draft.removals, **ruling.removals},
        left_out=left_out,
        changes_anything=is_forced or not old or _differs(old, settings, entries, left_out),
        errors=errors,
        concerns=[*concerns, *draft.concerns],
        moves=moved,
        warnings=warnings,
        remarks=draft.remarks,
        is_provisional=ruling.is_provisional,
        is_forced=is_forced,
    )


def _errors_for_failed_runs(
    context: Context, outcomes: Sequence[Outcome], settings: Settings
) -> list[str]:
    failed = [outcome.name for outcome in outcomes if outcome.status == "failed"]
    if not failed:
        return []
    if settings.on_error == "fail":
        return [_advice(failed)]
    if all(outcome.status in ("failed", "waiting") for outcome in outcomes):
        why = "nothing was published" if context.previous else "a dataset cannot be empty"
        return [f"Every run that was read failed, and {why}."]
    return []


def _why_empty(ruling: split_rules.Ruling) -> str:
    if ruling.removals or ruling.settings.ruled_out:
        return "--exclude-where leaves out every run, and a dataset cannot be empty."
    outcomes = ruling.outcomes
    waiting = [f"{each.name} ({each.reason})" for each in outcomes if each.status == "waiting"]
    if waiting:
        return f"No run is ready, so there is nothing to publish yet: {abridged(waiting, 3)}."
    return "No run gave any example, and a dataset cannot be empty."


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
    globs = map(quoting.literal, failed) if len(failed) <= _MOST_NAMED_RUNS else ["GLOB"]
    excludes = " ".join(quoting.command("--exclude", glob) for glob in globs)
    return (
        f"{count(len(failed), 'run')} failed, so nothing was published. Fix {them} and build "
        f"again (the good runs are cached), or leave {them} out with `--on-error skip` or "
        f"`{excludes}`."
    )
