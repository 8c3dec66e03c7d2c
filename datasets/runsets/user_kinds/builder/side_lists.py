"""Lists that may run beside a builder's files, as `labels` does in `zip(files, labels)`.

Two runs meet only such a list's first two items, which are often equal. For a trial on two runs,
another item takes the second place. A builder that only looks values up in the list gives the
same for both runs together as for each alone, in any order.
"""

import glob
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from runsets.user_kinds.builder import finding, handed_values, path_lists

# A larger dict is a table by run or by label, and no holder of lists by split.
_MOST_KEYS = 32


def are_in(values: Mapping[str, object], fixed: object) -> bool:
    """Returns whether any list has an item for each path of `fixed`, and not all equal ones."""
    count = _length_sought(values, fixed)
    return any(_first_other(each) for each in _lists(values) if len(each) == count)


def reordered(values: Mapping[str, Any], fixed: object) -> dict[str, object]:
    """Returns the values that are or hold such a list, with its first two items made to differ."""
    count = _length_sought(values, fixed)
    changed = {name: _reordered(value, count) for name, value in values.items()}
    return {name: value for name, value in changed.items() if value is not values[name]}


def _length_sought(values: Mapping[str, Any], fixed: object) -> int:
    """Returns 0 if there is no list, since counting the paths may search the whole source."""
    return _paths_in(fixed) if list(_lists(values)) else 0


def _lists(values: Mapping[str, Any]) -> Iterator[Any]:
    for value in values.values():
        items = value.values() if _is_holder(value) else [value]
        yield from (each for each in items if _length(each) > 1)


def _reordered(value: Any, count: int, *, is_held: bool = False) -> Any:
    if _is_holder(value) and not is_held:
        held = {key: _reordered(each, count, is_held=True) for key, each in value.items()}
        return value if all(held[key] is value[key] for key in value) else held
    if not _length(value) == count > 2:
        return value
    if hasattr(value, "columns"):
        table = value.copy()
        for column in range(len(value.columns)):
            table.isetitem(column, _reordered(value.iloc[:, column], count).array)
        return table
    other = _first_other(value)
    if other < 2:
        return value
    order = list(range(count))
    order[1], order[other] = other, 1
    if hasattr(value, "iloc"):
        return value.iloc[order].set_axis(value.index)
    if isinstance(value, list | tuple):
        return type(value)(value[at] for at in order)
    return value[order]


def _is_holder(value: object) -> bool:
    return type(value) is dict and len(value) <= _MOST_KEYS


def _paths_in(fixed: object) -> int:
    texts = path_lists.texts_in(fixed)
    if len(texts) != 1:
        return len(texts)
    [text] = texts
    paths = glob.glob(f"{glob.escape(text)}/*" if os.path.isdir(text) else text, recursive=True)
    return sum(not finding.is_note(os.path.basename(path)) for path in paths)


def _length(value: Any) -> int:
    """Returns the length of a list, a tuple, or an array or table of NumPy or pandas; else 0."""
    kind = type(value)
    is_pandas = kind.__module__.startswith("pandas") and hasattr(kind, "to_numpy")
    is_array = is_pandas or isinstance(value, np.ndarray)
    is_sized = getattr(value, "ndim", 0) if is_array else kind in (list, tuple)
    return len(value) if is_sized else 0


def _first_other(value: Any) -> int:
    """Returns the place of the first item that differs from the very first, or else 0."""
    items = value.to_numpy() if hasattr(value, "iloc") else value
    first = handed_values.text(items[0])
    return next((at for at, item in enumerate(items) if handed_values.text(item) != first), 0)
