"""What the fields of the `kubric` and MOVi kinds mean in pictures and reports."""

from collections.abc import Iterator, Mapping

import numpy as np

from runsets import kubric, schema
from runsets.display import NO_OBJECTS, Box, Boxes, Display, Example, Finding, Layer
from runsets.display.layers import Array

_NAME = "metadata/video_name"
_INSTANCE_COUNT = "metadata/num_instances"
_BOXES, _BOX_FRAMES = "instances/bboxes", "instances/bbox_frames"
_COLLIDING_IDS = "events/collisions/instances"
# A field whose length is the number of some things, and what those are.
_COUNTED = {"instances/mass": "objects", "events/collisions/frame": "collisions"}
_FACTS = ("metadata/seed", "metadata/frame_rate", "background")


class KubricDisplay(Display):
    """Gives depth and flow their units, and each object its box."""

    def recognises(self, fields: Mapping[str, schema.Field]) -> bool:
        if any(path in fields for path in (_NAME, _INSTANCE_COUNT, _BOX_FRAMES, _COLLIDING_IDS)):
            return True
        coded = [path for path in fields if self.role(path) in ("depth", "flow")]
        return any(_range_path(path) in fields for path in coded)

    def in_units(self, example: Example, path: str, values: Array) -> Array:
        if not _has_range(example, path):
            return values
        # Every layer with a range is coded as depth is.
        layer = {"depth": values, "metadata": {"depth_range": example[_range_path(path)]}}
        return np.asarray(kubric.depth(layer))

    def is_flow_rows_first(self, example: Example, path: str) -> bool:
        return _has_range(example, path)

    def boxes(self, example: Example, layer: Layer) -> Boxes | None:
        if not example.has(_BOXES, _BOX_FRAMES):
            return None
        boxes = []
        objects = zip(example[_BOXES], example[_BOX_FRAMES], strict=True)
        for number, (track, frames) in enumerate(objects):
            mask_id = str(number + 1)
            for corners, frame in zip(np.reshape(track, (-1, 4)), np.ravel(frames), strict=False):
                boxes.append(Box(corners, number=number, name=mask_id, frame=int(frame)))
        return Boxes(_BOXES, boxes)

    def facts(self, example: Example) -> list[tuple[str, str]] | None:
        if not example.has(_NAME):
            return None
        facts = []
        for path, things in _COUNTED.items():
            if example.has(path):
                facts.append((things, str(len(example[path]))))
        labels = [path for path in example.values if _is_instance_label(path)]
        for path in (*_FACTS, *labels):
            if example.has(path):
                facts.append((path, example.text(path)))
        return facts

    def plots_arrays(self, example: Example) -> bool:
        # Beside the layers, poses say little as curves.
        return not (example.has(_NAME) and example.layers)

    def is_identifier(self, path: str) -> bool:
        return path == _COLLIDING_IDS or super().is_identifier(path)

    def check(self, example: Example) -> Iterator[Finding]:
        if example.has(_INSTANCE_COUNT) and not np.any(example[_INSTANCE_COUNT]):
            yield Finding(NO_OBJECTS, _INSTANCE_COUNT)


def _range_path(path: str) -> str:
    return f"metadata/{path}_range"


def _has_range(example: Example, path: str) -> bool:
    """Returns whether a field is depth or flow that is stored as codes within a range."""
    layer = example.layers.get(path)
    if layer is None or layer.role not in ("depth", "flow"):
        return False
    return example.has(_range_path(path)) and np.shape(example[_range_path(path)]) == (2,)


def _is_instance_label(path: str) -> bool:
    return path.startswith("instances/") and path.endswith("_label")
