"""Joining runs whose tensors differ only in their encoding, by storing built datasets anew.

The choice is kept in the settings, so that a run's recipe still follows from those alone.
"""

import dataclasses
from collections.abc import Mapping, Sequence

from runsets import schema
from runsets.edits.code.names import Code
from runsets.pipeline import transaction
from runsets.pipeline.built_sources.choosing import BUILDER
from runsets.pipeline.checks import feature_groups
from runsets.pipeline.checks.feature_groups import FeatureGroup
from runsets.pipeline.convert import convert
from runsets.pipeline.discover import discover
from runsets.pipeline.outcomes import Binding, Draft
from runsets.pipeline.plan import make_plan
from runsets.pipeline.transaction import Context


def unified(context: Context, draft: Draft, code: Code) -> Draft:
    """Returns the draft, with the runs of built datasets in the encodings of the others."""
    if not any(outcome.builder == BUILDER for outcome in draft.outcomes):
        return draft
    with transaction.reading_the_cache(context, draft.outcomes):
        groups = feature_groups.group(context, draft.outcomes)
    if context.previous and all(group.digest for group in groups):
        groups.append(FeatureGroup(None, context.previous.manifest.features, []))
    changes = _changes(groups) if len(groups) > 1 else {}
    if not changes:
        return draft
    known = draft.settings.encodings
    encodings = known | {name: known.get(name, {}) | new for name, new in changes.items()}
    settings = dataclasses.replace(draft.settings, encodings=encodings)
    plan = make_plan(context, discover(context, settings, code), reset=False)
    plan = dataclasses.replace(plan, jobs=[job for job in plan.jobs if job.found.name in changes])
    again = convert(context, plan, dry_run=context.dry_run)
    fresh = {outcome.name: outcome for outcome in again.outcomes if outcome.name in changes}
    # The published features may be among those that have just been left behind.
    binding = Binding.WHILE_A_RUN_HAS_THEM if draft.binding is Binding.ALWAYS else draft.binding
    outcomes = [fresh.get(outcome.name, outcome) for outcome in draft.outcomes]
    return dataclasses.replace(draft, settings=settings, outcomes=outcomes, binding=binding)


def _changes(groups: Sequence[FeatureGroup]) -> dict[str, dict[str, str]]:
    """Returns the new encoding of tensors by path, for each run that needs any."""
    from runsets.codecs.leaves.registry import codec_for  # It imports NumPy.

    alike = _commonest_but_for_encodings(groups)
    tensors = [_tensors(group.features) for group in alike]
    wanted = {}
    for path, field in _tensors(max(alike, key=_standing).features).items():
        if any(path in each and each[path].leaf != field.leaf for each in tensors):
            # TFDS's own float64 lists would round what the others hold.
            exact = codec_for(field.leaf).exact(in_sequence=bool(field.lengths))
            wanted[path] = codec_for(exact).tensor_encoding
    changes = {}
    for group, fields in zip(alike, tensors, strict=True):
        own = {
            path: str(encoding)
            for path, encoding in wanted.items()
            if path in fields and codec_for(fields[path].leaf).tensor_encoding != encoding
        }
        changes.update({run.name: own for run in group.runs if own and run.builder == BUILDER})
    return changes


def _commonest_but_for_encodings(groups: Sequence[FeatureGroup]) -> list[FeatureGroup]:
    from runsets.features.rewriting import without_encodings  # It imports NumPy.

    families: list[tuple[schema.Features, list[FeatureGroup]]] = []
    for group in groups:
        bare = without_encodings(group.features)
        family = next((each for own, each in families if not schema.differences(own, bare)), None)
        if family is None:
            families.append((bare, [group]))
        else:
            family.append(group)
    return max((each for _, each in families), key=lambda each: sum(len(g.runs) for g in each))


def _standing(group: FeatureGroup) -> tuple[bool, bool, int, str]:
    """Runs of other kinds set the encodings; else the published features; else the commonest."""
    is_fixed = any(run.builder != BUILDER for run in group.runs)
    return is_fixed, group.digest is None, len(group.runs), group.digest or ""


def _tensors(features: schema.Features) -> Mapping[str, schema.Field]:
    return {
        path: field
        for path, field in schema.fields(features).items()
        if isinstance(field.leaf, schema.Tensor) and not field.optional
    }
