"""PNG: checking a file, and fast exact coding."""

import contextlib
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import imagecodecs
import numpy as np

from runsets import limits
from runsets.codecs.arrays import Array, contiguous_image
from runsets.codecs.image_header import ImageHeader, check_pixel_count
from runsets.errors import DataError

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, GREY_ALPHA, RGB, RGBA, PALETTE = 0, 4, 2, 6, 3
CHANNELS = {GREY: 1, GREY_ALPHA: 2, RGB: 3, RGBA: 4, PALETTE: 1}

_COLOUR_TYPE = {1: GREY, 2: GREY_ALPHA, 3: RGB, 4: RGBA}
_BITS = {
    GREY: (1, 2, 4, 8, 16),
    GREY_ALPHA: (8, 16),
    RGB: (8, 16),
    RGBA: (8, 16),
    PALETTE: (1, 2, 4, 8),
}
_FILTER_NONE, _FILTER_SUB, _LAST_FILTER = 0, 1, 4
# The methods of compression, filtering and interlacing.
_IN_ORDER, _INTERLACED = b"\0\0\0", b"\0\0\1"
# The signature, then the length and the type of the header chunk.
_FILE_START = SIGNATURE + b"\0\0\0\rIHDR"
_SIZE_AND_FORM = struct.Struct(">IIBB")
_CHUNK_START = struct.Struct(">I4s")
_CHUNK_FRAMING_BYTES = 12
_SECOND_CHUNK_AT = 33
# In a file of one IDAT chunk, what follows its content: its checksum, and the closing chunk.
_FILE_END_BYTES = 16
# With fewer pixels, NumPy's calls cost more than they save.
_SIMPLE_FROM_PIXELS = 2**10
# Deflate cannot pack more bytes into one.
_BEST_RATIO = 1032


class HeaderChunk(NamedTuple):
    """The fields of a PNG's IHDR chunk, unchecked."""

    width: int
    height: int
    bits: int
    colour_type: int
    methods: bytes

    @classmethod
    def parse(cls, data: bytes) -> "HeaderChunk":
        """Returns the fields of a whole file. Raises struct.error if it is too short."""
        width, height, bits, colour_type = _SIZE_AND_FORM.unpack_from(data, len(_FILE_START))
        return cls(width, height, bits, colour_type, data[26:29])


