"""Step 1, discover: which runs the sources hold now, and what each is called."""

import dataclasses
from collections.abc import Sequence

from runsets.edits.code.names import Code
from runsets.edits.vla import rules as vla_rules
from runsets.errors import NotFoundError, abridged
from runsets.pipeline import source_info
from runsets.pipeline.built_sources import choosing
from runsets.pipeline.finding import division, last_resort, naming, readiness, rules, search, stamps
from runsets.pipeline.finding.found import Found
from runsets.pipeline.finding.search import Search
from runsets.pipeline.finding.stamps import Stamps
from runsets.pipeline.recipes import Recipes, reader_for, reading_digest
from runsets.pipeline.transaction import Context
from runsets.readers import registry
from runsets.store import run_names
from runsets.store.manifest import Settings
from runsets.user_kinds import loading


@dataclasses.dataclass(frozen=True)
class Discovery:
    """The runs in a dataset's sources.

    Attributes:
      settings: Those that were given, with the kind detected and the sources labelled.
      runs: Without those that are excluded.
      excluded: The names of those, and of excluded files that hold runs.
      remarks: What was taken for a run, where the kind had to choose.
      stamps: What earlier builds learnt, and what this one has confirmed so far.
      concerns: Why the build needs confirming.
    """

    settings: Settings
    recipes: Recipes
    runs: Sequence[Found]
    excluded: frozenset[str]
    warnings: Sequence[str]
    stamps: Stamps
    concerns: Sequence[str]
    remarks: Sequence[str] = ()


def discover(
    context: Context, settings: Settings, code: Code, *, rehash: bool = False
) -> Discovery:
    """Lists the sources. Only a file that holds several runs, and is new or changed, is opened."""
    for source in settings.sources:
        context.workers.executor.check_visible("source", source.path)
    if settings.preset:
        vla_rules.check(context.dataset.name, settings)
    code = dataclasses.replace(code, data_dir=context.dataset.data_dir, dry_run=context.dry_run)
    settings, searches = _search(settings, code, context)
    known = stamps.load(context.dataset, reading_digest(settings, code), trusted=not rehash)

    published = [run for run in context.published.values() if run.source is not None]
    searches = [
        each.with_runs_behind_dead_links((run.source or "" for run in published), number)
        for number, each in enumerate(searches)
    ]
    is_excluded = run_names.matcher(settings.exclude)
    sources, runs = naming.name_runs(
        settings.sources, [each.runs for each in searches], published, is_excluded
    )
    settings = dataclasses.replace(settings, sources=sources)
    recipes = Recipes(settings, code)
    left_out = [run for run in runs if is_excluded(run.name)]
    runs = readiness.marked([run for run in runs if not is_excluded(run.name)], settings)
    if any(map(division.divides, recipes.readers())):
        runs, known = division.divide(
            context.workers, recipes.readers(), runs, known, [*settings.exclude, *settings.assign]
        )
        left_out += [run for run in runs if is_excluded(run.name)]
        runs = [run for run in runs if not is_excluded(run.name)]
    choice = choosing.choose(context, settings, recipes.readers(), runs)
    runs = choice.runs
    if settings.preset:
        runs = [run._replace(split=vla_rules.split_name(run.split)) for run in runs]

    excluded = frozenset(run.name for run in left_out)
    names = [run.name for run in (*runs, *left_out)]
    ignored = _ignored(settings, searches)
    names += [name for each in ignored.values() for name in each if is_excluded(name)]
    unmatched = rules.unmatched(context.state.settings, settings, names, context.published)
    warnings = [warning for each in searches for warning in each.warnings]
    for what, ignored_names in ignored.items():
        unmeant = [name for name in ignored_names if not is_excluded(name)]
        if unmeant:
            warnings.append(f"{what}, and were ignored: {abridged(unmeant)}.")
    warnings += unmatched.warnings + choice.warnings
    warnings += recipes.table_warnings([*runs, *left_out])
    told = source_info.gather(settings, recipes.readers(), runs)
    settings = told.settings
    warnings += told.warnings
    remarks = last_resort.remarks(recipes.readers(), runs)
    return Discovery(
        settings, recipes, runs, excluded, warnings, known, unmatched.concerns, remarks
    )


def _ignored(settings: Settings, searches: Sequence[Search]) -> dict[str, list[str]]:
    """Returns the names of what looks like data and is no run, by the words for its sort."""
    paths = {run.path for each in searches for run in each.runs}
    ignored: dict[str, list[str]] = {}
    for source, found in zip(settings.sources, searches, strict=True):
        prefix = f"{source.label}/" if source.label else ""
        for what, names in found.leftovers.like_data(found.root, paths).items():
            ignored.setdefault(what, []).extend(prefix + name for name in names)
    return ignored


def _search(settings: Settings, code: Code, context: Context) -> tuple[Settings, list[Search]]:
    """Returns each source's runs, and the settings with the kinds that were detected."""
    data_dir = context.dataset.data_dir
    executor = context.workers.executor
    without_kind = [source for source in settings.sources if not source.kind]
    detects = not settings.kind
    if without_kind:
        kind = settings.kind or search.detect(without_kind[0], data_dir, settings.options)
        settings = dataclasses.replace(settings, kind=kind)
    sources, searches = [], []
    known = {path for each in (settings, *settings.sources) for path in each.table}
    known.update(choosing.own_folders(context))
    for number, source in enumerate(settings.sources):
        if detects and settings.kind == registry.LAST and source in without_kind[1:]:
            # That kind would make runs of any other's files.
            own = search.detect(source, data_dir, settings.options)
            source = source if own == settings.kind else dataclasses.replace(source, kind=own)
        try:
            reader = reader_for(source, settings, code)
            found = search.search(source, reader, data_dir, number, known, executor)
        except NotFoundError:
            if not detects or source.kind:
                raise
            # It holds another kind than the first source, or no runs at all.
            source = dataclasses.replace(source, kind=search.detect(source, data_dir))
            reader = reader_for(source, settings, code)
            found = search.search(source, reader, data_dir, number, known, executor)
        sources.append(source)
        searches.append(found)
    settings = dataclasses.replace(settings, sources=tuple(sources))
    if settings.kind and not any(source.kind for source in sources):
        chosen = loading.stored_options(settings.kind, settings, code)
        settings = dataclasses.replace(settings, options=chosen)
    return settings, searches
