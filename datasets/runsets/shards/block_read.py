"""Reading many small records, from any number of shards, into one checked buffer."""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from runsets.codecs.example_block import ExampleBlock
from runsets.fs import files
from runsets.fs.os_errors import missing_as_damage
from runsets.shards import array_records
from runsets.shards.record_places import RecordPlaces, stretch_firsts, where_changed
from runsets.shards.shard import ShardPaths
from runsets.shards.shard_reader import ShardReader

_Numbers: TypeAlias = NDArray[np.int64]

# Neither format puts more than this between one record and the next.
_LARGEST_GAP = 256


class BlockReader:
    """Reads from shards laid end to end, which lie in the folder `place` and have one format."""

    def __init__(self, place: str, shard_starts: _Numbers) -> None:
        self._place = place
        self._shard_starts = shard_starts
        self._places = RecordPlaces(place, shard_starts)

    def read(
        self,
        positions: _Numbers,
        paths_of: Callable[[int], ShardPaths],
        reader_of: Callable[[int], ShardReader],
    ) -> ExampleBlock | None:
        """Returns the records at these positions. Consecutive ones cost one read.

        None means that the records must be read one by one: some are large, or are not as the
        index says, which that way of reading then reports.
        """
        order = None
        if not (positions[1:] > positions[:-1]).all():
            positions, order = np.unique(positions, return_inverse=True)
        rows = self._places.of(positions, reader_of)
        if not rows["length"].all():
            return None
        block = self._checked_block(positions, rows, paths_of)
        if block is None:
            self._places.forget()  # The index may be mended by the next time.
        if block is None or order is None:
            return block
        return ExampleBlock(block.data, block.starts[order], block.ends[order])

    def _checked_block(
        self, positions: _Numbers, rows: NDArray[np.void], paths_of: Callable[[int], ShardPaths]
    ) -> ExampleBlock | None:
        shards = self._shard_starts.searchsorted(positions, side="right") - 1
        firsts = stretch_firsts(positions, shards)
        lasts = np.append(firsts[1:], len(positions)) - 1
        offsets = rows["offset"]
        ends = offsets + rows["length"]
        gaps = offsets[1:] - ends[:-1]
        gaps[lasts[:-1]] = 0
        if offsets.min() < 0 or (gaps.view(np.uint64) > _LARGEST_GAP).any():
            return None
        starts = offsets[firsts]
        sizes = ends[lasts] - starts
        parts = self._stretches(shards[firsts], starts, sizes, paths_of)
        data = b"".join(parts)
        ends_in_data = np.cumsum(sizes)
        if len(data) != ends_in_data[-1]:
            return None
        shifts = np.repeat(ends_in_data - sizes - starts, lasts + 1 - firsts)
        block = ExampleBlock(data, offsets + shifts, ends + shifts)
        records = parts if len(parts) == len(positions) else block.records()
        checksums = np.fromiter(map(google_crc32c.value, records), np.uint32, len(positions))
        return block if (checksums == rows["crc"]).all() else None

    def _stretches(
        self,
        shards: _Numbers,
        starts: _Numbers,
        sizes: _Numbers,
        paths_of: Callable[[int], ShardPaths],
    ) -> list[bytes]:
        ranges = list(zip(starts.tolist(), sizes.tolist(), strict=True))
        firsts = where_changed(shards)
        paths = list(map(paths_of, shards[firsts].tolist()))
        edges = itertools.pairwise([*firsts.tolist(), len(ranges)])
        jobs = [(each.data, ranges[a:b]) for each, (a, b) in zip(paths, edges, strict=True)]
        read: Callable[[str, Sequence[tuple[int, int]]], Sequence[bytes]]
        read = files.system(self._place).read_ranges
        if paths[0].file_format == "array_record":
            read = array_records.read_ranges
        with missing_as_damage():
            by_shard = files.each(self._place, lambda job: read(*job), jobs)
            return list(itertools.chain.from_iterable(by_shard))
