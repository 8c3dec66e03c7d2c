"""The form that each field has in Parquet and in WebDataset."""

import dataclasses
import enum

from runsets import schema
from runsets.codecs import notes


class Form(enum.StrEnum):
    """What a field's values are. Numbers come as a view gives them, the rest in nested lists."""

    NUMBERS = "numbers"
    TEXT = "text"
    BYTES = "bytes"
    PICTURES = "pictures"  # The bytes of PNG or JPEG files.


@dataclasses.dataclass(frozen=True)
class Column:
    """A field, and its form in an export."""

    field: schema.Field
    form: Form


def columns_of(features: schema.Features, *, deep_grey: bool) -> dict[str, Column]:
    """Returns each field's column, by path. `deep_grey` says if 16-bit grey can be a picture."""
    return {
        path: Column(field, _form(field.leaf, deep_grey=deep_grey))
        for path, field in schema.fields(features).items()
    }


def _form(leaf: schema.Leaf, *, deep_grey: bool) -> Form:
    if leaf.dtype == "string":
        return Form.BYTES if notes.is_binary(leaf) else Form.TEXT
    if not isinstance(leaf, schema.Image) or len(leaf.shape) != 3:
        return Form.NUMBERS
    # Pillow would cut 16-bit colour to 8 bits, and take a float's four bytes for colours.
    is_deep_grey = leaf.dtype == "uint16" and leaf.shape[2] == 1
    if leaf.dtype == "uint8" or (deep_grey and is_deep_grey):
        return Form.PICTURES
    return Form.NUMBERS
