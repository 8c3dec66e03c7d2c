"""The check of every image file that is stored as it was given: all of it must decode."""

import contextlib
import contextvars
import io
from collections.abc import Iterator

from runsets import schema
from runsets.codecs import arrays, image_files, jpeg, png, tensorflow_decoding
from runsets.codecs.image_header import ImageHeader, check_pixel_count
from runsets.errors import DataError

_ODD_JPEG = (
    "A JPEG has stray bytes or an irregular header, and is stored as it is. "
    "Some cameras write such files, but so does damage: look at the pictures."
)
# TensorFlow decodes these, and views do not.
_OTHER_SIGNATURES = (b"GIF8", b"RIFF")

_warnings: contextvars.ContextVar[list[str]] = contextvars.ContextVar("warnings")


def check(data: bytes) -> ImageHeader:
    """Returns the header of a PNG or JPEG, or raises DataError unless its pixels can be read."""
    header = image_files.inspect(data)
    _check_pixels(data, header, allow_surplus=False)
    return header


def check_stored(leaf: schema.Image, data: bytes) -> None:
    """Checks an image that another writer stored. Readers convert its channels and depth."""
    arrays.check_shape(_checked_size(leaf, data), leaf.shape[-3:-1])


@contextlib.contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Gives a list that gains the warnings of this thread's checks, until exit."""
    warnings: list[str] = []
    token = _warnings.set(warnings)
    try:
        yield warnings
    finally:
        _warnings.reset(token)


def _check_pixels(data: bytes, header: ImageHeader, *, allow_surplus: bool) -> None:
    if header.format == "png":
        png.check_pixels(data, header)
    elif not jpeg.check_pixels(data, allow_surplus=allow_surplus):
        warnings = _warnings.get([])
        if _ODD_JPEG not in warnings:
            warnings.append(_ODD_JPEG)


def _checked_size(leaf: schema.Image, data: bytes) -> tuple[int, ...]:
    if data.startswith(_OTHER_SIGNATURES):
        return _size_by_pillow(data)
    try:
        header = image_files.inspect(data)
    except DataError:
        if data.startswith(jpeg.SIGNATURE):
            raise
        # A BMP, or a PNG whose fault may lie in a chunk that decoders pass over.
        return tensorflow_decoding.decode(leaf, data).shape[:2]
    _check_pixels(data, header, allow_surplus=True)
    return header.shape[:2]


def _size_by_pillow(data: bytes) -> tuple[int, int]:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=("GIF", "WEBP")) as image:
            check_pixel_count(image.height, image.width)
            image.load()
            return image.height, image.width
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise DataError(f"the image cannot be decoded ({error})") from error
