"""Kubric examples in real units: flow, depth, the camera, and pixels to world points and back.

Each function takes an example of the `kubric` kind or a MOVi kind, or a batch of them, as NumPy
arrays or as tensors inside `tf.data.Dataset.map`, and returns float32 of the same sort. In the
shapes below, `...` is the example's frame axis, if it has one, behind any batch axes.

Cameras follow OpenCV: x right, y down, z forward. A pixel position is (x, y) with the centre of
the top left pixel at (0, 0).
"""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from runsets.errors import UsageError

__all__ = [
    "depth",
    "flow",
    "intrinsics",
    "project",
    "sky_mask",
    "unproject",
    "world_points",
    "world_to_camera",
    "z_depth",
]

_Example: TypeAlias = Mapping[str, Any]
# A NumPy array or a tensor. TensorFlow has no annotations, and is not imported here.
_Array: TypeAlias = Any

# Blender reports 1e10, or a little more, where a ray meets nothing.
_SKY = 1e9


def flow(example: _Example, layer: str = "forward_flow") -> _Array:
    """Returns a flow layer in pixels, (..., h, w, 2) as (rows down, columns right).

    Forward and backward flow both point forward in time, over one rendered frame.

    Example:
      down, right = runsets.kubric.flow(example)[0, 20, 30]

    Args:
      example: With the layer, and `metadata/LAYER_range` if that is stored as integers.
      layer: `forward_flow` or `backward_flow`.
    """
    return _in_units(example, layer)


def depth(example: _Example) -> _Array:
    """Returns each pixel's distance from the camera's centre in world units, (..., h, w, 1).

    Example:
      nearest = runsets.kubric.depth(example).min()

    Args:
      example: With `depth`, and `metadata/depth_range` if that is stored as integers.
    """
    return _in_units(example, "depth")


def z_depth(example: _Example, *, downscale: int | None = None) -> _Array:
    """Returns each pixel's distance along the camera's axis, (..., h, w, 1).

    Example:
      disparity = 1 / runsets.kubric.z_depth(example)

    Args:
      example: With `depth`, `camera` and `metadata`.
      downscale: The factor by which a MOVi example was shrunk. The `kubric` kind records it.
    """
    return _camera_points(example, downscale)[..., 2:]


def sky_mask(example: _Example) -> _Array:
    """Returns whether each pixel's ray met nothing, as bool (..., h, w, 1).

    Example:
      farthest = runsets.kubric.depth(example)[~runsets.kubric.sky_mask(example)].max()

    Args:
      example: With `depth`, and `metadata/depth_range` if that is stored as integers.
    """
    return depth(example) >= _SKY


def intrinsics(example: _Example) -> _Array:
    """Returns the camera matrix in pixels of the stored size, (3, 3) for each example.

    Example:
      focal_pixels = runsets.kubric.intrinsics(example)[0, 0]

    Args:
      example: With `camera` and `metadata`.
    """
    ops = _Ops(example)
    focal, x, y = _lens(example, ops)
    zero = focal * 0
    return ops.matrix([[focal, zero, x], [zero, focal, y], [zero, zero, zero + 1]])


def world_to_camera(example: _Example) -> _Array:
    """Returns each frame's matrix from world to camera coordinates, (..., 4, 4).

    Example:
      camera_to_world = np.linalg.inv(runsets.kubric.world_to_camera(example))

    Args:
      example: With `camera/positions` and `camera/quaternions`.
    """
    ops = _Ops(example)
    axes, position = _pose(example, ops)
    rows = [[*axis, -_dot(axis, position)] for axis in axes]
    zero = position[0] * 0
    return ops.matrix([*rows, [zero, zero, zero, zero + 1]])


def world_points(example: _Example, *, downscale: int | None = None) -> _Array:
    """Returns the world position of every pixel, (..., h, w, 3).

    Shrinking by an even factor takes depth from slightly beside each new pixel's centre.

    Example:
      heights = runsets.kubric.world_points(example)[..., 2]

    Args:
      example: With `depth`, `camera` and `metadata`.
      downscale: The factor by which a MOVi example was shrunk. The `kubric` kind records it.
    """
    return _to_world(example, _camera_points(example, downscale), inner=2)


def unproject(example: _Example, pixels: _Array, z: _Array) -> _Array:
    """Returns the world points (..., n, 3) that lie behind some pixels.

    Example:
      pixels, z = runsets.kubric.project(example, [[0.0, 0.0, 1.0]])
      points = runsets.kubric.unproject(example, pixels, z)  # (0, 0, 1) in each frame.

    Args:
      example: With `camera` and `metadata`.
      pixels: Positions (x, y), (..., n, 2).
      z: Each point's distance along the camera's axis, (..., n).
    """
    ops = _Ops(example)
    pixels, z = ops.float(pixels), ops.float(z)
    rank = len(_get(example, "camera/positions").shape)
    focal, x, y = (_to_rank(value, rank) for value in _lens(example, ops))
    across = (pixels[..., 0] - x) / focal * z
    down = (pixels[..., 1] - y) / focal * z
    z = z + 0 * across  # Broadcasts it, in NumPy and TensorFlow alike.
    return _to_world(example, ops.stack([across, down, z]), inner=1)


