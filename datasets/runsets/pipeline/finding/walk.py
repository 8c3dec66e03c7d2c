"""Walking a source's folders with a reader. Workers take over where there are thousands."""

import dataclasses
import itertools
import time
from collections.abc import Collection, Iterator, Sequence

from runsets.errors import DataError, abridged
from runsets.executors.executor import Executor
from runsets.executors.jobs import Failure, Job
from runsets.fs import files
from runsets.pipeline.finding import sources, stamps, survey
from runsets.pipeline.finding.found import Found
from runsets.pipeline.finding.leftovers import Leftovers, relative
from runsets.readers import registry
from runsets.readers.files import formats
from runsets.readers.reader import Reader
from runsets.readers.runs import Folder, Run

# Beyond this many runs their listings are compressed, so that 100,000 fit in little memory.
_UNCOMPRESSED_RUNS = 20_000
_MOST_HINTS = 3
# The driver walks sibling folders itself for this long, which shows what the rest would take.
_TRIAL_SECONDS = 0.1
# Starting the workers takes about half of this.
_WORTH_SECONDS = 1.0
_FOLDERS_A_JOB = 200


@dataclasses.dataclass
class Notes:
    """What a walk has seen besides runs.

    Attributes:
      unlisted: A message for each folder that cannot be searched.
      passed_over: The files of data that a built-in kind saw and did not take.
      visited: The folders' paths.
    """

    warnings: list[str] = dataclasses.field(default_factory=list)
    unlisted: list[str] = dataclasses.field(default_factory=list)
    passed_over: list[str] = dataclasses.field(default_factory=list)
    visited: set[str] = dataclasses.field(default_factory=set)
    leftovers: Leftovers = dataclasses.field(default_factory=Leftovers)

    def add(self, later: "Notes") -> None:
        self.warnings += later.warnings
        self.unlisted += later.unlisted
        self.passed_over += later.passed_over
        self.visited |= later.visited
        self.leftovers.add(later.leftovers)

    def hints(self) -> list[str]:
        """Returns what may explain why no run was found."""
        hints = [*self.warnings, *self.unlisted][:_MOST_HINTS]
        if self.leftovers.dead_links:
            hints.append(f"These links lead nowhere: {abridged(self.leftovers.dead_links)}.")
        return hints


@dataclasses.dataclass(frozen=True)
class Scope:
    """What a walk looks for.

    Attributes:
      root: The folder that the runs' names are relative to.
      known: Files that the build reads for another purpose, and folders that it writes to.
      source: The number of the source among the dataset's.
    """

    reader: Reader
    root: str
    data_dir: str
    known: Collection[str] = ()
    source: int = 0


