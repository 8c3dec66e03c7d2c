"""What a derived example inherits from its parent: features, and stored bytes where unchanged."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from runsets import digests, schema
from runsets.codecs import example_writing
from runsets.codecs.checked import Checked
from runsets.codecs.decoding import Decoder
from runsets.codecs.leaves.registry import codec_for
from runsets.codecs.records import Record
from runsets.edits.mapping import nested_datasets, video_origin
from runsets.errors import DataError
from runsets.features import exactness, inference
from runsets.views.projection import Projector, feature_of


@dataclasses.dataclass(frozen=True)
class StoredItems:
    """Stands for an unchanged image or compressed tensor, which need not be encoded again."""

    field: schema.Field
    blobs: list[bytes]

    def value(self, target: schema.Field | None) -> object:
        """Returns what the encoder takes for a field of the derived dataset."""
        if target is not None and self._is_stored_like(target):
            items = [Checked(blob) for blob in self.blobs]
            return items if self.field.lengths else items[0]
        if target is not None and _is_jpeg(target.leaf) and _is_jpeg(self.field.leaf):
            # Under another shape the files are checked again, but must lose nothing more.
            return self.blobs if self.field.lengths else self.blobs[0]
        decode = Decoder({"x": feature_of(self.field)})
        return decode(example_writing.serialize({"x": self.blobs}))["x"]

    def _is_stored_like(self, other: schema.Field) -> bool:
        return other.leaf == self.field.leaf and len(other.lengths) == len(self.field.lengths)


class _Original(NamedTuple):
    """A value of the parent. Holding it keeps its `id` from passing to another object."""

    value: object
    digest: object
    path: str


class Parent:
    """One example, as it was before a function could change it.

    Attributes:
      warnings: About the results that it has adopted.
    """

    def __init__(
        self,
        example: Any,
        features: schema.Feature,
        fields: Mapping[str, schema.Field],
        stored: Callable[[str], StoredItems | None],
    ) -> None:
        """`fields` are the example's leaves, under the names that `stored` takes."""
        self.example = example
        self.warnings: list[str] = []
        self._features = features
        self._sources = fields
        self._stored = stored
        self._fields = {field.path: field for field in fields.values()}
        self._originals: dict[int, _Original] = {}
        for path, field in fields.items():
            value = _value_at(example, field.keys)
            if not isinstance(value, str | bool | np.bool_):  # Equal ones may be one object.
                self._originals[id(value)] = _Original(value, _digest(value), path)
        self._pictures = [
            (field, _value_at(example, field.keys))
            for field in fields.values()
            if video_origin.is_colour(field)
        ]
        self._datasets = [
            (_value_at(example, keys), "/".join(keys), feature)
            for keys, feature in nested_datasets.find(features)
        ]

    @classmethod
    def of_record(cls, projector: Projector, record: Record, step: int = 0) -> "Parent":
        def stored(path: str) -> StoredItems | None:
            field = projector.stored[path]
            if not can_pass_through(field) or projector.projection.cuts:
                return None
            return StoredItems(field, list(record.read({path: None})[path]))

        return cls(projector.read(record, step), projector.features, projector.fields, stored)

    def adopt(
        self, value: object, declared: schema.Feature | None, path: str = ""
    ) -> tuple[object, schema.Feature]:
        """Returns a function's result with `StoredItems` for what is unchanged, and its feature."""
        steps = self._adopt_steps(value, declared, path)
        if steps is not None:
            return steps
        if isinstance(value, Mapping) and value:
            return self._adopt_dict(value, declared, path)
        source = self._unchanged_source(value)
        stored = None if source is None else self._stored(source)
        if declared is not None:
            return stored or value, declared
        feature = self._feature(value, path, source)
        if stored:
            return stored, feature
        return value, _lossless(feature)

    def _adopt_steps(
        self, value: object, declared: schema.Feature | None, path: str
    ) -> tuple[object, schema.Feature] | None:
        """Adopts what takes the place of a nested dataset, or is declared as one."""
        was = [(at, old) for held, at, old in self._datasets if held is value or at == path]
        is_open = declared is None or isinstance(declared, Mapping)
        if not path or not (nested_datasets.is_dataset(declared) or (was and is_open)):
            return None
        columns = nested_datasets.as_columns(value, path)
        if columns is None:
            return None
        old_path, old = was[0] if was else (path, None)

        def member(column: object, below: str) -> tuple[object, schema.Feature]:
            if self._unchanged_source(column) is None:
                column = nested_datasets.stacked(column)
            return self.adopt(column, None, f"{old_path}/{below}")

        try:
            values, feature = nested_datasets.adopt(columns, declared, path, member)
        except nested_datasets.UnevenError as error:
            if nested_datasets.is_dataset(declared):
                raise
            self.warnings.append(f"{error}, so it is a plain dict, and no nested dataset.")
            return None
        if old is not None and schema.fields(old) == schema.fields(feature):
            return values, old
        return values, feature

    def _adopt_dict(
        self, value: Mapping[str, object], declared: schema.Feature | None, path: str
    ) -> tuple[object, schema.Feature]:
        declared_children = _declared_children(value, declared, path)
        values, features = {}, {}
        for key, child in value.items():
            child_path = inference.child_path(path, key)
            values[key], features[key] = self.adopt(child, declared_children.get(key), child_path)
        if declared is None:
            return values, self._regrouped(value, features, path)
        if isinstance(declared, Mapping):
            return values, features
        return values, declared

    def _unchanged_source(self, value: object) -> str | None:
        """Returns the stored path of the parent's field, if this is its value and is unchanged."""
        original = self._originals.get(id(value))
        if original is None or original.digest != _digest(value):
            return None
        return original.path

    def _feature(self, value: object, path: str, source: str | None) -> schema.Feature:
        """Returns the feature of its source, else of the field it replaces, else a guess."""
        feature = None
        if source is not None:
            feature = _writable(self._sources[source])
        if feature is None and path in self._fields:
            feature = _resized(self._fields[path], value)
        if feature is None:
            video = video_origin.find(value, path, self._pictures)
            feature = None if video is None else _resized(video, value)
        if feature is None:
            feature = inference.guess(value, path, open_arrays=True)
        return feature

    def _regrouped(
        self, value: Mapping[str, object], features: schema.Features, path: str
    ) -> schema.Feature:
        """Returns the parent's sequence of dicts, if these are still its columns."""
        old = _feature_at(self._features, path)
        if not isinstance(old, schema.Sequence) or schema.fields(old) != schema.fields(features):
            return features
        lengths = {len(_value_at(value, field.keys)) for field in schema.fields(old).values()}
        return old if len(lengths) == 1 else features


