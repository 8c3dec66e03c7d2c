"""Values as short text."""

import json
import math

from runsets import schema
from runsets.display.layers import arrays_in

LONGEST_TEXT = 300
_MOST_NUMBERS = 8


def value_text(field: schema.Field, value: object) -> str:
    """Returns a value on one line; for a large array, its type and shape."""
    if isinstance(value, list):
        return f"{field.describe()}, {len(value):,} rows"
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    (array,) = arrays_in(value)
    if array.ndim > 1 or (array.size > _MOST_NUMBERS and not array.dtype.hasobject):
        return f"{field.leaf.dtype}[{','.join(map(str, array.shape))}]"
    items = array.reshape(-1)[:LONGEST_TEXT].tolist()
    text = ", ".join(_item_text(field, item) for item in items)
    if array.ndim:
        text = f"[{text}]"
    words = text[: 4 * LONGEST_TEXT].split()
    return clipped(" ".join(words), LONGEST_TEXT)


def class_name(field: schema.Field, value: int | str) -> str:
    """Returns a value as text; that of a label as its class's name."""
    if not isinstance(field.leaf, schema.Label):
        return str(value)
    index = int(value)
    if index < 0:
        return "no label"
    if index < len(field.leaf.names):
        return field.leaf.names[index]
    return str(index)


def number(value: float) -> str:
    """Returns a number in about three digits, and a whole one below a million in full."""
    if 1000 <= abs(value) < 1e6 or (abs(value) < 1000 and value == int(value)):
        return f"{round(value):,}"
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def clipped(text: str, most: int) -> str:
    """Returns text of at most `most` characters, which ends in an ellipsis if it was cut."""
    return text if len(text) <= most else text[: most - 1] + "…"


def _item_text(field: schema.Field, item: float | int | str) -> str:
    if not isinstance(item, float):
        return class_name(field, item)
    return number(item) if math.isfinite(item) else json.dumps(item)
