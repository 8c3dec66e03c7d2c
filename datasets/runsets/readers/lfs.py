"""Git LFS pointers: the short texts that a clone without LFS has in place of large files."""

from runsets.errors import DataError

_START = b"version https://git-lfs"
START_BYTES = len(_START)


def refuse_pointer(start: bytes) -> None:
    """Raises DataError if a file that starts with these bytes is a pointer."""
    if start.startswith(_START):
        raise DataError("it is a Git LFS pointer. Fetch the file itself with `git lfs pull`")