def project(example: _Example, points: _Array) -> tuple[_Array, _Array]:
    """Returns the pixels (..., n, 2) and z-depths (..., n) of world points.

    Behind the camera, z is negative. `(pixels + 0.5) / (width, height)` is what Kubric calls an
    image position.

    Example:
      pixels, z = runsets.kubric.project(example, [[0.0, 0.0, 0.0]])  # The world's origin.

    Args:
      example: With `camera` and `metadata`.
      points: (..., n, 3). Points of shape (n, 3) are seen in every frame.
    """
    ops = _Ops(example)
    axes, position = _pose(example, ops, inner=1)
    points = ops.float(points)
    offset = [points[..., index] - position[index] for index in range(3)]
    across, down, z = (_dot(axis, offset) for axis in axes)
    focal, x, y = (_to_rank(value, len(position[0].shape)) for value in _lens(example, ops))
    return ops.stack([across / z * focal + x, down / z * focal + y]), z


class _Ops:
    """The few operations that NumPy and TensorFlow spell differently."""

    def __init__(self, example: _Example) -> None:
        self._tf: ModuleType | None = None
        tf = sys.modules.get("tensorflow")
        # `tfds.as_numpy` leaves ragged features as tensors, so those say nothing.
        if tf and any(isinstance(x, tf.Tensor) for x in tf.nest.flatten(dict(example))):
            self._tf = tf

    def float(self, value: object) -> _Array:
        if self._tf and self._tf.is_tensor(value):
            return self._tf.cast(value, "float32")
        array = np.asarray(value, np.float32)
        return self._tf.constant(array) if self._tf else array

    def stack(self, values: list[_Array], axis: int = -1) -> _Array:
        if self._tf:
            return self._tf.stack(values, axis=axis)
        return np.stack(values, axis=axis)

    def matrix(self, rows: list[list[_Array]]) -> _Array:
        return self.stack([self.stack(row) for row in rows], axis=-2)

    def positions(self, array: _Array, axis: int) -> _Array:
        if self._tf:
            return self.float(self._tf.range(self._tf.shape(array)[axis]))
        return np.arange(array.shape[axis], dtype=np.float32)


def _get(example: _Example, path: str) -> _Array:
    value: Any = example
    for key in path.split("/"):
        if key not in value:
            raise UsageError(
                f"The example has no {path}. Its run did not record that, or it was left out."
            )
        value = value[key]
    return np.asarray(value) if isinstance(value, list | int | float) else value


def _to_rank(value: _Array, rank: int) -> _Array:
    """Returns a value with axes of length 1 appended, so that its leading axes broadcast."""
    return _append_axes(value, rank - len(value.shape))


def _append_axes(value: _Array, number: int) -> _Array:
    new_axes = (np.newaxis,) * number
    return value[..., *new_axes]


def _dot(a: list[_Array], b: list[_Array]) -> _Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _in_units(example: _Example, layer: str) -> _Array:
    ops = _Ops(example)
    stored = _get(example, layer)
    if "float" in str(stored.dtype):
        return ops.float(stored)
    span = ops.float(_get(example, f"metadata/{layer}_range"))
    low, high = (_to_rank(span[..., end], len(stored.shape)) for end in (0, 1))
    return ops.float(stored) / 65535 * (high - low) + low


def _lens(example: _Example, ops: _Ops) -> tuple[_Array, _Array, _Array]:
    """Returns the focal length and the principal point, in pixels."""
    paths = ("camera/focal_length", "camera/sensor_width", "metadata/width", "metadata/height")
    focal, sensor, width, height = (ops.float(_get(example, path)) for path in paths)
    return focal / sensor * width, (width - 1) / 2, (height - 1) / 2


def _pose(example: _Example, ops: _Ops, inner: int = 0) -> tuple[list[list[_Array]], list[_Array]]:
    """Returns the camera's three axes and its position in the world, component by component.

    Each component has `inner` axes of length 1 appended, to broadcast over points or pixels.
    """
    position = ops.float(_get(example, "camera/positions"))
    quaternion = ops.float(_get(example, "camera/quaternions"))
    w, x, y, z = (_append_axes(quaternion[..., index], inner) for index in range(4))
    s = 2 / (w * w + x * x + y * y + z * z)
    # Kubric's camera looks along its -z with +y up, so two axes change sign.
    right = [1 - s * (y * y + z * z), s * (x * y + w * z), s * (x * z - w * y)]
    down = [s * (w * z - x * y), s * (x * x + z * z) - 1, -s * (y * z + w * x)]
    forward = [-s * (x * z + w * y), s * (w * x - y * z), s * (x * x + y * y) - 1]
    return [right, down, forward], [_append_axes(position[..., index], inner) for index in range(3)]


def _camera_points(example: _Example, downscale: int | None) -> _Array:
    ops = _Ops(example)
    distance = depth(example)[..., 0]
    rank = len(distance.shape)
    focal, x, y = (_to_rank(value, rank) for value in _lens(example, ops))
    factor = _to_rank(ops.float(downscale or example["metadata"].get("downscale", 1)), rank)
    shift = ((factor - 1) // 2 + 0.5) / factor - 0.5
    across = (ops.positions(distance, -1) + shift - x) / focal
    down = (ops.positions(distance, -2)[:, None] + shift - y) / focal
    z = distance / (across * across + down * down + 1) ** 0.5
    return ops.stack([across * z, down * z, z])


def _to_world(example: _Example, points: _Array, *, inner: int) -> _Array:
    ops = _Ops(example)
    axes, position = _pose(example, ops, inner)
    local = [points[..., index] for index in range(3)]
    return ops.stack([position[i] + _dot([axis[i] for axis in axes], local) for i in range(3)])
