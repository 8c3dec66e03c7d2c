"""A shard's index: where each record lies, and each field and frame inside a large one.

Every part carries a checksum, so a reader can fetch and trust one part alone.
docs/formats.md gives the layout.
"""

import bisect
import json
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from runsets import digests
from runsets.codecs import example_parsing
from runsets.errors import DataError, NewerFormatError
from runsets.fs import files
from runsets.shards.shard import ShardPaths
from runsets.shards.tfrecord import crc32c

FORMAT_VERSION = 1

_MAGIC = b"RSIX"
_HEADER = struct.Struct("<4sIQII")  # magic, version, records, bytes of keys, their checksum
_ROW = struct.Struct("<QIIQII")
ROW_DTYPE = np.dtype(
    [
        ("offset", "<u8"),
        ("length", "<u4"),
        ("crc", "<u4"),
        ("table_start", "<u8"),
        ("table_length", "<u4"),
        ("table_crc", "<u4"),
    ]
)
_PIECE = struct.Struct("<IIII")  # key number * 2 + whether it is an item, start, length, checksum
# A smaller record is quicker to read whole, as is a list of smaller items.
LARGE_RECORD = 2**15
_LARGE_ITEM = 64
# The start of an index is kept in memory: for most runs that is all of it.
_HEAD_BYTES = 2**16


class Row(NamedTuple):
    """Where one record lies in its shard, and its table of pieces in the index."""

    offset: int
    length: int
    crc: int
    table_start: int
    table_length: int
    table_crc: int


class Pieces:
    """Where a large record's features lie. Each is one piece, or one for each of its items.

    An episode has thousands, of which a window needs a few, so none is unpacked until asked for.
    """

    def __init__(self, table: bytes, key_numbers: Mapping[str, int]) -> None:
        self._table = table
        self._key_numbers = key_numbers
        self._labels: list[int] = np.frombuffer(table, "<u4")[::4].tolist()
        self._present = set(self._labels)

    def __contains__(self, key: object) -> bool:
        number = self._key_numbers.get(str(key), -1)
        return 2 * number in self._present or 2 * number + 1 in self._present

    def are_items(self, key: str) -> bool:
        return 2 * self._key_numbers.get(key, -1) + 1 in self._present

    def numbers(self, key: str) -> range:
        """Returns the numbers of the pieces of a feature that the record has."""
        if not self.are_items(key):
            first = self._labels.index(2 * self._key_numbers[key])
            return range(first, first + 1)
        label = 2 * self._key_numbers[key] + 1
        first = self._labels.index(label)
        # A feature's items lie together, so the first piece of another can be found by halving.
        end = bisect.bisect_left(self._labels, True, first, key=label.__ne__)
        return range(first, end)

    def places(self, numbers: Iterable[int], offset: int) -> list[tuple[int, int, int]]:
        """Returns the (offset, length, checksum) of these pieces of the record at `offset`."""
        pieces = [_PIECE.unpack_from(self._table, number * _PIECE.size) for number in numbers]
        return [(offset + start, length, crc) for _, start, length, crc in pieces]


class IndexWriter:
    """Collects the rows of one shard."""

    def __init__(self) -> None:
        self._keys: dict[str, int] = {}
        self._rows = bytearray()
        self._tables = bytearray()

    def add(self, record: bytes, offset: int, crc: int) -> None:
        table = self._table_of_pieces(record) if len(record) >= LARGE_RECORD else b""
        table_crc = crc32c(table) if table else 0
        self._rows += _ROW.pack(offset, len(record), crc, len(self._tables), len(table), table_crc)
        self._tables += table

    def move(self, number: int, end: int) -> None:
        """Corrects a record's offset, given where it ends."""
        row = Row(*_ROW.unpack_from(self._rows, number * _ROW.size))
        _ROW.pack_into(self._rows, number * _ROW.size, *row._replace(offset=end - row.length))

    def to_bytes(self) -> bytes:
        keys = json.dumps(list(self._keys), separators=(",", ":")).encode()
        count = len(self._rows) // _ROW.size
        header = _HEADER.pack(_MAGIC, FORMAT_VERSION, count, len(keys), crc32c(keys))
        return b"".join((header, keys, self._rows, self._tables))

    def _table_of_pieces(self, record: bytes) -> bytes:
        view = np.frombuffer(record, np.uint8)
        pieces = []
        for key, span in example_parsing.scan(record).items():
            key_number = self._keys.setdefault(key, len(self._keys))
            items = _large_items(record, span)
            label = 2 * key_number + 1 if items else 2 * key_number
            for start, end in items or [span]:
                pieces.append(_PIECE.pack(label, start, end - start, crc32c(view[start:end])))
        return b"".join(pieces)


