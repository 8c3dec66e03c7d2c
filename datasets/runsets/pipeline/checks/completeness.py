"""Telling runs that lack features because they lack files from those that are complete."""

from collections.abc import Sequence

from runsets import schema
from runsets.errors import abridged
from runsets.pipeline.checks.feature_groups import FeatureGroup
from runsets.pipeline.convert_job import parts_of
from runsets.pipeline.transaction import Context
from runsets.store import layout
from runsets.store.manifest import RunEntry


def finished(
    context: Context, groups: Sequence[FeatureGroup], written_last: frozenset[str]
) -> list[FeatureGroup]:
    """Returns the groups but for those whose runs another group shows to be unfinished."""
    if len(groups) == 1:
        return list(groups)
    # Features follow from files, so one run speaks for its group.
    samples = {group: _sample(context, group) for group in groups}
    names = {group: _file_names(context, run) for group, run in samples.items()}

    def is_behind(group: FeatureGroup, other: FeatureGroup) -> bool:
        own, theirs = names[group], names[other]
        if not own or not other.runs or samples[group].builder != samples[other].builder:
            return False
        if own & written_last < theirs & written_last:
            return True
        # Else an odd run with a file too many would put all the others in the wrong.
        if len(other.runs) < len(group.runs) or not own < theirs or not _only_lacks(group, other):
            return False
        was_published = context.previous is not None and group is groups[0]
        return not was_published or any(run.name in context.published for run in other.runs)

    return [group for group in groups if not any(is_behind(group, other) for other in groups)]


def problems(context: Context, group: FeatureGroup, reference: FeatureGroup) -> dict[str, str]:
    """Returns the problem of each run that lacks features since it lacks files, by name.

    The absent files are the cause, and what a user can mend.
    """
    lacking = _only_lacks(group, reference)
    if not lacking or not reference.runs:
        return {}
    complete = _sample(context, reference)
    usual = _file_names(context, complete)
    found = {}
    for run in group.runs:
        assert run.entry
        own = _file_names(context, run.entry)
        if own and own < usual:
            found[run.name] = (
                f"failed: {abridged(sorted(usual - own), 3)}: missing, unlike in run "
                f"{complete.name}, so it lacks {abridged(lacking)}. "
                "Let the run finish, or make it again."
            )
    return found


def _sample(context: Context, group: FeatureGroup) -> RunEntry:
    """Returns a run that has the group's features or, if they are only published, had them."""
    runs = [run.entry for run in group.runs if run.entry]
    if not runs:
        runs = [run for run in context.published.values() if run.examples]
    return min(runs, key=lambda run: layout.sort_key(run.name))


def _only_lacks(found: FeatureGroup, expected: FeatureGroup) -> list[str]:
    """Returns the top-level features that a group lacks; none if what it has differs too."""
    absent = schema.fields(expected.features).keys() - schema.fields(found.features).keys()
    if len(schema.differences(found.features, expected.features)) > len(absent):
        return []
    return sorted(expected.features.keys() - found.features.keys())


def _file_names(context: Context, run: RunEntry) -> set[str]:
    return set(parts_of(run, context.dataset.data_dir))
