"""Step 2, plan: which runs are known to be unchanged, and a job for each of the others."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence

from runsets.edits.misses import Pattern
from runsets.errors import DataError, UsageError, abridged
from runsets.executors.jobs import Failure
from runsets.pipeline import carrying
from runsets.pipeline.convert_job import Convert, failed, unchanged
from runsets.pipeline.discover import Discovery
from runsets.pipeline.finding.found import Found
from runsets.pipeline.finding.stamps import Stamps
from runsets.pipeline.outcomes import Binding, Draft
from runsets.pipeline.recipe import Parts, Recipe
from runsets.pipeline.transaction import Context
from runsets.readers.reader import Reader
from runsets.store import layout, run_names
from runsets.store.manifest import RunEntry, Settings, Source
from runsets.user_kinds.user_reader import StandIn


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a build has left to do.

    Attributes:
      draft: With the outcomes that are known without reading a run.
      jobs: One for each other run.
      stamps: What has been confirmed so far.
      matched: The edits' paths that are known to match, since unchanged runs were built with them.
    """

    draft: Draft
    jobs: Sequence[Convert]
    stamps: Stamps
    matched: frozenset[Pattern]


def make_plan(context: Context, found: Discovery, *, reset: bool) -> Plan:
    """Decides from the listings alone. It reads no run and writes nothing."""
    owned = carrying.owned_runs(context, found.settings)
    outcomes = list(owned)
    jobs = []
    vouched = {}
    ruled_out = {}
    unchanged_sources = set()
    changes = [_settings_change(context, found.settings, each) for each in found.settings.sources]
    for run in found.runs:
        digest = found.stamps.content(run)
        if digest:
            vouched[run.name] = [run.stamp, digest]
        recipe = _recipe(context, found, run)
        if isinstance(recipe, Failure):
            outcomes.append(failed(found.recipes.of_source(run.source), run, recipe))
            continue
        entry = context.published.get(run.name)
        if entry and digest and _is_as_published(context, entry, recipe, digest):
            outcomes.append(unchanged(entry, run))
            if entry.examples:
                unchanged_sources.add(run.source)
            continue
        if not entry and digest and _stays_ruled_out(found.settings, run.name, recipe, digest):
            ruled_out[run.name] = found.settings.ruled_out[run.name]
            continue
        job = Convert(
            recipe=recipe,
            found=run,
            data_dir=context.dataset.data_dir,
            digest=digest,
            published=entry,
            settings_change=changes[run.source],
        )
        jobs.append(job)
    recipes = map(found.recipes.of_source, range(len(found.settings.sources)))
    draft = Draft(
        settings=dataclasses.replace(found.settings, ruled_out=ruled_out),
        outcomes=outcomes,
        binding=_binding(context, found, reset),
        may_stay=_may_stay(context, found, {outcome.name for outcome in outcomes if outcome.entry}),
        warnings=found.warnings,
        members={run.name: run.members for run in found.runs if run.members},
        concerns=[*found.concerns, *_missed_inputs(jobs)],
        remarks=found.remarks,
        removals=dict.fromkeys(_newly_excluded(context, found), "excluded"),
        written_last=frozenset(
            name for reader in found.recipes.readers() for name in reader.written_last
        ),
        known_by={recipe.builder: recipe.reader._known_by for recipe in recipes},
    )
    matched = [found.recipes.of_source(number).editing.patterns for number in unchanged_sources]
    return Plan(draft, jobs, found.stamps.confirming(vouched), frozenset().union(*matched))


def _recipe(context: Context, found: Discovery, run: Found) -> Recipe | Failure:
    """Returns a run's recipe, unless the run is bad on its face."""
    entry = context.published.get(run.name)
    if entry and entry.source is None:
        raise UsageError(
            f"The run {run.path} has the name of one that was written from Python, "
            f"{run.name}. Give its source a label, as LABEL=PATH."
        )
    if run.failure:
        return run.failure
    split_error = _split_error(found, run)
    if split_error and not run_names.matcher(found.settings.assign)(run.name):
        return Failure(f"{split_error} `--split` overrides the source's splits.")
    try:
        return found.recipes.of(run)
    except DataError as error:
        return Failure(str(error))


