"""Paths, and the filesystem that each belongs to."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias, TypeVar

from runsets.errors import UsageError
from runsets.fs import parallel_io
from runsets.fs.disk import Disk
from runsets.fs.filesystem import FileSystem

PathLike: TypeAlias = str | os.PathLike[str]

_T = TypeVar("_T")
_R = TypeVar("_R")

_DISK = Disk()
_SCHEMES = {"gs": "gs", "gcs": "gs", "s3": "s3", "az": "az"}


def normalize(path: PathLike) -> str:
    """Returns an absolute path or a URL, with forward slashes and none at the end."""
    text = os.fspath(path).removeprefix("file://")
    if is_url(text):
        return _checked_url(text)
    if cut := re.match(rf"({'|'.join(_SCHEMES)}):/", text):
        raise UsageError(
            f"Found a path that starts with {cut[0]}, expected {cut[0]}/. "
            "Give a bucket's URL as a string: pathlib drops one of its slashes."
        )
    return os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")


def is_url(path: str) -> bool:
    return "://" in path


def system(path: str) -> FileSystem:
    """Returns the filesystem that holds a normalized path."""
    if is_url(path):
        from runsets.fs.bucket.filesystem import Bucket

        return Bucket()
    return _DISK


def each(place: str, function: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R]:
    """Maps a function that uses files in `place`: many calls at once if that is a bucket."""
    return parallel_io.each(function, items) if is_url(place) else map(function, items)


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
    """As `exists` for a name that only files have, and one request less on a bucket."""
    try:
        system(path).stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _checked_url(url: str) -> str:
    """Refuses a URL that could carry a secret into manifests. No message repeats it."""
    given, _, rest = url.partition("://")
    if not (scheme := _SCHEMES.get(given.lower())):
        raise UsageError(
            f"Found a URL that starts with {given}://, expected gs://, s3:// or az://."
        )
    if not re.match(r"[\w.$-]+(/|\Z)", rest) or re.search(r"\?[\w-]+=", rest):
        raise UsageError(
            f"Expected a URL of the form {scheme}://BUCKET/PATH, without credentials, account or "
            "query. Give those in the environment, as docs/buckets.md describes."
        )
    return f"{scheme}://{rest.rstrip('/')}"
