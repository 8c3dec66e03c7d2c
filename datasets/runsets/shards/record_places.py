"""Where small records lie in their shards, held in memory once the indexes have told."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from runsets.fs import files
from runsets.shards.index import LARGE_RECORD, ROW_DTYPE
from runsets.shards.shard_reader import ShardReader

_Numbers: TypeAlias = NDArray[np.int64]

# Those of more records, above 64 MiB, are read anew for each batch.
MOST_HELD = 2**22
# The length 0 stands for a place that is not held, or for a record that must be read on its own.
_PLACE = np.dtype([("offset", "<i8"), ("length", "<u4"), ("crc", "<u4")])
# So many rows of an index are read together.
_PAGE = 1024


class RecordPlaces:
    """The index rows of shards laid end to end.

    Threads can share it: a row that is half written fails its record's checksum, and that record
    is then read on its own.
    """

    def __init__(self, place: str, shard_starts: _Numbers) -> None:
        self._place = place
        self._shard_starts = shard_starts
        self._held: NDArray[np.void] | None = None

    def of(self, positions: _Numbers, reader_of: Callable[[int], ShardReader]) -> NDArray[np.void]:
        """Returns the `offset`, `length` and `crc` at these distinct and rising positions."""
        count = int(self._shard_starts[-1])
        if count > MOST_HELD:
            return self._read(positions, reader_of)
        held = self._held
        if held is None:
            held = self._held = np.zeros(count, _PLACE)  # Zeros take no memory until written to.
        places = held.take(positions)
        if places["length"].all():
            return places
        wanted = self._pages_of(positions[places["length"] == 0])
        held[wanted] = self._read(wanted, reader_of)
        return held.take(positions)

    def forget(self) -> None:
        self._held = None

    def _pages_of(self, positions: _Numbers) -> _Numbers:
        """Returns all positions in the pages of these. No page reaches into another shard."""
        shards = self._shard_starts.searchsorted(positions, side="right") - 1
        starts = positions - (positions - self._shard_starts[shards]) % _PAGE
        firsts = where_changed(starts)
        starts = starts[firsts]
        sizes = np.minimum(self._shard_starts[shards[firsts] + 1] - starts, _PAGE)
        shifts: _Numbers = np.repeat(starts + sizes - np.cumsum(sizes), sizes)
        return np.arange(len(shifts), dtype=np.int64) + shifts

    def _read(
        self, positions: _Numbers, reader_of: Callable[[int], ShardReader]
    ) -> NDArray[np.void]:
        shards = self._shard_starts.searchsorted(positions, side="right") - 1
        firsts = stretch_firsts(positions, shards)
        counts = np.diff(firsts, append=len(positions))
        shards = shards[firsts]
        numbers = positions[firsts] - self._shard_starts[shards]
        stretches: dict[int, list[tuple[int, int]]] = {}
        for shard, number, count in np.stack([shards, numbers, counts], axis=1).tolist():
            stretches.setdefault(shard, []).append((number, count))

        def read(shard: int) -> bytes:
            return b"".join(reader_of(shard).index_rows(stretches[shard]))

        rows = np.frombuffer(b"".join(files.each(self._place, read, stretches)), ROW_DTYPE)
        places = rows[["offset", "length", "crc"]].astype(_PLACE)
        places["length"][rows["length"] >= LARGE_RECORD] = 0
        return places


def stretch_firsts(positions: _Numbers, shards: _Numbers) -> _Numbers:
    """Returns where each stretch of consecutive records of one shard begins."""
    # Adding the shard's number makes a gap between one shard's last record and the next's first.
    return where_changed(positions + shards - np.arange(len(positions)))


def where_changed(values: _Numbers) -> _Numbers:
    """Returns the places of the first value, and of each that differs from the one before it."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed.nonzero()[0]
