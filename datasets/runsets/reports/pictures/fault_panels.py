"""Fields at fault, which a picture shows even where it would otherwise leave them out."""

from collections.abc import Collection

import numpy as np

from runsets.display import Display, Example, wording
from runsets.display.layers import Array, arrays_in
from runsets.errors import count

_MOST_AS_TEXT = 8


def arrays(example: Example, faulty: Collection[str]) -> dict[str, Array]:
    """Returns those of the fields that are best plotted."""
    found = {}
    for path in faulty:
        values = _numbers(example, path)
        if values is not None and values.size > _MOST_AS_TEXT:
            found[path] = values
    return found


def facts(example: Example, display: Display, paths: Collection[str]) -> list[tuple[str, str]]:
    """Returns a line for each of these fields, groups of fields and lengths such as `len(x)`."""
    lines = []
    for path in paths:
        values = _numbers(example, path)
        if values is not None and values.size and values.ndim > 1:
            values = display.in_units(example, path, values).reshape(-1)
            lines.append((path, wording.value_text(example.fields[path], values)))
        elif example.has(path):
            lines.append((path, example.text(path)))
        else:
            lines += _length_line(example, path)
    return lines


def first_frame_not_finite(example: Example, faulty: Collection[str]) -> int | None:
    """Returns the first frame of a faulty layer that holds a NaN or an infinity."""
    for path in faulty:
        layer = example.layers.get(path)
        for number, frame in enumerate(layer.frames if layer else ()):
            if not np.isfinite(frame).all():
                return number
    return None


def _numbers(example: Example, path: str) -> Array | None:
    """Returns a field that is no layer as one array, whose first axis is not of length one."""
    if not example.has(path) or path in example.layers:
        return None
    parts = list(arrays_in(example[path]))
    if not parts or parts[0].dtype.kind not in "biuf":
        return None
    values = parts[0] if len(parts) == 1 else np.concatenate([part.ravel() for part in parts])
    while values.ndim > 1 and len(values) == 1:
        values = values[0]
    return values


def _length_line(example: Example, name: str) -> list[tuple[str, str]]:
    group = name[len("len(") : -1] if name.startswith("len(") else name
    for path, value in example.values.items():
        if (path == group or path.startswith(f"{group}/")) and example.fields[path].shape:
            return [(name, count(len(value), "row"))]
    return []
