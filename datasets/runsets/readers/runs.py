"""Runs, and the folders in which readers look for them."""

import dataclasses
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from runsets import digests, limits
from runsets.errors import DataError
from runsets.fs import files
from runsets.fs.filesystem import Listing, Stat

# Files up to this total are kept from hashing for converting, so that they are read once.
_KEPT_BYTES = 2**27
_JSON = (".json", ".zarray", ".zattrs")


@dataclasses.dataclass(frozen=True)
class Run:
    """One recording or simulation output: where it lies, and the files it is made of.

    Attributes:
      path: The run's folder or file.
      folder: The folder that the names in `files` are relative to.
      files: Every file that shapes the output. Only these can be read.
      part: The run's name inside `path`, where that holds several runs.
      split: The split that the source itself gives the run, if any.
      detail: A small JSON value that `Reader.divide` hands to `Reader.read`.
      name: The run's name in the dataset. It is set before `Reader.read`.
    """

    path: str
    folder: str
    files: Mapping[str, Stat]
    part: str = ""
    split: str | None = None
    detail: Any = None
    name: str = ""
    _kept: dict[str, bytes] = dataclasses.field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def read(self, name: str | None = None) -> bytes:
        """Returns one of the run's files; by default the file at `path`."""
        name = self._known(name)
        if name.endswith(_JSON):
            limits.check(f"{name}: bytes of JSON", self.files[name][0], limits.JSON_BYTES)
        kept = self._kept.get(name)
        return files.read(f"{self.folder}/{name}") if kept is None else kept

    def open(self, name: str | None = None) -> IO[bytes]:
        """Returns one of the run's files, open and seekable; by default the file at `path`."""
        name = self._known(name)
        if name in self._kept:
            return io.BytesIO(self._kept[name])
        return files.system(self.folder).open(f"{self.folder}/{name}")

    def piece(
        self,
        part: str,
        *,
        files: Iterable[str] | None = None,
        split: str | None = None,
        detail: Any = None,
    ) -> "Run":
        """Returns a run inside this one, made of some of its files; by default all."""
        chosen = self.files if files is None else {name: self.files[name] for name in files}
        return dataclasses.replace(
            self, part=part, files=chosen, split=split or self.split, detail=detail
        )

    def file_digests(self) -> dict[str, str]:
        """Returns the digest of each file, by name."""
        if sum(stat[0] for stat in self.files.values()) <= _KEPT_BYTES:
            paths = [f"{self.folder}/{name}" for name in self.files]
            contents = files.system(self.folder).read_many(paths)
            self._kept.update(zip(self.files, contents, strict=True))
            return {name: digests.of_bytes(data) for name, data in self._kept.items()}
        found = {}
        for name in self.files:
            with self.open(name) as file:
                found[name] = digests.of_file(file)
        return found

    def _known(self, name: str | None) -> str:
        name = files.base_name(self.path) if name is None else name
        if name not in self.files:
            raise DataError(f"{name}: no such file in the run")
        return name


class Folder:
    """A listed folder of a source, as `Reader.find` sees it.

    Attributes:
      path: Its absolute path or URL.
      name: Its own name.
      files: Its files' names, sorted, each with a stamp that starts with its size.
      folders: Its subfolders' names, sorted.
    """

    def __init__(self, path: str, listing: Listing | None = None) -> None:
        self.path = path
        self.name = files.base_name(path)
        self.files, self.folders = listing or files.system(path).list(path)
        self.claimed: set[str] = set()
        self.warnings: list[str] = []
        self._below: dict[str, Stat] = {}

    def run(
        self,
        file: str | None = None,
        *,
        files: Iterable[str] | None = None,
        split: str | None = None,
        detail: Any = None,
    ) -> Run:
        """Returns the run that is one file of this folder or, without `file`, the folder.

        `files` lists all that it is made of: by default that file, or the folder's files.
        """
        if files is None:
            files = self.files if file is None else [file]
        stats = {name: self.files.get(name) or self._below[name] for name in sorted(files)}
        path = self.path if file is None else f"{self.path}/{file}"
        return Run(path, self.path, stats, split=split, detail=detail)

    def claim(self, subfolder: str) -> list[str]:
        """Returns the files at any depth in a subfolder, which is then not searched for runs."""
        self.claimed.add(subfolder)
        found = dict(self._walk(subfolder, ()))
        self._below.update(found)
        return list(found)

    def warn(self, message: str) -> None:
        """Adds a warning to the build."""
        self.warnings.append(message)

    def _walk(self, relative: str, above: tuple[str, ...]) -> Iterator[tuple[str, Stat]]:
        path = f"{self.path}/{relative}"
        system = files.system(path)
        if (identity := system.identity(path)) in above:
            return
        listing = system.list(path)
        for name, stat in listing.files.items():
            yield f"{relative}/{name}", stat
        for name in listing.folders:
            yield from self._walk(f"{relative}/{name}", (*above, identity))
