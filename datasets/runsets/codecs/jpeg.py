"""JPEG: checking a file, and coding it."""

import functools
import re
import struct

import imagecodecs
import numpy as np

from runsets.codecs.arrays import Array
from runsets.codecs.image_header import ImageHeader, check_pixel_count
from runsets.errors import DataError

SIGNATURE = b"\xff\xd8"
# TensorFlow's, and so what a TFDS builder stores.
DEFAULT_QUALITY = 95
_MOST_SIDE = 65_500
_END_MARKER = b"\xff\xd9"
# A marker that a length follows, or the one that ends the picture.
_SEGMENT_OR_END = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SURPLUS = re.compile(r"([0-9]+) extraneous bytes before marker 0xd9")
# Webcams round a frame up with whatever their buffer holds.
_MOST_STRAY_BYTES = 16
# libjpeg's warnings of things that cameras and editors write, and that cost no pixel.
_ODDITIES = (
    "extraneous bytes",
    "unknown JFIF revision",
    "Unknown Adobe color transform",
    "Invalid SOS parameters",
    "Could not determine subsampling",
)


def inspect(data: bytes) -> ImageHeader:
    """Returns a JPEG's header, after checking that it has its end marker."""
    at = len(SIGNATURE)
    while at + 10 <= len(data) and data[at] == 0xFF:
        marker = data[at + 1]
        if marker in _FRAME_MARKERS:
            if data.rfind(_END_MARKER, at) < 0:
                raise DataError(f"the JPEG is cut off after {len(data)} bytes")
            bits, height, width, channels = struct.unpack_from(">BHHB", data, at + 4)
            check_pixel_count(height, width)
            return ImageHeader("jpeg", (height, width, channels), bits)
        if marker == 0xFF:  # Padding before a marker.
            at += 1
        else:
            at += 2 + int.from_bytes(data[at + 2 : at + 4])
    raise DataError("the JPEG is cut off or corrupt: it has no frame header")


def check_pixels(data: bytes, *, allow_surplus: bool = False) -> bool:
    """Raises DataError if a JPEG's pixels are damaged. Returns whether it is wholly regular.

    A JPEG has no checksum, so damage that leaves a valid stream cannot be seen. Codes that
    are left over at the end mostly mean damage, but well-known datasets hold such pictures.
    """
    import simplejpeg

    # The smallest grey picture takes every code of the stream, and almost no other work.
    smallest = functools.partial(simplejpeg.decode_jpeg, data, "GRAY", min_height=1, min_width=1)
    try:
        smallest(strict=True)
        return True
    except ValueError as error:
        is_odd = any(words in str(error) for words in _ODDITIES)
        if not is_odd or (_has_surplus(data, str(error)) and not allow_surplus):
            raise DataError(f"the JPEG's pixels are corrupt ({error})") from error
    # That stopped at the oddity. The views' decoder must get past it, and so must libjpeg as
    # TensorFlow calls it.
    try:
        smallest(strict=False)
        imagecodecs.jpeg8_decode(data)
    except (RuntimeError, ValueError) as error:
        raise DataError(f"the JPEG's pixels are corrupt ({error})") from error
    _check_segments(data)
    return False


def encode(pixels: Array, quality: int = DEFAULT_QUALITY) -> bytes:
    """Returns uint8 pixels of one or three channels as a JPEG, with colour at half the size."""
    if max(pixels.shape) > _MOST_SIDE:
        raise DataError(f"found shape {pixels.shape}, but a JPEG's side is at most {_MOST_SIDE:,}")
    grey = pixels.shape[2] == 1
    data: bytes = imagecodecs.jpeg8_encode(
        np.ascontiguousarray(pixels), level=quality, subsampling=None if grey else "420"
    )
    return data


def decode(data: bytes, header: ImageHeader) -> Array:
    """Returns the (height, width, channels) pixels of a JPEG that `inspect` has passed."""
    height, width, _ = header.shape
    try:
        pixels: Array = imagecodecs.jpeg8_decode(data).reshape(height, width, -1)
    except (RuntimeError, ValueError) as error:
        raise DataError(f"the JPEG's pixels are corrupt ({error})") from error
    return pixels


def _check_segments(data: bytes) -> None:
    """Raises if a false segment swallows the end marker, so that a decoder runs out of data."""
    marker = _SEGMENT_OR_END.search(data)
    while marker and marker[0] != _END_MARKER:
        length = int.from_bytes(data[marker.end() : marker.end() + 2])
        marker = _SEGMENT_OR_END.search(data, marker.end() + length)
    if not marker:
        raise DataError("the JPEG's pixels are corrupt (a segment runs past its end)")


def _has_surplus(data: bytes, warning: str) -> bool:
    """Returns whether libjpeg found more after the last pixel than padding accounts for."""
    match = _SURPLUS.search(warning)
    if not match:
        return False
    end = data.rfind(_END_MARKER)
    return len(data[end - int(match[1]) : end].rstrip(b"\0")) > _MOST_STRAY_BYTES
