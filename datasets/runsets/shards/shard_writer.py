"""Writing one shard and its index to local disk."""

import contextlib
import errno
from collections.abc import Iterator

from runsets import digests, libraries
from runsets.shards import array_records, tfrecord
from runsets.shards.index import IndexWriter
from runsets.shards.shard import ShardInfo

# Copying a record up to this size is quicker than two more writes.
_SMALL_RECORD = 2**13


class ShardWriter:
    """Appends records to a shard. Use it as a context manager, and call `finish` inside."""

    def __init__(self, path: str, index_path: str, *, file_format: str) -> None:
        self._index_path = index_path
        self._index = IndexWriter()
        self._file = _TfRecordFile(path) if file_format == "tfrecord" else _ArrayRecordFile(path)
        self.examples = 0
        self.record_bytes = 0

    def __enter__(self) -> "ShardWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(OSError):  # `finish` has reported it, or an earlier error will.
            self._file.close()

    def write(self, record: bytes) -> None:
        crc = tfrecord.crc32c(record)
        offset = self._file.write(record, crc)
        self._index.add(record, offset, crc)
        self.examples += 1
        self.record_bytes += len(record)

    def finish(self) -> ShardInfo:
        self._file.close()
        size, checksum = self._file.complete(self._index, self.examples)
        index = self._index.to_bytes()
        with open(self._index_path, "wb") as file:
            file.write(index)
        return ShardInfo(
            examples=self.examples,
            record_bytes=self.record_bytes,
            size=size,
            checksum=checksum,
            index_checksum=digests.of_bytes(index),
        )


class _TfRecordFile:
    def __init__(self, path: str) -> None:
        self._file = open(path, "wb", buffering=2**18)  # noqa: SIM115
        self._digest = digests.hasher()
        self._size = 0

    def write(self, record: bytes, crc: int) -> int:
        """Appends a record, and returns its offset."""
        header, footer = tfrecord.frame(len(record), crc)
        offset = self._size + len(header)
        parts = [header, record, footer]
        if len(record) <= _SMALL_RECORD:
            parts = [b"".join(parts)]
        for part in parts:
            self._size += self._file.write(part)
            self._digest.update(part)
        return offset

    def close(self) -> None:
        self._file.close()

    def complete(self, index: IndexWriter, count: int) -> tuple[int, str]:
        """Returns the closed file's size and checksum."""
        return self._size, self._digest.hexdigest()


class _ArrayRecordFile:
    def __init__(self, path: str) -> None:
        libraries.require("array_record", "Writing this file format")
        from array_record.python import array_record_module

        self._path = path
        with self._as_os_error():
            self._writer = array_record_module.ArrayRecordWriter(path, array_records.WRITER_OPTIONS)

    def write(self, record: bytes, crc: int) -> int:
        with self._as_os_error():
            self._writer.write(record)
        return 0  # Known once the file is closed.

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            with self._as_os_error():
                writer.close()

    def complete(self, index: IndexWriter, count: int) -> tuple[int, str]:
        """Gives the index its offsets, and returns the closed file's size and checksum."""
        for number, end in enumerate(array_records.record_ends(self._path, count)):
            index.move(number, end)
        with open(self._path, "rb") as file:
            checksum = digests.of_file(file)
            return file.tell(), checksum

    @contextlib.contextmanager
    def _as_os_error(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise OSError(errno.EIO, str(error), self._path) from error
