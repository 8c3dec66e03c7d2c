"""What the reader of each format is given: a file, and the place of its fields in the example."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import IO, TypeAlias

from runsets import limits
from runsets.errors import DataError
from runsets.fs.filesystem import size_of
from runsets.readers import lfs
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.fields import Field
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.files import formats
from runsets.readers.files.options import FilesOptions
from runsets.readers.runs import Run

Columns: TypeAlias = dict[str, Column | Field]


@dataclasses.dataclass(frozen=True)
class Target:
    """One of a run's files, about to be read. The collections are shared by the whole run.

    Attributes:
      name: The file's in the run.
      path: Its field's, or that of the group of its keys. Empty for the top of the example.
      only: The one field that is wanted, if the others have been read already.
      dropped: The paths that `drop` has left out.
      static: The paths whose first axis is known not to be time.
    """

    run: Run
    name: str
    path: str
    options: FilesOptions
    only: str | None = None
    dropped: set[str] = dataclasses.field(default_factory=set)
    static: set[str] = dataclasses.field(default_factory=set)
    warnings: list[str] = dataclasses.field(default_factory=list)

    @property
    def size(self) -> int:
        return size_of(self.run.files[self.name])

    def field(self, path: str) -> str:
        """Returns a field's path, or for the top of the example the format's own word."""
        file_format = formats.of(self.name)
        assert file_format
        return path or file_format.value

    def below(self, path: str, key: object) -> str:
        """Returns the path of a group's key."""
        text = key.decode(errors="replace") if isinstance(key, bytes) else str(key)
        parts = [part for part in text.encode(errors="replace").decode().split("/") if part]
        if not parts:
            raise DataError(f"{self.name}: found the key {key!r}, which cannot name a field")
        return "/".join([path, *parts] if path else parts)

    def wants(self, path: str) -> bool:
        """Returns whether a field or a group is to be read."""
        if path and matches(path, self.options.drop):
            self.dropped.add(path)
            return False
        return not path or self.only is None or f"{self.only}/".startswith(f"{path}/")

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def read(self, limit: int = limits.ARRAY_BYTES) -> bytes:
        """Returns the file's bytes, unless there are more than `limit`."""
        limits.check(f"{self.name}: bytes in a file of this format", self.size, limit)
        data = self.run.read(self.name)
        self._refuse_pointer(data)
        return data

    @contextlib.contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        with self.run.open(self.name) as file:
            self._refuse_pointer(file.read(lfs.START_BYTES))
            file.seek(0)
            yield file

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Puts the file's name before the message of a DataError that lacks it."""
        try:
            yield
        except DataError as error:
            if str(error).startswith(self.name):
                raise
            raise DataError(f"{self.name}: {error}") from error

    def _refuse_pointer(self, start: bytes) -> None:
        with self.blamed():
            lfs.refuse_pointer(start)


def add(found: Columns, more: Columns, source: str) -> None:
    """Adds columns to those found. `source` says in an error where they came from."""
    for path, column in more.items():
        if path in found:
            raise DataError(
                f"{source}: found the field {path} a second time. Rename a file or a key"
            )
        found[path] = column
