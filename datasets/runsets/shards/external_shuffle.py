"""Shuffling many small records in two passes, with long reads and bounded memory.

The output is cut into windows that fit in memory. The first pass deals a stretch of the input
into a pile: a file with one block for each window. The second takes one block from every pile.

A pile starts with its blocks' offsets. A block holds a checksum, a count, each record's position
in the output, each record's length, and the records.
"""

import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runsets.errors import DataError
from runsets.fs import files
from runsets.shards.tfrecord import crc32c

_NUMBER = struct.Struct("<q")
_WIDTH = _NUMBER.size


class _Range(NamedTuple):
    path: str
    start: int
    end: int


def write(
    path: str, records: Sequence[bytes], positions: NDArray[np.int64], edges: NDArray[np.int64]
) -> None:
    """Writes records that belong at `positions`, for windows that lie between `edges`."""
    order = np.argsort(positions)
    in_order = [records[index] for index in order.tolist()]
    positions = positions[order].astype("<i8")
    lengths = np.fromiter(map(len, in_order), "<i8")
    cuts = np.searchsorted(positions, edges)
    # Before a block lie the offsets, a checksum and a count for each earlier block, and each
    # earlier record with its position and its length.
    record_bytes_before = np.concatenate([[0], np.cumsum(lengths + 2 * _WIDTH)])[cuts]
    offsets = _WIDTH * len(edges) + 2 * _WIDTH * np.arange(len(edges)) + record_bytes_before

    def blocks() -> Iterator[bytes]:
        yield offsets.astype("<i8").tobytes()
        for start, end in itertools.pairwise(cuts.tolist()):
            count = _NUMBER.pack(end - start)
            table = positions[start:end].tobytes() + lengths[start:end].tobytes()
            body = b"".join([count, table, *in_order[start:end]])
            yield _NUMBER.pack(crc32c(body))
            yield body

    files.system(path).put(path, blocks())


def read(paths: Sequence[str], first: int, edges: Sequence[int]) -> Iterator[bytes]:
    """Yields in order the records of the windows between `edges`, from window number `first`."""

    def offsets_in(path: str) -> list[int]:
        data = _read(_Range(path, _WIDTH * first, _WIDTH * (first + len(edges))))
        return [offset for (offset,) in _NUMBER.iter_unpack(data)]

    all_offsets = list(files.each(paths[0], offsets_in, paths))
    for window, (start, end) in enumerate(itertools.pairwise(edges)):
        blocks = [
            _Range(path, offsets[window], offsets[window + 1])
            for path, offsets in zip(paths, all_offsets, strict=True)
        ]
        yield from _read_window(blocks, start, end)


def _read_window(blocks: Sequence[_Range], start: int, end: int) -> list[bytes]:
    """Returns the records from position `start` to `end`, given their block in every pile."""
    records = [b""] * (end - start)
    for body in files.each(blocks[0].path, _read_block, blocks):
        (count,) = _NUMBER.unpack_from(body)
        positions, lengths = np.frombuffer(body, "<i8", 2 * count, _WIDTH).reshape(2, count)
        offset = _WIDTH * (1 + 2 * count)
        for place, length in zip((positions - start).tolist(), lengths.tolist(), strict=True):
            records[place] = body[offset : offset + length]
            offset += length
    if not all(records):
        raise _damaged(files.parent(blocks[0].path))
    return records


def _read_block(block: _Range) -> bytes:
    """Returns what follows a block's checksum."""
    data = _read(block)
    body = data[_WIDTH:]
    if data[:_WIDTH] != _NUMBER.pack(crc32c(body)):
        raise _damaged(block.path)
    return body


def _read(wanted: _Range) -> bytes:
    path, start, end = wanted
    if not 0 <= start < end:
        raise _damaged(path)
    (data,) = files.system(path).read_ranges(path, [(start, end - start)])
    if len(data) != end - start:
        raise _damaged(path)
    return data


def _damaged(path: str) -> DataError:
    return DataError(f"{path}, a temporary file of this build, is damaged. Build again.")
