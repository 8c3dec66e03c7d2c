"""The stock keys of metadata.json as features: the scene's size, the camera, the instances."""

import dataclasses
from collections.abc import Collection

import numpy as np

from runsets import schema
from runsets.readers.kubric.conversion import columns
from runsets.readers.kubric.conversion.columns import Column, Columns, Rows
from runsets.readers.kubric.file_names import METADATA
from runsets.readers.kubric.loading import json_values
from runsets.readers.kubric.loading.json_values import JsonObject
from runsets.readers.kubric.loading.render import Render

# Each key's shape, without the frame axis of those that have one.
_LENS = {"focal_length": (), "sensor_width": (), "field_of_view": (), "K": (3, 3), "R": (4, 4)}
_POSE = {"positions": (3,), "quaternions": (4,)}
_BODY = ("mass", "friction", "restitution")
_MOTION: dict[str, tuple[int, ...]] = {
    **_POSE,
    "velocities": (3,),
    "angular_velocities": (3,),
    "bboxes_3d": (8, 3),
    "image_positions": (2,),
    "visibility": (),
}
BOXES = ("bboxes", "bbox_frames")
CAMERA_KEYS = (*_LENS, *_POSE)
INSTANCE_KEYS = (*_BODY, *_MOTION, *BOXES)
_COUNT = schema.Tensor((), "int32")


def dimensions(render: Render) -> Columns:
    """Returns the part of `metadata` that every run has."""
    height, width = render.size
    return {
        "video_name": columns.constant(schema.Text(), render.run.name.rpartition("/")[2]),
        "height": columns.constant(_COUNT, height),
        "width": columns.constant(_COUNT, width),
        "num_frames": Column(_COUNT, len),
    }


def num_instances(render: Render, dtype: str) -> Column:
    """Returns the count that the worker recorded, or else that of its instances."""
    count = render.scene.get("num_instances", len(instance_rows(render)))
    return columns.tensor(
        json_values.array(count, f"{METADATA}: metadata.num_instances", (), dtype)
    )


def camera(render: Render, keys: Collection[str]) -> Columns:
    """Returns these stock keys of the camera."""
    where = f"{METADATA}: camera"
    result = Columns()
    for key in keys:
        value = json_values.required(render.part("camera"), key, where)
        if key in _LENS:
            result[key] = columns.tensor(json_values.array(value, f"{where}.{key}", _LENS[key]))
        else:
            shape = (render.timeline.count, *_POSE[key])
            array = json_values.array(value, f"{where}.{key}", shape)
            result[key] = columns.frame_tensor(array, render.timeline)
    return result


def instance_rows(render: Render) -> list[JsonObject]:
    """Returns the instances as the worker wrote them."""
    if render.instances_key is None:
        return []
    return json_values.records(render.document[render.instances_key], where_instances(render))


def where_instances(render: Render) -> str:
    """Returns the place of the instances, for messages."""
    return f"{METADATA}: {render.instances_key}"


def instances(render: Render, keys: Collection[str]) -> Rows:
    """Returns these stock keys of every instance."""
    rows = instance_rows(render)
    where = where_instances(render)
    result = Rows()
    for key in keys:
        if key in _BODY:
            array = json_values.column(rows, key, where, (), "float32")
            result[key] = columns.constant(schema.Tensor((), "float32"), array)
        elif key in _MOTION:
            shape = (render.timeline.count, *_MOTION[key])
            dtype = "int32" if key == "visibility" else "float32"
            array = json_values.column(rows, key, where, shape, dtype)
            result[key] = columns.instance_frame_tensor(array, render.timeline)
    if "bboxes" in keys:
        result.update(_boxes(render, rows, where))
    return result


@dataclasses.dataclass(frozen=True)
class _Track:
    """An instance's boxes, and the frame of each."""

    boxes: np.ndarray
    frames: np.ndarray

    def boxes_in(self, clip: range) -> np.ndarray:
        boxes: np.ndarray = self.boxes[self._inside(clip)]
        return boxes

    def frames_in(self, clip: range) -> np.ndarray:
        """Returns the frames of `boxes_in`, counted within the clip."""
        frames: np.ndarray = (self.frames[self._inside(clip)] - clip.start) // clip.step
        return frames

    def _inside(self, clip: range) -> np.ndarray:
        since_start = self.frames - clip.start
        during = (since_start >= 0) & (self.frames < clip.stop)
        inside: np.ndarray = during & (since_start % clip.step == 0)
        return inside


def _boxes(render: Render, rows: list[JsonObject], where: str) -> Columns:
    count = render.timeline.count
    tracks = [_track(row, f"{where}[{index}]", count) for index, row in enumerate(rows)]

    def boxes(clip: range) -> list[np.ndarray]:
        return [track.boxes_in(clip) for track in tracks]

    def frames(clip: range) -> list[np.ndarray]:
        return [track.frames_in(clip) for track in tracks]

    return {
        "bboxes": Column(schema.Sequence(schema.BBox()), boxes),
        "bbox_frames": Column(schema.Sequence(_COUNT), frames),
    }


def _track(row: JsonObject, where: str, count: int) -> _Track:
    listed_boxes = json_values.required(row, "bboxes", where)
    listed_frames = json_values.required(row, "bbox_frames", where)
    frames = json_values.array(listed_frames, f"{where}.bbox_frames", (None,), "int32")
    outside = frames[(frames < 0) | (frames >= count)]
    if outside.size:
        expected = f"0 to {count - 1}"
        raise json_values.unexpected(f"{where}.bbox_frames", f"frame {outside[0]}", expected)
    boxes = json_values.array(listed_boxes, f"{where}.bboxes", (len(frames), 4))
    return _Track(boxes, frames.astype(np.int32))
