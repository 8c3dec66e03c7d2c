"""Boxes around objects, drawn over an example's first colour layer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from runsets import schema
from runsets.reports.example import Array, Example, Layer, clipped
from runsets.reports.pictures import panels
from runsets.reports.pictures.panels import Panel

_MOST_BOXES = 200


class _Box(NamedTuple):
    """`corners` are (top, left, bottom, right), in fractions of the image."""

    number: int
    corners: Array
    name: str


def panel(example: Example, layer: Layer, plain: Panel, steps: Sequence[int]) -> Panel | None:
    """Returns a copy of a layer's panel with the example's boxes on it, if it has any."""
    height, width = layer.frames[0].shape[:2]
    if example.has("instances/bboxes", "instances/bbox_frames"):
        path, boxes = "instances/bboxes", [_tracked(example, step) for step in steps]
    elif example.has("detections/boxes", "detections/names"):
        corners = example["detections/boxes"][:, [1, 0, 3, 2]] / ([height, width] * 2)
        named = enumerate(zip(corners, example["detections/names"], strict=False))
        path, boxes = "detections/boxes", [[_Box(i, box, f"{n} {i}") for i, (box, n) in named]]
    elif (path := _declared(example)) and len(layer.frames) == 1:
        corners = _relative(example, path, height, width)
        boxes = [[_Box(i, box, "") for i, box in enumerate(corners)]]
    else:
        return None
    frames = [_drawn(plain.frame(place), each) for place, each in enumerate(boxes)]
    return Panel(path, "", frames, plain.size)


def _tracked(example: Example, step: int) -> list[_Box]:
    """Returns Kubric's boxes in one frame. Each is named, and coloured, as its id in the mask."""
    objects = zip(example["instances/bboxes"], example["instances/bbox_frames"], strict=True)
    return [
        _Box(number, corners, str(number + 1))
        for number, (boxes, frames) in enumerate(objects)
        for corners, frame in zip(np.reshape(boxes, (-1, 4)), np.ravel(frames), strict=False)
        if frame == step
    ]


def _declared(example: Example) -> str:
    fields = (example.fields[path] for path in example.values)
    return next(
        (f.path for f in fields if isinstance(f.leaf, schema.BBox) and len(f.shape) < 3), ""
    )


def _relative(example: Example, path: str, height: int, width: int) -> Array:
    stock = example.fields[path].leaf.stock or {}
    form = stock.get("boundingBox", {}).get("bboxFormat", "REL_YXYX")
    corners = np.array(example[path], np.float64).reshape(-1, 4)
    if form.endswith("WH"):
        corners[:, 2:] += corners[:, :2]
    if "YXYX" not in form:
        corners = corners[:, [1, 0, 3, 2]]
    return corners if form.startswith("REL") else corners / ([height, width] * 2)


def _drawn(image: Image.Image, boxes: list[_Box]) -> Image.Image:
    image = image.copy()
    pen, font = ImageDraw.Draw(image), panels.font(10, bold=True)
    for box in boxes[:_MOST_BOXES]:
        if not np.isfinite(box.corners).all():
            continue
        corners = np.sort(box.corners.reshape(2, 2).clip(0, 1), 0) * image.size[::-1]
        (top, left), (bottom, right) = corners.tolist()
        colour = panels.colour(box.number)
        pen.rectangle((left, top, right, bottom), outline=colour, width=2)
        if name := clipped(" ".join(box.name.split()), 20):
            top = max(0, top - 13)
            pen.rectangle((left, top, left + pen.textlength(name, font) + 5, top + 13), colour)
            pen.text((left + 3, top + 1), name, panels.INK, font)
    return image
