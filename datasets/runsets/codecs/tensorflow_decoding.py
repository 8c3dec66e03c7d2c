"""Stored images to arrays, value for value as TensorFlow decodes them.

Only a dataset that TFDS built can hold an image whose form differs from the declared one.
"""

import struct

import imagecodecs
import numpy as np

from runsets import schema
from runsets.codecs import jpeg, png
from runsets.codecs.arrays import Array
from runsets.codecs.image_header import check_pixel_count
from runsets.errors import DataError

_BMP_SIGNATURE = b"BM"
_ADOBE_MARKER = b"\xff\xee\x00\x0eAdobe"
# Of red, green and blue in grey, out of 2**15: libpng's form of the weights TensorFlow gives it.
_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)


def decode(leaf: schema.Image, data: bytes, out: Array | None = None) -> Array:
    """Returns an image as (height, width, channels), in the declared dtype and channels.

    The result is `out` if the pixels could be written straight into that.
    """
    try:
        if leaf.dtype == "float32":
            return _decode_floats(data, out)
        return _decode(data, leaf.shape[-1], leaf.dtype, out)
    except (RuntimeError, ValueError, OSError, struct.error) as error:
        raise DataError(f"the image cannot be decoded ({error})") from error


def _decode_floats(data: bytes, out: Array | None) -> Array:
    """Decodes a float32 image, which TFDS stores as its four bytes a pixel."""
    out_bytes = None if out is None else out.view(np.uint8)
    pixels = _decode(data, 4, "uint8", out_bytes)
    if out is not None and pixels is out_bytes:
        return out
    return np.ascontiguousarray(pixels).view(np.float32)


def _decode(data: bytes, channels: int | None, dtype: str, out: Array | None) -> Array:
    pixels = png.decode_simple(data, dtype, channels, out)
    if pixels is not None:
        return pixels
    if data.startswith(png.SIGNATURE):
        pixels = _decode_png(data, channels, dtype)
    elif data.startswith(jpeg.SIGNATURE):
        pixels = _decode_jpeg(data, channels)
    elif data.startswith(_BMP_SIGNATURE):
        stored = imagecodecs.bmp_decode(data)
        pixels = _with_channels(stored.reshape(*stored.shape[:2], -1), channels)
    else:
        raise DataError(f"found bytes starting {data[:8]!r}, expected a PNG, JPEG or BMP")
    if pixels.dtype == dtype:
        return pixels
    return pixels.astype(np.uint16) << 8


def _decode_png(data: bytes, channels: int | None, dtype: str) -> Array:
    width, height, bits, colour_type, _ = png.HeaderChunk.parse(data)
    check_pixel_count(height, width)
    pixels: Array = imagecodecs.png_decode(data).reshape(height, width, -1)
    if pixels.shape[2] == channels and pixels.dtype == dtype:
        return pixels
    if colour_type != png.PALETTE and not channels:
        channels = png.CHANNELS[colour_type]
    # TensorFlow fills a missing alpha channel with the highest value of the stored depth.
    pixels = _with_channels(pixels, channels, opaque=2**bits - 1)
    if bits == 16 and dtype == "uint8":
        return np.asarray(pixels >> 8, np.uint8)
    if pixels.dtype != dtype:
        return pixels.astype(np.uint16) * np.uint16(257)
    return pixels


def _decode_jpeg(data: bytes, channels: int | None) -> Array:
    # Of the small decoders, only this one offers the fast transform that TensorFlow uses.
    import simplejpeg

    height, width, stored_space, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    check_pixel_count(height, width)
    if channels == 1 or (not channels and stored_space == "Gray"):
        space = "GRAY"
    elif stored_space in ("CMYK", "YCCK"):
        space = "CMYK"
    else:
        space = "RGB"
    try:
        pixels: Array = simplejpeg.decode_jpeg(data, space, fastdct=True, strict=True)
    except ValueError:
        # Unless strict, it also passes over what stops TensorFlow. This decoder does not.
        imagecodecs.jpeg8_decode(data)
        pixels = simplejpeg.decode_jpeg(data, space, fastdct=True, strict=False)
    if space != "CMYK":
        return pixels
    if _ADOBE_MARKER not in data:
        pixels = ~pixels
    inks = pixels.astype(np.uint16)
    return np.asarray(inks[..., :3] * inks[..., 3:] // 255, np.uint8)


def _with_channels(pixels: Array, channels: int | None, opaque: int = 255) -> Array:
    """Converts between grey and colour, each with or without alpha."""
    found = pixels.shape[2]
    if not channels or channels == found:
        return pixels
    has_colour = found > 2
    colour = pixels[..., :3] if has_colour else pixels[..., :1]
    if channels > 2:
        colour = np.broadcast_to(colour, (*pixels.shape[:2], 3))
    elif has_colour:
        rounding = 2**14 if pixels.dtype == np.uint16 else 0
        grey = (colour @ _GREY_WEIGHTS + rounding) >> 15
        colour = grey.astype(pixels.dtype)[..., None]
    if channels % 2 == 1:  # No alpha is wanted.
        return colour.copy()
    has_alpha = found % 2 == 0
    alpha = pixels[..., -1:] if has_alpha else np.full_like(pixels[..., :1], opaque)
    return np.concatenate([colour, alpha], axis=2)
