"""Which of an example's fields are shown as layers, as plots and as text, and in which order."""

import collections

import numpy as np

from runsets import schema
from runsets.display import Display, Example, Layer
from runsets.display.layers import Array
from runsets.reports.episodes import series
from runsets.reports.pictures import panels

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
    found = {
        path: value
        for path, value in example.values.items()
        if _is_plotted(example, path, frames) and not _is_dull(example, display, path)
    }
    arrays_of_length = collections.Counter(len(value) for value in found.values())

    def rank(path: str) -> tuple[bool, bool, int, bool]:
        length = len(found[path])
        is_code = display.is_identifier(path) or found[path].dtype.kind != "f"
        return length != frames, is_code, -arrays_of_length[length], "action" not in path

    return {path: found[path] for path in sorted(found, key=rank)}


def facts(example: Example, display: Display) -> list[tuple[str, str]]:
    """Returns the paths and texts of words, labels, single numbers and dull arrays.

    Dull arrays come after the others, and JSON and XML last.
    """
    dull = {path for path in example.values if _is_dull(example, display, path)}
    found = [
        (path, example.text(path))
        for path, value in example.values.items()
        if _is_brief(value) or _is_words(value) or path in dull
    ]
    return sorted(found, key=lambda fact: (fact[1].startswith(("{", "<")), fact[0] in dull))


def is_repeat(example: Example, path: str) -> bool:
    return series.is_repeat(path, example.values)


def _is_dull(example: Example, display: Display, path: str) -> bool:
    """Returns whether a plot of an array would say no more than a line of text does."""
    value = example[path]
    if not _could_be_plotted(example, path):
        return False
    width = value[0].size
    if width == 1 and (series.is_step_flag(path) or display.is_identifier(path)):
        return True
    # A wide one that never changes is an instruction's embedding.
    return (width == 1 or width > panels.MOST_CURVES) and bool((value == value[0]).all())


def _is_opaque_alpha(layer: Layer) -> bool:
    return layer.role == "alpha" and all(np.all(frame == 255) for frame in layer.frames)


def _is_plotted(example: Example, path: str, frames: int) -> bool:
    value = example[path]
    if not _could_be_plotted(example, path) or (_is_brief(value) and len(value) != frames):
        return False
    return not isinstance(example.fields[path].leaf, schema.BBox | schema.Label | schema.Image)


def _could_be_plotted(example: Example, path: str) -> bool:
    """Returns whether a field has rows of numbers that are not shown otherwise."""
    value = example[path]
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        return False
    if value.size < 2 or len(value) < 2:
        return False
    return path not in example.layers and not is_repeat(example, path)


def _is_brief(value: object) -> bool:
    """Returns whether a value is as well read as drawn."""
    if isinstance(value, np.ndarray):
        return value.ndim < 2 and value.size <= _MOST_BRIEF_VALUES
    return not isinstance(value, list)


def _is_words(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.hasobject and value.ndim == 1
