"""A run in the form of the `kubric` kind: MOVi's names, and a place for all that was recorded."""

import functools
from collections.abc import Collection
from typing import Any

import numpy as np

from runsets import schema
from runsets.errors import DataError, abridged
from runsets.readers.kubric import (
    collisions,
    columns,
    layers,
    layout,
    own_keys,
    scene,
    typed_keys,
    values,
)
from runsets.readers.kubric.columns import Column, Columns, Rows
from runsets.readers.kubric.frames import Frames
from runsets.readers.kubric.layout import EVENTS, METADATA
from runsets.readers.kubric.render import Render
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
    render = Render(run, reader)
    timeline = render.timeline
    metadata = scene.dimensions(render) | layers.ranges(render)
    metadata["frame_indices"] = timeline.tensor(np.arange(timeline.count, dtype=np.int32))
    metadata["downscale"] = columns.tensor(np.array(render.downscale, np.int32))
    result: Columns = {"metadata": metadata}
    for frames in render.layers.values():
        result.update(_layer(render, frames))
    if "depth" in render.layers and render.layers["depth"].dtype.startswith("uint"):
        _warn_if_unscaled(render, metadata)
    if METADATA in run.files:
        metadata.update(_settings(render))
        result.update(_parts(render))
    if EVENTS in run.files:
        result["events"] = _events(render)
    for text in typed:
        _add_typed(result, typed_keys.parse(text), render)
    return Contents(columns.examples(result, timeline), columns.features(result), render.warnings)


def _layer(render: Render, frames: Frames) -> Columns:
    name = frames.name
    if name == "rgba":
        asked = set(render.options.layers or ["rgba"])
        if "alpha" in asked:
            layers.expect(frames, channels=(4,), dtypes=("uint8", "uint16"))
        video, alpha = layers.colour(render, frames, alpha=bool(asked & {"rgba", "alpha"}))
        result: Columns = {"video": video} if asked & {"rgba", "video"} else {}
        return {**result, "alpha": alpha} if alpha else result
    if name == "rgb":
        layers.expect(frames, channels=(3,), dtypes=("uint8", "uint16"))
        video, _ = layers.colour(render, frames, alpha=False)
        return {"rgb" if "rgba" in render.layers else "video": video}
    if name in layout.FLOWS:
        return {name: layers.flow(render, frames)}
    if name in ("segmentation", "depth"):
        layers.expect(frames, channels=(1,))
    while name in _RESERVED or (name != frames.name and name in render.layers):
        name += "_layer"
    return {"segmentations" if name == "segmentation" else name: layers.stored(render, frames)}


def _warn_if_unscaled(render: Render, metadata: Columns) -> None:
    if "depth_range" not in metadata:
        render.warnings.append(
            "depth holds whole numbers whose scale was not saved, so they are not distances. "
            "Save depth as float TIFF to keep them."
        )


def _settings(render: Render) -> Columns:
    result = Columns()
    for key, (shape, dtype) in _SETTINGS.items():
        if (value := render.scene.get(key)) is None:
            continue
        try:
            result[key] = columns.tensor(values.array(value, key, shape, dtype))
        except DataError:  # Workers put what they like under these names, too.
            render.warnings.append(
                f"{METADATA}: metadata.{key} is not {values.describe(shape, dtype)}, so it is "
                "kept in the JSON text `metadata/extra` and is not a feature."
            )
    if render.instances_key or "num_instances" in render.scene:
        result["num_instances"] = scene.num_instances(render, "int32")
    height, width = render.rendered
    implied = {"resolution": [width, height], "width": width, "height": height}
    known = [*result, "num_frames", *(k for k, v in implied.items() if render.scene.get(k) == v)]
    result["extra"] = _json(render.scene, without=known)
    result["flags"] = _json(render.part("flags"), flags=True)
    return result


def _parts(render: Render) -> Columns:
    known = ["metadata", "flags", "camera", render.instances_key]
    result: Columns = {"extra": _json(render.document, without=known)}
    if camera := render.part("camera"):
        keys = [key for key in scene.CAMERA_KEYS if camera.get(key) is not None]
        result["camera"] = {**scene.camera(render, keys), "extra": _json(camera, without=keys)}
    if render.instances_key:
        rows = scene.records(render)
        keys = _common_keys(rows, scene.INSTANCE_KEYS, scene.where_instances(render), render)
        if not set(keys) >= set(scene.BOXES):
            keys = [key for key in keys if key not in scene.BOXES]
        texts = [own_keys.text(row, without=keys) for row in rows]
        extra = columns.constant(schema.Text(), texts)
        result["instances"] = Rows(scene.instances(render, keys), extra=extra)
    return result


def _common_keys(
    rows: list[dict[str, Any]], stock: Collection[str], where: str, render: Render
) -> list[str]:
    """Returns the stock keys that all rows have. The others stay in the JSON text."""
    layouts = set(map(tuple, rows))
    common = [key for key in stock if all(key in keys for keys in layouts)]
    if partial := [k for k in stock if k not in common and any(k in keys for keys in layouts)]:
        render.warnings.append(
            f"{where}: only some have {abridged(partial)}, so that is kept in the JSON text "
            "`extra` and is not a feature."
        )
    return common


def _events(render: Render) -> Columns:
    document = render.parse(EVENTS)
    if document.get("collisions") is None:
        return {"extra": _json(document)}
    rows = values.records(document["collisions"], collisions.WHERE)
    keys = _common_keys(rows, collisions.FORMS, collisions.WHERE, render)
    found = collisions.Collisions(render, rows, {*keys, "frame"}, timed=True)
    # Tensors, not a sequence: tf.data would decode a sequence of float64 one number at a time.
    result = Columns(video_frame=Column(schema.Tensor((None,), "int32"), found.video_frames))
    for key, array in found.arrays.items():
        feature = schema.Tensor((None, *array.shape[1:]), array.dtype)
        result[key] = Column(feature, functools.partial(found.take, key))
    has_own = max(map(len, rows), default=0) > len(keys)
    others = {key: value for key, value in document.items() if key != "collisions"}

    def extra(clip: range) -> str:
        if not has_own:
            return own_keys.text(others)
        own = [{k: v for k, v in rows[i].items() if k not in keys} for i in found.during(clip)]
        return own_keys.text({**others, "collisions": own})

    return {"collisions": result, "extra": Column(schema.Text(), extra)}


def _add_typed(result: Columns, key: typed_keys.TypedKey, render: Render) -> None:
    render.require(METADATA, f"typed={key.path} needs it")
    if key.part == "instances":
        where = scene.where_instances(render)
        holders = {f"{where}[{i}]": row for i, row in enumerate(scene.records(render))}
    else:
        holders = {f"{METADATA}: {key.part}": render.part(key.part)}
    parent: Any = values.required(result, key.part, METADATA)
    for name in key.keys[:-1]:
        parent = parent.setdefault(name, {}) if isinstance(parent, dict) else parent
    if not isinstance(parent, dict) or key.keys[-1] in parent:
        raise DataError(f"typed={key.path}: that is a feature already. Take it out of the option.")
    parent[key.keys[-1]] = own_keys.typed(key, holders, render.timeline)


def _json(mapping: dict[str, Any], **arguments: Any) -> Column:
    return columns.constant(schema.Text(), own_keys.text(mapping, **arguments))
