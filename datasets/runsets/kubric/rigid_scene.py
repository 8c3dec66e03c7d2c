"""An example as rigid bodies before a camera. Body 0 is the background, which stands still."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runsets.errors import DataError, UsageError
from runsets.kubric import geometry, units
from runsets.kubric.arrays import Example, Ops, get
from runsets.kubric.lens import check_sizes, sampling_shift

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]

# Neighbouring pixels whose depths differ by more than this factor show different surfaces.
_SAME_SURFACE = 1.1
# A point may lie outside its object's box by this share of the box's diagonal.
_BOX_MARGIN = 0.1
_NEEDED = ("depth", "segmentations", "normal", "camera", "metadata", "instances")


@dataclasses.dataclass(frozen=True)
class SurfacePoints:
    """Points that were seen in one frame each.

    Attributes:
      ids: The body that each lies on.
      local: Its place in that body's own axes.
    """

    frames: Indices
    rows: Indices
    columns: Indices
    ids: Indices
    local: Floats


class RigidScene:
    """Lifts points out of frames, moves them with their bodies, and projects them.

    Attributes:
      ids: The body that each pixel shows, (T, h, w).
      rotations: Each body's, from its own axes to the world's, (bodies, T, 3, 3).
      eyes: The camera's position, (T, 3).
      shift: How far right of and below its centre each pixel's depth was taken.
    """

    def __init__(self, example: Example, downscale: int | None) -> None:
        self.example = example = _as_numpy(example)
        masks = get(example, "segmentations")
        if masks.ndim != 4:
            raise UsageError(
                f"segmentations: found shape {masks.shape}, expected (frames, h, w, 1). Tracks "
                "need one example with its frames: not a batch, nor one of `per_frame=true`."
            )
        self.ids: NDArray[Any] = masks[..., 0]
        self._depth = get(example, "depth")[..., 0]
        layers = [name for name in ("depth", "segmentations", "normal") if name in example]
        check_sizes(example, layers)
        _check_depth(example)
        self.eyes: Floats = get(example, "camera/positions").astype(np.float64)
        self._origins, self.rotations = _poses(example, int(self.ids.max()), len(masks))
        lengths = {name: len(example[name]) for name in layers}
        _check_frames({**lengths, "camera": len(self.eyes), "instances": self._origins.shape[1]})
        # Kubric's camera looks along its -z with +y up.
        self._camera_axes = _rotations(get(example, "camera/quaternions")) * (1, -1, -1)
        matrix = geometry.intrinsics(example).astype(np.float64)
        self._focal = matrix[0, 0]
        self._centre = matrix[:2, 2] + 0.5
        self.shift = float(sampling_shift(example, downscale))

    def distance(self, frames: Indices, rows: Indices, columns: Indices) -> Floats:
        """Returns how far from the camera the surfaces at some pixels are."""
        stored = self._depth[frames, rows, columns]
        return np.asarray(units.in_units(self.example, "depth", stored), np.float64)

    def around(self, positions: Floats) -> tuple[Indices, Indices]:
        """Returns the rows and columns of the four pixels around each (x, y), as (4, ...)."""
        _, height, width = self.ids.shape
        corner = np.floor(np.clip(np.nan_to_num(positions) - 0.5 - self.shift, -1, (width, height)))
        left, top = np.moveaxis(corner.astype(np.intp), -1, 0)
        rows = np.clip([top, top, top + 1, top + 1], 0, height - 1)
        return rows, np.clip([left, left + 1, left, left + 1], 0, width - 1)

    def lift(self, queries: Floats) -> SurfacePoints:
        """Returns the points that are seen at these (t, y, x)."""
        last_pixel = np.array(self.ids.shape) - 1
        frames, rows, columns = np.minimum(queries.astype(np.intp), last_pixel).T
        ids = self.ids[frames, rows, columns].astype(np.intp)
        positions = queries[:, [2, 1]]
        z = self._z_between_pixels(positions, frames, self._z(frames, rows, columns), ids)
        seen = self._rays(positions) * z[:, None]
        world = self.eyes[frames] + np.einsum("nij,nj->ni", self._camera_axes[frames], seen)
        self._check_inside_boxes(world, ids, frames)
        offsets = world - self._origins[ids, frames]
        local = np.einsum("nji,nj->ni", self.rotations[ids, frames], offsets)
        return SurfacePoints(frames, rows, columns, ids, local)

    def follow(self, points: SurfacePoints) -> Floats:
        """Returns the points' world positions in every frame, (N, T, 3)."""
        turned: Floats = np.einsum("ntij,nj->nti", self.rotations[points.ids], points.local)
        return turned + self._origins[points.ids]

    def project(self, world: Floats) -> tuple[Floats, Floats]:
        """Returns the raster positions (N, T, 2) and z-depths (N, T) of world positions."""
        seen = np.einsum("tji,ntj->nti", self._camera_axes, world - self.eyes)
        with np.errstate(divide="ignore", invalid="ignore"):
            return seen[..., :2] / seen[..., 2:] * self._focal + self._centre, seen[..., 2]

    def _rays(self, positions: Floats) -> Floats:
        """Returns the directions through raster positions, in camera axes and with z = 1."""
        rays: Floats = np.insert((positions - self._centre) / self._focal, 2, 1, axis=-1)
        return rays

    def _z(self, frames: Indices, rows: Indices, columns: Indices) -> Floats:
        rays = self._rays(np.stack([columns, rows], axis=-1) + 0.5 + self.shift)
        z: Floats = self.distance(frames, rows, columns) / np.linalg.norm(rays, axis=-1)
        return z

    def _z_between_pixels(
        self, positions: Floats, frames: Indices, nearest: Floats, ids: Indices
    ) -> Floats:
        """Returns z from the pixels around that show the same surface. 1/z is linear on planes."""
        rows, columns = self.around(positions)
        across, down = ((positions - 0.5 - self.shift) % 1).T
        weights = np.stack([1 - down, 1 - down, down, down]) * np.stack([1 - across, across] * 2)
        z = self._z(frames, rows, columns)
        alike = (z < nearest * _SAME_SURFACE) & (nearest < z * _SAME_SURFACE)
        same_surface = alike & (self.ids[frames, rows, columns] == ids)
        between: Floats = 1 / (weights / np.where(same_surface, z, nearest)).sum(axis=0)
        return between

    def _check_inside_boxes(self, world: Floats, ids: Indices, frames: Indices) -> None:
        """Raises if the points on objects are mostly not where their instances are."""
        on_object = ids > 0
        if not on_object.any() or "bboxes_3d" not in self.example["instances"]:
            return
        corners = self.example["instances"]["bboxes_3d"][ids[on_object] - 1, frames[on_object]]
        low = corners.min(axis=1)
        high = corners.max(axis=1)
        margin = _BOX_MARGIN * np.linalg.norm(high - low, axis=1, keepdims=True)
        points = world[on_object]
        outside = ((points < low - margin) | (points > high + margin)).any(axis=1)
        # A single pixel at an edge may have its id from one surface and its depth from another.
        if outside.sum() > max(2, len(outside) / 4):
            raise _not_indexed(f"segment {ids[on_object][outside][0]} lies outside its instance")