def _split_error(found: Discovery, run: Found) -> str | None:
    """Returns why the split that a run's source gives it cannot be used, if it is needed."""
    if found.settings.split:
        return None
    if run.split is not None and not layout.SPLIT_NAME.fullmatch(run.split):
        return (
            f"its source puts it in the split {run.split!r}, which is not a name that TFDS allows."
        )
    reader = found.recipes.of_source(run.source).reader
    if type(reader)._split_error is Reader._split_error:  # Unpacking every run takes time.
        return None
    return reader._split_error(run.unpack())


def _stays_ruled_out(settings: Settings, name: str, recipe: Recipe, digest: str) -> bool:
    """Returns whether a run is still the one that a rule left out, and that rule still stands."""
    known = settings.ruled_out.get(name)
    if not known or known.rule not in settings.exclude_where:
        return False
    return known.uuid == recipe.identify(name, digest).uuid


def _is_as_published(context: Context, entry: RunEntry, recipe: Recipe, digest: str) -> bool:
    """Returns whether content with this digest, under this recipe, would have the entry's UUID."""
    assert context.previous
    file_format = context.previous.manifest.settings.file_format
    published = (entry.builder, entry.digest, entry.recipe, file_format)
    return published == (recipe.builder, digest, recipe.digest, recipe.file_format)


def _missed_inputs(jobs: Sequence[Convert]) -> list[str]:
    """Returns a concern if a user's builder may be running in the wrong working directory."""
    names = [
        job.found.name
        for job in jobs
        if job.published
        and isinstance(job.recipe.reader, StandIn)
        and job.recipe.reader.may_miss_inputs
        and Parts.parse(job.published.recipe).code != job.recipe.parts.code
    ]
    if not names:
        return []
    return [
        f"convert {abridged(names)} again while the builder's own paths find no file from this "
        "working directory, so that what it computes from them, such as a table of labels, is empty"
    ]


def _settings_change(context: Context, new: Settings, source: Source) -> str | None:
    """Returns the change of settings that makes a source's published runs convert again."""
    if not context.previous:
        return None
    old = context.previous.manifest.settings
    before = next((each for each in old.sources if each.path == source.path), source)
    old_kind, new_kind = before.kind or old.kind, source.kind or new.kind
    if old_kind != new_kind:
        return f"kind changed from {old_kind} to {new_kind}"
    options = _differing(old.options | before.options, new.options | source.options)
    if options:
        return f"option {', '.join(options)} changed"
    edits = _differing(old.edits(), new.edits()) + _differing(before.edits(), source.edits())
    if old.preset != new.preset:
        edits.insert(0, "preset")
    flags = [f"--{name}" for name in dict.fromkeys(edits)]
    return f"{', '.join(flags)} changed" if flags else None


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [name for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name)]


def _binding(context: Context, found: Discovery, reset: bool) -> Binding:
    if reset:
        return Binding.WHILE_COMMONEST
    # A table's columns may have changed, so a recipe that has a row is never among these.
    current = {found.recipes.of_source(n).digest for n in range(len(found.settings.sources))}
    read_as_before = any(run.recipe in current for run in context.published.values())
    return Binding.ALWAYS if read_as_before else Binding.WHILE_A_RUN_HAS_THEM


def _may_stay(context: Context, found: Discovery, settled: set[str]) -> frozenset[str]:
    """Returns the published runs, but for the settled, that were converted as they would be now."""
    unsettled = {name: run for name, run in context.published.items() if name not in settled}
    if not unsettled:
        return frozenset()
    by_name = {run.name: run for run in found.runs}
    names = []
    for name, entry in unsettled.items():
        # A file that failed as a whole stands for the runs in it.
        place = next(
            (by_name[each] for each in run_names.containers(name) if each in by_name), None
        )
        with contextlib.suppress(DataError):
            if place and found.recipes.of(place._replace(name=name)).digest == entry.recipe:
                names.append(name)
    return frozenset(names)


def _newly_excluded(context: Context, found: Discovery) -> list[str]:
    """Returns the published runs that are excluded now, by their own name or by their file's."""
    if not found.settings.exclude:
        return []
    is_excluded = run_names.matcher(found.settings.exclude)
    return [
        name
        for name in context.published
        if is_excluded(name) or not found.excluded.isdisjoint(run_names.containers(name))
    ]
