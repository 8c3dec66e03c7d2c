"""PNG and JPEG: checking stored bytes without decoding, and fast exact coding."""

import dataclasses
import struct
from collections.abc import Iterator
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from runsets import limits
from runsets.errors import DataError

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _PALETTE = 0, 3
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_COLOUR_TYPE = {1: 0, 2: 4, 3: 2, 4: 6}
_BITS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}
_FILTER_SUB, _LAST_FILTER = 1, 4
_HEADER = slice(16, 29)
# Deflate cannot pack more bytes into one.
_BEST_RATIO = 1032


@dataclasses.dataclass(frozen=True)
class Header:
    """What an encoded image says of itself."""

    format: str
    shape: tuple[int, int, int]
    bits: int
    palette: bool = False
    # A tRNS chunk makes decoders add an alpha channel.
    transparent: bool = False

    @property
    def dtype(self) -> str:
        return "uint16" if self.bits == 16 else "uint8"

    @property
    def plain(self) -> bool:
        """Whether every decoder returns the stored samples as they are."""
        return self.bits >= 8 and not self.palette and not self.transparent


class Png:
    """A checked PNG, read as the samples it stores: a palette image gives indices, not colours."""

    def __init__(self, data: bytes) -> None:
        self.header = _inspect_png(data)
        self._data = data
        self._parts = [(start, end) for kind, start, end in _chunks(data) if kind == b"IDAT"]
        self._rows = None if self.header.bits < 8 or data[28] else self._inflate()

    @property
    def unfiltered(self) -> bool:
        """Whether its writer left every row unfiltered, which compresses badly."""
        return self._rows is not None and not self._rows[:, 0].any()

    def samples(self) -> NDArray[Any]:
        """Returns (height, width, channels) samples, as a view that may be big-endian."""
        shape, bits = self.header.shape, self.header.bits
        if self._rows is not None and self.unfiltered:
            return self._rows[:, 1:].view(f">u{bits // 8}").reshape(shape)
        pixels = _decode(self._bare(), self.header)
        # Decoders stretch samples of fewer than 8 bits over 0..255.
        return pixels if bits >= 8 else pixels // (255 // (2**bits - 1))

    def plain(self) -> bytes:
        """Returns a PNG from which every decoder gives `samples`, if possible without encoding."""
        return encode_png(self.samples()) if self._rows is None else self._bare()

    def _bare(self) -> bytes:
        head = bytearray(self._data[_HEADER])
        if self.header.palette:
            head[9] = _GREY
        body = (self._data[start - 8 : end + 4] for start, end in self._parts)
        return b"".join((PNG_SIGNATURE, _chunk(b"IHDR", bytes(head)), *body, _chunk(b"IEND", b"")))

    def _inflate(self) -> NDArray[np.uint8]:
        height, width, channels = self.header.shape
        rows = np.empty((height, 1 + width * channels * self.header.bits // 8), np.uint8)
        stream = b"".join(self._data[start:end] for start, end in self._parts)
        try:
            size = len(imagecodecs.deflate_decode(stream, out=rows.reshape(-1)))
        except (RuntimeError, ValueError) as error:
            raise DataError(f"the PNG's pixels are corrupt ({error})") from error
        if size != rows.size:
            raise DataError(f"the PNG is cut off: found {size} bytes of rows, expected {rows.size}")
        if rows[:, 0].max() > _LAST_FILTER:
            raise DataError("the PNG's pixels are corrupt (unknown row filter)")
        return rows


def inspect(data: bytes) -> Header:
    """Returns an image's header, after checking a PNG's CRCs or a JPEG's end marker."""
    return _inspect_jpeg(data) if data.startswith(b"\xff\xd8") else _inspect_png(data, " or JPEG")


def decode(data: bytes) -> NDArray[Any]:
    """Returns an image's pixels as (height, width, channels). A palette gives its colours."""
    return _decode(data, inspect(data))


def encode_png(pixels: NDArray[Any], *, level: int = 1) -> bytes:
    """Returns a PNG of a uint8 or uint16 array of shape (height, width, channels)."""
    height, width, channels = pixels.shape
    stored = pixels.dtype.newbyteorder(">")
    whole_rows = pixels[0].flags.c_contiguous
    samples = pixels.astype(stored, copy=False) if whole_rows else packed(pixels, stored)
    rows = samples.reshape(height, -1).view(np.uint8)
    filtered = np.empty((height, rows.shape[1] + 1), np.uint8)
    # On renders, the pixel to the left predicts better than the one above.
    step = channels * pixels.itemsize
    filtered[:, 0] = _FILTER_SUB
    filtered[:, 1 : 1 + step] = rows[:, :step]
    np.subtract(rows[:, step:], rows[:, :-step], out=filtered[:, 1 + step :])
    head = struct.pack(">IIBBxxx", width, height, 8 * pixels.itemsize, _COLOUR_TYPE[channels])
    body = imagecodecs.deflate_encode(filtered, level=level)
    return b"".join(
        (PNG_SIGNATURE, _chunk(b"IHDR", head), _chunk(b"IDAT", body), _chunk(b"IEND", b""))
    )


def packed(pixels: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Returns a contiguous copy of (height, width, channels) pixels."""
    result = np.empty(pixels.shape, dtype)
    # Several times faster than one copy, whose inner loop would cover a single pixel.
    for channel in range(pixels.shape[2]):
        result[..., channel] = pixels[..., channel]
    return result


def _decode(data: bytes, header: Header) -> NDArray[Any]:
    decoder = imagecodecs.png_decode if header.format == "png" else imagecodecs.jpeg8_decode
    try:
        pixels: NDArray[Any] = decoder(data).reshape(*header.shape[:2], -1)
    except (RuntimeError, ValueError) as error:
        raise DataError(f"the {header.format.upper()}'s pixels are corrupt ({error})") from error
    return pixels


def _check_pixels(height: int, width: int) -> None:
    limits.check("pixels in an image", height * width, limits.IMAGE_PIXELS)


def _chunk(kind: bytes, content: bytes) -> bytes:
    crc = imagecodecs.deflate_crc32(content, imagecodecs.deflate_crc32(kind))
    return b"".join((struct.pack(">I4s", len(content), kind), content, struct.pack(">I", crc)))


def _chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    at, kind = len(PNG_SIGNATURE), b""
    while kind != b"IEND":
        if at + 12 > len(data):
            raise DataError(f"the PNG is cut off after {len(data)} bytes")
        size, kind = struct.unpack_from(">I4s", data, at)
        if at + 12 + size > len(data):
            raise DataError(f"the PNG is cut off: found {len(data)} bytes, expected more")
        yield kind, at + 8, at + 8 + size
        at += 12 + size


def _inspect_png(data: bytes, alternative: str = "") -> Header:
    if not data.startswith(PNG_SIGNATURE):
        found = f"{len(data)} bytes starting {data[:8]!r}" if data else "an empty file"
        raise DataError(f"found {found}, expected a PNG{alternative}")
    view = memoryview(data)
    kinds = set()
    for kind, start, end in _chunks(data):
        if imagecodecs.deflate_crc32(view[start - 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise DataError(f"the PNG is corrupt: wrong checksum in the chunk at byte {start - 8}")
        kinds.add(kind)
    if data[8:16] != b"\0\0\0\rIHDR" or b"IDAT" not in kinds:
        raise DataError("the PNG is corrupt: it has no header or no pixels")
    width, height, bits, colour, methods = struct.unpack(">IIBB3s", data[_HEADER])
    if bits not in _BITS.get(colour, ()) or not width * height or int.from_bytes(methods) > 1:
        raise DataError("the PNG is corrupt: its header is invalid")
    _check_pixels(height, width)
    if height * width * _CHANNELS[colour] * bits // 8 > _BEST_RATIO * len(data):
        raise DataError(
            f"the PNG is corrupt: {len(data)} bytes cannot hold {height}x{width} pixels"
        )
    shape = (height, width, _CHANNELS[colour])
    return Header("png", shape, bits, colour == _PALETTE, b"tRNS" in kinds)


def _inspect_jpeg(data: bytes) -> Header:
    at = 2
    while at + 10 <= len(data) and data[at] == 0xFF:
        marker = data[at + 1]
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            if data.rfind(b"\xff\xd9", at) < 0:
                raise DataError(f"the JPEG is cut off after {len(data)} bytes")
            bits, height, width, channels = struct.unpack_from(">BHHB", data, at + 4)
            _check_pixels(height, width)
            return Header("jpeg", (height, width, channels), bits)
        at += 1 if marker == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    raise DataError("the JPEG is cut off or corrupt: it has no frame header")
