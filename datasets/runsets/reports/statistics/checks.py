"""The faults that are looked for in an example of any kind."""

from collections.abc import Iterator

import numpy as np

from runsets import schema
from runsets.display import NO_OBJECTS, Display, Example, Finding
from runsets.display.layers import Array, is_black

BLACK_FRAMES = "black frames"
NAN = "NaN"
INFINITY = "infinity"
NON_FINITE = ((NAN, np.isnan), (INFINITY, np.isinf))

_OBJECT_GROUPS = ("instances", "agents", "objects")
_SEGMENTATIONS = ("segmentations", "segmentation")


def findings(example: Example, display: Display) -> list[Finding]:
    """Returns what the general checks and the display's own find in an example."""
    found = [*_black_frames(example), *display.check(example)]
    if all(finding.kind != NO_OBJECTS for finding in found):
        path = _field_without_objects(example)
        if path is not None:
            found.append(Finding(NO_OBJECTS, path))
    return found


def non_finite(path: str, values: Array) -> Iterator[Finding]:
    for kind, test in NON_FINITE:
        times = int(test(values).sum())
        if times:
            yield Finding(kind, path, times)


def lists_objects(field: schema.Field) -> bool:
    return field.keys[0] in _OBJECT_GROUPS and field.shape[:1] == (None,)


def shows_objects(field: schema.Field) -> bool:
    """Returns whether a field can show that an example has no objects."""
    return lists_objects(field) or field.path in _SEGMENTATIONS


def _black_frames(example: Example) -> Iterator[Finding]:
    for path, layer in example.layers.items():
        if layer.role == "colour":
            black = [number for number, frame in enumerate(layer.frames) if is_black(frame)]
            if black:
                yield Finding(BLACK_FRAMES, path, times=len(black), frame=black[0])


def _field_without_objects(example: Example) -> str | None:
    """Returns the field which shows that an example has no objects, if one does."""
    for path, field in example.fields.items():
        if lists_objects(field) and not len(example[path]):
            return field.keys[0]
    for path in _SEGMENTATIONS:
        layer = example.layers.get(path)
        if layer is not None and not any(frame.any() for frame in layer.frames):
            return path
    return None
