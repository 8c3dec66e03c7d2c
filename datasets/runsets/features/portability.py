"""features.json in a form that TFDS 4.9.2 and all later releases read alike."""

import json
from typing import Any

Json = dict[str, Any]


def portable(node: Json) -> Json:
    """Returns a feature's JSON without the key `bboxFormat`, which fails TFDS before 4.9.7.

    A box is given by its constructor's arguments instead. Older releases pass over those, and
    newer ones still learn the format.
    """
    if "featuresDict" in node:
        stored = node["featuresDict"].get("features", {})
        children = {key: portable(child) for key, child in stored.items()}
        return {**node, "featuresDict": {"features": children}} if children else node
    sequence = node.get("sequence")
    if sequence:
        return {**node, "sequence": {**sequence, "feature": portable(sequence["feature"])}}
    box_format = node.get("boundingBox", {}).get("bboxFormat")
    if box_format is None:
        return node
    rest = {key: value for key, value in node.items() if key != "boundingBox"}
    return {**rest, "jsonFeature": {"json": json.dumps({"bbox_format": box_format})}}
