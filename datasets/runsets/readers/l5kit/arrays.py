"""Rows of a store's arrays. A missing or damaged chunk is an error, never zeros."""

import dataclasses
import functools
import struct
import zlib

import imagecodecs
import numpy as np

from runsets import digests, limits
from runsets.errors import DataError
from runsets.readers.l5kit import metadata
from runsets.readers.runs import Run

COPY_AGAIN = "The store is damaged or partly copied; copy or unpack it again"

_BLOSC_HEADER = struct.Struct("<4xI4xI")


class Array:
    """One of the arrays of the store that a run lies in."""

    def __init__(self, run: Run, name: str) -> None:
        self.name = name
        self.layout_file = f"{name}/.zarray"
        self.layout = metadata.parse(read_file(run, self.layout_file), self.layout_file)
        self._run = run
        self._latest: dict[int, np.ndarray] = {}

    def files(self, start: int, stop: int) -> list[str]:
        """Returns the chunk files that hold these rows, as far as the first that is missing."""
        names = []
        for number in self.layout.chunks(start, stop):
            name = f"{self.name}/{number}"
            if name not in self._run.files:
                break
            names.append(name)
        return names

    def pieces(self, start: int, stop: int) -> list[np.ndarray]:
        """Returns these rows as read-only views, one for each chunk, and at least one."""
        layout = self.layout
        size = (stop - start) * layout.dtype.itemsize
        limits.check(f"{self.name}: bytes in rows {start} to {stop}", size, limits.ARRAY_BYTES)
        found = []
        for number in layout.chunks(start, stop):
            first = number * layout.chunk_rows
            if number not in self._latest:
                self._latest = {number: self._chunk(number)}
            found.append(self._latest[number][max(start - first, 0) : stop - first])
        return found or [np.empty(0, layout.dtype)]

    def _chunk(self, number: int) -> np.ndarray:
        run, name = self._run, f"{self.name}/{number}"
        if name not in run.files:
            first = number * self.layout.chunk_rows
            last = min(first + self.layout.chunk_rows, self.layout.rows) - 1
            raise DataError(
                f"{name}: the chunk that holds rows {first} to {last} is missing. {COPY_AGAIN}"
            )
        # An object's checksum tells its content without a download. A file's time may not.
        version = run.files[name][1]
        if isinstance(version, str):
            return _load(_Chunk(name, f"{run.folder} {version}", self.layout, run, data=None))
        data = run.read(name)
        return _load(_Chunk(name, digests.of_bytes(data), self.layout, run, data))


def read_file(run: Run, name: str) -> bytes:
    """Returns a file that every store must have."""
    if name not in run.files:
        raise DataError(f"{name}: the file is missing. {COPY_AGAIN}, with its hidden files")
    return run.read(name)


def decode(data: bytes, layout: metadata.Layout, name: str) -> np.ndarray:
    """Returns all the rows of a chunk file, decompressing no more than they should take."""
    size = layout.chunk_bytes
    try:
        raw = _decompress(data, layout.compressor, size)
        if len(raw) != size:
            raise ValueError(f"it holds {len(raw):,} bytes of rows, expected {size:,}")
    except (ValueError, RuntimeError, zlib.error) as error:
        raise DataError(f"{name}: the chunk cannot be read: {error}. {COPY_AGAIN}") from error
    return np.frombuffer(raw, layout.dtype)


@dataclasses.dataclass(frozen=True)
class _Chunk:
    name: str
    identity: str
    layout: metadata.Layout
    run: Run = dataclasses.field(compare=False)
    data: bytes | None = dataclasses.field(compare=False)


# Neighbouring scenes share chunks.
@functools.lru_cache(maxsize=8)
def _load(chunk: _Chunk) -> np.ndarray:
    data = chunk.run.read(chunk.name) if chunk.data is None else chunk.data
    return decode(data, chunk.layout, chunk.name)


def _decompress(data: bytes, compressor: str | None, size: int) -> bytes:
    if compressor == "blosc":
        _check_blosc(data, size)
        return bytes(imagecodecs.blosc_decode(data, numthreads=1))
    if compressor == "zstd":
        return bytes(imagecodecs.zstd_decode(data, out=size))
    if compressor is None:
        return data
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Either header, zlib's or gzip's.
    raw = stream.decompress(data, size + 1)
    if not stream.eof:
        raise ValueError("it is cut off, or holds more than its rows")
    return raw


def _check_blosc(data: bytes, size: int) -> None:
    # The library trusts both of these lengths.
    if len(data) < _BLOSC_HEADER.size:
        raise ValueError(f"it is cut off; found {len(data)} bytes, less than a header")
    holds, length = _BLOSC_HEADER.unpack_from(data)
    if length != len(data):
        fault = "cut off" if len(data) < length else "corrupt"
        raise ValueError(f"it is {fault}; found {len(data):,} bytes, expected {length:,}")
    if holds != size:
        raise ValueError(f"it holds {holds:,} bytes of rows, expected {size:,}")
