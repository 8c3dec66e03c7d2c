"""A run's path as the builder itself spells it, since its values may be made from that text."""

import fnmatch
import functools
import os
from collections.abc import Callable, Iterable

from runsets.fs import files


def like(own: str, path: str) -> str:
    """Returns a run's path as a relative path or glob of the builder's would have given it."""
    if not own or os.path.isabs(own) or files.is_url(own):
        return path
    own = own.rstrip("/")
    parts = path.split("/")
    start = "./" if own.startswith("./") else ""
    for pattern in (own, f"{own}/*"):
        pattern = pattern.removeprefix(start)
        tail = "/".join(parts[-len(pattern.split("/")) :])
        if fnmatch.fnmatchcase(tail, pattern):
            return start + tail
    return path


def usable(spelled: str, local: str) -> str:
    """Returns the builder's spelling if it leads to the run from here, and else the local path."""
    return spelled if in_real_folder(spelled) == in_real_folder(local) else local


def by_real_path(paths: Iterable[str]) -> dict[str, str]:
    """Returns paths, without a final slash, by their `in_real_folder`."""
    resolve = functools.cache(os.path.realpath)
    bare = (path.rstrip("/") for path in paths)
    return {in_real_folder(path, resolve): path for path in bare}


def in_real_folder(path: str, resolve: Callable[[str], str] = os.path.realpath) -> str:
    """Returns one form for all spellings of a path. Links to one file stay apart."""
    folder, name = os.path.split(path)
    return os.path.join(resolve(folder), name)