def _as_numpy(example: Example) -> Example:
    tf = Ops(example).tf
    if tf is None:
        return example
    if not tf.executing_eagerly():
        raise UsageError(
            "`tracks` works in NumPy. Call it on examples of `runsets.open` or `tfds.as_numpy`, "
            "or inside `tf.py_function`."
        )

    def converted(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: converted(child) for key, child in value.items()}
        return value.numpy() if isinstance(value, tf.Tensor) else value

    return {name: converted(example[name]) for name in _NEEDED if name in example}


def _check_depth(example: Example) -> None:
    if example["depth"].dtype.kind == "f":
        return
    if get(example, "metadata/depth_range")[1] >= units.SKY:
        raise DataError(
            "depth: with sky in view, MOVi's 16-bit scale has lost all near depth. Build with "
            "`--kind kubric`, which keeps it."
        )


def _check_frames(lengths: Mapping[str, int]) -> None:
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise UsageError(
            f"The fields differ in their number of frames: {found}. Cut time with `view.windows`, "
            "which cuts them all."
        )


def _poses(example: Example, highest_id: int, frames: int) -> tuple[Floats, Floats]:
    """Returns each body's origin and rotation in each frame."""
    origins = np.zeros((0, frames, 3))
    quaternions = np.zeros((0, frames, 4))
    if highest_id:
        origins = get(example, "instances/positions").astype(np.float64)
        quaternions = get(example, "instances/quaternions")
    if highest_id > len(origins):
        raise _not_indexed(f"found segment {highest_id}, but only {len(origins)} instances")
    rotations = np.insert(_rotations(quaternions), 0, np.eye(3), axis=0)
    return np.insert(origins, 0, 0, axis=0), rotations


def _not_indexed(problem: str) -> DataError:
    return DataError(
        f"segmentations: {problem}. Tracks need segment k to be instance k - 1. In the worker, "
        "call `kb.adjust_segmentation_idxs` as the MOVi workers do."
    )


def _rotations(quaternions: NDArray[Any]) -> Floats:
    """Returns the matrices of quaternions (w, x, y, z)."""
    unit = quaternions.astype(np.float64)
    unit /= np.linalg.norm(unit, axis=-1, keepdims=True)
    real = unit[..., :1, None]
    cross = np.cross(np.eye(3), unit[..., None, 1:])
    matrices: Floats = np.eye(3) + 2 * real * cross + 2 * cross @ cross
    return matrices
