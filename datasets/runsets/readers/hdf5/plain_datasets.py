"""Reading small uncompressed datasets of numbers straight from the file.

Opening a dataset through the library takes much longer than reading it, and an episode has
many. Only what differs from one to the next is taken from its header here: the shape and the place.
The rest must equal, byte for byte, the header of a dataset that the library has read.
"""

import math
import re
import struct
from typing import IO, NamedTuple

import numpy as np
from h5py import h5t

from runsets.readers.hdf5.file import Node

# HDF5's object header of version 1, which h5py writes unless it is asked for the latest format.
_HEADER_BYTES = 512
_PREFIX = struct.Struct("<BxH4xI4x")  # version, messages, their bytes
_MESSAGE = struct.Struct("<HH4x")  # type, bytes
_DATASPACE, _LAYOUT = 0x01, 0x08
_TYPE_AND_FILL = (0x03, 0x04, 0x05)
_PADDING, _TIME = 0x00, 0x12
_MOST_MODELS = 32
# An episode's headers and values lie close together.
_PAGE_BYTES, _MOST_PAGES = 2**16, 8
_FURTHEST = 2**62


class _Place(NamedTuple):
    shape: tuple[int, ...]
    offset: int
    size: int


class _Model(NamedTuple):
    """The headers that are like one which the library has read, and their datasets' dtype."""

    pattern: re.Pattern[bytes]
    numbers: struct.Struct
    dtype: np.dtype

    def place(self, header: bytes) -> _Place | None:
        match = self.pattern.match(header)
        if not match:
            return None
        *shape, offset, size = self.numbers.unpack(match["shape"] + match["place"])
        if size != math.prod(shape) * self.dtype.itemsize:
            return None
        return _Place(tuple(shape), offset, size)


class PlainDatasets:
    """The plain datasets of one open file, by the addresses of their headers."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._models: dict[re.Pattern[bytes], _Model] = {}
        self._pages: dict[int, bytes] = {}

    def read(self, address: int, *, most_bytes: int) -> np.ndarray | None:
        """Returns a dataset's values; None if the library must be asked."""
        header = self._bytes(address, _HEADER_BYTES) if self._models else b""
        for model in self._models.values():
            place = model.place(header)
            if place and 0 < place.size <= most_bytes:
                data = self._bytes(place.offset, place.size)
                if len(data) == place.size:
                    return np.ndarray(place.shape, model.dtype, bytearray(data))
        return None

    def learn(self, address: int, dataset: Node, values: np.ndarray) -> None:
        """Takes a dataset as a model for others, if its stored bytes are these values."""
        if len(self._models) == _MOST_MODELS or values.dtype.kind not in "biuf":
            return
        offset = dataset.get_offset()
        if offset is None or not values.ndim:
            return
        header = self._bytes(address, _HEADER_BYTES)
        pattern = _pattern(header, values.ndim)
        # With another type the library converts, as from a float of an odd width.
        if pattern and dataset.get_type() == h5t.py_create(values.dtype, logical=True):
            model = _Model(pattern, struct.Struct(f"<{values.ndim + 2}Q"), values.dtype)
            if model.place(header) == (values.shape, offset, values.nbytes):
                self._models[pattern] = model

    def _bytes(self, offset: int, size: int) -> bytes:
        if offset > _FURTHEST:  # A dataset that was never written has the largest offset.
            return b""
        page, start = divmod(offset, _PAGE_BYTES)
        if start + size > _PAGE_BYTES:
            return self._read(offset, size)
        if page not in self._pages:
            if len(self._pages) == _MOST_PAGES:
                del self._pages[next(iter(self._pages))]
            self._pages[page] = self._read(page * _PAGE_BYTES, _PAGE_BYTES)
        return self._pages[page][start : start + size]

    def _read(self, offset: int, size: int) -> bytes:
        self._stream.seek(offset)
        return self._stream.read(size)


def _pattern(header: bytes, axes: int) -> re.Pattern[bytes] | None:
    """Returns what matches a header but for its shape and place; None if it holds anything more."""
    if len(header) < _PREFIX.size:
        return None
    version, count, length = _PREFIX.unpack_from(header)
    end = _PREFIX.size + length
    if version != 1 or end > len(header):
        return None
    at = _PREFIX.size
    parts = [re.escape(header[:at])]
    kinds = []
    while at + _MESSAGE.size <= end:
        kind, size = _MESSAGE.unpack_from(header, at)
        start = at + _MESSAGE.size
        content = _content_pattern(kind, header[start : start + size], axes)
        if content is None:
            return None
        parts += [re.escape(header[at:start]), content]
        kinds.append(kind)
        at = start + size
    if (at, len(kinds), kinds.count(_DATASPACE), kinds.count(_LAYOUT)) != (end, count, 1, 1):
        return None
    return re.compile(b"".join(parts), re.DOTALL)


def _content_pattern(kind: int, content: bytes, axes: int) -> bytes | None:
    if kind in _TYPE_AND_FILL:
        return re.escape(content)
    if kind == _PADDING:
        return b".{%d}" % len(content)
    if kind == _TIME:  # Its version, then the seconds.
        return re.escape(content[:4]) + b".{4}"
    if kind == _DATASPACE:  # Eight bytes, the shape, and the largest shape that it may grow to.
        return re.escape(content[:8]) + b"(?P<shape>.{%d})(?P=shape)" % (8 * axes)
    if kind == _LAYOUT:  # Its version and class, then the offset and the size.
        return re.escape(content[:2]) + b"(?P<place>.{16})" + re.escape(content[18:])
    return None
