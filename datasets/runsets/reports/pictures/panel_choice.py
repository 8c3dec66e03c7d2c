"""Choosing how to draw an example: from above, as layers and curves, or as plain text."""

import collections

import numpy as np

from runsets import schema
from runsets.errors import UsageError, abridged, count
from runsets.reports import traffic
from runsets.reports.example import Array, Example
from runsets.reports.pictures import (
    box_panels,
    facts,
    layer_panels,
    panels,
    plot_panels,
    scene_panels,
)
from runsets.reports.pictures.panels import Panel
from runsets.reports.pictures.picture import Picture
from runsets.reports.statistics.survey import is_identifier

_MOST_LAYERS, _MOST_PLOTS = 12, 6


def draw(example: Example, title: str, *, most_frames: int, frame: int | None = None) -> Picture:
    """Returns the picture of at most `most_frames` frames, one of which is `frame`."""
    scene = traffic.read(example)
    arrays = {} if scene else _plotted(example)
    length = scene.length if scene else _length(example)
    if frame is not None and not -length <= frame < length:
        raise UsageError(f"--frame: found {frame}, but the example has {count(length, 'frame')}.")
    still = length // 2 if frame is None else frame % length
    steps = panels.steps(length, most_frames, still)
    words = facts.facts(example)
    if scene:
        tiles = scene_panels.draw(scene, steps)
        words = [fact for fact in words if not example.fields[fact[0]].shape]
    else:
        tiles = _layers(example, steps)
        tiles += _plots(arrays, steps, length, beside=tiles)
        words = [fact for fact in words if fact[0] not in arrays]
        words += _not_drawn(example, {*dict(words), *(tile.title for tile in tiles)})
    return Picture(title, tuple(steps), still, tuple(tiles), tuple(words))


def _length(example: Example) -> int:
    return max((len(layer.frames) for layer in example.layers.values()), default=1)


def _layers(example: Example, steps: list[int]) -> list[Panel]:
    shown = layer_panels.ordered(example)[:_MOST_LAYERS]
    tiles = [layer_panels.panel(example, layer, steps) for layer in shown]
    if shown and shown[0].role == "colour":
        framed = box_panels.panel(example, shown[0], tiles[0], steps)
        tiles[1:1] = [framed] if framed else []
    return tiles


def _plots(
    arrays: dict[str, Array], steps: list[int], length: int, *, beside: list[Panel]
) -> list[Panel]:
    shares_a_row = 0 < sum(tile.size[0] for tile in beside) <= panels.WIDE
    found: list[Panel] = []
    for path, values in list(arrays.items())[:_MOST_PLOTS]:
        # An episode often has one state more than it has actions.
        timed = length > 1 and abs(len(values) - length) <= 1
        height = panels.SIDE if shares_a_row and not found else plot_panels.HEIGHT
        found.append(plot_panels.panel(path, values, steps if timed else (), height))
    return found


def _is_told_otherwise(example: Example) -> bool:
    """Whether its arrays are Kubric's poses or VCR's embeddings, which say little as curves."""
    known = example.has("metadata/video_name") or example.has("question/word")
    return known and bool(example.layers)


def _plotted(example: Example) -> dict[str, Array]:
    """Returns the arrays worth a plot, those that run along the example's time first."""
    if _is_told_otherwise(example):
        return {}
    length = _length(example)
    found = {
        path: value
        for path, value in example.values.items()
        if isinstance(value, np.ndarray)
        and value.dtype.kind in "biuf"
        and value.size
        and len(value) > 1
        and (len(value) == length or not facts.is_brief(value))
        and path not in example.layers
        and not isinstance(example.fields[path].leaf, schema.BBox | schema.Label | schema.Image)
        and not example.is_repeat(path)
    }
    common = collections.Counter(map(len, found.values()))

    def rank(path: str) -> tuple[bool | int, ...]:
        value = found[path]
        dull = is_identifier(path) or value.dtype.kind != "f"
        return len(value) != length, dull, -common[len(value)], "action" not in path

    return {path: found[path] for path in sorted(found, key=rank)}


def _not_drawn(example: Example, shown: set[str]) -> list[tuple[str, str]]:
    """Returns a line that names the fields which a reader might miss in the picture."""
    paths = [layer.path for layer in layer_panels.ordered(example)]
    if not _is_told_otherwise(example):
        paths += [p for p in example.values if p not in example.layers and not example.is_repeat(p)]
    missing = [path for path in paths if path not in shown]
    return [("not drawn", abridged(missing, 8))] if missing else []
