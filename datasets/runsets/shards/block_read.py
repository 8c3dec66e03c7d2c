"""Reading many small records, from any number of shards, into one checked buffer."""

import itertools
from collections.abc import Callable, Iterable
from typing import TypeAlias

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from runsets.codecs.example_block import ExampleBlock
from runsets.fs import files
from runsets.shards.index import ROW_DTYPE
from runsets.shards.shard_reader import ShardReader

_Numbers: TypeAlias = NDArray[np.int64]
_Ranges: TypeAlias = list[tuple[int, int]]

# Neither format puts more than this between one record and the next.
_LARGEST_GAP = 256


def read(
    positions: _Numbers, shard_starts: _Numbers, reader_of: Callable[[int], ShardReader], place: str
) -> ExampleBlock | None:
    """Returns the records at these positions in shards laid end to end, which lie in `place`.

    Consecutive records are one *stretch*, which costs one read of the index and one of the shard.
    None means that the records must be read one by one: some are large, or are not as the index
    says, which that way of reading then reports.
    """
    order = None
    if not (positions[1:] > positions[:-1]).all():
        positions, order = np.unique(positions, return_inverse=True)
    shards = shard_starts.searchsorted(positions, side="right") - 1
    # Adding the shard's number makes a gap between one shard's last record and the next's first.
    firsts = _where_changed(positions + shards - np.arange(len(positions)))
    counts = np.append(firsts[1:], len(positions)) - firsts
    shards = shards[firsts]
    shard_firsts = _where_changed(shards)
    readers = list(files.each(place, reader_of, shards[shard_firsts].tolist()))
    edges = list(itertools.pairwise([*shard_firsts.tolist(), len(firsts)]))

    def from_each_shard(
        method: Callable[[ShardReader, _Ranges], Iterable[bytes]], starts: _Numbers, sizes: _Numbers
    ) -> bytes:
        ranges = list(zip(starts.tolist(), sizes.tolist(), strict=True))
        jobs = zip(readers, (ranges[start:end] for start, end in edges), strict=True)
        parts = files.each(place, lambda job: method(*job), jobs)
        return b"".join(itertools.chain.from_iterable(parts))

    numbers = positions[firsts] - shard_starts[shards]
    rows = np.frombuffer(from_each_shard(ShardReader.index_rows, numbers, counts), ROW_DTYPE)
    if len(rows) != len(positions) or rows["table_length"].any() or not rows["length"].all():
        return None
    offsets = rows["offset"].astype(np.int64)
    ends = offsets + rows["length"]
    gaps = offsets[1:] - ends[:-1]
    gaps[firsts[1:] - 1] = 0
    if offsets.min() < 0 or (gaps.view(np.uint64) > _LARGEST_GAP).any():
        return None
    sizes = ends[firsts + counts - 1] - offsets[firsts]
    data = from_each_shard(ShardReader.unchecked, offsets[firsts], sizes)
    if len(data) != sizes.sum():
        return None
    shifts = np.repeat(np.cumsum(sizes) - sizes - offsets[firsts], counts)
    block = ExampleBlock(data, offsets + shifts, ends + shifts)
    if not _is_sound(block, rows["crc"]):
        return None
    return block if order is None else ExampleBlock(data, block.starts[order], block.ends[order])


def _where_changed(values: _Numbers) -> _Numbers:
    """Returns the places of the first value, and of each that differs from the one before it."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed.nonzero()[0]


def _is_sound(block: ExampleBlock, checksums: NDArray[np.uint32]) -> bool:
    found: list[int] = list(map(google_crc32c.value, block.records()))
    return bool(found == checksums.tolist())
