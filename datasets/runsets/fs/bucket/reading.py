"""Reading parts of an object in few requests."""

import bisect
import collections
import functools
import io
from collections.abc import Callable, Sequence
from typing import IO, TYPE_CHECKING

from runsets.fs import parallel_io
from runsets.fs.bucket import requests

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# Ranges this close are fetched as one, up to a size from which parallel requests are faster.
_GAP_BYTES = 2**14
_REQUEST_BYTES = 2**23
_FIRST_WINDOW = 2**18
_LARGEST_WINDOW = 2**25
_KEPT_BYTES = 2**25


def read_ranges(url: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
    """Returns the bytes at each (offset, length); fewer where the object ends first."""
    spans = _merged(ranges)
    starts = [start for start, _ in spans]
    fetched = list(parallel_io.each(lambda span: requests.get(url, span), spans))

    def cut(offset: int, length: int) -> bytes:
        if length <= 0:
            return b""
        span = bisect.bisect_right(starts, offset) - 1
        start = offset - starts[span]
        return fetched[span][start : start + length]

    return [cut(offset, length) for offset, length in ranges]


def open_object(url: str) -> IO[bytes]:
    """Returns an object as a seekable file."""
    fetch = functools.partial(in_parts, functools.partial(requests.get, url))
    return as_file(url, requests.head(url).size, fetch)


def as_file(url: str, size: int, fetch: Callable[[int, int], bytes]) -> IO[bytes]:
    """Returns a seekable file over a function of an offset and a length."""
    return io.BufferedReader(_ObjectFile(url, size, fetch))


def in_parts(get: Callable[[tuple[int, int]], bytes], offset: int, length: int) -> bytes:
    """Returns a range of any size. A large one takes several requests at once."""
    end = offset + length
    spans = [(at, min(_REQUEST_BYTES, end - at)) for at in range(offset, end, _REQUEST_BYTES)]
    return b"".join(parallel_io.each(get, spans))


def _merged(ranges: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Returns the (offset, length) of each request that it takes to cover the ranges, in order."""
    spans: list[tuple[int, int]] = []
    for offset, length in sorted(ranges):
        if length <= 0:
            continue
        if spans:
            start, size = spans[-1]
            merged_size = max(size, offset + length - start)
            is_near = offset <= start + size + _GAP_BYTES
            if is_near and merged_size <= max(size, _REQUEST_BYTES):
                spans[-1] = (start, merged_size)
                continue
        spans.append((offset, length))
    return spans


class _ObjectFile(io.RawIOBase):
    """A seekable object. It reads further ahead the longer it is read in order."""

    def __init__(self, url: str, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self.name = url
        self._fetch = fetch
        self._size = size
        self._position = 0
        self._windows: collections.deque[tuple[int, bytes]] = collections.deque()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        position = origins[whence] + offset
        if position < 0:
            raise OSError(f"{self.name}: cannot seek to {position}")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer).cast("B")
        if self._position >= self._size:
            return 0
        start, data = self._window(len(target))
        part = memoryview(data)[self._position - start :][: len(target)]
        target[: len(part)] = part
        self._position += len(part)
        return len(part)

    def readall(self) -> bytes:
        data = self._fetch(self._position, max(self._size - self._position, 0))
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
        self._windows.append((self._position, self._fetch(self._position, length)))
        return self._windows[-1]
