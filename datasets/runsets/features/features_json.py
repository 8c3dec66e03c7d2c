"""Features in the form TFDS stores them: features.json, and a text file per label.

Each leaf's own part comes from its schema class, not from its codec: listing and describing
datasets read features, and would start more slowly if they imported NumPy.
"""

import dataclasses
import os
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from runsets import schema, tfds_shapes
from runsets.codecs.notes import Note
from runsets.errors import DataError, UsageError
from runsets.features import older_features

Json = dict[str, Any]
LABELS_SUFFIX = ".labels.txt"

# Names of classes, by their file's stem.
_Labels: TypeAlias = Mapping[str, Sequence[str]]
_Described = typing.TypeVar("_Described", schema.Tensor, schema.Text)
_PACKAGE = "tensorflow_datasets.core.features."
_LEAF_CLASSES: tuple[type[schema.Leaf], ...] = typing.get_args(schema.Leaf)
_READY = schema.Leaf | schema.StockDict


def to_json(features: schema.Features) -> Json:
    """Returns `{"features": features.json's content, "labels": {file's stem: names}}`."""
    labels = {}
    for field in schema.fields(features).values():
        names = field.leaf._label_names()
        if names:
            labels[label_stem(field.keys)] = list(names)
    return {"features": _emit(features), "labels": labels}


def from_json(stored: Mapping[str, Any]) -> schema.Features:
    """Returns the features that `to_json`, or any release of TFDS, described."""
    try:
        features = _parse(older_features.current(stored["features"]), (), stored["labels"])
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
    names = [line.strip() for line in text.decode().split("\n")]
    return [name for name in names if name]


def declared(features: object) -> schema.Features:
    """Returns features that a user declared, with our classes, `tfds.features` or dtypes."""
    result = _declared(features)
    if not isinstance(result, Mapping):
        raise UsageError(f"Features must be a dict of features; found {features!r}.")
    return result


def with_description(leaf: _Described, description: str) -> _Described:
    """Returns an equal leaf whose JSON has a description."""
    described = dataclasses.replace(leaf)
    _remember_json(described, {**_emit(leaf), "description": description})
    return described


def _declared(value: object) -> schema.Feature:
    if isinstance(value, schema.Tensor) and getattr(value, "_binary", False):
        return with_description(value, Note.BINARY.value)
    if isinstance(value, _READY):
        return value
    if isinstance(value, schema.Sequence):
        if value.stock:
            return value
        return schema.Sequence(_declared(value.feature), value.length, value.dataset)
    if isinstance(value, Mapping):
        return {key: _declared(child) for key, child in value.items()}
    if hasattr(value, "to_proto"):  # Tells a feature of TFDS's without importing that.
        return _from_tfds(value)
    if schema.is_bytes(value):
        return with_description(schema.Text(), Note.BINARY.value)
    dtype = schema.dtype_name(value)
    return schema.Text() if dtype == "string" else schema.Tensor((), dtype)


def _from_tfds(feature: object) -> schema.Feature:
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


def label_stem(keys: tuple[str, ...]) -> str:
    return "-".join(key.replace("/", ".") for key in keys)


def _remember_json(feature: schema.Feature, node: Json) -> None:
    vars(feature)["stock"] = node  # The classes are frozen, and `stock` is no argument of theirs.


def _emit(feature: schema.Feature) -> Json:
    stock = getattr(feature, "stock", None)  # A plain dict has none.
    if stock:
        return dict(stock)
    if isinstance(feature, Mapping):
        children = {key: _emit(feature[key]) for key in sorted(feature)}
        return _node("features_dict.FeaturesDict", {"featuresDict": {"features": children}})
    if isinstance(feature, schema.Sequence):
        name = "dataset_feature.Dataset" if feature.dataset else "sequence_feature.Sequence"
        content = {
            "feature": _emit(feature.feature),
            "length": tfds_shapes.emit_size(feature.length),
        }
        return _node(name, {"sequence": content})
    return _node(feature._TFDS_CLASS, feature._to_tfds())


def _node(class_name: str, content: Json) -> Json:
    return {"pythonClassName": _PACKAGE + class_name, **content}


def _parse(node: Json, keys: tuple[str, ...], labels: _Labels) -> schema.Feature:
    name = node["pythonClassName"]
    feature = _parse_stock(node, keys, labels) if name.startswith(_PACKAGE) else None
    if feature is None:
        raise DataError(
            f"{'/'.join(keys) or 'features'}: found a {name}, expected a stock TFDS feature "
            "whose stored form runsets knows."
        )
    _remember_json(feature, node)
    return feature


def _parse_stock(node: Json, keys: tuple[str, ...], labels: _Labels) -> schema.Feature | None:
    if "featuresDict" in node:
        children = node["featuresDict"].get("features", {})
        return schema.StockDict(
            {key: _parse(child, (*keys, key), labels) for key, child in children.items()}
        )
    if "sequence" in node:
        length = tfds_shapes.parse_size(node["sequence"].get("length", 0))
        inner = _parse(node["sequence"]["feature"], keys, labels)
        return schema.Sequence(inner, length, dataset=node["pythonClassName"].endswith(".Dataset"))
    names = labels.get(label_stem(keys)) or ()
    try:
        for leaf_class in _LEAF_CLASSES:
            leaf = leaf_class._from_tfds(node, names)
            if leaf is not None:
                return leaf
        return _parse_compound(node)
    except UsageError as error:
        raise DataError(f"{'/'.join(keys)}: {error}") from error


def _parse_compound(node: Json) -> schema.Feature | None:
    """Returns a class of TFDS's that is stored as a sequence or a dict of our leaves."""
    video = node.get("video")
    if video:
        length, *shape = tfds_shapes.parse_shape(video["shape"])
        frame = schema.Image(shape, video.get("dtype", "uint8"), video.get("encodingFormat"))
        return schema.Sequence(frame, length)
    translation = node.get("translation")
    if translation is None:
        return None
    if translation.get("variableLanguagesPerExample"):
        return schema.Sequence({"language": schema.Text(), "translation": schema.Text()})
    return schema.StockDict({language: schema.Text() for language in translation["languages"]})
