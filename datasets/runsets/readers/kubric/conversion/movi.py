"""A run in the form of the published MOVi datasets, refusing what that form cannot hold."""

import difflib
import functools
import math
import re
from collections.abc import Mapping

import numpy as np

from runsets import schema
from runsets.errors import DataError, suggestion
from runsets.readers.kubric import file_names
from runsets.readers.kubric.conversion import collisions, columns, downscaling, layers, scene
from runsets.readers.kubric.conversion.columns import Column, Columns, Rows
from runsets.readers.kubric.file_names import EVENTS, METADATA
from runsets.readers.kubric.loading import json_values
from runsets.readers.kubric.loading.frames import Frames
from runsets.readers.kubric.loading.render import Render
from runsets.readers.kubric.render_reader import RenderReader
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

_UINT16_MAX = 65535
_SKY_DEPTH = 1e9
_HEX_COLOUR = r"(?i)#?(([0-9a-f]{3}){1,2}|([0-9a-f]{4}){1,2})"
_USE_KUBRIC = "Use `--kind kubric`, which keeps it as it is."
_SCENE = f"{METADATA}: metadata"


def convert(
    run: Run,
    reader: RenderReader,
    instance_keys: Mapping[str, tuple[str, schema.Leaf]],
    scene_keys: tuple[str, ...],
) -> Contents:
    """Returns a run's examples with the features of the reader's MOVi dataset."""
    render = Render.open(run, reader)
    for name in (METADATA, EVENTS):
        render.require(name, f"{reader.kind} needs it (`--kind kubric` does not)")
    if render.instances_key is None:
        raise json_values.unexpected(METADATA, "no instances", "a list of them")
    metadata = scene.dimensions(render) | layers.ranges(render)
    metadata["num_instances"] = scene.num_instances(render, "uint16")
    camera_keys = [key for key in scene.CAMERA_KEYS if key not in ("K", "R")]
    result: Columns = {
        "metadata": metadata,
        "camera": scene.camera(render, camera_keys),
        "instances": _instances(render, instance_keys),
        "events": {"collisions": _collisions(render)},
    }
    for name, frames in render.layers.items():
        if name == "depth":
            result[name], metadata["depth_range"] = _depth(render, frames)
        else:
            result.update(_layer(render, frames))
    if "background" in scene_keys:
        result["background"] = _background(render)
    if "background_color" in scene_keys:
        result["background_color"] = _background_color(render)
    if "motion_blur" in scene_keys:
        metadata["motion_blur"] = _motion_blur(render)
    return columns.contents(result, render.timeline, render.warnings)


def _layer(render: Render, frames: Frames) -> Columns:
    if frames.name in ("rgba", "rgb"):
        layers.expect(frames, channels=(3, 4), dtypes=("uint8",))
        video, _ = layers.colour(render, frames, alpha=False)
        return {"video": video}
    if frames.name == "segmentation":
        return {"segmentations": _segmentations(render, frames)}
    layers.expect(frames, channels=(3,), dtypes=("uint16",))
    if frames.name in file_names.FLOWS:
        return {frames.name: layers.flow(render, frames)}
    return {frames.name: layers.stored(render, frames)}


def _segmentations(render: Render, frames: Frames) -> Column:
    layers.expect(frames, channels=(1,), dtypes=("uint8", "uint16"))
    if frames.form.dtype == "uint8":
        return layers.stored(render, frames)

    def frame(number: int) -> np.ndarray:
        ids = frames.samples(number)
        if ids.max() > 255:
            raise frames.fault(number, f"found id {ids.max()}, expected at most 255", _USE_KUBRIC)
        return downscaling.nearest(ids, render.downscale).astype(np.uint8)

    return layers.computed(render, 1, "uint8", frame)


def _depth(render: Render, frames: Frames) -> tuple[Column, Column]:
    """Returns depth as 16-bit codes, and the range that they span."""
    layers.expect(frames, channels=(1,), dtypes=("float32",))

    # The range needs a pass of its own. One example's worth of frames is kept for the second.
    @functools.lru_cache(maxsize=len(render.timeline.clips[0]))
    def distances(number: int) -> np.ndarray:
        return np.ascontiguousarray(downscaling.nearest(frames.samples(number), render.downscale))

    low = np.float32(np.inf)
    high = np.float32(-np.inf)
    for number in render.timeline.kept_frames():
        nearest = distances(number).min()
        farthest = distances(number).max()
        if not math.isfinite(float(farthest) - float(nearest)):
            problem = f"found depth from {nearest} to {farthest}, expected finite numbers"
            raise frames.fault(number, problem, _USE_KUBRIC)
        low = min(low, nearest)
        high = max(high, farthest)
    span = high - low if high > low else np.float32(1)
    if high >= _SKY_DEPTH:
        render.warnings.append(
            "depth: with sky in view, one step of MOVi's 16-bit scale is over 15,000 units, so "
            f"all near depth is lost. {_USE_KUBRIC}"
        )

    def frame(number: int) -> np.ndarray:
        scaled = distances(number) - low
        scaled /= span
        scaled *= _UINT16_MAX
        codes: np.ndarray = np.rint(scaled, out=scaled).astype(np.uint16)
        return codes

    return layers.computed(render, 1, "uint16", frame), columns.tensor(np.array([low, high]))