class Walk:
    """One walk. It yields runs, and a failure for each folder that cannot be listed."""

    def __init__(self, scope: Scope, executor: Executor | None = None, *, count: int = 0) -> None:
        """`count` is the number of runs that were found before this walk."""
        self.notes = Notes()
        self._scope = scope
        self._count = count
        # The data directory may lie inside the source; what runsets wrote there is not a run.
        self._data_dir = _identities([scope.data_dir])
        self._own = _identities(scope.known)
        cls = type(scope.reader)
        # The last kind says itself what it leaves, and a user's reader knows its own folders.
        self._notes_others = registry.is_built_in(cls) and not registry.is_last(cls)
        # Only that kind would take a table of edits for data.
        self._hidden = scope.known if registry.is_last(cls) else ()
        # A user's reader may remember one folder while it looks at the next.
        can_share = executor and executor.is_local and registry.is_built_in(cls)
        self._helpers = executor if can_share and not files.is_url(scope.root) else None

    def over(self, where: sources.Expansion) -> Iterator[Found]:
        self.notes.leftovers.dead_links += where.dead_links
        yield from self.folders(where.folders, ())
        for parent, paths in itertools.groupby(sorted(where.files, key=files.parent), files.parent):
            if parent in self.notes.visited:
                continue
            wanted = set(paths)
            folder = Folder(parent)
            folder._root = where.root
            folder.named = frozenset(map(files.base_name, wanted))
            yield from map(self._found, self._scope.reader._find_among(folder, wanted))
            if len(wanted) > 1 and not where.missing:
                self.notes.warnings += folder.warnings

    def folders(self, paths: Sequence[str], above: tuple[str, ...]) -> Iterator[Found]:
        """Yields what lies in some folders. `above` has the identities of those around them."""
        began = time.monotonic()
        for done, path in enumerate(paths):
            if self._helpers and _is_worth_sharing(time.monotonic() - began, done, len(paths)):
                yield from self._by_workers(self._helpers, paths[done:], above)
                return
            yield from self._folder(path, above)

    def _by_workers(
        self, executor: Executor, paths: Sequence[str], above: tuple[str, ...]
    ) -> Iterator[Found]:
        jobs = [
            _WalkFolders(
                self._scope, paths[start : start + _FOLDERS_A_JOB], above, self._count + start
            )
            for start in range(0, len(paths), _FOLDERS_A_JOB)
        ]
        results = dict(executor.run(jobs))
        for number, job in enumerate(jobs):
            result = results.pop(number)
            # A glob can match both a folder and another inside it.
            if isinstance(result, Failure) or result.notes.visited & self.notes.visited:
                for path in job.paths:
                    yield from self._folder(path, above)
            else:
                self.notes.add(result.notes)
                self._count += len(result.runs)
                yield from result.runs

    def _folder(self, path: str, above: tuple[str, ...]) -> Iterator[Found]:
        notes, scope = self.notes, self._scope
        if path in notes.visited:
            return
        notes.visited.add(path)
        try:
            folder = Folder(path)
            # A folder of files alone, as most runs are, is neither a loop nor one of ours.
            is_leaf = folder.files and not folder.folders
            identity = "" if is_leaf else files.system(path).identity(path)
            if identity in above or identity in self._own or (above and identity in self._data_dir):
                return
            folder._root = scope.root
            for hidden in self._hidden:
                folder.files.pop(hidden.removeprefix(f"{path.rstrip('/')}/"), None)
            runs = list(scope.reader.find(folder))
        except FileNotFoundError:
            return
        except (OSError, DataError) as error:
            notes.unlisted.append(f"{path} cannot be searched: {error}")
            failure = Failure.of(error) if isinstance(error, DataError) else Failure(str(error))
            yield Found(relative(path, scope.root), path, failure=failure, source=scope.source)
            return
        notes.warnings += folder.warnings
        if self._notes_others and not folder.warnings:
            notes.passed_over += _passed_over(folder, runs, scope.reader.kind)
        notes.leftovers.note(folder, runs)
        yield from map(self._found, runs)
        holds_runs = bool(runs)
        below = [
            f"{path.rstrip('/')}/{name}"
            for name in folder.folders
            if name not in folder.claimed and not sources.is_hidden(name)
        ]
        for item in self.folders(below, (*above, identity)) if below else ():
            holds_runs = True
            yield item
        if not holds_runs:
            notes.leftovers.without_runs[path] = not folder.files and not folder.folders

    def _found(self, run: Run) -> Found:
        self._count += 1
        name = relative(run.path, self._scope.root)
        compress = self._count > _UNCOMPRESSED_RUNS
        return Found.of(name, run, stamps.of(run), source=self._scope.source, compress=compress)


@dataclasses.dataclass(frozen=True)
class _Walked:
    runs: list[Found]
    notes: Notes


@dataclasses.dataclass(frozen=True)
class _WalkFolders(Job[_Walked]):
    scope: Scope
    paths: Sequence[str]
    above: tuple[str, ...]
    count: int

    def __call__(self) -> _Walked:
        walk = Walk(self.scope, count=self.count)
        return _Walked(list(walk.folders(self.paths, self.above)), walk.notes)


def _is_worth_sharing(seconds: float, done: int, total: int) -> bool:
    left = total - done
    is_slow = seconds > _TRIAL_SECONDS and seconds * left > _WORTH_SECONDS * done
    return is_slow and left > _FOLDERS_A_JOB


def _identities(paths: Collection[str]) -> set[str]:
    return {files.system(path).identity(path) for path in paths if files.exists(path)}


def _passed_over(folder: Folder, runs: Sequence[Run], kind: str) -> list[str]:
    """Returns a folder's files of data that no run has, but none that options left out."""
    untaken = set(folder.files).difference(*[run.files for run in runs])
    if not untaken:
        return []
    others = [name for name in folder.files if name in untaken and survey.is_data(name)]
    if kind == "hdf5":
        others = [name for name in others if formats.ending(name) not in formats.HDF5_ENDINGS]
    if any(run.path == run.folder for run in runs):  # A render's layers that were not chosen.
        others = [name for name in others if formats.of(name) is not formats.Format.PICTURE]
    return [f"{folder.path.rstrip('/')}/{name}" for name in others]
