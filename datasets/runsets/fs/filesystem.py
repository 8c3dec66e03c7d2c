"""What runsets asks of a place that holds files. Paths are strings: absolute, or URLs."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import IO, NamedTuple, Protocol, TypeAlias

from runsets.errors import RunsetsError

# A plain tuple, since listings make one for every file and stamps marshal them. Read it with
# `size_of`, `version_of` and `touched_at`. The last number is the inode, which tells apart files
# of one size whose times were set together; on a bucket it is the generation, or 0.
Stat: TypeAlias = tuple[int, int | str, int, int]

TEMPORARY_PREFIX = ".runsets-tmp-"


def size_of(stat: Stat) -> int:
    """Returns a file's size in bytes."""
    return stat[0]


def version_of(stat: Stat) -> int | str:
    """Returns what changes when the content may have: the mtime in nanoseconds, or a checksum."""
    return stat[1]


def touched_at(stat: Stat) -> int:
    """Returns the ctime in nanoseconds, which sees an edit that kept the mtime; 0 on a bucket."""
    return stat[2]


def generation_of(stat: Stat) -> int:
    """Returns the number by which a bucket serves the version that was listed; 0 if it has none."""
    return stat[3]


def temporary(folder: str) -> str:
    """Returns an unused path in a folder, named so that `gc` knows it for ours."""
    return f"{folder}/{TEMPORARY_PREFIX}{os.urandom(8).hex()}"


class Listing(NamedTuple):
    """A folder's direct children, sorted by name. `dead_links` are symlinks that lead nowhere."""

    files: dict[str, Stat]
    folders: list[str]
    dead_links: Sequence[str] = ()


class ConflictError(RunsetsError):
    """Someone else published to the same place first."""


class Stage(Protocol):
    """A folder being assembled. Nothing shows at its target before `commit`."""

    def local_path(self, name: str) -> str:
        """Returns a local path for the file `name`. What lies at such paths is committed."""

    def write(self, name: str, data: bytes) -> None: ...

    def set_aside(self, name: str) -> None:
        """Says that a file at `local_path` is complete, so that it may leave the local disk."""

    def rename(self, name: str, new_name: str) -> None: ...

    def link(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Adds published files, as (path, name) pairs, without rewriting them if possible."""

    def commit(
        self, *, last: Sequence[str], check: Callable[[], None] | None = None, flush: bool = True
    ) -> None:
        """Publishes the folder durably, or raises ConflictError if the target exists.

        Where that cannot be one step, the files in `last` appear after the rest, in order.
        With `check`, the folder is one of a dataset's versions, and `check` may raise to stop it.
        A bucket, which has no locks, lets no other version be committed from then until done.
        Without `flush`, a folder on disk is durable only after `background_flush` has had it.
        """


class FileSystem(Protocol):
    """A local disk or a bucket. A missing path raises FileNotFoundError."""

    def list(self, path: str) -> Listing: ...

    def names(self, path: str) -> Sequence[str]:
        """Returns the sorted names in a folder; none if it is missing. Cheaper than `list`."""

    def stat(self, path: str) -> Stat: ...

    def age(self, path: str) -> float:
        """Returns the seconds since a file, or the newest file below a folder, was written."""

    def is_file(self, path: str) -> bool: ...

    def is_folder(self, path: str) -> bool: ...

    def identity(self, path: str) -> str:
        """Returns the same string for all paths that lead to one place."""

    def read(self, path: str) -> bytes: ...

    def read_many(self, paths: Sequence[str]) -> Iterable[bytes]: ...

    def read_listed(self, listed: Mapping[str, Stat], *, keep: bool = True) -> Iterable[bytes]:
        """Returns a source's files, by path. With `keep`, a bucket's are downloaded only once."""

    def open_listed(self, path: str, stat: Stat) -> IO[bytes]:
        """Returns a source's file, seekable. No part of a bucket's is downloaded twice."""

    def read_ranges(self, path: str, ranges: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        """Returns the bytes at each (offset, length); fewer where the file ends first."""

    def open(self, path: str) -> IO[bytes]:
        """Returns a seekable file for reading."""

    def replace(self, path: str, data: bytes) -> None:
        """Writes a small file in one step, making its folder if need be."""

    def put(self, path: str, blocks: Iterable[bytes], *, same_as: str | None = None) -> None:
        """Writes a file of any size in one step, unless `blocks` raises.

        `same_as` is a file with the same bytes, which a bucket copies on the server if it can.
        """

    def remove(self, path: str) -> None:
        """Removes a file, or a folder with all in it. A missing path is no error."""

    def stage(self, target: str, *, scratch: str) -> AbstractContextManager[Stage]:
        """Starts a folder. On disk its temporary files live in `scratch`, until exit."""

    def lock(self, path: str, *, shared: bool = False) -> AbstractContextManager[None]:
        """Waits for an advisory lock, where the filesystem has them."""

    def settle(self, folder: str) -> None:
        """Waits for a version being committed in a folder; completes or clears one that died."""

    def abandoned(self, folder: str) -> Sequence[str]:
        """Returns the versions in a folder that were cleared so. Their writers may yet live."""

    def walking(self) -> AbstractContextManager[None]:
        """Lets `list` read ahead for a walk, and so answer from a moment ago, until exit."""
