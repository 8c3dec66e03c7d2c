"""What a window leaves of each object: its boxes, and its number of pixels."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from runsets.errors import UsageError
from runsets.kubric.arrays import Array, Example, Ops

_NO_MASKS = np.zeros((0, 0, 0, 1), np.uint8)
# Of a pixel. Boxes are stored as float32 fractions.
_ROUNDING = 1e-2


def fields(example: Example, window: Sequence[Array]) -> dict[str, Any]:
    """Returns the fields of `instances` that change, given (top, left, height, width)."""
    ops = Ops(example)
    instances = example["instances"]
    changed = {}
    if "visibility" in instances:
        if "segmentations" not in example:
            raise UsageError(
                "Counting instances/visibility in a window needs segmentations. Select that too, "
                "or leave the visibility out."
            )
        before = instances["visibility"]
        arguments = [before, example["segmentations"], *window]
        (after,) = _call(ops, _visibility, arguments, [before.dtype])
        changed["visibility"] = ops.tf.ensure_shape(after, before.shape) if ops.tf else after
    if "bboxes" in instances or "bbox_frames" in instances:
        changed.update(_ragged_boxes(example, window, ops))
    return changed


def _call(
    ops: Ops, function: Callable[..., Any], arguments: list[Array], dtypes: list[Any]
) -> Sequence[Array]:
    if ops.tf:
        return list(ops.tf.numpy_function(function, arguments, dtypes, stateful=False))
    return list(function(*map(np.asarray, arguments)))


def _ragged_boxes(example: Example, window: Sequence[Array], ops: Ops) -> dict[str, Any]:
    if not {"bboxes", "bbox_frames"} <= example["instances"].keys():
        raise UsageError("Cropping needs both instances/bboxes and bbox_frames, or neither.")
    boxes = example["instances"]["bboxes"]
    frames = example["instances"]["bbox_frames"]
    metadata = example["metadata"]
    masks = example.get("segmentations", _NO_MASKS)
    shared = [masks, metadata.get("num_frames", -1), metadata["height"], metadata["width"], *window]
    if not hasattr(boxes, "flat_values"):
        rows = [
            _boxes(np.reshape(row, (-1, 4)), np.ravel(when), np.full(len(row), owner), *shared)
            for owner, (row, when) in enumerate(zip(boxes, frames, strict=True))
        ]
        return {
            "bboxes": [moved[kept] for moved, kept in rows],
            "bbox_frames": [when[kept] for when, (_, kept) in zip(frames, rows, strict=True)],
        }
    # These are tf.RaggedTensors, even after `tfds.as_numpy`.
    tf = sys.modules["tensorflow"]
    arguments = [boxes.flat_values, frames.flat_values, frames.value_rowids(), *shared]
    moved, kept = _call(ops, _boxes, arguments, [tf.float32, tf.bool])
    mask = frames.with_flat_values(tf.ensure_shape(kept, [None]))
    boxes = frames.with_flat_values(tf.ensure_shape(moved, [None, 4]))
    return {
        "bboxes": tf.ragged.boolean_mask(boxes, mask),
        "bbox_frames": tf.ragged.boolean_mask(frames, mask),
    }


def _visibility(before: np.ndarray, masks: np.ndarray, *window: int) -> list[np.ndarray]:
    """Returns the counts times the share inside, so that they stay at the rendered size."""
    top, left, height, width = window
    masks = masks.reshape(-1, *masks.shape[-3:-1])
    if before.size != len(before) * len(masks):
        raise UsageError(
            "instances/visibility and segmentations differ in their number of frames. "
            "Cut time with `view.windows`, which cuts both."
        )
    ids = slice(1, len(before) + 1)
    shares = np.empty((len(before), len(masks)))
    for frame, mask in enumerate(masks):
        whole = np.bincount(mask.ravel(), minlength=ids.stop)[ids]
        part = mask[top : top + height, left : left + width]
        inside = np.bincount(part.ravel(), minlength=ids.stop)[ids]
        shares[:, frame] = inside / np.maximum(whole, 1)
    return [np.rint(before * shares.reshape(before.shape)).astype(before.dtype)]


def _boxes(
    boxes: np.ndarray,
    frames: np.ndarray,
    owners: np.ndarray,
    masks: np.ndarray,
    frame_count: int,
    full_height: int,
    full_width: int,
    *window: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns boxes as fractions of the window, and which of them still hold something."""
    top, left, height, width = window
    size = np.array([height, width, height, width])
    uncut = boxes * np.array([full_height, full_width] * 2) - np.array([top, left] * 2)
    corners = np.clip(uncut, 0, size)
    kept = (corners[:, 2:] - corners[:, :2] > _ROUNDING).all(axis=1)
    masks = np.reshape(masks, (-1, *masks.shape[-3:-1])) if masks.size else masks
    # Once frames have been cut away, `bbox_frames` no longer says which mask is a box's.
    if len(masks) == frame_count:
        # An object may fill less of the window than its clipped box does, or none of it.
        for index in np.flatnonzero(kept & (np.abs(corners - uncut) > _ROUNDING).any(axis=1)):
            part = masks[frames[index], top : top + height, left : left + width]
            rows, columns = np.nonzero(part == owners[index] + 1)
            kept[index] = len(rows) > 0
            if kept[index]:
                corners[index] = rows.min(), columns.min(), rows.max() + 1, columns.max() + 1
    return (corners / size).astype(np.float32), kept
