"""Runs, and the folders in which readers look for them."""

import contextlib
import dataclasses
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from runsets import digests, limits
from runsets.errors import DataError
from runsets.fs import files
from runsets.fs.filesystem import Listing, Stat
from runsets.fs.os_errors import temporary_folder

# Files up to this total are kept from hashing for converting, so that they are read once.
_KEPT_BYTES = 2**27
_COPY_BYTES = 2**24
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

    Example:
      def read(self, run):
          rows = json.loads(run.read("readings.json"))
          return runsets.Contents(enumerate(rows))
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
        """Returns the bytes of one of the run's files.

        Example:
          rows = json.loads(run.read("readings.json"))

        Args:
          name: A name in `files`; by default that of the file at `path`.
        """
        name = self._file_name(name)
        if name.endswith(_JSON):
            limits.check(f"{name}: bytes of JSON", self.files[name][0], limits.JSON_BYTES)
        if name in self._kept:
            return self._kept[name]
        (data,) = files.system(self.folder).read_listed({f"{self.folder}/{name}": self.files[name]})
        return data

    def open(self, name: str | None = None) -> IO[bytes]:
        """Returns one of the run's files, open and seekable.

        Example:
          with run.open("depth.npy") as file:
              depth = np.load(file)

        Args:
          name: A name in `files`; by default that of the file at `path`.
        """
        name = self._file_name(name)
        if name in self._kept:
            return io.BytesIO(self._kept[name])
        return files.system(self.folder).open_listed(f"{self.folder}/{name}", self.files[name])

    @contextlib.contextmanager
    def local_path(self, name: str | None = None) -> Iterator[str]:
        """Gives a path on this machine's disk, for a library that opens files by itself.

        A run in a bucket is copied to a temporary folder, which is removed on exit. Its files
        and the folders above them keep their names. A run on a disk is not copied.

        Example:
          with run.local_path("wrist.mp4") as path:
              frames = list(av.open(path).decode(video=0))

        Args:
          name: A name in `files`. By default the run's own file or folder, with all of `files`.
        """
        names = list(self.files) if name is None else [self._file_name(name)]
        wanted = self.path if name is None else f"{self.folder}/{name}"
        if not files.is_url(self.folder):
            yield wanted
            return
        with temporary_folder() as root:

            def fetch(each: str) -> None:
                self._copy(each, _below(root, f"{self.folder}/{each}"))

            list(files.each(self.folder, fetch, names))
            yield _below(root, wanted)

    def piece(
        self,
        part: str,
        *,
        files: Iterable[str] | None = None,
        split: str | None = None,
        detail: Any = None,
    ) -> "Run":
        """Returns a run inside this one, for `Reader.divide` to return.

        Example:
          left = run.piece("left", files=["left.npy"], detail={"camera": 0})

        Args:
          part: The new run's name inside this one.
          files: The files that it is made of; by default all of this run's.
          split: The split that the source gives it; by default this run's.
          detail: A small JSON value, which `Reader.read` finds as `run.detail`.
        """
        chosen = self.files if files is None else {name: self.files[name] for name in files}
        return dataclasses.replace(
            self, part=part, files=chosen, split=split or self.split, detail=detail
        )

    def file_digests(self) -> dict[str, str]:
        """Returns the digest of each file, by name.

        Example:
          def fingerprint(self, run):
              return {**run.file_digests(), "camera": str(run.detail["camera"])}
        """
        if sum(stat[0] for stat in self.files.values()) <= _KEPT_BYTES:
            listed = {f"{self.folder}/{name}": stat for name, stat in self.files.items()}
            # Only a part of something, or a file with companions, shares files with other runs.
            shares = bool(self.part) or (self.path != self.folder and len(listed) > 1)
            contents = files.system(self.folder).read_listed(listed, keep=shares)
            self._kept.update(zip(self.files, contents, strict=True))
            return {name: digests.of_bytes(data) for name, data in self._kept.items()}
        found = {}
        for name in self.files:
            with self.open(name) as file:
                found[name] = digests.of_file(file)
        return found

    def _copy(self, name: str, target: str) -> None:
        import shutil

        os.makedirs(os.path.dirname(target), exist_ok=True)
        with self.open(name) as source, open(target, "wb") as copy:
            shutil.copyfileobj(source, copy, _COPY_BYTES)

    def _file_name(self, name: str | None) -> str:
        name = files.base_name(self.path) if name is None else name
        if name not in self.files:
            raise DataError(f"{name}: no such file in the run")
        return name


