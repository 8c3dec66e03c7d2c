"""JPEG: checking a file without decoding it, and coding it."""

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
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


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