def _large_items(record: bytes, span: tuple[int, int]) -> Sequence[tuple[int, int]] | None:
    """Returns where a feature's items lie, if it has some that are worth reading one by one."""
    start, end = span
    most = (end - start) // _LARGE_ITEM
    if not most:
        return None
    items = example_parsing.items(record, span, most=most + 1)
    return items if items and len(items) <= most else None


class Index:
    """Reads an index in ranges. It holds no open file.

    With `checksum`, a small index is refused if it is another than the manifest describes.
    """

    def __init__(self, paths: ShardPaths, checksum: str | None = None) -> None:
        path = self._path = paths.index
        self._remedy = paths.remedy
        (self._head,) = files.system(path).read_ranges(path, [(0, _HEAD_BYTES)])
        if len(self._head) < _HEADER.size or not self._head.startswith(_MAGIC):
            raise self._damaged()
        _, version, count, key_bytes, crc = _HEADER.unpack_from(self._head)
        NewerFormatError.check(path, found=version, known=FORMAT_VERSION)
        is_small = len(self._head) < _HEAD_BYTES
        if checksum and is_small and digests.of_bytes(self._head) != checksum:
            raise self._damaged()
        (keys,) = self._read([(_HEADER.size, key_bytes)])
        if crc32c(keys) != crc or not keys.startswith(b"["):
            raise self._damaged()
        self.count: int = count
        self._key_numbers = {key: number for number, key in enumerate(json.loads(keys))}
        self._rows_start = _HEADER.size + key_bytes

    def rows(self, numbers: Sequence[int]) -> list[Row]:
        if any(not 0 <= number < self.count for number in numbers):
            raise self._damaged()
        ranges = [(self._rows_start + number * _ROW.size, _ROW.size) for number in numbers]
        rows = [Row(*_ROW.unpack(data)) for data in self._read(ranges)]
        if not all(row.length for row in rows):  # Zeros would pass for an empty record.
            raise self._damaged()
        return rows

    def stored_rows(self, stretches: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        """Returns the rows of each (first record, count) in rising order, in `ROW_DTYPE`."""
        if sum(stretches[-1]) > self.count:
            raise self._damaged()
        start, size = self._rows_start, _ROW.size
        return self._read([(start + first * size, count * size) for first, count in stretches])

    def pieces(self, row: Row) -> Pieces:
        """Returns a large record's pieces."""
        start = self._rows_start + self.count * _ROW.size + row.table_start
        (table,) = self._read([(start, row.table_length)])
        if crc32c(table) != row.table_crc or len(table) % _PIECE.size:
            raise self._damaged()
        return Pieces(table, self._key_numbers)

    def _read(self, ranges: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        if all(start + length <= len(self._head) for start, length in ranges):
            return [self._head[start : start + length] for start, length in ranges]
        parts = files.system(self._path).read_ranges(self._path, ranges)
        if list(map(len, parts)) != [length for _, length in ranges]:
            raise self._damaged()
        return parts

    def _damaged(self) -> DataError:
        return DataError(f"{self._path} is damaged. {self._remedy}")
