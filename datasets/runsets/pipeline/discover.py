"""Step 1, discover: which runs the sources hold now, and what each is called."""

import dataclasses
from collections.abc import Sequence

from runsets.errors import abridged
from runsets.pipeline.finding import division, naming, search, stamps
from runsets.pipeline.finding.found import Found
from runsets.pipeline.finding.stamps import Stamps
from runsets.pipeline.recipe import Recipe
from runsets.pipeline.transaction import Context
from runsets.readers import options, registry
from runsets.store import run_names
from runsets.store.manifest import Settings


@dataclasses.dataclass(frozen=True)
class Discovery:
    """The runs in a dataset's sources.

    Attributes:
      settings: Those that were given, with the kind detected and the sources labelled.
      runs: Without those that are excluded.
      excluded: The names of those, and of excluded files that hold runs.
      stamps: What earlier builds learnt, and what this one has confirmed so far.
    """

    settings: Settings
    recipe: Recipe
    runs: Sequence[Found]
    excluded: frozenset[str]
    warnings: Sequence[str]
    stamps: Stamps


def discover(context: Context, settings: Settings) -> Discovery:
    """Lists the sources. Only a file that holds several runs, and is new or changed, is opened."""
    data_dir = context.dataset.data_dir
    for source in settings.sources:
        context.workers.executor.check_visible("source", source.path)
    kind = settings.kind or search.detect(settings.sources, data_dir)
    reader = options.configure(registry.reader_class(kind), settings.options)
    recipe = Recipe(reader, settings.file_format)
    known = stamps.load(context.dataset, recipe.digest)

    searches = [search.search(source, reader, data_dir) for source in settings.sources]
    published = [run for run in context.published.values() if run.source is not None]
    is_excluded = run_names.matcher(settings.exclude)
    sources, runs = naming.name_runs(
        settings.sources, [each.runs for each in searches], published, is_excluded
    )
    excluded = {run.name for run in runs if is_excluded(run.name)}
    runs = [run for run in runs if run.name not in excluded]
    if division.divides(reader):
        runs, known = division.divide(context.workers, reader, runs, known)
        excluded.update(run.name for run in runs if is_excluded(run.name))
        runs = [run for run in runs if run.name not in excluded]

    names = [*excluded, *(run.name for run in runs), *context.published]
    warnings = [warning for each in searches for warning in each.warnings]
    warnings += _unmatched_globs(context.state.settings, settings, names)
    settled = dataclasses.replace(
        settings, sources=sources, kind=kind, options=options.chosen(reader)
    )
    return Discovery(settled, recipe, runs, frozenset(excluded), warnings, known)


def _unmatched_globs(old: Settings, new: Settings, names: Sequence[str]) -> list[str]:
    """Warns of each glob that is new in this build and matches nothing, as a typo would."""
    globs = [("--exclude", glob) for glob in new.exclude if glob not in old.exclude]
    globs += [("--assign", glob) for glob in new.assign if glob not in old.assign]
    return [
        f"{flag} {glob} matches no run. Names look like: {abridged(names, 3)}."
        for flag, glob in globs
        if not any(map(run_names.matcher([glob]), names))
    ]
