"""Git LFS pointers: the short texts that a clone without LFS has in place of large files."""

from runsets.errors import DataError

_START = b"version https://git-lfs"
START_BYTES = len(_START)
POINTER = "a Git LFS pointer. Fetch the file itself with `git lfs pull`"
# With its version, its digest and a size of any length.
SIZES = range(100, 200)


def is_pointer(start: bytes) -> bool:
    return start.startswith(_START)


def refuse_pointer(start: bytes) -> None:
    """Raises DataError if a file that starts with these bytes is a pointer."""
    if is_pointer(start):
        raise DataError(f"it is {POINTER}")
