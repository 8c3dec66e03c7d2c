"""The forms of features.json that earlier TFDS releases wrote, brought to today's."""

import json
import re
from typing import Any

from runsets import tfds_shapes

Json = dict[str, Any]

# By class name: the key of its content today.
_KEYS = {
    "Audio": "audio",
    "BBoxFeature": "boundingBox",
    "ClassLabel": "classLabel",
    "Dataset": "sequence",
    "FeaturesDict": "featuresDict",
    "Image": "image",
    "LabeledImage": "image",
    "Scalar": "tensor",
    "Sequence": "sequence",
    "Tensor": "tensor",
    "Text": "text",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
    "Video": "video",
}


def current(node: Json) -> Json:
    """Returns a feature's JSON, and that of all inside it, as TFDS writes it today."""
    if "type" in node:
        name, content = node["type"], node["content"]
        if node.get("proto_cls"):
            fields = json.loads(content) if isinstance(content, str) else content
        else:
            fields = _from_arguments(name, content)
        node = {"pythonClassName": name, _key(name): fields}
    elif "jsonFeature" in node:
        name, content = node["pythonClassName"], json.loads(node["jsonFeature"]["json"])
        rest = {key: value for key, value in node.items() if key != "jsonFeature"}
        node = {**rest, _key(name): _from_arguments(name, content)}
    if "featuresDict" in node:
        stored = node["featuresDict"].get("features", {})
        children = {key: current(child) for key, child in stored.items()}
        return {**node, "featuresDict": {"features": children}}
    sequence = node.get("sequence")
    if sequence:
        return {**node, "sequence": {**sequence, "feature": current(sequence["feature"])}}
    audio = node.get("audio")
    if audio and not audio.get("encoding"):
        return {**node, "audio": {**audio, "encoding": "NONE"}}  # TFDS no longer opens it without.
    return node


def _key(name: str) -> str:
    return _KEYS.get(name.rpartition(".")[2], "unknown")


def _from_arguments(name: str, arguments: Json) -> Json:
    """Returns today's fields for a feature that was stored as its constructor's arguments."""
    kind, key = name.rpartition(".")[2], _key(name)
    if key == "featuresDict":
        return {"features": arguments}
    if key == "unknown":
        return {}
    if "use_encoder" in arguments:
        raise ValueError(f"a {kind} holds the token ids of an encoder, which TFDS no longer reads")
    fields = {_camel(field): value for field, value in arguments.items() if value is not None}
    if "shape" in fields:
        fields["shape"] = tfds_shapes.emit_shape(fields["shape"])
    if key == "sequence":
        fields["length"] = tfds_shapes.emit_size(fields.get("length"))
    elif key == "video":
        fields.setdefault("dtype", "uint8")
    elif key == "boundingBox":
        box = {"shape": {"dimensions": ["4"]}, "dtype": "float32", "bboxFormat": "REL_YXYX"}
        fields = box | fields
    elif kind == "TranslationVariableLanguages":
        fields["variableLanguagesPerExample"] = True
    elif kind == "LabeledImage":
        labels = fields.pop("labels", 0)
        fields["label"] = {"numClasses": labels if isinstance(labels, int) else len(labels)}
    return fields


def _camel(name: str) -> str:
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)
