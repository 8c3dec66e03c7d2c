"""A run in the form of the `kubric` kind: MOVi's names, and a place for all that was recorded."""

import functools
from collections.abc import Collection

import numpy as np

from runsets import schema
from runsets.errors import DataError, abridged
from runsets.readers.kubric import file_names, typed_option
from runsets.readers.kubric.conversion import (
    collisions,
    columns,
    layers,
    own_keys,
    scene,
    typed_keys,
)
from runsets.readers.kubric.conversion.columns import Column, Columns, Rows
from runsets.readers.kubric.file_names import EVENTS, METADATA
from runsets.readers.kubric.loading import json_values
from runsets.readers.kubric.loading.frames import Frames
from runsets.readers.kubric.loading.json_values import JsonObject
from runsets.readers.kubric.loading.render import Render
from runsets.readers.kubric.render_reader import FEATURE_LAYERS, RenderReader
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

_SETTINGS: dict[str, tuple[schema.Shape, str]] = {
    "seed": ((), "int64"),
    "frame_rate": ((), "float32"),
    "step_rate": ((), "float32"),
    "gravity": ((3,), "float32"),
}
_RESERVED = frozenset(
    [*FEATURE_LAYERS, "metadata", "camera", "instances", "events", "extra", "origin"]
)


def convert(run: Run, reader: RenderReader, typed: Collection[str]) -> Contents:
    """Returns a run's examples, with a feature for each part that the run has."""
    render = Render.open(run, reader)
    timeline = render.timeline
    metadata = scene.dimensions(render) | layers.ranges(render)
    metadata["frame_indices"] = columns.frame_tensor(
        np.arange(timeline.count, dtype=np.int32), timeline
    )
    metadata["downscale"] = columns.tensor(np.array(render.downscale, np.int32))
    result: Columns = {"metadata": metadata}
    for frames in render.layers.values():
        result.update(_layer(render, frames))
    _warn_if_depth_is_unscaled(render, metadata)
    if METADATA in run.files:
        metadata.update(_settings(render))
        result.update(_parts(render))
    if EVENTS in run.files:
        result["events"] = _events(render)
    for text in typed:
        _add_typed(result, typed_option.parse(text), render)
    return columns.contents(result, timeline, render.warnings)


def _layer(render: Render, frames: Frames) -> Columns:
    if frames.name == "rgba":
        return _video_and_alpha(render, frames)
    if frames.name == "rgb":
        layers.expect(frames, channels=(3,), dtypes=("uint8", "uint16"))
        video, _ = layers.colour(render, frames, alpha=False)
        name = "rgb" if "rgba" in render.layers else "video"
        return {name: video}
    if frames.name in file_names.FLOWS:
        return {frames.name: layers.flow(render, frames)}
    if frames.name in ("segmentation", "depth"):
        layers.expect_one_channel(frames)
    return {_feature_name(frames.name, render): layers.stored(render, frames)}


def _video_and_alpha(render: Render, frames: Frames) -> Columns:
    asked = render.options.layers or ("rgba",)
    if "alpha" in asked:
        layers.expect(frames, channels=(4,), dtypes=("uint8", "uint16"))
    video, alpha = layers.colour(render, frames, alpha="rgba" in asked or "alpha" in asked)
    result = Columns()
    if "rgba" in asked or "video" in asked:
        result["video"] = video
    if alpha:
        result["alpha"] = alpha
    return result


def _feature_name(layer: str, render: Render) -> str:
    if layer == "segmentation":
        return "segmentations"
    if layer not in _RESERVED:
        return layer
    name = f"{layer}_layer"
    while name in render.layers:
        name += "_layer"
    return name


def _warn_if_depth_is_unscaled(render: Render, metadata: Columns) -> None:
    depth = render.layers.get("depth")
    if depth and depth.form.dtype.startswith("uint") and "depth_range" not in metadata:
        render.warnings.append(
            "depth holds whole numbers whose scale was not saved, so they are not distances. "
            "Save depth as float TIFF to keep them."
        )


