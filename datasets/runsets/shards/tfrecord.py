"""TFRecord framing: a length, its checksum, the record, its checksum."""

import functools
import itertools
import struct
from collections.abc import Iterator
from typing import IO

import google_crc32c

from runsets import limits
from runsets.errors import DataError

HEADER_BYTES = 12
FOOTER_BYTES = 4

_BLOCK_BYTES = 2**26


def crc32c(data: object) -> int:
    """Returns the checksum of bytes or of a contiguous uint8 array."""
    return int(google_crc32c.value(data))


def frame(length: int, crc: int) -> tuple[bytes, bytes]:
    """Returns what goes before and after a record with this length and checksum."""
    return _header(length), _masked(crc)


def read_records(file: IO[bytes], name: str) -> Iterator[bytes]:
    """Yields a file's records, checking every checksum. `name` stands for it in errors."""
    for number in itertools.count():
        header = file.read(HEADER_BYTES)
        if not header:
            return
        where = f"{name}, record {number}"
        if len(header) < HEADER_BYTES:
            raise DataError(f"{where}: the file is cut off inside the record's header")
        if _masked(crc32c(header[:8])) != header[8:]:
            raise DataError(f"{where}: wrong header checksum; not a TFRecord file, or corrupt")
        (length,) = struct.unpack_from("<Q", header)
        limits.check(f"{where}: bytes declared", length, limits.RECORD_BYTES)
        record = _read(file, length)
        footer = file.read(FOOTER_BYTES)
        if len(footer) < FOOTER_BYTES:
            found = len(record) + len(footer)
            expected = length + FOOTER_BYTES
            raise DataError(f"{where}: cut off; found {found} bytes, expected {expected}")
        if _masked(crc32c(record)) != footer:
            raise DataError(f"{where}: wrong checksum; the record is corrupt")
        yield record


def _read(file: IO[bytes], length: int) -> bytes:
    """Reads in blocks, so that a length which the file does not hold reserves no memory."""
    blocks = []
    while length:
        block = file.read(min(length, _BLOCK_BYTES))
        if not block:
            break
        blocks.append(block)
        length -= len(block)
    return b"".join(blocks)


@functools.lru_cache(1024)
def _header(length: int) -> bytes:
    size = struct.pack("<Q", length)
    return size + _masked(crc32c(size))


def _masked(crc: int) -> bytes:
    """Returns a checksum in the form in which TFRecord stores it."""
    rotated = (crc >> 15) | (crc << 17)
    return struct.pack("<I", (rotated + 0xA282EAD8) & 0xFFFFFFFF)
