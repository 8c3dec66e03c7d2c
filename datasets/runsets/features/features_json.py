"""Features in the form TFDS stores them: features.json, and a text file per label."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from runsets import schema
from runsets.errors import DataError, UsageError
from runsets.features import older_features

Json = dict[str, Any]
LABELS_SUFFIX = ".labels.txt"
_PACKAGE = "tensorflow_datasets.core.features."


def to_json(features: schema.Features) -> Json:
    """Returns `{"features": features.json's content, "labels": {file's stem: names}}`."""
    labels = {
        _stem(field.keys): list(names)
        for field in schema.fields(features).values()
        if (names := _label_names(field.leaf))
    }
    return {"features": _emit(features), "labels": labels}


def from_json(stored: Mapping[str, Any]) -> schema.Features:
    """Returns the features that `to_json`, or any release of TFDS, described."""
    try:
        features = _parse(older_features.current(stored["features"]), (), stored["labels"].get)
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise DataError(f"The stored features cannot be read: {error!r}.") from error
    if isinstance(features, schema.Sequence) and isinstance(features.feature, Mapping):
        # A sequence of dicts is stored, and read back, as a dict of sequences.
        items = features.feature.items()
        return {key: schema.Sequence(item, features.length) for key, item in items}
    if not isinstance(features, Mapping):
        raise DataError("The stored features are a single value; expected a dict of features.")
    return features


def parse_labels(text: bytes) -> list[str]:
    """Returns the names in one of TFDS's label files."""
    return [name for line in text.decode().split("\n") if (name := line.strip())]


def declared(features: Any) -> schema.Features:
    """Returns features that a user declared, with our classes, `tfds.features` or dtypes."""
    result = _declared(features)
    if not isinstance(result, Mapping):
        raise UsageError(f"Features must be a dict of features; found {features!r}.")
    return result


def _declared(value: Any) -> schema.Feature:
    if isinstance(value, schema.Leaf | schema.StockDict):
        return value
    if isinstance(value, schema.Sequence):
        if value.stock:
            return value
        return schema.Sequence(_declared(value.feature), value.length, value.dataset)
    if isinstance(value, Mapping):
        return {key: _declared(child) for key, child in value.items()}
    if hasattr(value, "to_proto"):
        return _from_tfds(value)
    dtype = schema.dtype_name(value)
    return schema.Text() if dtype == "string" else schema.Tensor((), dtype)


def _from_tfds(feature: Any) -> schema.Feature:
    import json
    import pathlib
    import tempfile

    import tensorflow_datasets as tfds

    with tempfile.TemporaryDirectory() as folder:
        tfds.features.FeaturesDict({"x": feature}).save_config(folder)
        saved = {name: pathlib.Path(folder, name).read_bytes() for name in os.listdir(folder)}
    labels = {
        name.removesuffix(LABELS_SUFFIX): parse_labels(text)
        for name, text in saved.items()
        if name.endswith(LABELS_SUFFIX)
    }
    return from_json({"features": json.loads(saved["features.json"]), "labels": labels})["x"]


def _stem(keys: tuple[str, ...]) -> str:
    return "-".join(key.replace("/", ".") for key in keys)


def _label_names(leaf: schema.Leaf) -> tuple[str, ...]:
    # A LabeledImage is an Image with names beside it.
    return getattr(leaf, "names", ())


def _emit(feature: schema.Feature) -> Json:
    if stock := getattr(feature, "stock", None):
        return dict(stock)
    content: Json
    if isinstance(feature, Mapping):
        name, key = "features_dict.FeaturesDict", "featuresDict"
        content = {"features": {child: _emit(feature[child]) for child in sorted(feature)}}
    elif isinstance(feature, schema.Sequence):
        name = "dataset_feature.Dataset" if feature.dataset else "sequence_feature.Sequence"
        key = "sequence"
        content = {"feature": _emit(feature.feature), "length": _size(feature.length)}
    else:
        name, key, content = _emit_leaf(feature)
    return {"pythonClassName": _PACKAGE + name, key: content}


def _emit_leaf(leaf: schema.Leaf) -> tuple[str, str, Json]:
    shape = {"dimensions": [_size(size) for size in leaf.shape]} if leaf.shape else {}
    typed = {"shape": shape, "dtype": leaf.dtype}
    if isinstance(leaf, schema.Tensor):
        return "tensor_feature.Tensor", "tensor", {**typed, "encoding": leaf.encoding}
    if isinstance(leaf, schema.Image):
        encoding = {"encodingFormat": leaf.format} if leaf.format else {}
        return "image_feature.Image", "image", {**typed, **encoding}
    if isinstance(leaf, schema.Label):
        count = {"numClasses": str(leaf.num_classes)}
        return "class_label_feature.ClassLabel", "classLabel", count
    if isinstance(leaf, schema.BBox):
        return "bounding_boxes.BBoxFeature", "boundingBox", {**typed, "bboxFormat": "REL_YXYX"}
    return "text_feature.Text", "text", {}


def _size(size: int | None) -> str:
    return str(-1 if size is None else size)


def _parse(node: Json, keys: tuple[str, ...], labels: Callable[[str], Any]) -> schema.Feature:
    name = node["pythonClassName"]
    feature: schema.Feature | None
    if not name.startswith(_PACKAGE):
        feature = None
    elif "featuresDict" in node:
        children = node["featuresDict"].get("features", {})
        feature = schema.StockDict(
            {key: _parse(child, (*keys, key), labels) for key, child in children.items()}
        )
    elif "sequence" in node:
        (length,) = _shape({"dimensions": [node["sequence"].get("length", 0)]})
        inner = _parse(node["sequence"]["feature"], keys, labels)
        feature = schema.Sequence(inner, length, dataset=name.endswith(".Dataset"))
    else:
        try:
            feature = _parse_leaf(node, labels(_stem(keys)) or ())
        except UsageError as error:
            raise DataError(f"{'/'.join(keys)}: {error}") from error
    if feature is None:
        raise DataError(
            f"{'/'.join(keys) or 'features'}: found a {name}, expected a stock TFDS feature "
            "whose stored form runsets knows."
        )
    vars(feature)["stock"] = node
    return feature


def _parse_leaf(node: Json, names: Any) -> schema.Feature | None:
    if "text" in node:
        return schema.Text()
    if "boundingBox" in node:
        return schema.BBox()
    if "classLabel" in node:
        return schema.Label(names, num_classes=int(node["classLabel"].get("numClasses", 0)))
    if spec := node.get("tensor") or node.get("audio"):
        if spec.get("lazyDecode"):
            return schema.Tensor((), "string")
        encoding: Any = (spec.get("encoding") or "none").lower()
        return schema.Tensor(_shape(spec.get("shape", {})), spec["dtype"], encoding)
    if spec := node.get("image"):
        image = schema.Image(_shape(spec["shape"]), spec["dtype"], spec.get("encodingFormat"))
        vars(image)["names"] = tuple(names)
        return image
    if spec := node.get("video"):
        length, *shape = _shape(spec["shape"])
        frame = schema.Image(shape, spec.get("dtype", "uint8"), spec.get("encodingFormat"))
        return schema.Sequence(frame, length)
    if (spec := node.get("translation")) is not None:
        if spec.get("variableLanguagesPerExample"):
            return schema.Sequence({"language": schema.Text(), "translation": schema.Text()})
        return schema.StockDict({language: schema.Text() for language in spec["languages"]})
    return None


def _shape(shape: Json) -> schema.Shape:
    return tuple(None if int(size) < 0 else int(size) for size in shape.get("dimensions", ()))