def _settings(render: Render) -> Columns:
    result = Columns()
    for key, (shape, dtype) in _SETTINGS.items():
        value = render.scene.get(key)
        if value is None:
            continue
        try:
            result[key] = columns.tensor(json_values.array(value, key, shape, dtype))
        except DataError:  # Workers put what they like under these names, too.
            render.warnings.append(
                f"{METADATA}: metadata.{key} is not {json_values.describe(shape, dtype)}, so it is "
                "kept in the JSON text `metadata/extra` and is not a feature."
            )
    if render.instances_key or "num_instances" in render.scene:
        result["num_instances"] = scene.num_instances(render, "int32")
    height, width = render.rendered_size
    sizes = {"resolution": [width, height], "width": width, "height": height}
    implied = [key for key, value in sizes.items() if render.scene.get(key) == value]
    result["extra"] = _other_keys(render.scene, without=[*result, "num_frames", *implied])
    flags = own_keys.dumps(render.part("flags"), expect_paths=True)
    result["flags"] = columns.constant(schema.Text(), flags)
    return result


def _parts(render: Render) -> Columns:
    known = ["metadata", "flags", "camera"]
    if render.instances_key:
        known.append(render.instances_key)
    result: Columns = {"extra": _other_keys(render.document, without=known)}
    camera = render.part("camera")
    if camera:
        keys = [key for key in scene.CAMERA_KEYS if camera.get(key) is not None]
        result["camera"] = scene.camera(render, keys) | {"extra": _other_keys(camera, without=keys)}
    if render.instances_key:
        result["instances"] = _instances(render)
    return result


def _instances(render: Render) -> Rows:
    rows = scene.instance_rows(render)
    keys = _common_keys(rows, scene.INSTANCE_KEYS, scene.where_instances(render), render)
    if not all(key in keys for key in scene.BOXES):
        keys = [key for key in keys if key not in scene.BOXES]
    result = scene.instances(render, keys)
    texts = [own_keys.text(row, without=keys) for row in rows]
    result["extra"] = columns.constant(schema.Text(), texts)
    return result


def _common_keys(
    rows: list[JsonObject], stock_keys: Collection[str], where: str, render: Render
) -> list[str]:
    """Returns the stock keys that all rows have. The others stay in the JSON text."""
    distinct_keys = set(map(tuple, rows))  # Thousands of rows, and usually one set of keys.
    common = []
    partial = []
    for key in stock_keys:
        if all(key in keys for keys in distinct_keys):
            common.append(key)
        elif any(key in keys for keys in distinct_keys):
            partial.append(key)
    if partial:
        render.warnings.append(
            f"{where}: only some have {abridged(partial)}, so that is kept in the JSON text "
            "`extra` and is not a feature."
        )
    return common


def _events(render: Render) -> Columns:
    document = render.parse(EVENTS)
    if document.get("collisions") is None:
        return {"extra": _other_keys(document, without=())}
    rows = json_values.records(document["collisions"], collisions.WHERE)
    keys = _common_keys(rows, collisions.FORMS, collisions.WHERE, render)
    found = collisions.from_rows(render, rows, {*keys, "frame"}, with_video_frames=True)
    # Tensors, not a sequence: tf.data would decode a sequence of float64 one number at a time.
    result = Columns(video_frame=Column(schema.Tensor((None,), "int32"), found.video_frames))
    for key, array in found.arrays.items():
        feature = schema.Tensor((None, *array.shape[1:]), array.dtype)
        result[key] = Column(feature, functools.partial(found.take, key))
    rows_have_own_keys = max(map(len, rows), default=0) > len(keys)

    def extra(clip: range) -> str:
        if not rows_have_own_keys:
            return own_keys.text(document, without=["collisions"])
        own = [own_keys.others(rows[index], without=keys) for index in found.during(clip)]
        return own_keys.dumps({**document, "collisions": own})

    return {"collisions": result, "extra": Column(schema.Text(), extra)}


def _add_typed(result: Columns, key: typed_option.TypedKey, render: Render) -> None:
    render.require(METADATA, f"typed={key.path} needs it")
    if key.part == "instances":
        where = scene.where_instances(render)
        rows = scene.instance_rows(render)
        holders = {f"{where}[{index}]": row for index, row in enumerate(rows)}
    else:
        holders = {f"{METADATA}: {key.part}": render.part(key.part)}
    parent: Column | Columns = json_values.required(result, key.part, METADATA)
    *groups, name = key.keys
    for group in groups:
        if isinstance(parent, dict):
            parent = parent.setdefault(group, {})
    if isinstance(parent, Column) or name in parent:
        raise DataError(f"typed={key.path}: that is a feature already. Take it out of the option.")
    parent[name] = typed_keys.column(key, holders, render.timeline)


def _other_keys(mapping: JsonObject, *, without: Collection[str]) -> Column:
    return columns.constant(schema.Text(), own_keys.text(mapping, without=without))
