"""What a derived example inherits from its parent: features, and stored bytes where unchanged."""

import dataclasses
import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from runsets import digests, schema
from runsets.codecs import tf_example
from runsets.codecs.checked import Checked
from runsets.codecs.decoding import Decoder
from runsets.codecs.records import Record
from runsets.errors import DataError
from runsets.features import exactness, inference
from runsets.views.projection import Projector, feature_of


@dataclasses.dataclass(frozen=True)
class Stored:
    """Stands for an unchanged image or compressed tensor, which need not be encoded again."""

    field: schema.Field
    blobs: list[bytes]

    def value(self, target: schema.Field | None) -> Any:
        """Returns what the encoder takes for a field of the derived dataset."""
        if target and (target.leaf, len(target.lengths)) == (
            self.field.leaf,
            len(self.field.lengths),
        ):
            items = [Checked(blob) for blob in self.blobs]
            return items if self.field.lengths else items[0]
        return Decoder({"x": feature_of(self.field)})(tf_example.serialize({"x": self.blobs}))["x"]


class Parent:
    """One example, as it was before a function could change it."""

    def __init__(self, projector: Projector, record: Record) -> None:
        self._projector, self._record = projector, record
        self.example = projector.read(record)
        self._by_path = {field.path: field for field in projector.fields.values()}
        self._by_id = {}
        for path, field in projector.fields.items():
            value = functools.reduce(operator.getitem, field.keys, self.example)
            if not isinstance(value, str | bool | np.bool_):  # Equal ones may be one object.
                self._by_id[id(value)] = (value, _digest(value), path)

    def adopt(self, value: Any, declared: Any, path: str = "") -> tuple[Any, Any]:
        """Returns a function's result with `Stored` for what is unchanged, and its features."""
        if isinstance(value, Mapping) and value:
            return self._adopt_dict(value, declared, path)
        _, digest, source = self._by_id.get(id(value), (None, None, ""))
        unchanged = source and digest == _digest(value)
        kept = self._stored(source, value) if unchanged else value
        if declared is not None:
            return kept, declared
        if unchanged and (feature := _writable(self._projector.fields[source])):
            return kept, feature
        old = self._by_path.get(path)
        feature = _resized(old, value) if old else None
        return kept, feature or inference.guess(value, path, open_arrays=True)

    def _adopt_dict(self, value: Mapping[str, Any], declared: Any, path: str) -> tuple[Any, Any]:
        partial = declared if isinstance(declared, Mapping) else {}
        if missing := partial.keys() - value.keys():
            raise DataError(f"{inference.child_path(path, min(missing))}: declared, but missing")
        if declared is not None and not isinstance(declared, Mapping):
            partial = dict.fromkeys(value, declared)  # A sequence of dicts, given as columns.
        values, features = {}, {}
        for key, child in value.items():
            inner = inference.child_path(path, key)
            values[key], features[key] = self.adopt(child, partial.get(key), inner)
        if declared is not None:
            return values, features if isinstance(declared, Mapping) else declared
        return values, self._regrouped(value, features, path)

    def _regrouped(self, value: Mapping[str, Any], features: Any, path: str) -> Any:
        """Returns the parent's sequence of dicts, if these are still its columns."""
        old: Any = self._projector.features
        for key in path.split("/") if path else ():
            old = old.get(key) if isinstance(old, Mapping) else None
        if not isinstance(old, schema.Sequence) or schema.fields(old) != schema.fields(features):
            return features
        columns = (
            functools.reduce(operator.getitem, f.keys, value) for f in schema.fields(old).values()
        )
        return old if len({len(column) for column in columns}) == 1 else features

    def _stored(self, source: str, value: Any) -> Any:
        field = self._projector.stored[source]
        leaf = field.leaf
        compressed = isinstance(leaf, schema.Image) or (
            isinstance(leaf, schema.Tensor)
            and leaf.encoding == "zlib"
            and leaf.shape.count(None) < 2
        )
        cut = self._projector.projection.cuts
        if not compressed or len(field.lengths) > 1 or field.optional or cut:
            return value
        return Stored(field, list(self._record.read({source: None})[source]))


def resolved(value: Any, fields: Mapping[str, schema.Field], path: str = "") -> Any:
    """Returns an example without `Stored`, for the encoder of these fields."""
    if isinstance(value, Mapping):
        return {k: resolved(v, fields, inference.child_path(path, k)) for k, v in value.items()}
    return value.value(fields.get(path)) if isinstance(value, Stored) else value


def _digest(value: Any) -> Any:
    if isinstance(value, list):
        return [_digest(item) for item in value]
    if not isinstance(value, np.ndarray):
        return None  # It cannot be changed in place.
    content = (
        value.tolist() if value.dtype.hasobject else digests.of_bytes(np.ascontiguousarray(value))
    )
    return value.shape, value.dtype, content


def _writable(field: schema.Field) -> schema.Feature | None:
    """Returns a field's feature, unless it is one that only TFDS's own builders can write."""
    if isinstance(field.leaf, schema.Label) and not field.leaf.num_classes:
        return None
    try:
        return exactness.exact(feature_of(field))
    except DataError:
        return None


def _resized(old: schema.Field, value: Any) -> schema.Feature | None:
    """Returns the feature of a changed array, stored as its parent was, if it is of that type."""
    if not isinstance(value, np.ndarray) or len(old.lengths) > 1:
        return None
    if (value.dtype.name, value.ndim) != (old.leaf.dtype, len(old.shape)):
        return None
    shape = tuple(
        None if was is None else now for was, now in zip(old.shape, value.shape, strict=True)
    )
    lengths, inner = shape[: len(old.lengths)], shape[len(old.lengths) :]
    leaf: schema.Leaf = schema.Tensor(inner, old.leaf.dtype, getattr(old.leaf, "encoding", "none"))
    if isinstance(old.leaf, schema.Image) and all(value.shape[-3:]):
        leaf = schema.Image(inner, old.leaf.dtype)
    return _writable(schema.Field(old.keys, leaf, lengths))
