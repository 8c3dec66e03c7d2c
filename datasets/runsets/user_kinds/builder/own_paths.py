"""A run's path as the builder itself spells it, since its values may be made from that text."""

import fnmatch
import os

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


def in_real_folder(path: str) -> str:
    """Returns one form for all spellings of a path. Links to one file stay apart."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
