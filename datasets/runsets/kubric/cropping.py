"""Cropping an example, so that its camera, boxes and image positions stay true."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from runsets.errors import UsageError
from runsets.kubric import cropped_boxes
from runsets.kubric.arrays import Array, Example, Ops, get, to_rank
from runsets.kubric.lens import check_sizes, lens, stock_layers

# An array in one of these is no picture, even if it happens to have a picture's size.
_NOT_LAYERS = frozenset(["camera", "events", "instances", "metadata", "origin", "_mask"])


def crop(example: Example, *, top: int, left: int, height: int, width: int) -> dict[str, Any]:
    """Returns an example cut down to a window, as a camera with a smaller sensor would see it.

    Every layer is cut, and the size, camera, boxes, visibility and image positions follow. The
    camera gains `principal_point`, (x, y) in pixels. The example that was given is left alone.

    Example:
      part = runsets.kubric.crop(example, top=8, left=16, height=32, width=48)
      points = runsets.kubric.world_points(part)

    Args:
      example: An example with `metadata/height` and `width`. A batch must have no `instances`.
      top: The window's first row. In tf.data, each of the four may be a tensor.
      left: Its first column.
      height: Its number of rows.
      width: Its number of columns.
    """
    ops = Ops(example)
    full_height = ops.float(get(example, "metadata/height"))
    full_width = ops.float(get(example, "metadata/width"))
    window = _Window(top, left, height, width, full_height, full_width, ops)
    window.check()
    check_sizes(example, stock_layers(example))
    result = _with_cut_layers(example, window, _picture_size(example))
    result["metadata"] = {
        **example["metadata"],
        "height": ops.like(height, get(example, "metadata/height")),
        "width": ops.like(width, get(example, "metadata/width")),
    }
    if "camera" in example:
        result["camera"] = _camera(example, window)
    if "instances" in example:
        if len(full_height.shape):
            raise UsageError("Crop each example before batching, or leave `instances` out.")
        instances = _with_moved(example["instances"], "image_positions", window)
        result["instances"] = instances | cropped_boxes.fields(example, (top, left, height, width))
    if "collisions" in example.get("events", {}):
        collisions = _with_moved(example["events"]["collisions"], "image_position", window)
        result["events"] = {**example["events"], "collisions": collisions}
    return result


@dataclasses.dataclass(frozen=True)
class _Window:
    top: Array
    left: Array
    height: Array
    width: Array
    full_height: Array
    full_width: Array
    ops: Ops

    def check(self) -> None:
        for name in ("top", "left", "height", "width"):
            value = getattr(self, name)
            is_tensor = self.ops.tf and self.ops.tf.is_tensor(value)
            if not (value.dtype.is_integer if is_tensor else isinstance(value, numbers.Integral)):
                raise UsageError(f"{name}: found {value!r:.60}, expected a whole number of pixels.")
        top, left, height, width = self.floats()
        inside = (top >= 0) & (height > 0) & (top + height <= self.full_height)
        inside = inside & (left >= 0) & (width > 0) & (left + width <= self.full_width)
        self.ops.require(
            self.ops.all(inside),
            f"The window at top={self.top}, left={self.left} with height={self.height}, "
            f"width={self.width} is empty, or reaches beyond the picture.",
        )

    def floats(self) -> list[Array]:
        return [self.ops.float(each) for each in (self.top, self.left, self.height, self.width)]

    def cut(self, layer: Array) -> Array:
        rows = slice(self.top, self.top + self.height)
        columns = slice(self.left, self.left + self.width)
        part = layer[..., rows, columns, :]
        if self.ops.tf and self.ops.tf.is_tensor(part):
            size = [self.ops.tf.get_static_value(each) for each in (self.height, self.width)]
            part.set_shape([*layer.shape[:-3], *size, layer.shape[-1]])
        return part

    def moved(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Returns fractions of the picture as fractions of the window."""
        top, left, height, width = self.floats()
        rank = len(x.shape)
        return (
            (x * to_rank(self.full_width, rank) - left) / width,
            (y * to_rank(self.full_height, rank) - top) / height,
        )


def _picture_size(example: Example) -> tuple[int | None, ...]:
    """Returns the height and width by which a worker's own layers are known."""
    for name in stock_layers(example):
        return tuple(example[name].shape[-3:-1])
    sizes = [get(example, "metadata/height"), get(example, "metadata/width")]
    tf = Ops(example).tf
    if tf and tf.is_symbolic_tensor(sizes[0]):
        raise UsageError("In tf.data, `crop` needs one of Kubric's own layers, such as `video`.")
    return tuple(int(np.max(size)) for size in sizes)


def _with_cut_layers(
    group: Example, window: _Window, size: tuple[int | None, ...]
) -> dict[str, Any]:
    result = dict(group)
    for name in group.keys() - _NOT_LAYERS:
        value = group[name]
        if isinstance(value, Mapping):
            result[name] = _with_cut_layers(value, window, size)
        elif tuple(getattr(value, "shape", ())[-3:-1]) == size:
            result[name] = window.cut(value)
    return result


def _camera(example: Example, window: _Window) -> dict[str, Any]:
    ops = window.ops
    top, left, _, width = window.floats()
    focal, x, y = lens(example, ops)
    camera = dict(example["camera"])
    camera["principal_point"] = ops.stack([x - left, y - top])
    camera["sensor_width"] = ops.float(camera["sensor_width"]) * (width / window.full_width)
    if "field_of_view" in camera:
        arctan = ops.tf.atan if ops.tf else np.arctan
        camera["field_of_view"] = 2 * arctan(width / 2 / focal)
    if "K" in camera:
        # It gives fractions of the picture once divided by its last row.
        across, down, divisor = (ops.float(camera["K"])[..., row, :] for row in range(3))
        origin_x, origin_y = window.moved(across * 0, down * 0)
        x, y = window.moved(across, down)
        rows = [x + origin_x * (divisor - 1), y + origin_y * (divisor - 1), divisor]
        camera["K"] = ops.stack(rows, axis=-2)
    return camera


def _with_moved(group: Example, name: str, window: _Window) -> dict[str, Any]:
    if name not in group:
        return dict(group)
    positions = window.ops.float(group[name])
    moved = window.moved(positions[..., 0], positions[..., 1])
    return {**group, name: window.ops.stack(list(moved))}
