"""The way to any file: the filesystem that holds a path, and shorthands for using it."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from runsets import libraries
from runsets.fs import parallel_io
from runsets.fs.disk import Disk
from runsets.fs.filesystem import FileSystem
from runsets.fs.paths import PathLike, base_name, is_url, normalize, parent

__all__ = [
    "PathLike",
    "base_name",
    "each",
    "exists",
    "is_file",
    "is_url",
    "normalize",
    "parent",
    "read",
    "system",
]

_T = TypeVar("_T")
_R = TypeVar("_R")

_DISK = Disk()


def system(path: str) -> FileSystem:
    """Returns the filesystem that holds a normalized path."""
    if is_url(path):
        # Here, since fsspec and aiohttp are slow to import, and optional.
        libraries.require("aiohttp", "A bucket")
        libraries.require("fsspec", "A bucket")
        from runsets.fs.bucket.filesystem import Bucket

        return Bucket()
    return _DISK


def each(place: str, function: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R]:
    """Maps a function that uses files in `place`: many calls at once if that is a bucket."""
    if is_url(place):
        return parallel_io.each(function, items)
    return map(function, items)


def read(path: str) -> bytes:
    return system(path).read(path)


def exists(path: str) -> bool:
    """Returns whether a file or folder is there."""
    try:
        system(path).stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return system(path).is_folder(path)
    return True


def is_file(path: str) -> bool:
    """Returns whether a file is there, and not a folder. On a bucket it takes one request."""
    return system(path).is_file(path)
