"""Noticing that a recorder still has a file open, whose unwritten rows would read as zeros."""

import sys
from typing import IO

from runsets.errors import UnfinishedError
from runsets.fs import files
from runsets.readers.runs import Run

# In the superblock, from its version 3 on: the bits for an ordinary writer and for SWMR.
_VERSION_AT, _FLAGS_AT = 8, 11
_WRITING = 0b101


def refuse_if_locked(run: Run, name: str) -> None:
    """Raises UnfinishedError if a program holds the lock that HDF5 takes for writing."""
    if files.is_url(run.folder) or sys.platform == "win32":
        return
    import fcntl

    with open(f"{run.folder}/{name}", "rb", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UnfinishedError(f"{name}: a program has it open for writing") from None
        except OSError:  # The filesystem has no locks.
            return
        # At once, or a recorder that opens the file for each episode would fail.
        fcntl.flock(file, fcntl.LOCK_UN)


def refuse_if_marked(stream: IO[bytes], start: int, name: str) -> None:
    """Raises UnfinishedError if the superblock at `start` says that the file is being written."""
    stream.seek(start)
    head = stream.read(_FLAGS_AT + 1)
    if head[_VERSION_AT] >= 3 and head[_FLAGS_AT] & _WRITING:
        raise marked(name)


def marked(name: str) -> UnfinishedError:
    return UnfinishedError(
        f"{name}: it is marked as open for writing. If its writer has ended, `h5clear -s` removes "
        "the mark, but the last rows may be missing"
    )
