"""Random access to a shard of either file format. All that is read is checked."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from runsets.codecs import example_parsing, tf_example
from runsets.codecs.records import Record, WholeRecord, check_positions, check_present, pick
from runsets.errors import DataError
from runsets.fs import files
from runsets.fs.os_errors import missing_as_damage
from runsets.shards import array_records
from runsets.shards.foreign_shards import ArrayRecordShard, ForeignShard, index_once
from runsets.shards.index import Index, Pieces, Row
from runsets.shards.shard import ShardPaths
from runsets.shards.tfrecord import crc32c

_BATCH_BYTES = 2**24
_BATCH_RECORDS = 4096


def has_index(paths: ShardPaths) -> bool:
    """Returns whether a `ShardReader` can read a shard."""
    return paths.file_format == "tfrecord" or not isinstance(paths, ForeignShard)


def open_shard(paths: ShardPaths) -> "ShardReader | ArrayRecordShard":
    """Returns a reader for any shard, also one that TFDS wrote."""
    if isinstance(paths, ForeignShard) and not has_index(paths):
        return ArrayRecordShard(paths)
    return ShardReader(paths)


class ShardReader:
    """One shard, read through its index. It holds no open file, so it survives a fork."""

    def __init__(self, paths: ShardPaths, *, index_checksum: str | None = None) -> None:
        self._paths = paths
        if isinstance(paths, ForeignShard):
            index_once(paths)
        with missing_as_damage():
            self._index = Index(paths, index_checksum)

    def __len__(self) -> int:
        return self._index.count

    def records(self, numbers: Sequence[int] | None = None) -> Iterator[bytes]:
        """Yields whole records in the order asked for, by default all, in bounded memory."""
        if numbers is None:
            numbers = range(len(self))
        for start in range(0, len(numbers), _BATCH_RECORDS):
            batch: list[tuple[int, int, int]] = []
            size = 0
            for row in self._index.rows(numbers[start : start + _BATCH_RECORDS]):
                batch.append((row.offset, row.length, row.crc))
                size += row.length
                if size >= _BATCH_BYTES:
                    yield from self.read(batch)
                    batch = []
                    size = 0
            yield from self.read(batch)

    def lazy_records(self, numbers: Sequence[int]) -> Iterator[Record]:
        """Yields records whose features can be read one by one. Small ones are fetched together."""
        rows = self._index.rows(numbers)
        places = [(row.offset, row.length, row.crc) for row in rows if not row.table_length]
        small = iter(self.read(places))
        for row in rows:
            if row.table_length:
                yield _StoredRecord(self, row, self._index.pieces(row))
            else:
                yield WholeRecord(next(small))

    def read(self, places: Sequence[tuple[int, int, int]]) -> Sequence[bytes]:
        """Returns the bytes at each (offset, length, checksum)."""
        if not places:
            return []
        parts = self._unchecked([(offset, length) for offset, length, _ in places])
        for part, (offset, length, crc) in zip(parts, places, strict=True):
            if len(part) != length or crc32c(part) != crc:
                raise DataError(
                    f"{self._paths.data} is damaged near byte {offset}. {self._paths.remedy}"
                )
        return parts

    def index_rows(self, stretches: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        """Is `Index.stored_rows`."""
        with missing_as_damage():
            return self._index.stored_rows(stretches)

    def _unchecked(self, ranges: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        """Returns the bytes at each (offset, length), which the caller must check."""
        path = self._paths.data
        with missing_as_damage():
            if self._paths.file_format == "array_record":
                return array_records.read_ranges(path, ranges)
            return files.system(path).read_ranges(path, ranges)


class _StoredRecord:
    """Implements `Record` by reading only the pieces that are wanted."""

    def __init__(self, shard: ShardReader, row: Row, pieces: Pieces) -> None:
        self._shard = shard
        self._row = row
        self._pieces = pieces

    def __contains__(self, key: str) -> bool:
        return key in self._pieces

    def count(self, key: str) -> int:
        if self._pieces.are_items(key):
            return len(self._pieces.numbers(key))
        return len(self.read({key: None})[key])

    def read(self, wanted: Mapping[str, Sequence[int] | None]) -> dict[str, tf_example.Values]:
        pieces = self._pieces
        check_present(wanted, pieces)
        chosen: dict[str, Sequence[int]] = {}
        for key, positions in wanted.items():
            numbers = chosen[key] = pieces.numbers(key)
            if positions is not None and pieces.are_items(key):
                check_positions(positions, len(numbers), key)
                chosen[key] = [numbers[position] for position in positions]
        all_numbers = itertools.chain.from_iterable(chosen.values())
        parts = iter(self._shard.read(pieces.places(all_numbers, self._row.offset)))
        found: dict[str, tf_example.Values] = {}
        for key, positions in wanted.items():
            if pieces.are_items(key):
                found[key] = list(itertools.islice(parts, len(chosen[key])))
            else:
                part = next(parts)
                found[key] = pick(example_parsing.values(part, (0, len(part))), positions, key)
        return found
