"""Where records lie in an uncompressed ArrayRecord file.

Such a file is a stream of Riegeli chunks, one a record, cut by a 24-byte header at the start
of every 64 KiB block. Offsets here count the stream alone, without those headers.
"""

import struct
from collections.abc import Iterator, Sequence

from runsets.errors import DataError
from runsets.fs import files

# Images and large tensors are compressed already, and plain records can be read in part.
WRITER_OPTIONS = "group_size:1,uncompressed,max_parallelism:1"

_BLOCK = 2**16
_BLOCK_HEADER = 24
_PAYLOAD = _BLOCK - _BLOCK_HEADER
_CHUNK_HEADER = struct.Struct("<8xQ8xc15x")  # the size of the chunk's data, and its type
_RECORD_CHUNK = b"r"


def physical(offset: int, length: int) -> tuple[int, int]:
    """Returns the range of the file that holds a range of the stream."""
    start = _file_offset(offset)
    if not length:
        return start, 0
    end = _file_offset(offset + length - 1) + 1
    return start, end - start


def without_headers(data: bytes, offset: int) -> bytes:
    """Returns the stream's bytes, given those read at `physical(offset, ...)`."""
    first = _PAYLOAD - offset % _PAYLOAD
    view = memoryview(data)
    payloads = [view[:first]]
    for start in range(first + _BLOCK_HEADER, len(data), _BLOCK):
        payloads.append(view[start : start + _PAYLOAD])
    return b"".join(payloads)


def read_ranges(path: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
    """Returns the stream's bytes at each (offset, length)."""
    in_file = [physical(offset, length) for offset, length in ranges]
    parts = files.system(path).read_ranges(path, in_file)
    return [
        part if stored_length == length else without_headers(part, offset)
        for part, (offset, length), (_, stored_length) in zip(parts, ranges, in_file, strict=True)
    ]


def record_ends(path: str, count: int) -> Iterator[int]:
    """Yields the offset at which each record ends, in a file written with `WRITER_OPTIONS`."""
    return (end for _, end in _record_chunks(path, count))


def read_records(path: str, count: int) -> Iterator[bytes]:
    """Yields the records of such a file without its index, and without checking them."""
    system = files.system(path)
    for start, end in _record_chunks(path, count):
        (data,) = system.read_ranges(path, [physical(start, end - start)])
        chunk = without_headers(data, start)
        # A byte for the compression, one for the length of the record's size, and that size.
        size_bytes = int.from_bytes(chunk[1:2])
        yield chunk[2 + size_bytes :]


def _record_chunks(path: str, count: int) -> Iterator[tuple[int, int]]:
    offset = 0
    with files.system(path).open(path) as file:
        while count:
            start, length = physical(offset, _CHUNK_HEADER.size)
            file.seek(min(start, 2**62))
            header = without_headers(file.read(length), offset)
            if len(header) != _CHUNK_HEADER.size:
                raise DataError(f"{path} holds fewer records than were written to it.")
            size, kind = _CHUNK_HEADER.unpack(header)
            offset += _CHUNK_HEADER.size + size
            if kind == _RECORD_CHUNK:
                count -= 1
                yield offset - size, offset


def _file_offset(offset: int) -> int:
    """Returns where a byte of the stream lies in the file."""
    return offset + (offset // _PAYLOAD + 1) * _BLOCK_HEADER
