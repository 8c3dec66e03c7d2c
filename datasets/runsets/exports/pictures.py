"""Stored images as files from which Pillow gives the values that a view does.

Both `datasets` and `webdataset` decode with Pillow.
"""

import io

import PIL.ExifTags
import PIL.Image

from runsets import schema
from runsets.codecs import image_files, png, tensorflow_decoding
from runsets.errors import DataError

# The chunks of a PNG that can turn it, or that Pillow may refuse. Pixels can spell these too,
# which costs only time.
_PNG_EXTRAS = (b"eXIf", b"tEXt", b"zTXt", b"iTXt", b"iCCP")
_UPRIGHT = 1


def portable(leaf: schema.Image, data: bytes, *, keep_jpeg: bool) -> bytes:
    """Returns the stored file if Pillow reads it rightly, and otherwise a PNG of its values.

    Pillow and TensorFlow round a JPEG's pixels differently, so a caller may refuse to keep one.
    """
    if _can_be_kept(leaf, data, keep_jpeg=keep_jpeg):
        return data
    return png.encode(tensorflow_decoding.decode(leaf, data))


def _can_be_kept(leaf: schema.Image, data: bytes, *, keep_jpeg: bool) -> bool:
    try:
        header = image_files.inspect(data)
    except DataError:  # It may be a BMP. If it is damaged, decoding says so.
        return False
    channels = header.shape[2]
    if not header.plain or header.dtype != leaf.dtype or leaf.shape[2] not in (None, channels):
        return False
    if header.format == "jpeg":
        return keep_jpeg and channels in (1, 3) and _opens_upright(data)
    if any(kind in data for kind in _PNG_EXTRAS):
        return _opens_upright(data)
    return True


def _opens_upright(data: bytes) -> bool:
    """`datasets` turns a picture as its EXIF says, and TensorFlow does not."""
    try:
        with PIL.Image.open(io.BytesIO(data)) as image:
            return bool(image.getexif().get(PIL.ExifTags.Base.Orientation, _UPRIGHT) == _UPRIGHT)
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        return False
