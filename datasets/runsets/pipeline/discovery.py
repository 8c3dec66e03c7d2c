"""Finding a source's runs, and their kind, by listing folders."""

import dataclasses
import itertools
import pickle
import zlib
from collections.abc import Iterator, Sequence

from runsets.errors import DataError, NotFoundError, abridged
from runsets.fs import files
from runsets.pipeline import sources, stamps
from runsets.readers import registry
from runsets.readers.reader import Reader
from runsets.readers.runs import Folder, Run
from runsets.store.manifest import Source

# Beyond this many runs their listings are compressed, so that 100,000 fit in little memory.
_UNCOMPRESSED_RUNS = 20_000


@dataclasses.dataclass(slots=True)
class Found:
    """A run as discovery saw it, or, with `error`, something that should have been one.

    Attributes:
      name: Relative to its source at first; then its name in the dataset.
      stamp: A digest of its files' sizes and times; None if that cannot be trusted yet.
      packed: The `Run`, as `unpack` takes it.
    """

    name: str
    path: str
    stamp: str | None = None
    packed: bytes = b""
    split: str | None = None
    error: str | None = None

    @classmethod
    def of(cls, name: str, run: Run, stamp: str | None, *, compress: bool = False) -> "Found":
        values = (run.path, run.folder, run.files, run.part, run.split, run.detail)
        packed = pickle.dumps(values, pickle.HIGHEST_PROTOCOL)
        return cls(
            name, run.path, stamp, zlib.compress(packed, 1) if compress else packed, run.split
        )

    def unpack(self) -> Run:
        pickled = (
            self.packed if self.packed.startswith(pickle.PROTO) else zlib.decompress(self.packed)
        )
        path, folder, listed, part, split, detail = pickle.loads(pickled)
        return Run(path, folder, listed, part, split, detail, self.name)


def detect(given: Sequence[Source], data_dir: str) -> str:
    """Returns the first kind, in the registry's order, of which the first source holds a run."""
    tried = []
    with files.system(given[0].path).walking():
        where = sources.expand(given[0].path)
        for cls in registry.detectable():
            if any(isinstance(item, Run) for item in _Search(cls(), data_dir).expansion(where)):
                return cls.kind
            tried.append(cls.kind)
    raise NotFoundError(
        f"Found no runs in {given[0].path}. Looked for the kinds {', '.join(tried)}."
    )


def discover(source: Source, reader: Reader, data_dir: str, warnings: list[str]) -> list[Found]:
    """Returns a source's runs, named relative to it. A source without any is an error."""
    with files.system(source.path).walking():
        return _discover(source, reader, data_dir, warnings)


def _discover(source: Source, reader: Reader, data_dir: str, warnings: list[str]) -> list[Found]:
    where = sources.expand(source.path)
    search = _Search(reader, data_dir)
    found = [
        Found(_relative(path, where.root), path, error="the file is missing from its set")
        for path in where.missing
    ]
    for item in search.expansion(where):
        name = _relative(item.path, where.root)
        if isinstance(item, Run):
            compress = len(found) > _UNCOMPRESSED_RUNS
            found.append(Found.of(name, item, stamps.of(item), compress=compress))
        else:
            found.append(dataclasses.replace(item, name=name))
    if not found:
        raise NotFoundError(f"Found no runs of kind {reader.kind} in {source.path}.")
    warnings += search.warnings + _unfinished(search.barren, found, where.root)
    return found


class _Search:
    """One walk over a source."""

    def __init__(self, reader: Reader, data_dir: str) -> None:
        self._reader = reader
        self._seen: set[str] = set()
        # The data directory may lie inside the source; what runsets wrote there is not a run.
        self._data_dir = files.system(data_dir).identity(data_dir) if files.exists(data_dir) else ""
        self.warnings: list[str] = []
        # Folders with no run at any depth, and whether each is empty.
        self.barren: dict[str, bool] = {}

    def expansion(self, where: sources.Expansion) -> Iterator[Run | Found]:
        for path in where.folders:
            yield from self._walk(path, ())
        for parent, paths in itertools.groupby(sorted(where.files, key=files.parent), files.parent):
            if parent not in self._seen:
                wanted, folder = set(paths), Folder(parent)
                yield from (run for run in self._reader.find(folder) if run.path in wanted)
                if len(wanted) > 1 and not where.missing:
                    self.warnings += folder.warnings

    def _walk(self, path: str, above: tuple[str, ...]) -> Iterator[Run | Found]:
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
            yield Found("", path, error=str(error))
            return
        self.warnings += folder.warnings
        yield from runs
        barren = not runs
        for name in folder.folders:
            if name not in folder.claimed and not name.startswith("."):
                for item in self._walk(f"{path.rstrip('/')}/{name}", (*above, identity)):
                    barren = False
                    yield item
        if barren:
            self.barren[path] = not folder.files and not folder.folders


def _relative(path: str, root: str) -> str:
    return path[len(root) :].lstrip("/") or files.base_name(path)


def _unfinished(barren: dict[str, bool], found: Sequence[Found], root: str) -> list[str]:
    """Returns a warning for folders that stand beside runs and look like ones not yet begun."""
    parents = {files.parent(item.path) for item in found} if barren else set()
    names = [
        _relative(path, root)
        for path, empty in barren.items()
        if files.parent(path) in parents and (empty or files.base_name(path).isdigit())
    ]
    if not names:
        return []
    return [f"These folders in {root} hold no run, and were ignored: {abridged(names)}."]