def _below(root: str, url: str) -> str:
    """Returns the place for an object's copy. A bucket allows names that would lead elsewhere."""
    parts = url.partition("://")[2].split("/")
    if os.pardir in parts:
        raise DataError(f"{url}: a name with {os.pardir} in it cannot be copied to a disk")
    return os.path.join(root, *parts)


def _dead_links(path: str, listing: Listing) -> list[str]:
    return [f"{path}/{name}" for name in listing.dead_links if not name.startswith(".")]


class Folder:
    """A listed folder of a source, as `Reader.find` sees it.

    Attributes:
      path: Its absolute path or URL.
      name: Its own name.
      files: Its files' names, sorted. Each maps to values that tell a change, its size first.
      folders: Its subfolders' names, sorted.
      named: Where the source names files and not this folder, those files. Only they can be runs.
      dead_links: The paths of symlinks that lead nowhere, in it and in what was listed through it.

    Example:
      def find(self, folder):
          return [folder.run(name) for name in folder.files if name.endswith(".log")]
    """

    def __init__(self, path: str, listing: Listing | None = None) -> None:
        self.path = path
        self.name = files.base_name(path)
        self.named: frozenset[str] = frozenset()
        self._root = path  # Of the source, if a glob has matched something below that.
        listed = Listing(*listing) if listing else files.system(path).list(path)
        self.files, self.folders = listed.files, listed.folders
        self.dead_links = _dead_links(path, listed)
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

        Example:
          run = folder.run("drive.log", files=["drive.log", "calibration.json"])

        Args:
          file: The file that names the run.
          files: All that the run is made of: by default `file`, or else the folder's files.
          split: The split that the source itself gives the run.
          detail: A small JSON value, which the reader's other methods find as `run.detail`.
        """
        if files is None:
            files = self.files if file is None else [file]
        stats = {name: self.files.get(name) or self._below[name] for name in sorted(files)}
        path = self.path if file is None else f"{self.path}/{file}"
        return Run(path, self.path, stats, split=split, detail=detail)

    def claim(self, subfolder: str) -> list[str]:
        """Returns the files at any depth in a subfolder, which is then not searched for runs.

        Example:
          run = folder.run(files=[*folder.files, *folder.claim("frames")])

        Args:
          subfolder: A name in `folders`.
        """
        self.claimed.add(subfolder)
        found = dict(self._walk(subfolder, ()))
        self._below.update(found)
        return list(found)

    def subfolder(self, name: str) -> "Folder":
        """Lists a subfolder. The build warns of the dead links in it.

        Example:
          has_info = "info.json" in folder.subfolder("meta").files

        Args:
          name: A name in `folders`.
        """
        below = Folder(f"{self.path.rstrip('/')}/{name}")
        self.dead_links += below.dead_links
        below.dead_links = self.dead_links
        return below

    def warn(self, message: str) -> None:
        """Adds a warning to the build.

        Example:
          folder.warn(f"{folder.path} has frames but no readings.json, so it is left out.")

        Args:
          message: A sentence for the user.
        """
        self.warnings.append(message)

    def _walk(self, relative: str, above: tuple[str, ...]) -> Iterator[tuple[str, Stat]]:
        path = f"{self.path}/{relative}"
        system = files.system(path)
        identity = system.identity(path)
        if identity in above:
            return
        listing = system.list(path)
        self.dead_links += _dead_links(path, listing)
        for name, stat in listing.files.items():
            yield f"{relative}/{name}", stat
        for name in listing.folders:
            yield from self._walk(f"{relative}/{name}", (*above, identity))