class Png:
    """A checked PNG, read as the samples it stores: a palette image gives indices, not colours.

    Attributes:
      unfiltered: Whether its writer left every row unfiltered, which compresses badly.
    """

    def __init__(self, data: bytes, header: ImageHeader | None = None) -> None:
        self.header = header or inspect(data)
        self._data = data
        self._header_chunk = HeaderChunk.parse(data)
        self._parts = [(start, end) for kind, start, end in _chunks(data) if kind == b"IDAT"]
        self._rows: Array | None = None
        if self.header.bits >= 8 and self._header_chunk.methods == _IN_ORDER:
            self._rows = self._inflate()
        self.unfiltered = self._rows is not None and not self._rows[:, 0].any()

    @property
    def compressed_bytes(self) -> int:
        """The size of `plain`, if that needs no encoding."""
        chunks = sum(end - start + _CHUNK_FRAMING_BYTES for start, end in self._parts)
        return _SECOND_CHUNK_AT + chunks + _CHUNK_FRAMING_BYTES

    def samples(self) -> Array:
        """Returns (height, width, channels) samples, as a view that may be big-endian."""
        shape, bits = self.header.shape, self.header.bits
        if self._rows is not None and self.unfiltered:
            return self._rows[:, 1:].view(f">u{bits // 8}").reshape(shape)
        pixels = decode(self._without_other_chunks(), self.header)
        if bits < 8:  # Decoders stretch such samples over 0..255.
            pixels = pixels // (255 // (2**bits - 1))
        return pixels

    def plain(self) -> bytes:
        """Returns a PNG from which every decoder gives `samples`, if possible without encoding."""
        if self._rows is None:
            return encode(self.samples())
        return self._without_other_chunks()

    def _without_other_chunks(self) -> bytes:
        header_chunk = self._header_chunk
        if self.header.palette:
            header_chunk = header_chunk._replace(colour_type=GREY)
        pixel_chunks = [self._data[start - 8 : end + 4] for start, end in self._parts]
        return _file(header_chunk, pixel_chunks)

    def _inflate(self) -> Array:
        height, width, channels = self.header.shape
        rows = np.empty((height, 1 + width * channels * self.header.bits // 8), np.uint8)
        parts = [memoryview(self._data)[start:end] for start, end in self._parts]
        stream = parts[0] if len(parts) == 1 else b"".join(parts)
        try:
            size = len(imagecodecs.deflate_decode(stream, out=rows.reshape(-1)))
        except (RuntimeError, ValueError) as error:
            raise DataError(f"the PNG's pixels are corrupt ({error})") from error
        if size != rows.size:
            raise DataError(f"the PNG is cut off: found {size} bytes of rows, expected {rows.size}")
        if rows[:, 0].max() > _LAST_FILTER:
            raise DataError("the PNG's pixels are corrupt (unknown row filter)")
        return rows


def inspect(data: bytes, *, expected: str = "a PNG") -> ImageHeader:
    """Returns a PNG's header, after checking its CRCs. `expected` is for the error's message."""
    if not data.startswith(SIGNATURE):
        found = f"{len(data)} bytes starting {data[:8]!r}" if data else "an empty file"
        raise DataError(f"found {found}, expected {expected}")
    kinds = _checked_chunk_kinds(data)
    if not data.startswith(_FILE_START) or b"IDAT" not in kinds:
        raise DataError("the PNG is corrupt: it has no header or no pixels")
    width, height, bits, colour_type, methods = HeaderChunk.parse(data)
    known_form = bits in _BITS.get(colour_type, ()) and methods in (_IN_ORDER, _INTERLACED)
    if not known_form or width == 0 or height == 0:
        raise DataError("the PNG is corrupt: its header is invalid")
    check_pixel_count(height, width)
    channels = CHANNELS[colour_type]
    if height * width * channels * bits // 8 > _BEST_RATIO * len(data):
        raise DataError(
            f"the PNG is corrupt: {len(data)} bytes cannot hold {height}x{width} pixels"
        )
    return ImageHeader(
        format="png",
        shape=(height, width, channels),
        bits=bits,
        palette=colour_type == PALETTE,
        transparent=b"tRNS" in kinds,
    )


def check_pixels(data: bytes, header: ImageHeader) -> None:
    """Raises DataError unless a PNG that `inspect` has passed can be decoded."""
    kinds = [kind for kind, _, _ in _chunks(data)]
    for kind in kinds[1:]:
        # A capital marks a chunk that no decoder may pass over.
        if not kind.isalpha() or (kind[:1].isupper() and kind not in (b"PLTE", b"IDAT", b"IEND")):
            raise DataError(f"the PNG is corrupt: it has a chunk of the type {kind!r}")
    first = kinds.index(b"IDAT")
    is_usual = b"PLTE" not in kinds and set(kinds[first:-1]) == {b"IDAT"}
    if is_usual and header.plain and HeaderChunk.parse(data).methods == _IN_ORDER:
        with contextlib.suppress(DataError):
            Png(data, header)  # Inflating is all that can fail, and is a third of decoding.
            return
    decode(data, header)


def usual_deflate(rows: Array) -> bytes:
    """Returns a zlib stream that is the same on every processor."""
    stream: bytes = imagecodecs.deflate_encode(rows, level=1)
    return stream


def encode(pixels: Array, deflate: Callable[[Array], bytes] = usual_deflate) -> bytes:
    """Returns a PNG of a uint8 or uint16 array of shape (height, width, channels)."""
    height, width, channels = pixels.shape
    big_endian = pixels.dtype.newbyteorder(">")
    if pixels[0].flags.c_contiguous:
        samples = pixels.astype(big_endian, copy=False)
    else:
        samples = contiguous_image(pixels, big_endian)
    rows = samples.reshape(height, -1).view(np.uint8)
    filtered = np.empty((height, rows.shape[1] + 1), np.uint8)
    # On renders, the pixel to the left predicts better than the one above.
    step = channels * pixels.itemsize
    filtered[:, 0] = _FILTER_SUB
    filtered[:, 1 : 1 + step] = rows[:, :step]
    np.subtract(rows[:, step:], rows[:, :-step], out=filtered[:, 1 + step :])
    stream = deflate(filtered)
    header = HeaderChunk(width, height, 8 * pixels.itemsize, _COLOUR_TYPE[channels], _IN_ORDER)
    return _file(header, _chunk(b"IDAT", stream))


def decode(data: bytes, header: ImageHeader) -> Array:
    """Returns the (height, width, channels) pixels of a PNG that `inspect` has passed."""
    height, width, _ = header.shape
    try:
        pixels: Array = imagecodecs.png_decode(data).reshape(height, width, -1)
    except (RuntimeError, ValueError) as error:
        raise DataError(f"the PNG's pixels are corrupt ({error})") from error
    return pixels


def decode_simple(data: bytes, dtype: str, channels: int | None, out: Array | None) -> Array | None:
    """Decodes a PNG of the form that `encode` writes, in a third of libpng's time; else None.

    That form has these channels of this dtype in one chunk, with every row unfiltered or every
    row as differences from the left. The stream's own checksum is checked; the chunks' are not.
    The result is `out` if that has the image's shape.
    """
    stream_at = _SECOND_CHUNK_AT + _CHUNK_START.size
    if len(data) < stream_at or not data.startswith(_FILE_START):
        return None
    width, height, bits, colour_type, methods = HeaderChunk.parse(data)
    size, kind = _CHUNK_START.unpack_from(data, _SECOND_CHUNK_AT)
    if channels is None or colour_type != _COLOUR_TYPE.get(channels) or f"uint{bits}" != dtype:
        return None
    if methods != _IN_ORDER or kind != b"IDAT" or len(data) != stream_at + size + _FILE_END_BYTES:
        return None
    if not _SIMPLE_FROM_PIXELS <= height * width <= limits.IMAGE_PIXELS:
        return None
    rows = np.empty((height, 1 + width * channels * bits // 8), np.uint8)
    stream = memoryview(data)[stream_at:-_FILE_END_BYTES]
    try:
        inflated = imagecodecs.deflate_decode(stream, out=rows.reshape(-1))
    except RuntimeError:
        return None  # libpng is the judge of that.
    if len(inflated) != rows.size:
        return None
    row_filters = rows[:, 0].tobytes()
    row_filter = row_filters[0]
    if row_filter > _FILTER_SUB or row_filters.count(row_filter) != height:
        return None
    if out is None or out.shape != (height, width, channels):
        out = np.empty((height, width, channels), dtype)
    _unfilter(rows[:, 1:].reshape(height, width, -1), row_filter, out)
    return out


def _unfilter(filtered: Array, row_filter: int, out: Array) -> None:
    """Writes the pixels of (height, width, bytes of a pixel) rows that share one filter."""
    if out.itemsize == 2:
        if row_filter == _FILTER_SUB:
            filtered = imagecodecs.delta_decode(filtered, axis=1)
        out[...] = filtered.view(">u2")
    elif row_filter == _FILTER_NONE:
        out[...] = filtered
    else:
        imagecodecs.delta_decode(filtered, axis=1, out=out)


def _file(header: HeaderChunk, pixel_chunks: list[bytes]) -> bytes:
    form = _SIZE_AND_FORM.pack(header.width, header.height, header.bits, header.colour_type)
    header_chunk = _chunk(b"IHDR", form + header.methods)
    return b"".join([SIGNATURE, *header_chunk, *pixel_chunks, *_chunk(b"IEND", b"")])


def _chunk(kind: bytes, content: bytes) -> list[bytes]:
    """Returns a chunk in parts, so that its content is copied only once."""
    crc = imagecodecs.deflate_crc32(content, imagecodecs.deflate_crc32(kind))
    return [_CHUNK_START.pack(len(content), kind), content, struct.pack(">I", crc)]


def _chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Yields each chunk's type, and where its content starts and ends."""
    at, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        if at + _CHUNK_FRAMING_BYTES > len(data):
            raise DataError(f"the PNG is cut off after {len(data)} bytes")
        size, kind = _CHUNK_START.unpack_from(data, at)
        if at + _CHUNK_FRAMING_BYTES + size > len(data):
            raise DataError(f"the PNG is cut off: found {len(data)} bytes, expected more")
        yield kind, at + 8, at + 8 + size
        at += _CHUNK_FRAMING_BYTES + size


def _checked_chunk_kinds(data: bytes) -> set[bytes]:
    view = memoryview(data)
    kinds = set()
    for kind, start, end in _chunks(data):
        if imagecodecs.deflate_crc32(view[start - 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise DataError(f"the PNG is corrupt: wrong checksum in the chunk at byte {start - 8}")
        kinds.add(kind)
    return kinds
