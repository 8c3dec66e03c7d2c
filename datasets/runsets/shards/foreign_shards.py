"""Shards that TFDS wrote, which come with no index. They are read where they lie."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

from runsets import libraries
from runsets.codecs.records import Record, WholeRecord
from runsets.errors import DataError, StorageError
from runsets.fs import files
from runsets.shards import tfrecord
from runsets.shards.index import IndexWriter
from runsets.shards.shard import ShardPaths

_BATCH_RECORDS = 64


@dataclasses.dataclass(frozen=True, slots=True)
class ForeignShard(ShardPaths):
    """Its index is made when it is first read. `examples` is what dataset_info.json counts."""

    examples: int

    @property
    def remedy(self) -> str:
        return f"Open the dataset again. If that does not help, delete {self.index}."

    def check_present(self) -> None:
        if not files.is_file(self.data):
            raise DataError(
                f"{self.data} is missing. Copy it, or open a part of the split that is there."
            )

    def check_count(self, found: int) -> None:
        if found != self.examples:
            raise DataError(
                f"{self.data}: found {found} records, expected {self.examples} as "
                "dataset_info.json says. Copy or build the dataset again."
            )


def index_once(shard: ForeignShard) -> None:
    """Writes a TFRecord file's index, unless it is there. That checks every record."""
    if files.is_file(shard.index):
        return
    shard.check_present()
    index = IndexWriter()
    offset = count = 0
    with files.system(shard.data).open(shard.data) as file:
        for record in tfrecord.read_records(file, shard.data):
            try:
                index.add(record, offset + tfrecord.HEADER_BYTES, tfrecord.crc32c(record))
            except DataError as error:
                raise DataError(f"{shard.data}, record {count}: {error}") from error
            offset += tfrecord.HEADER_BYTES + len(record) + tfrecord.FOOTER_BYTES
            count += 1
    shard.check_count(count)
    try:
        files.system(shard.index).replace(shard.index, index.to_bytes())
    except OSError as error:
        raise StorageError(
            f"The index of {shard.data} cannot be kept: {error}. "
            "Set XDG_CACHE_HOME to a folder that can be written."
        ) from error


class ArrayRecordShard:
    """Reads whole records with ArrayRecord's own library, since TFDS has it compress them."""

    def __init__(self, shard: ForeignShard) -> None:
        shard.check_present()
        self._shard = shard

    def records(self, numbers: Sequence[int]) -> Iterator[bytes]:
        libraries.require("array_record", "Reading ArrayRecord files that TFDS wrote")
        from array_record.python.array_record_module import ArrayRecordReader

        path = self._shard.data
        try:
            with contextlib.closing(ArrayRecordReader(path, "readahead_buffer_size:0")) as reader:
                self._shard.check_count(reader.num_records())
                for start in range(0, len(numbers), _BATCH_RECORDS):
                    yield from reader.read(list(numbers[start : start + _BATCH_RECORDS]))
        except (RuntimeError, IndexError, ValueError) as error:
            raise DataError(f"{path}: cut off or corrupt (ArrayRecord says: {error})") from error

    def lazy_records(self, numbers: Sequence[int]) -> Iterator[Record]:
        return map(WholeRecord, self.records(numbers))
