"""Finding a source's runs, and their kind, by listing folders."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

from runsets.errors import DataError, NotFoundError, abridged
from runsets.executors.jobs import Failure
from runsets.fs import files
from runsets.pipeline.finding import sources, stamps
from runsets.pipeline.finding.found import Found
from runsets.readers import registry
from runsets.readers.reader import Reader
from runsets.readers.runs import Folder, Run
from runsets.store.manifest import Source

# Beyond this many runs their listings are compressed, so that 100,000 fit in little memory.
_UNCOMPRESSED_RUNS = 20_000


@dataclasses.dataclass(frozen=True)
class Search:
    """A source's runs, named relative to it, and the warnings that the search gave."""

    runs: list[Found]
    warnings: list[str]


def detect(source: Source, data_dir: str) -> str:
    """Returns the first kind, in the registry's order, of which a source holds a run."""
    path = source.path
    tried = []
    with files.system(path).walking():
        where = sources.expand(path)
        for cls in registry.detectable():
            if any(isinstance(item, Run) for item in _Walk(cls(), data_dir).over(where)):
                return cls.kind
            tried.append(cls.kind)
    raise NotFoundError(f"Found no runs in {path}. Looked for the kinds {', '.join(tried)}.")


def search(source: Source, reader: Reader, data_dir: str, number: int = 0) -> Search:
    """Returns the runs of a dataset's source of this number. A source without any is an error."""
    with files.system(source.path).walking():
        where = sources.expand(source.path)
        missing = Failure("the file is missing from its set")
        found = [
            Found(_relative(path, where.root), path, failure=missing, source=number)
            for path in where.missing
        ]
        walk = _Walk(reader, data_dir)
        for item in walk.over(where):
            name = _relative(item.path, where.root)
            if isinstance(item, Run):
                compress = len(found) > _UNCOMPRESSED_RUNS
                found.append(
                    Found.of(name, item, stamps.of(item), source=number, compress=compress)
                )
            else:
                found.append(item._replace(name=name, source=number))
    if not found:
        raise NotFoundError(f"Found no runs of kind {reader.kind} in {source.path}.")
    return Search(found, walk.warnings + _not_yet_begun(walk.without_runs, found, where.root))


class _Walk:
    """One walk over a source. It yields runs, and a `Found` for each folder that cannot be listed.

    Attributes:
      without_runs: The folders that hold no run at any depth, and whether each is empty.
    """

    def __init__(self, reader: Reader, data_dir: str) -> None:
        self._reader = reader
        self._seen: set[str] = set()
        # The data directory may lie inside the source; what runsets wrote there is not a run.
        self._data_dir = files.system(data_dir).identity(data_dir) if files.exists(data_dir) else ""
        self.warnings: list[str] = []
        self.without_runs: dict[str, bool] = {}

    def over(self, where: sources.Expansion) -> Iterator[Run | Found]:
        for path in where.folders:
            yield from self._folder(path, ())
        for parent, paths in itertools.groupby(sorted(where.files, key=files.parent), files.parent):
            if parent in self._seen:
                continue
            wanted = set(paths)
            folder = Folder(parent)
            yield from (run for run in self._reader.find(folder) if run.path in wanted)
            if len(wanted) > 1 and not where.missing:
                self.warnings += folder.warnings

    def _folder(self, path: str, above: tuple[str, ...]) -> Iterator[Run | Found]:
        if path in self._seen:
            return
        self._seen.add(path)
        try:
            identity = files.system(path).identity(path)
            if identity in above or (above and identity == self._data_dir):
                return
            folder = Folder(path)
            runs = list(self._reader.find(folder))
        except FileNotFoundError:
            return
        except (OSError, DataError) as error:
            yield Found("", path, failure=Failure(str(error)))
            return
        self.warnings += folder.warnings
        yield from runs
        holds_runs = bool(runs)
        for name in folder.folders:
            if name in folder.claimed or name.startswith("."):
                continue
            for item in self._folder(f"{path.rstrip('/')}/{name}", (*above, identity)):
                holds_runs = True
                yield item
        if not holds_runs:
            self.without_runs[path] = not folder.files and not folder.folders


def _relative(path: str, root: str) -> str:
    return path[len(root) :].lstrip("/") or files.base_name(path)


def _not_yet_begun(
    without_runs: Mapping[str, bool], found: Sequence[Found], root: str
) -> list[str]:
    """Returns a warning for folders that stand beside runs and look like ones not yet begun."""
    if not without_runs:
        return []
    parents = {files.parent(item.path) for item in found}
    names = [
        _relative(path, root)
        for path, empty in without_runs.items()
        if files.parent(path) in parents and (empty or files.base_name(path).isdigit())
    ]
    if not names:
        return []
    return [f"These folders in {root} hold no run, and were ignored: {abridged(names)}."]
