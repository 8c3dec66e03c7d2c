"""Which of an example's fields are shown as layers, as plots and as text, and in which order."""

import collections

import numpy as np

from runsets import schema
from runsets.display import Display, Example, Layer
from runsets.display.layers import Array

_ROLE_ORDER = ("colour", "mask", "depth", "flow", "vectors", "alpha")
# These come first among the layers of their role.
_USUAL_LAYERS = ("video", "rgba", "image", "forward_flow")
_MOST_BRIEF_VALUES = 4


def layers(example: Example) -> list[Layer]:
    """Returns the layers that are worth showing, the most telling first."""

    def rank(layer: Layer) -> tuple[int, bool]:
        return _ROLE_ORDER.index(layer.role), layer.path not in _USUAL_LAYERS

    worth_showing = [
        layer
        for layer in example.layers.values()
        if not is_repeat(example, layer.path) and not _is_opaque_alpha(layer)
    ]
    return sorted(worth_showing, key=rank)


def arrays(example: Example, display: Display, frames: int) -> dict[str, Array]:
    """Returns the arrays worth a plot, those that run along the example's `frames` first."""
    if not display.plots_arrays(example):
        return {}
    found = {path: example[path] for path in example.values if _is_plotted(example, path, frames)}
    arrays_of_length = collections.Counter(len(value) for value in found.values())

    def rank(path: str) -> tuple[bool, bool, int, bool]:
        length = len(found[path])
        dull = display.is_identifier(path) or found[path].dtype.kind != "f"
        return length != frames, dull, -arrays_of_length[length], "action" not in path

    return {path: found[path] for path in sorted(found, key=rank)}


def facts(example: Example) -> list[tuple[str, str]]:
    """Returns the paths and texts of words, labels and single numbers, with JSON and XML last."""
    found = [
        (path, example.text(path))
        for path, value in example.values.items()
        if _is_brief(value) or _is_words(value)
    ]
    return sorted(found, key=lambda fact: fact[1].startswith(("{", "<")))


def is_repeat(example: Example, path: str) -> bool:
    """Returns whether a field is another a step later, as `next_obs/image` is of `obs/image`."""
    if not _is_next(path):
        return False
    name = _name(path).removeprefix("next_")
    return any(_name(other) == name and not _is_next(other) for other in example.values)


def _is_next(path: str) -> bool:
    return any(key.startswith("next_") for key in path.split("/"))


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _is_opaque_alpha(layer: Layer) -> bool:
    return layer.role == "alpha" and all(np.all(frame == 255) for frame in layer.frames)


def _is_plotted(example: Example, path: str, frames: int) -> bool:
    value = example[path]
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        return False
    if value.size < 2 or len(value) < 2:
        return False
    if _is_brief(value) and len(value) != frames:
        return False
    if isinstance(example.fields[path].leaf, schema.BBox | schema.Label | schema.Image):
        return False
    return path not in example.layers and not is_repeat(example, path)


def _is_brief(value: object) -> bool:
    """Returns whether a value is as well read as drawn."""
    if isinstance(value, np.ndarray):
        return value.ndim < 2 and value.size <= _MOST_BRIEF_VALUES
    return not isinstance(value, list)


def _is_words(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.hasobject and value.ndim == 1
