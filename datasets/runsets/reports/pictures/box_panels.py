"""Boxes around objects, drawn over an example's first colour layer."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from runsets import schema
from runsets.display import Box, Boxes, Example, Layer, wording
from runsets.display.layers import Array
from runsets.reports.pictures import panels
from runsets.reports.pictures.panels import Panel

_MOST_BOXES = 200
_LONGEST_NAME = 20
_NAME_HEIGHT = 13


def draw(boxes: Boxes, plain: Panel, steps: Sequence[int]) -> Panel:
    """Returns a copy of a layer's panel with boxes on it."""
    is_still = len(plain.frames) == 1 and all(box.frame is None for box in boxes.boxes)
    if is_still:
        steps = steps[:1]
    frames = []
    for place, step in enumerate(steps):
        present = [box for box in boxes.boxes if box.frame in (None, step)]
        frames.append(_with_boxes(plain.frame(place), present))
    return Panel(title=boxes.path, caption="", frames=frames, size=plain.size)


def declared_boxes(example: Example, layer: Layer) -> Boxes | None:
    """Returns the boxes of the first `BBox` field, if the layer is a single image."""
    if len(layer.frames) != 1:
        return None
    for path, value in example.values.items():
        field = example.fields[path]
        if isinstance(field.leaf, schema.BBox) and len(field.shape) < 3:
            height, width = layer.frames[0].shape[:2]
            rows = _as_fractions(field.leaf, value, height, width)
            return Boxes(path, [Box(corners, number) for number, corners in enumerate(rows)])
    return None


def _as_fractions(feature: schema.BBox, value: Array, height: int, width: int) -> Array:
    """Returns boxes in any of TFDS's formats as (top, left, bottom, right) from 0 to 1."""
    stock = feature.stock or {}
    box_format = stock.get("boundingBox", {}).get("bboxFormat", "REL_YXYX")
    corners = np.array(value, np.float64).reshape(-1, 4)
    if box_format.endswith("WH"):
        corners[:, 2:] += corners[:, :2]
    if "YXYX" not in box_format:
        corners = corners[:, [1, 0, 3, 2]]
    if not box_format.startswith("REL"):
        corners /= [height, width, height, width]
    return corners


def _with_boxes(image: Image.Image, boxes: list[Box]) -> Image.Image:
    image = image.copy()
    pen = ImageDraw.Draw(image)
    font = panels.font(10, bold=True)
    for box in boxes[:_MOST_BOXES]:
        fractions = np.reshape(box.corners, (2, 2))
        if not np.isfinite(fractions).all():
            continue
        pixels = np.sort(fractions.clip(0, 1), 0) * (image.height, image.width)
        (top, left), (bottom, right) = pixels.tolist()
        colour = panels.colour(box.number)
        pen.rectangle((left, top, right, bottom), outline=colour, width=2)
        name = wording.clipped(" ".join(box.name.split()), _LONGEST_NAME)
        if name:
            name_top = max(0, top - _NAME_HEIGHT)
            name_right = left + pen.textlength(name, font) + 5
            pen.rectangle((left, name_top, name_right, name_top + _NAME_HEIGHT), colour)
            pen.text((left + 3, name_top + 1), name, panels.INK, font)
    return image