def can_pass_through(field: schema.Field) -> bool:
    """Returns whether a field's stored items are worth keeping, and make sense by themselves."""
    codec = codec_for(field.leaf)
    has_other_parts = codec.stores_shapes or len(field.lengths) > 1
    return codec.compressed and not has_other_parts and not field.optional


def resolved(value: object, fields: Mapping[str, schema.Field], path: str = "") -> Any:
    """Returns an example without `StoredItems`, for the encoder of these fields."""
    if isinstance(value, Mapping):
        return {
            key: resolved(child, fields, inference.child_path(path, key))
            for key, child in value.items()
        }
    if isinstance(value, StoredItems):
        return value.value(fields.get(path))
    return value


def _is_jpeg(leaf: schema.Feature) -> bool:
    return isinstance(leaf, schema.Image) and leaf.format == "jpeg"


def _lossless(feature: schema.Feature) -> schema.Feature:
    """Returns PNG in place of JPEG, for pixels that are encoded again without being asked to."""
    if isinstance(feature, schema.Sequence):
        inner = _lossless(feature.feature)
        return feature if inner is feature.feature else dataclasses.replace(feature, feature=inner)
    if isinstance(feature, schema.Image) and _is_jpeg(feature):
        return schema.Image(feature.shape, feature.dtype)
    return feature


def _declared_children(
    value: Mapping[str, object], declared: schema.Feature | None, path: str
) -> schema.Features:
    if declared is None:
        return {}
    if not isinstance(declared, Mapping):
        return dict.fromkeys(value, declared)  # A sequence of dicts, given as columns.
    missing = declared.keys() - value.keys()
    if missing:
        raise DataError(f"{inference.child_path(path, min(missing))}: declared, but missing")
    return declared


def _value_at(tree: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        tree = tree[key]
    return tree


def _feature_at(feature: schema.Feature, path: str) -> schema.Feature | None:
    if not path:
        return feature
    for key in path.split("/"):
        if not isinstance(feature, Mapping) or key not in feature:
            return None
        feature = feature[key]
    return feature


def _digest(value: object) -> object:
    """Returns something that differs once the value has been changed in place."""
    if isinstance(value, list):
        return [_digest(item) for item in value]
    if not isinstance(value, np.ndarray):
        return None  # It cannot be changed in place.
    if value.dtype.hasobject:
        return value.shape, value.dtype, value.tolist()
    return value.shape, value.dtype, digests.of_bytes(np.ascontiguousarray(value))


def _writable(field: schema.Field) -> schema.Feature | None:
    """Returns a field's feature, unless it is one that only TFDS's own builders can write."""
    if not codec_for(field.leaf).writable:
        return None
    try:
        return exactness.exact(feature_of(field))
    except DataError:
        return None


def _resized(old: schema.Field, value: object) -> schema.Feature | None:
    """Returns the feature of a changed array, stored as its parent was, if it is of that type."""
    depth = len(old.lengths)
    if not isinstance(value, np.ndarray) or depth > 1:
        return None
    if value.dtype.name != old.leaf.dtype or value.ndim != len(old.shape):
        return None
    shape = tuple(
        None if was is None else now for was, now in zip(old.shape, value.shape, strict=True)
    )
    leaf = codec_for(old.leaf).resized(shape[depth:], value)
    return _writable(schema.Field(old.keys, leaf, shape[:depth]))
