"""Checking that all runs have the same features, and failing the odd ones."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from runsets import schema
from runsets.errors import abridged
from runsets.pipeline.checks import completeness, feature_groups, remedies
from runsets.pipeline.checks.feature_groups import FeatureGroup
from runsets.pipeline.outcomes import Binding, Draft, Outcome
from runsets.pipeline.transaction import Context
from runsets.store import layout
from runsets.store.manifest import Settings

_MOST_LINES = 8


@dataclasses.dataclass(frozen=True)
class Agreement:
    """The dataset's features, or why leaving runs out cannot settle them.

    Attributes:
      features: As a manifest stores them; empty if no run has an example, or with `error`.
      failed: The new outcome of each run that has other features, by name.
      as_published: Whether they are the published ones, descriptions aside.
    """

    features: dict[str, Any]
    failed: dict[str, Outcome]
    error: str | None = None
    as_published: bool = False


def settle(context: Context, outcomes: Sequence[Outcome], draft: Draft) -> Agreement:
    """Holds the runs to the published features if those bind, else to the commonest.

    The features of unfinished runs are neither, however many have them.
    """
    settings = draft.settings
    groups = _distinct_groups(context, outcomes)
    finished = completeness.finished(context, groups, draft.written_last)
    if context.previous and groups[0] in finished and _binds(draft.binding, groups[0], finished):
        # With nothing left of the published features, the change is likelier meant than not.
        advice = "" if groups[0].runs else "\nIf the change is meant, build with --reset-features."
        return _enforce(context, groups[0], groups[1:], "the published features", advice, settings)
    ranked = sorted((group for group in finished if group.runs), key=lambda group: -len(group.runs))
    if not ranked:
        return Agreement({}, {})
    if len(ranked) > 1 and len(ranked[0].runs) == len(ranked[1].runs):
        return Agreement({}, {}, _tie(ranked[0], ranked[1], settings))
    others = [group for group in groups if group.runs and group is not ranked[0]]
    what = "most runs" if len(finished) == len(groups) else "the finished runs"
    return _enforce(context, ranked[0], others, f"the features of {what}", "", settings)


def _distinct_groups(context: Context, outcomes: Sequence[Outcome]) -> list[FeatureGroup]:
    """Joins the groups that differ only in descriptions. The published features come first."""
    distinct = []
    if context.previous:
        distinct.append(FeatureGroup(None, context.previous.manifest.features, []))
    for group in feature_groups.group(context, outcomes):
        same = next((other for other in distinct if _alike(group, other)), None)
        if same:
            same.runs.extend(group.runs)
        else:
            distinct.append(group)
    return distinct


def _alike(a: FeatureGroup, b: FeatureGroup) -> bool:
    return a.stored == b.stored or not schema.differences(a.features, b.features)


def _binds(binding: Binding, published: FeatureGroup, groups: Sequence[FeatureGroup]) -> bool:
    if binding is Binding.WHILE_COMMONEST:
        return all(len(published.runs) >= len(group.runs) for group in groups)
    if published.runs:
        return True
    is_same = any(_only_compresses(group, published) for group in groups if group.runs)
    return binding is Binding.ALWAYS and not is_same


def _only_compresses(found: FeatureGroup, published: FeatureGroup) -> bool:
    """Returns whether the two differ only in pictures that an earlier release stored raw."""
    new, old = schema.fields(found.features), schema.fields(published.features)
    if new.keys() != old.keys():
        return False
    for difference in schema.compare(found.features, published.features):
        before, after = old.get(difference.path), new.get(difference.path)
        if not before or not after or not isinstance(before.leaf, schema.Tensor):
            return False
        if before.leaf.dtype not in ("uint8", "uint16"):
            return False
        if (before.shape, before.leaf.dtype) != (after.shape, after.leaf.dtype):
            return False
    return True


def _enforce(
    context: Context,
    reference: FeatureGroup,
    others: Sequence[FeatureGroup],
    what: str,
    advice: str,
    settings: Settings,
) -> Agreement:
    """Fails the runs of the other groups. `what` names the reference's features."""
    failed: dict[str, Outcome] = {}
    for group in others:
        lines = _lines(group, reference)
        written = [run for run in group.runs if run.source is None and run.is_carried]
        if written:
            error = (
                f"The runs {_names(written)} were written from Python and cannot be converted "
                f"again, but do not match {what}:\n{lines}\nKeep the settings, or --exclude them."
            )
            return Agreement({}, failed, error)
        remedy = remedies.advice(group.features, reference.features, settings)
        incomplete = completeness.problems(context, group, reference)
        for run in group.runs:
            problem = incomplete.get(run.name, f"does not match {what}:\n{lines}{advice}")
            failed[run.name] = Outcome.failed(run.name, run.builder, run.source, problem + remedy)
    as_published = reference.digest is None
    if as_published and reference.runs and all(run.receipt for run in reference.runs):
        # No run is left of those that declared the published descriptions and image formats.
        (reference,) = feature_groups.group(context, reference.runs[:1])
    return Agreement(reference.stored, failed, as_published=as_published)


def _names(runs: Sequence[Outcome]) -> str:
    return abridged(sorted((run.name for run in runs), key=layout.sort_key))


def _tie(a: FeatureGroup, b: FeatureGroup, settings: Settings) -> str:
    lines = _lines(a, b) + remedies.advice(a.features, b.features, settings)
    return (
        "The runs have differing features, and neither side is commoner. "
        f"Found in {_names(a.runs)}, against expected from {_names(b.runs)}:\n{lines}\n"
        "Leave one side out with `--exclude GLOB`, or build two datasets."
    )


def _lines(found: FeatureGroup, expected: FeatureGroup) -> str:
    """Returns the differences between two groups' features, indented and cut short."""
    ours, theirs = dict(found.features), dict(expected.features)
    differences = []
    # A group of fields that one side lacks altogether takes one line.
    for key in sorted(ours.keys() ^ theirs.keys()):
        side = ours if key in ours else theirs
        size = len(schema.fields({key: side[key]}))
        if size > 1:
            del side[key]
            if side is ours:
                differences.append(schema.Difference(key, f"{size} fields", None))
            else:
                differences.append(schema.Difference(key, None, f"{size} fields"))
    differences += schema.compare(ours, theirs)
    if len(differences) <= _MOST_LINES:
        return "\n".join(f"  {each}" for each in differences)
    # Layers and sizes tell more than the many small fields that follow from them.
    differences.sort(key=lambda each: "/" in each.path)
    rest = abridged((each.path for each in differences[_MOST_LINES:]), 6)
    return "\n".join(f"  {each}" for each in [*differences[:_MOST_LINES], f"and also {rest}"])
