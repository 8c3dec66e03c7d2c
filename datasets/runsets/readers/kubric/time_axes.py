"""Which axis of each Kubric field counts frames."""

from collections.abc import Mapping, Sequence

from runsets import schema
from runsets.readers import time_axes
from runsets.readers.kubric import typed_option

# The rank that each has in one frame, without the axis of instances.
_POSE = {"positions": 1, "quaternions": 1}
_MOTION = {
    **_POSE,
    "velocities": 1,
    "angular_velocities": 1,
    "bboxes_3d": 2,
    "image_positions": 1,
    "visibility": 0,
}
_RANKS = {
    "metadata/frame_indices": 0,
    **{f"camera/{key}": rank for key, rank in _POSE.items()},
    **{f"instances/{key}": rank for key, rank in _MOTION.items()},
}
_PARTS = ("metadata/", "camera/", "instances/", "events/")
_LAYER_RANK = 3


def of_fields(fields: Mapping[str, schema.Field], typed: Sequence[str]) -> dict[str, int] | None:
    """Returns the time axes, or None if these are not Kubric's fields. `typed` is that option."""
    if "metadata/video_name" not in fields and fields.keys().isdisjoint(_RANKS):
        return None
    axes = {
        path: _frame_axis(path)
        for path, rank in _RANKS.items()
        if path in fields and len(fields[path].shape) == _frame_axis(path) + 1 + rank
    }
    layers = {path: field for path, field in fields.items() if not path.startswith(_PARTS)}
    if not axes and all(len(field.shape) <= _LAYER_RANK for field in layers.values()):
        return {}  # Each example is one frame.
    for key in map(typed_option.parse, typed):
        if key.per_frame:
            axes[key.path] = _frame_axis(key.path)
    # Fields that are known to count frames first tell how many frames there are.
    known = {path: fields[path] for path in axes if path in fields and not axes[path]}
    return time_axes.by_shapes(layers | known) | axes


def _frame_axis(path: str) -> int:
    return 1 if path.startswith("instances/") else 0
