"""Random access to a shard of either file format. All that is read is checked."""

from collections.abc import Iterator, Mapping, Sequence

from runsets.codecs import tf_example
from runsets.codecs.records import Record, WholeRecord, check_present, pick
from runsets.errors import DataError
from runsets.fs import files
from runsets.fs.os_errors import missing_as_damage
from runsets.shards import array_records
from runsets.shards.index import Index, Piece, Row
from runsets.shards.shard import ShardPaths
from runsets.shards.tfrecord import crc32c

_BATCH_BYTES = 2**24
_BATCH_RECORDS = 4096


class ShardReader:
    """One shard, read through its index. It holds no open file, so it survives a fork."""

    def __init__(self, paths: ShardPaths, *, index_checksum: str | None = None) -> None:
        self._paths = paths
        with missing_as_damage():
            self._index = Index(paths.index, index_checksum)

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

    def record(self, number: int) -> Record:
        """Returns a record from which features can be read one by one."""
        return next(self.lazy_records([number]))

    def lazy_records(self, numbers: Sequence[int]) -> Iterator[Record]:
        """Yields such records. Those too small to be read in pieces are fetched together."""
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
        parts = self.unchecked([(offset, length) for offset, length, _ in places])
        for part, (offset, length, crc) in zip(parts, places, strict=True):
            if len(part) != length or crc32c(part) != crc:
                raise DataError(
                    f"{self._paths.data} is damaged near byte {offset}. "
                    "Run `runsets verify` on the dataset."
                )
        return parts

    def index_rows(self, stretches: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        """Is `Index.stored_rows`."""
        with missing_as_damage():
            return self._index.stored_rows(stretches)

    def unchecked(self, ranges: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        """Returns the bytes at each (offset, length), which the caller must check."""
        path = self._paths.data
        with missing_as_damage():
            if self._paths.file_format == "array_record":
                return array_records.read_ranges(path, ranges)
            return files.system(path).read_ranges(path, ranges)


class _StoredRecord:
    """Implements `Record` by reading only the pieces that are wanted."""

    def __init__(self, shard: ShardReader, row: Row, pieces: Mapping[str, list[Piece]]) -> None:
        self._shard = shard
        self._row = row
        self._pieces = pieces

    def __contains__(self, key: str) -> bool:
        return key in self._pieces

    def count(self, key: str) -> int:
        pieces = self._pieces.get(key)
        if pieces and pieces[0].is_item:
            return len(pieces)
        return len(self.read({key: None})[key])

    def read(self, wanted: Mapping[str, Sequence[int] | None]) -> dict[str, tf_example.Values]:
        check_present(wanted, self._pieces)
        stored = {key: self._pieces[key] for key in wanted}
        chosen = {
            key: pick(pieces, wanted[key], key) if pieces[0].is_item else pieces
            for key, pieces in stored.items()
        }
        places = [
            (self._row.offset + piece.start, piece.length, piece.crc)
            for pieces in chosen.values()
            for piece in pieces
        ]
        parts = iter(self._shard.read(places))
        found: dict[str, tf_example.Values] = {}
        for key, pieces in chosen.items():
            if stored[key][0].is_item:
                found[key] = [next(parts) for _ in pieces]
            else:
                values = tf_example.values(next(parts), (0, pieces[0].length))
                found[key] = pick(values, wanted[key], key)
        return found
