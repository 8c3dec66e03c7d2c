"""A run in the form of the published MOVi datasets, refusing what that form cannot hold."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runsets import schema
from runsets.errors import DataError, suggestion
from runsets.readers.kubric import collisions, columns, layers, layout, scene, values
from runsets.readers.kubric.columns import Column, Columns, Rows
from runsets.readers.kubric.frames import Frames
from runsets.readers.kubric.layout import EVENTS, METADATA
from runsets.readers.kubric.render import Render
from runsets.readers.kubric.render_reader import RenderReader
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

_TOP = 65535
_SKY = 1e9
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
    render = Render(run, reader)
    for name in (METADATA, EVENTS):
        render.require(name, f"{reader.kind} needs it (`--kind kubric` does not)")
    if render.instances_key is None:
        raise values.unexpected(METADATA, "no instances", "a list of them")
    metadata = scene.dimensions(render) | layers.ranges(render)
    metadata["num_instances"] = scene.num_instances(render, "uint16")
    result: Columns = {
        "metadata": metadata,
        "camera": scene.camera(render, [k for k in scene.CAMERA_KEYS if k not in ("K", "R")]),
        "instances": _instances(render, instance_keys),
        "events": {"collisions": _collisions(render)},
    }
    for name, frames in render.layers.items():
        if name == "depth":
            result[name], metadata["depth_range"] = _depth(render, frames)
        else:
            result.update(_layer(render, frames))
    for key in scene_keys:
        (metadata if key == "motion_blur" else result)[key] = _SCENE_KEYS[key](render)
    examples = columns.examples(result, render.timeline)
    return Contents(examples, columns.features(result), render.warnings)


def _layer(render: Render, frames: Frames) -> Columns:
    if frames.name in ("rgba", "rgb"):
        layers.expect(frames, channels=(3, 4), dtypes=("uint8",))
        return {"video": layers.colour(render, frames, alpha=False)[0]}
    if frames.name == "segmentation":
        return {"segmentations": _segmentations(render, frames)}
    layers.expect(frames, channels=(3,), dtypes=("uint16",))
    convert = layers.flow if frames.name in layout.FLOWS else layers.stored
    return {frames.name: convert(render, frames)}


def _segmentations(render: Render, frames: Frames) -> Column:
    layers.expect(frames, channels=(1,), dtypes=("uint8", "uint16"))
    if frames.dtype == "uint8":
        return layers.stored(render, frames)

    def frame(number: int) -> NDArray[Any]:
        ids = frames.samples(number)
        if ids.max() > 255:
            raise frames.fault(number, f"found id {ids.max()}, expected at most 255", _USE_KUBRIC)
        return layers.nearest(ids, render.downscale).astype(np.uint8)

    return layers.computed(render, 1, "uint8", frame)


def _depth(render: Render, frames: Frames) -> tuple[Column, Column]:
    layers.expect(frames, channels=(1,), dtypes=("float32",))
    clips = render.timeline.clips

    # The range needs a pass of its own. One example's worth of frames is kept for the second.
    @functools.lru_cache(maxsize=len(clips[0]))
    def distances(number: int) -> NDArray[Any]:
        return np.ascontiguousarray(layers.nearest(frames.samples(number), render.downscale))

    low, high = np.float32(np.inf), np.float32(-np.inf)
    for number in (number for clip in clips for number in clip):
        ends = distances(number).min(), distances(number).max()
        if not math.isfinite(float(ends[1]) - float(ends[0])):
            problem = f"found depth from {ends[0]} to {ends[1]}, expected finite numbers"
            raise frames.fault(number, problem, _USE_KUBRIC)
        low, high = min(low, ends[0]), max(high, ends[1])
    if high >= _SKY:
        render.warnings.append(
            "depth: with sky in view, one step of MOVi's 16-bit scale is over 15,000 units, so "
            f"all near depth is lost. {_USE_KUBRIC}"
        )

    def frame(number: int) -> NDArray[Any]:
        scaled = (distances(number) - low) / ((high - low) or np.float32(1)) * _TOP
        codes: NDArray[Any] = np.rint(scaled, out=scaled).astype(np.uint16)
        return codes

    return layers.computed(render, 1, "uint16", frame), columns.tensor(np.array([low, high]))


def _instances(render: Render, instance_keys: Mapping[str, tuple[str, schema.Leaf]]) -> Rows:
    rows, where = scene.records(render), scene.where_instances(render)
    result = scene.instances(render, scene.INSTANCE_KEYS)
    counts = values.column(rows, "visibility", where, (render.timeline.count,), "int32")
    kept = [number for clip in render.timeline.clips for number in clip]
    _check_uint16(counts[:, kept], where, "visibility", lowest=0)
    result["visibility"] = render.timeline.tensor(counts.astype(np.uint16), rows=True)
    for name, (key, feature) in instance_keys.items():
        if lacking := [index for index, row in enumerate(rows) if key not in row]:
            raise DataError(
                f"{where}[{lacking[0]}]: found no key {key!r}, which {render.options.kind} expects. "
                "Choose the kind of the worker that made the run, or `--kind kubric` for any."
            )
        dtype = feature.dtype if isinstance(feature, schema.Tensor) else "string"
        found = values.column(rows, key, where, [size or 0 for size in feature.shape], dtype)
        if isinstance(feature, schema.Label):
            _check_labels(found, feature, where, key)
        result[name] = columns.constant(feature, found)
    return result


def _check_labels(found: NDArray[Any], label: schema.Label, where: str, key: str) -> None:
    for index, name in enumerate(found):
        if name not in label.names:
            raise DataError(
                f"{where}[{index}].{key}: found the unknown label {name!r}, expected one of "
                f"{', '.join(label.names)}. {_hint(name, label)}{_USE_KUBRIC}"
            )


def _hint(name: str, label: schema.Label) -> str:
    offer = suggestion(name, label.names)
    return f"{offer} " if offer.endswith("?") else ""


def _check_uint16(found: NDArray[Any], where: str, key: str, *, lowest: int) -> None:
    highest = _TOP + lowest  # -1 is stored as the top value, which nothing else may then take.
    if (odd := np.argwhere((found < lowest) | (found > highest))).size:
        raise DataError(
            f"{where}[{odd[0, 0]}].{key}: found {found[tuple(odd[0])]}, expected {lowest} to "
            f"{highest}, all that MOVi's uint16 can hold. {_USE_KUBRIC}"
        )


def _collisions(render: Render) -> Rows:
    listed = values.required(render.parse(EVENTS), "collisions", EVENTS)
    rows = values.records(listed, collisions.WHERE)
    found = collisions.Collisions(render, rows, collisions.FORMS, timed=False)
    _check_uint16(found.arrays["instances"], collisions.WHERE, "instances", lowest=-1)
    found.arrays["instances"] = found.arrays["instances"].astype(np.uint16)
    result = Rows()
    for key, array in found.arrays.items():
        feature = schema.Tensor(array.shape[1:], array.dtype)
        result[key] = Column(feature, functools.partial(found.take, key))

    def frames(clip: range) -> Any:
        if render.timeline.whole:
            return np.trunc(found.arrays["frame"])
        return found.video_frames(clip) + found.frame_start

    result["frame"] = Column(schema.Tensor((), "int32"), frames)
    return result


def _background(render: Render) -> Column:
    name = values.required(render.scene, "background", _SCENE)
    text = values.array(name, f"{_SCENE}.background", (), "string").item()
    return columns.constant(schema.Text(), text)


def _background_color(render: Render) -> Column:
    text = values.required(render.scene, "background", _SCENE)
    if not isinstance(text, str) or not re.fullmatch(_HEX_COLOUR, text):
        text = f"{text!r:.60}"
        raise values.unexpected(f"{_SCENE}.background", text, "a hex colour such as #80a0ff")
    digits = text.lstrip("#")
    digits = digits if len(digits) > 4 else "".join(digit * 2 for digit in digits)
    return columns.tensor(np.array([x / 255 for x in bytes.fromhex(digits[:6])], np.float32))


def _motion_blur(render: Render) -> Column:
    blur = render.scene.get("motion_blur")
    if blur is None:
        render.warnings.append(f"{METADATA} does not record motion_blur, so the feature is NaN.")
        blur = math.nan
    return columns.tensor(values.array(blur, f"{_SCENE}.motion_blur", ()))


_SCENE_KEYS = {
    "background": _background,
    "background_color": _background_color,
    "motion_blur": _motion_blur,
}