def _instances(render: Render, instance_keys: Mapping[str, tuple[str, schema.Leaf]]) -> Rows:
    rows = scene.instance_rows(render)
    where = scene.where_instances(render)
    timeline = render.timeline
    result = scene.instances(render, scene.INSTANCE_KEYS)
    counts = json_values.column(rows, "visibility", where, (timeline.count,), "int32")
    _check_uint16(counts[:, timeline.kept_frames()], where, "visibility", lowest=0)
    result["visibility"] = columns.instance_frame_tensor(counts.astype(np.uint16), timeline)
    for name, (key, feature) in instance_keys.items():
        result[name] = _instance_key(render, key, feature)
    return result


def _instance_key(render: Render, key: str, feature: schema.Leaf) -> Column:
    rows = scene.instance_rows(render)
    where = scene.where_instances(render)
    kind = render.options.kind
    for index, row in enumerate(rows):
        if key not in row:
            raise DataError(
                f"{where}[{index}]: found no key {key!r}, which {kind} expects. "
                "Choose the kind of the worker that made the run, or `--kind kubric` for any."
            )
    dtype = feature.dtype if isinstance(feature, schema.Tensor) else "string"
    found = json_values.column(rows, key, where, feature.shape, dtype)
    if isinstance(feature, schema.Label):
        _check_labels(found, feature, where, key)
    return columns.constant(feature, found)


def _check_labels(found: np.ndarray, label: schema.Label, where: str, key: str) -> None:
    for index, name in enumerate(found):
        if name in label.names:
            continue
        remedy = _USE_KUBRIC
        if difflib.get_close_matches(name, label.names):
            remedy = f"{suggestion(name, label.names)} {remedy}"
        raise DataError(
            f"{where}[{index}].{key}: found the unknown label {name!r}, expected one of "
            f"{', '.join(label.names)}. {remedy}"
        )


def _check_uint16(found: np.ndarray, where: str, key: str, *, lowest: int) -> None:
    # -1 is stored as the top value, which nothing else may then take.
    highest = _UINT16_MAX + lowest
    outside = np.argwhere((found < lowest) | (found > highest))
    if outside.size:
        index = tuple(outside[0])
        raise DataError(
            f"{where}[{index[0]}].{key}: found {found[index]}, expected {lowest} to "
            f"{highest}, all that MOVi's uint16 can hold. {_USE_KUBRIC}"
        )


def _collisions(render: Render) -> Rows:
    listed = json_values.required(render.parse(EVENTS), "collisions", EVENTS)
    rows = json_values.records(listed, collisions.WHERE)
    found = collisions.from_rows(render, rows, collisions.FORMS, with_video_frames=False)
    _check_uint16(found.arrays["instances"], collisions.WHERE, "instances", lowest=-1)
    found.arrays["instances"] = found.arrays["instances"].astype(np.uint16)
    result = Rows()
    for key, array in found.arrays.items():
        feature = schema.Tensor(array.shape[1:], array.dtype)
        result[key] = Column(feature, functools.partial(found.take, key))

    def frames(clip: range) -> object:
        if render.timeline.whole:
            return np.trunc(found.arrays["frame"])
        return found.video_frames(clip) + found.frame_start

    result["frame"] = Column(schema.Tensor((), "int32"), frames)
    return result


def _background(render: Render) -> Column:
    name = json_values.required(render.scene, "background", _SCENE)
    text = json_values.array(name, f"{_SCENE}.background", (), "string").item()
    return columns.constant(schema.Text(), text)


def _background_color(render: Render) -> Column:
    text = json_values.required(render.scene, "background", _SCENE)
    if not isinstance(text, str) or not re.fullmatch(_HEX_COLOUR, text):
        expected = "a hex colour such as #80a0ff"
        raise json_values.unexpected(f"{_SCENE}.background", f"{text!r:.60}", expected)
    digits = text.lstrip("#")
    if len(digits) <= 4:
        digits = "".join(digit + digit for digit in digits)
    rgb = [byte / 255 for byte in bytes.fromhex(digits[:6])]
    return columns.tensor(np.array(rgb, np.float32))


def _motion_blur(render: Render) -> Column:
    blur = render.scene.get("motion_blur")
    if blur is None:
        render.warnings.append(f"{METADATA} does not record motion_blur, so the feature is NaN.")
        blur = math.nan
    return columns.tensor(json_values.array(blur, f"{_SCENE}.motion_blur", ()))
