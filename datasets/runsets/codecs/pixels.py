"""Stored images to arrays, value for value as TensorFlow decodes them.

Only a dataset that TFDS built can hold an image whose form differs from the declared one.
"""

import struct
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from runsets import limits, schema
from runsets.codecs import images
from runsets.errors import DataError

_SIZE_AND_FORM = struct.Struct(">16xIIBB")
# The signature and the header chunk, then the length and the type of the next chunk.
_SIMPLE_PNG = struct.Struct(">16sIIBB3s4xI4s")
_PNG_START = images.PNG_SIGNATURE + b"\0\0\0\rIHDR"
_PNG_END_BYTES = 16  # One chunk's checksum, and the closing chunk.
# With fewer pixels, NumPy's calls cost more than they save.
_SIMPLE_FROM = 2**10
_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}
_PALETTE = 3
# Of red, green and blue in grey, out of 2**15: libpng's form of the weights TensorFlow gives it.
_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)


def decode(leaf: schema.Image, data: bytes, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Returns an image as (height, width, channels), in the declared dtype and channels.

    The result is `out` if the pixels could be written straight into that.
    """
    channels = leaf.shape[-1]
    try:
        if (quick := _simple_png(leaf, data, out)) is not None:
            return quick
        if leaf.dtype == "float32":
            return np.ascontiguousarray(_decode(data, 4, "uint8")).view(np.float32)
        return _decode(data, channels, leaf.dtype)
    except (RuntimeError, ValueError, OSError, struct.error) as error:
        raise DataError(f"the image cannot be decoded ({error})") from error


def _simple_png(leaf: schema.Image, data: bytes, out: NDArray[Any] | None) -> NDArray[Any] | None:
    """Decodes a PNG of the form that runsets writes, in a third of libpng's time; else None.

    That form is the declared one, in one chunk, with every row unfiltered or every row as
    differences from the left. The stream's own checksum is checked; the chunks' are not.
    """
    if len(data) < _SIMPLE_PNG.size:
        return None
    start, width, height, bits, colour, methods, size, kind = _SIMPLE_PNG.unpack_from(data)
    channels = _CHANNELS.get(colour, 0)
    declared = ("uint8", 4) if leaf.dtype == "float32" else (leaf.dtype, leaf.shape[-1])
    if (
        (start, methods, kind) != (_PNG_START, b"\0\0\0", b"IDAT")
        or (f"uint{bits}", channels) != declared
        or len(data) != _SIMPLE_PNG.size + size + _PNG_END_BYTES
        or not _SIMPLE_FROM <= height * width <= limits.IMAGE_PIXELS
    ):
        return None
    rows = np.empty((height, 1 + width * channels * bits // 8), np.uint8)
    stream = memoryview(data)[_SIMPLE_PNG.size : -_PNG_END_BYTES]
    try:
        whole = len(imagecodecs.deflate_decode(stream, out=rows.reshape(-1))) == rows.size
    except RuntimeError:
        return None  # libpng is the judge of that.
    if not whole or rows[0, 0] > 1 or (rows[:, 0] != rows[0, 0]).any():
        return None
    shape = (height, width, 1 if leaf.dtype == "float32" else channels)
    pixels = out if out is not None and out.shape == shape else np.empty(shape, leaf.dtype)
    stored, samples = rows[:, 1:].reshape(height, width, -1), pixels.view(np.uint8)
    if rows[0, 0]:
        stored = imagecodecs.delta_decode(stored, axis=1, out=samples if bits == 8 else None)
    if bits == 16:
        pixels[...] = stored.view(">u2")
    elif not rows[0, 0]:
        samples[...] = stored
    return pixels


def _decode(data: bytes, channels: int | None, dtype: str) -> NDArray[Any]:
    if data.startswith(images.PNG_SIGNATURE):
        pixels = _png(data, channels, dtype)
    elif data.startswith(b"\xff\xd8"):
        pixels = _jpeg(data, channels)
    elif data.startswith(b"BM"):
        pixels = imagecodecs.bmp_decode(data)
        pixels = _with_channels(pixels.reshape(*pixels.shape[:2], -1), channels)
    else:
        raise DataError(f"found bytes starting {data[:8]!r}, expected a PNG, JPEG or BMP")
    return pixels if pixels.dtype == dtype else pixels.astype(np.uint16) << 8


def _png(data: bytes, channels: int | None, dtype: str) -> NDArray[Any]:
    width, height, bits, colour = _SIZE_AND_FORM.unpack_from(data)
    limits.check("pixels in an image", height * width, limits.IMAGE_PIXELS)
    pixels: NDArray[Any] = imagecodecs.png_decode(data).reshape(height, width, -1)
    if pixels.shape[2] != channels or pixels.dtype != dtype:
        if colour != _PALETTE and not channels:
            channels = _CHANNELS[colour]
        # TensorFlow fills a missing alpha channel with the highest value of the stored depth.
        pixels = _with_channels(pixels, channels, opaque=2**bits - 1)
        if bits == 16 and dtype == "uint8":
            return np.asarray(pixels >> 8, np.uint8)
        if pixels.dtype != dtype:
            pixels = pixels.astype(np.uint16) * np.uint16(257)
    return pixels


def _with_channels(pixels: NDArray[Any], channels: int | None, opaque: int = 255) -> NDArray[Any]:
    found = pixels.shape[2]
    if not channels or channels == found:
        return pixels
    colour = pixels[..., : 3 if found > 2 else 1]
    if channels > 2:
        colour = np.broadcast_to(colour, (*pixels.shape[:2], 3))
    elif found > 2:
        rounding = 2**14 if pixels.dtype == np.uint16 else 0
        colour = ((colour @ _GREY_WEIGHTS + rounding) >> 15).astype(pixels.dtype)[..., None]
    if channels % 2:
        return colour.copy()
    alpha = np.full_like(pixels[..., :1], opaque) if found % 2 else pixels[..., -1:]
    return np.concatenate([colour, alpha], axis=2)


def _jpeg(data: bytes, channels: int | None) -> NDArray[Any]:
    # Of the small decoders, only this one offers the fast transform that TensorFlow uses.
    import simplejpeg

    height, width, space, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    limits.check("pixels in an image", height * width, limits.IMAGE_PIXELS)
    grey = channels == 1 or (not channels and space == "Gray")
    wanted = "GRAY" if grey else "CMYK" if space in ("CMYK", "YCCK") else "RGB"
    pixels: NDArray[Any] = simplejpeg.decode_jpeg(data, wanted, fastdct=True, strict=False)
    if wanted == "CMYK":
        inks = (pixels if b"\xff\xee\x00\x0eAdobe" in data else ~pixels).astype(np.uint16)
        return np.asarray(inks[..., :3] * inks[..., 3:] // 255, np.uint8)
    return pixels
