"""Reading parts of an object in few requests."""

import bisect
import collections
import io
from collections.abc import Sequence
from typing import Any

from runsets.fs import parallel_io
from runsets.fs.bucket import requests

# Ranges this close are fetched as one, up to a size from which parallel requests are faster.
_GAP_BYTES = 2**14
_REQUEST_BYTES = 2**23
_FIRST_WINDOW, _LARGEST_WINDOW, _KEPT_BYTES = 2**18, 2**25, 2**25


def read_ranges(url: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
    """Returns the bytes at each (offset, length); fewer where the object ends first."""
    spans: list[tuple[int, int]] = []
    for offset, length in sorted(each for each in ranges if each[1] > 0):
        start, size = spans[-1] if spans else (0, 0)
        joined = max(size, offset + length - start)
        if spans and offset <= start + size + _GAP_BYTES and joined <= max(size, _REQUEST_BYTES):
            spans[-1] = (start, joined)
        else:
            spans.append((offset, length))
    starts = [start for start, _ in spans]
    fetched = list(parallel_io.each(lambda span: requests.get(url, span), spans))

    def cut(offset: int, length: int) -> bytes:
        i = bisect.bisect_right(starts, offset) - 1
        return fetched[i][offset - starts[i] : offset - starts[i] + length]

    return [cut(offset, length) if length > 0 else b"" for offset, length in ranges]


class ObjectFile(io.RawIOBase):
    """A seekable object. It reads further ahead the longer it is read in order."""

    def __init__(self, url: str) -> None:
        self.name = url
        self._size = requests.head(url).size
        self._position = 0
        self._windows: collections.deque[tuple[int, bytes]] = collections.deque()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(f"{self.name}: cannot seek to {position}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        if self._position >= self._size:
            return 0
        start, data = self._window(len(target))
        part = memoryview(data)[self._position - start :][: len(target)]
        target[: len(part)] = part
        self._position += len(part)
        return len(part)

    def readall(self) -> bytes:
        data = self._fetch(self._size - self._position)
        self._position += len(data)
        return data

    def _window(self, wanted: int) -> tuple[int, bytes]:
        ahead = _FIRST_WINDOW
        for start, data in reversed(self._windows):
            if start <= self._position < start + len(data):
                return start, data
            if self._position == start + len(data):
                ahead = 4 * len(data)
        while sum(len(data) for _, data in self._windows) >= _KEPT_BYTES:
            self._windows.popleft()
        length = min(max(ahead, wanted), _LARGEST_WINDOW, self._size - self._position)
        self._windows.append((self._position, self._fetch(length)))
        return self._windows[-1]

    def _fetch(self, length: int) -> bytes:
        end = self._position + length
        starts = range(self._position, end, _REQUEST_BYTES)
        return b"".join(read_ranges(self.name, [(a, min(_REQUEST_BYTES, end - a)) for a in starts]))
