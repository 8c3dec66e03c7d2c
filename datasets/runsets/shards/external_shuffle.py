"""Shuffling many small records in two passes, with long reads and bounded memory.

The output is cut into windows that fit in memory. The first pass deals a stretch of the input
into a pile: a file with one block for each window. The second takes one block from every pile.

A pile starts with its blocks' offsets. A block holds a checksum, a count, each record's position
in the output, each record's length, and the records.
"""

import itertools
import struct
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from runsets.errors import DataError
from runsets.fs import files
from runsets.shards.tfrecord import crc32c

_NUMBER = struct.Struct("<q")
_WIDTH = _NUMBER.size


def write(
    path: str, records: Sequence[bytes], positions: NDArray[np.int64], edges: NDArray[np.int64]
) -> None:
    """Writes records that belong at `positions`, for windows that lie between `edges`."""
    order = np.argsort(positions)
    dealt = [records[i] for i in order.tolist()]
    table = np.stack([positions[order], np.fromiter(map(len, dealt), np.int64)]).astype("<i8")
    cuts = np.searchsorted(table[0], edges)
    before = np.concatenate([[0], np.cumsum(table[1] + 2 * _WIDTH)])[cuts]
    offsets = _WIDTH * len(edges) + 2 * _WIDTH * np.arange(len(edges)) + before

    def blocks() -> Iterator[bytes]:
        yield offsets.astype("<i8").tobytes()
        for a, b in itertools.pairwise(cuts.tolist()):
            body = b"".join([_NUMBER.pack(b - a), table[:, a:b].tobytes(), *dealt[a:b]])
            yield _NUMBER.pack(crc32c(body))
            yield body

    files.system(path).put(path, blocks())


def read(paths: Sequence[str], first: int, edges: Sequence[int]) -> Iterator[bytes]:
    """Yields in order the records of the windows between `edges`, from window number `first`."""

    def offsets_in(path: str) -> list[int]:
        found: list[int] = np.frombuffer(
            _range(path, _WIDTH * first, _WIDTH * (first + len(edges))), "<i8"
        ).tolist()
        return found

    offsets = list(files.each(paths[0], offsets_in, paths))
    for i, (start, end) in enumerate(itertools.pairwise(edges)):
        places = [(path, own[i], own[i + 1]) for path, own in zip(paths, offsets, strict=True)]
        yield from _window(places, start, end)


def _window(places: Sequence[tuple[str, int, int]], start: int, end: int) -> list[bytes]:
    records = [b""] * (end - start)
    for block in files.each(places[0][0], _block, places):
        (count,) = _NUMBER.unpack_from(block)
        positions, lengths = np.frombuffer(block, "<i8", 2 * count, _WIDTH).reshape(2, count)
        at = _WIDTH * (1 + 2 * count)
        for place, length in zip((positions - start).tolist(), lengths.tolist(), strict=True):
            records[place] = block[at : (at := at + length)]
    if not all(records):
        raise _damaged(files.parent(places[0][0]))
    return records


def _block(place: tuple[str, int, int]) -> bytes:
    data = _range(*place)
    body = data[_WIDTH:]
    if data[:_WIDTH] != _NUMBER.pack(crc32c(body)):
        raise _damaged(place[0])
    return body


def _range(path: str, start: int, end: int) -> bytes:
    if not 0 <= start < end:
        raise _damaged(path)
    (data,) = files.system(path).read_ranges(path, [(start, end - start)])
    if len(data) != end - start:
        raise _damaged(path)
    return data


def _damaged(path: str) -> DataError:
    return DataError(f"{path}, a temporary file of this build, is damaged. Build again.")
