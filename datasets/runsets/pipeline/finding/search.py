"""Finding a source's runs, and their kind, by listing folders."""

import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from runsets.errors import DataError, NotFoundError, RunsetsError, abridged
from runsets.executors.executor import Executor
from runsets.executors.jobs import Failure
from runsets.fs import files
from runsets.fs.os_errors import access_errors
from runsets.pipeline.finding import last_resort, sources, stamps, survey
from runsets.pipeline.finding.found import Found
from runsets.pipeline.finding.leftovers import Leftovers, relative
from runsets.pipeline.finding.list_ahead import ListAhead, Listed
from runsets.pipeline.finding.survey import Survey
from runsets.readers import registry
from runsets.readers.files import formats
from runsets.readers.reader import Reader
from runsets.readers.runs import Folder, Run
from runsets.store import run_names
from runsets.store.manifest import Source

# Beyond this many runs their listings are compressed, so that 100,000 fit in little memory.
_UNCOMPRESSED_RUNS = 20_000
_MOST_WARNINGS = 3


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
            walk = _Walk(cls(), data_dir)
            runs = (item for item in walk.over(where) if isinstance(item, Run))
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
                warnings += walk.hints()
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
        walk = _Walk(reader, data_dir, known, executor)
        for item in walk.over(where):
            if item.path in known:
                continue
            name = relative(item.path, where.root)
            if isinstance(item, Run):
                compress = len(found) > _UNCOMPRESSED_RUNS
                found.append(
                    Found.of(name, item, stamps.of(item), source=number, compress=compress)
                )
            else:
                found.append(item._replace(name=name, source=number))
    if not found:
        if source.path in known:
            raise NotFoundError(f"{source.path} is what this build writes to, so it is no source.")
        raise _none_of_kind(source, reader, data_dir, walk.hints())
    passed_over = [path for path in walk.passed_over if path not in known]
    warnings = walk.warnings + survey.mixed_folder_warning(reader.kind, where.root, passed_over)
    return Search(found, warnings, where.root, walk.leftovers)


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


class _Walk:
    """One walk over a source. It yields runs, and a `Found` for each folder that cannot be listed.

    Attributes:
      passed_over: The files of data that a built-in kind saw and did not take.
    """

    def __init__(
        self,
        reader: Reader,
        data_dir: str,
        known: Collection[str] = (),
        executor: Executor | None = None,
    ) -> None:
        self._reader = reader
        self._ahead = ListAhead(executor)
        self._seen: set[str] = set()
        # The data directory may lie inside the source; what runsets wrote there is not a run.
        self._data_dir = files.system(data_dir).identity(data_dir) if files.exists(data_dir) else ""
        self._own = {files.system(path).identity(path) for path in known if files.exists(path)}
        self.warnings: list[str] = []
        self._unlisted: list[str] = []
        self.leftovers = Leftovers()
        self.passed_over: list[str] = []
        cls = type(reader)
        # The last kind says itself what it leaves, and a user's reader knows its own folders.
        self._notes_others = registry.is_built_in(cls) and not registry.is_last(cls)
        # Only that kind would take a table of edits for data.
        self._hidden = known if registry.is_last(cls) else ()

    def hints(self) -> list[str]:
        """Returns what may explain why no run was found."""
        hints = [*self.warnings, *self._unlisted][:_MOST_WARNINGS]
        if self.leftovers.dead_links:
            hints.append(f"These links lead nowhere: {abridged(self.leftovers.dead_links)}.")
        return hints

    def over(self, where: sources.Expansion) -> Iterator[Run | Found]:
        self.leftovers.dead_links += where.dead_links
        yield from self._folders(where.folders, (), where.root)
        for parent, paths in itertools.groupby(sorted(where.files, key=files.parent), files.parent):
            if parent in self._seen:
                continue
            wanted = set(paths)
            folder = Folder(parent)
            folder._root = where.root
            folder.named = frozenset(map(files.base_name, wanted))
            yield from self._reader._find_among(folder, wanted)
            if len(wanted) > 1 and not where.missing:
                self.warnings += folder.warnings

    def _folders(
        self, paths: Sequence[str], above: tuple[str, ...], root: str
    ) -> Iterator[Run | Found]:
        for path, listed in zip(paths, self._ahead.each(paths), strict=True):
            yield from self._folder(path, above, root, listed)

    def _folder(
        self, path: str, above: tuple[str, ...], root: str, listed: Listed | None = None
    ) -> Iterator[Run | Found]:
        if path in self._seen:
            return
        self._seen.add(path)
        try:
            identity = listed.identity if listed else files.system(path).identity(path)
            if identity in above or identity in self._own or (above and identity == self._data_dir):
                return
            folder = Folder(path, listed.listing if listed else None)
            folder._root = root
            for hidden in self._hidden:
                folder.files.pop(hidden.removeprefix(f"{path.rstrip('/')}/"), None)
            runs = list(self._reader.find(folder))
        except FileNotFoundError:
            return
        except (OSError, DataError) as error:
            self._unlisted.append(f"{path} cannot be searched: {error}")
            failure = Failure.of(error) if isinstance(error, DataError) else Failure(str(error))
            yield Found("", path, failure=failure)
            return
        self.warnings += folder.warnings
        if self._notes_others and not folder.warnings:
            self.passed_over += _passed_over(folder, runs, self._reader.kind)
        self.leftovers.note(folder, runs)
        yield from runs
        holds_runs = bool(runs)
        below = [
            f"{path.rstrip('/')}/{name}"
            for name in folder.folders
            if name not in folder.claimed and not sources.is_hidden(name)
        ]
        for item in self._folders(below, (*above, identity), root) if below else ():
            holds_runs = True
            yield item
        if not holds_runs:
            self.leftovers.without_runs[path] = not folder.files and not folder.folders


def _passed_over(folder: Folder, runs: Sequence[Run], kind: str) -> list[str]:
    """Returns a folder's files of data that no run has, but none that options left out."""
    untaken = set(folder.files).difference(*(run.files for run in runs))
    if not untaken:
        return []
    others = [name for name in folder.files if name in untaken and survey.is_data(name)]
    if kind == "hdf5":
        others = [name for name in others if formats.ending(name) not in formats.HDF5_ENDINGS]
    if any(run.path == run.folder for run in runs):  # A render's layers that were not chosen.
        others = [name for name in others if formats.of(name) is not formats.Format.PICTURE]
    return [f"{folder.path.rstrip('/')}/{name}" for name in others]
