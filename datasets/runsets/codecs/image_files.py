"""An image file that may be a PNG or a JPEG."""

from runsets.codecs import jpeg, png
from runsets.codecs.arrays import Array
from runsets.codecs.image_header import ImageHeader


def inspect(data: bytes) -> ImageHeader:
    """Returns an image's header, after checking a PNG's CRCs or a JPEG's end marker."""
    if data.startswith(jpeg.SIGNATURE):
        return jpeg.inspect(data)
    return png.inspect(data, expected="a PNG or JPEG")


def decode(data: bytes) -> Array:
    """Returns an image's pixels as (height, width, channels). A palette gives its colours."""
    header = inspect(data)
    if header.format == "jpeg":
        return jpeg.decode(data, header)
    return png.decode(data, header)
