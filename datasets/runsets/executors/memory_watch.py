"""Keeping the memory that jobs leave behind in a worker from piling up."""

import gc
import mmap
import time

_CHECK_SECONDS = 0.1
# Python collects cycles by the number of objects, and a few arrays in one can fill the memory.
_COLLECT_BYTES = 2**28
# More than importing TensorFlow takes.
_LEAK_BYTES = 2**30


class MemoryWatch:
    """Compares this process's size with that after its first job. It works only on Linux."""

    def __init__(self) -> None:
        self._due = 0.0
        self._first = 0
        self._collected = 0

    def tidy(self) -> bool:
        """Frees cycles if the process has grown. Returns whether it leaks, and should end."""
        if time.monotonic() < self._due:
            return False
        self._due = time.monotonic() + _CHECK_SECONDS
        size = _resident_bytes()
        if not self._first:
            self._first = self._collected = size
        if size - self._collected < _COLLECT_BYTES:
            return False
        gc.collect()
        self._collected = _resident_bytes()
        return self._collected - self._first > _LEAK_BYTES


def _resident_bytes() -> int:
    try:
        with open("/proc/self/statm", "rb") as file:
            return int(file.read().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0
