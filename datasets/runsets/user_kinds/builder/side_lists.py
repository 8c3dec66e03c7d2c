"""Lists that may run beside a builder's files, as `labels` does in `zip(files, labels)`.

Two runs meet only such a list's first two items, which are often equal. For a trial on two runs,
another item takes the second place. A builder that only looks values up in the list gives the
same for both runs together as for each alone, in any order.
"""

import glob
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from runsets.user_kinds.builder import calls, handed_values


def reordered(values: Mapping[str, object], fixed: object) -> dict[str, object]:
    """Returns new orders for the lists that start alike and have an item for each path."""
    count = _paths_in(fixed)
    found = {}
    for name, value in values.items():
        if _length(value) == count > 2 and (other := _first_other(value)) > 1:
            found[name] = _with_second(value, other)
    return found


def _paths_in(fixed: object) -> int:
    texts = calls.texts_in(fixed)
    if len(texts) != 1:
        return len(texts)
    [text] = texts
    return len(glob.glob(f"{glob.escape(text)}/*" if os.path.isdir(text) else text, recursive=True))


def _length(value: object) -> int:
    if isinstance(value, np.ndarray):
        return len(value) if value.ndim else 0
    return len(value) if type(value) in (list, tuple) else 0  # type: ignore[arg-type]


def _first_other(items: Any) -> int:
    """Returns the place of the first item that differs from the very first, or else 0."""
    first = handed_values.text(items[0])
    return next((at for at, item in enumerate(items) if handed_values.text(item) != first), 0)


def _with_second(items: Any, other: int) -> object:
    order = list(range(len(items)))
    order[1], order[other] = other, 1
    return items[order] if isinstance(items, np.ndarray) else type(items)(items[at] for at in order)
