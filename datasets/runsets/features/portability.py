"""features.json in a form that TFDS 4.9.2 and all later releases read alike."""

import json
from collections.abc import Callable
from typing import Any

from runsets.features import older_features

Json = dict[str, Any]


def portable(node: Json) -> Json:
    """Returns a feature's JSON without the key `bboxFormat`, which fails TFDS before 4.9.7.

    A box is given by its constructor's arguments instead. Older releases pass over those, and
    newer ones still learn the format.
    """
    return _with_leaves(node, _portable_leaf)


def original(node: Json) -> Json:
    """Undoes `portable`. JSON that has not been through it is returned as it is."""
    return _with_leaves(node, _original_leaf)


def _with_leaves(node: Json, change: Callable[[Json], Json]) -> Json:
    if "featuresDict" in node:
        stored = node["featuresDict"].get("features", {})
        children = {key: _with_leaves(child, change) for key, child in stored.items()}
        return {**node, "featuresDict": {"features": children}} if children else node
    sequence = node.get("sequence")
    if sequence:
        inner = _with_leaves(sequence["feature"], change)
        return {**node, "sequence": {**sequence, "feature": inner}}
    return change(node)


def _portable_leaf(node: Json) -> Json:
    box_format = node.get("boundingBox", {}).get("bboxFormat")
    if box_format is None:
        return node
    rest = {key: value for key, value in node.items() if key != "boundingBox"}
    return {**rest, "jsonFeature": {"json": json.dumps({"bbox_format": box_format})}}


def _original_leaf(node: Json) -> Json:
    return older_features.current(node) if "jsonFeature" in node else node
