"""Finding a source's runs, and their kind, by listing folders."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence

from runsets.errors import NotFoundError, RunsetsError, abridged
from runsets.executors.executor import Executor
from runsets.executors.jobs import Failure
from runsets.fs import files
from runsets.fs.os_errors import access_errors
from runsets.pipeline.finding import last_resort, sources, survey
from runsets.pipeline.finding.found import Found
from runsets.pipeline.finding.leftovers import Leftovers, relative
from runsets.pipeline.finding.survey import Survey
from runsets.pipeline.finding.walk import Scope, Walk
from runsets.readers import registry
from runsets.readers.reader import Reader
from runsets.readers.runs import Run
from runsets.store import run_names
from runsets.store.manifest import Source


@dataclasses.dataclass(frozen=True)
class Search:
    """A source's runs, named relative to it, the search's warnings, and what else it holds."""

    runs: list[Found]
    warnings: list[str]
    root: str
    leftovers: Leftovers

    def with_runs_behind_dead_links(self, published: Iterable[str], number: int) -> "Search":
        """Makes a failure of each dead link behind which one of these paths lies."""
        links = self.leftovers.dead_links
        if not links:
            return self
        needed = {each for path in published for each in run_names.containers(path)}
        failure = Failure("its link leads nowhere. Mount the disk, or delete the link")
        failed = [
            Found(relative(path, self.root), path, failure=failure, source=number)
            for path in links
            if path in needed
        ]
        rest = dataclasses.replace(self.leftovers, dead_links=[p for p in links if p not in needed])
        return dataclasses.replace(self, runs=[*self.runs, *failed], leftovers=rest)


@access_errors()
def detect(source: Source, data_dir: str, options: Mapping[str, object] | None = None) -> str:
    """Returns the first kind, in the registry's order, of which a source holds a run.

    `options` are the build's, for the few sources that two kinds could read.
    """
    given = {**(options or {}), **source.options}
    tried, warnings = [], []
    with files.system(source.path).walking():
        where = sources.expand(source.path)
        for cls in registry.detectable():
            is_last = registry.is_last(cls)
            if last_resort.is_asked_for(given) and registry.is_built_in(cls):
                if is_last:
                    return cls.kind
                continue
            walk = Walk(Scope(cls(), where.root, data_dir))
            runs = (item.unpack() for item in walk.over(where) if not item.failure)
            if is_last:
                found = list(runs)
                seen = Survey.of(where, data_dir)
                findings = seen.findings()
                if last_resort.is_convincing(found, findings):
                    return cls.kind
                warnings += [finding.message for finding in findings]
                warnings += [seen.inventory(), _taking_files(found)]
            else:
                first = next(runs, None)
                if first and cls.kind == "hdf5" and last_resort.takes_over(first, given):
                    return registry.LAST
                if first:
                    return cls.kind
                warnings += walk.notes.hints()
            tried.append(cls.kind)
    looked = f"Found no runs in {source.path}. Looked for the kinds {', '.join(tried)}."
    raise NotFoundError("\n".join([looked, *filter(None, dict.fromkeys(warnings))]))


@access_errors()
def search(
    source: Source,
    reader: Reader,
    data_dir: str,
    number: int = 0,
    known: Collection[str] = (),
    executor: Executor | None = None,
) -> Search:
    """Returns the runs of a dataset's source of this number. A source without any is an error.

    `known` are files that the build reads for another purpose, and folders that it writes to.
    An `executor` helps to list a large source.
    """
    with files.system(source.path).walking():
        where = sources.expand(source.path)
        missing = Failure("the file is missing from its set")
        found = [
            Found(relative(path, where.root), path, failure=missing, source=number)
            for path in where.missing
        ]
        walk = Walk(Scope(reader, where.root, data_dir, known, number), executor)
        found += [run for run in walk.over(where) if run.path not in known]
    notes = walk.notes
    if not found:
        if source.path in known:
            raise NotFoundError(f"{source.path} is what this build writes to, so it is no source.")
        raise _none_of_kind(source, reader, data_dir, notes.hints())
    passed_over = [path for path in notes.passed_over if path not in known]
    warnings = notes.warnings + survey.mixed_folder_warning(reader.kind, where.root, passed_over)
    return Search(found, warnings, where.root, notes.leftovers)


def _none_of_kind(
    source: Source, reader: Reader, data_dir: str, warnings: Sequence[str]
) -> NotFoundError:
    """Returns the error for a source without runs of its kind, with what it holds instead."""
    lines = [f"Found no runs of kind {reader.kind} in {source.path}.", *warnings]
    seen = Survey.of(sources.expand(source.path), data_dir)
    lines += [*(finding.message for finding in seen.findings()), seen.inventory()]
    with contextlib.suppress(RunsetsError):
        other = detect(dataclasses.replace(source, options={}), data_dir)
        if other != reader.kind:
            lines.append(f"`--kind {other}` finds runs in it.")
        else:
            lines.append("Without its options, the kind finds runs in it.")
    return NotFoundError("\n".join(lines))


def _taking_files(runs: Sequence[Run]) -> str:
    if not runs:
        return "A TFDS builder of your own can read any format: `--kind FILE.py`."
    names = abridged((files.base_name(run.path) for run in runs), 3)
    return f"`--kind files` would read only {names}."
