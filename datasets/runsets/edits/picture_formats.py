"""`--encode`: storing pictures as JPEG or as PNG."""

import dataclasses
from collections.abc import Mapping

from runsets import schema
from runsets.codecs import jpeg, png
from runsets.codecs.checked import Checked
from runsets.edits import columns
from runsets.edits.arguments import PictureFormat, parse_format
from runsets.edits.columns import Column
from runsets.edits.slots import Axis, Slot
from runsets.edits.stream import Rewrite, Stream
from runsets.errors import DataError

_CHANNELS: dict[str, dict[str, tuple[int, ...]]] = {
    "jpeg": {"uint8": (1, 3)},
    "png": {"uint8": (1, 3, 4), "uint16": (1, 3, 4)},
}
_SIGNATURES = {"jpeg": jpeg.SIGNATURE, "png": png.SIGNATURE}


@dataclasses.dataclass(frozen=True)
class Encode:
    formats: Mapping[str, str]

    def apply(self, stream: Stream) -> Stream:
        expected = "pictures of uint8 or uint16, with 1, 3 or 4 channels last"
        stream, chosen = stream.choose("--encode", self.formats, is_picture, expected)
        return stream.rewritten(
            {path: rewrite(stream.slots[path], parse_format(text)) for path, text in chosen.items()}
        )


def is_picture(slot: Slot) -> bool:
    """Returns whether a field is an Image, or an array that is one picture or a row of them."""
    if isinstance(slot.leaf, schema.Image):
        return True
    ranks = (3,) if slot.axes else (3, 4)
    return len(slot.leaf.shape) in ranks and _holds("png", slot.leaf)


def rewrite(slot: Slot, wanted: PictureFormat) -> Rewrite:
    """Returns the change that stores a field's pictures in a format."""
    leaf = slot.leaf
    if isinstance(leaf, schema.Image) and leaf.dtype == "float32" and wanted.name == "png":
        return slot, lambda column: column  # TFDS stores such a picture as a PNG already.
    if not _holds(wanted.name, leaf) or leaf._label_names():
        raise DataError(
            f"{slot.path}: found {slot.field.describe()}, which {wanted.name.upper()} cannot hold. "
            "A JPEG is uint8, with one or three channels. Narrow the path of --encode"
        )
    is_row = len(leaf.shape) == 4
    axes = (Axis(len(slot.keys), leaf.shape[0]),) if is_row else slot.axes
    new = Slot(slot.keys, schema.Image(leaf.shape[-3:], leaf.dtype, wanted.name), axes)
    source = Slot(slot.keys, schema.Tensor(leaf.shape[1:], leaf.dtype)) if is_row else slot

    def encoded(item: object) -> object:
        data = columns.stored_bytes(source, item) if isinstance(leaf, schema.Image) else None
        if data and data.startswith(_SIGNATURES[wanted.name]) and wanted.quality is None:
            return Checked(data)
        pixels = columns.as_array(source, item)
        if wanted.quality is None or not pixels.size:
            return pixels
        return Checked(jpeg.encode(pixels, wanted.quality))

    def change(column: Column) -> Column:
        column = columns.items(slot, column)
        if is_row:
            column = columns.as_array(slot, column)
        return columns.each(column, len(axes), encoded)

    return new, change


def _holds(name: str, leaf: schema.Leaf) -> bool:
    return leaf.shape[-1] in _CHANNELS[name].get(leaf.dtype, ())
