"""Values as short text."""

import json
import math
import os
import re
from collections.abc import Sequence

import numpy as np

from runsets import schema
from runsets.display.layers import Array, arrays_in

LONGEST_TEXT = 300
_MOST_NUMBERS = 8
_MOST_STRETCHES = 4
# Names up to this length are read at a glance.
_SHORT_NAME = 20


def value_text(field: schema.Field, value: object) -> str:
    """Returns a value on one line; for a large array, its type and shape."""
    if isinstance(value, list):
        return f"{field.describe()}, {len(value):,} rows"
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    (array,) = arrays_in(value)
    if array.ndim > 1:
        return f"{field.leaf.dtype}[{','.join(map(str, array.shape))}]"
    text = ", ".join(_item_texts(field, array.reshape(-1)))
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


def clipped_inside(text: str, most: int) -> str:
    """Is `clipped` for names, which cuts their middle, since they mostly differ at the end."""
    if len(text) <= most:
        return text
    head = (most - 1) // 3
    return text[:head] + "…" + text[len(text) - (most - 1 - head) :]


def told_apart(names: Sequence[str]) -> list[str]:
    """Returns names without the words that all begin with, if any is long."""
    if len(set(names)) < 2 or max(map(len, names)) <= _SHORT_NAME:
        return list(names)
    shared = os.path.commonprefix([name[:-1] for name in names])  # noqa: RUF071
    # A whole folder or file goes rather than a part of a name, so that `demo_3` stays as it is.
    words = re.match(r".*/|.*[_ .-]", shared, re.DOTALL)
    return [f"…{name[words.end() - 1 :]}" for name in names] if words else list(names)


def _item_texts(field: schema.Field, items: Array) -> list[str]:
    """Returns the items of a short array; of a long one, its stretches of one value or its ends."""
    if len(items) > _MOST_NUMBERS:
        starts = np.flatnonzero(np.append(True, items[1:] != items[:-1]))
        if len(starts) <= _MOST_STRETCHES:
            texts = _item_texts(field, items[starts])
            lengths = np.diff(starts, append=len(items)).tolist()
            pairs = zip(texts, lengths, strict=True)
            return [text if n == 1 else f"{text} ({n:,} times)" for text, n in pairs]
        if not items.dtype.hasobject:
            return [*_item_texts(field, items[:3]), "…", *_item_texts(field, items[-1:])]
    return [_item_text(field, item) for item in items[:LONGEST_TEXT].tolist()]


def _item_text(field: schema.Field, item: float | int | str) -> str:
    if not isinstance(item, float):
        return class_name(field, item)
    return number(item) if math.isfinite(item) else json.dumps(item)
