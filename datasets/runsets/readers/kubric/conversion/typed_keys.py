"""The features that the `typed` option makes of a worker's own keys."""

from collections.abc import Mapping

import numpy as np

from runsets import schema
from runsets.errors import DataError, suggestion
from runsets.readers.kubric.conversion import own_keys
from runsets.readers.kubric.conversion.columns import Column
from runsets.readers.kubric.loading import json_values
from runsets.readers.kubric.loading.json_values import JsonObject
from runsets.readers.kubric.loading.timeline import Timeline
from runsets.readers.kubric.typed_option import TypedKey

_DTYPES = {bool: "bool", int: "float64", float: "float64", str: "string"}


def column(key: TypedKey, holders: Mapping[str, JsonObject], timeline: Timeline) -> Column:
    """Returns a key as a feature. `holders` are the objects that have it, by their places."""
    found = {}
    for where, holder in holders.items():
        found[".".join((where, *key.keys))] = _look_up(holder, key, where)
    if key.dtype is None or key.shape is None:
        dtype, shape = _infer(key, list(found.values()))
    else:
        dtype, shape = key.dtype, key.shape
    recorded_shape = shape
    if key.per_frame:
        recorded_shape = (timeline.count, *shape[1:])
        shape = timeline.axis + shape[1:]
    arrays = [json_values.array(found[where], where, recorded_shape, dtype) for where in found]

    def value(clip: range) -> object:
        rows = arrays
        if key.per_frame:
            rows = [array[timeline.index(clip)] for array in rows]
        if dtype == "string":
            rows = [np.asarray(row).tolist() for row in rows]
        return rows if key.part == "instances" else rows[0]

    return Column(_feature(shape, dtype), value)


def _feature(shape: schema.Shape, dtype: str) -> schema.Feature:
    if dtype != "string":
        return schema.Tensor(shape, dtype)
    feature: schema.Feature = schema.Text()
    for _ in shape:
        feature = schema.Sequence(feature)
    return feature


def _look_up(holder: JsonObject, key: TypedKey, where: str) -> object:
    value: object = holder
    for name in key.keys:
        mapping = json_values.mapping(value, where)
        if name not in mapping:
            raise DataError(
                f"{where}: found no key {name!r}, which typed={key.path} expects. "
                f"{suggestion(name, mapping)}"
            )
        value = mapping[name]
        where = f"{where}.{name}"
    return own_keys.hide_paths(value, expect_paths=own_keys.names_a_path(key.keys[-1]))


def _infer(key: TypedKey, found: list[object]) -> tuple[str, schema.Shape]:
    """Returns a form that other runs will share: any number is float64, any list of any length."""
    for value in found:
        shape: list[int | None] = []
        item = value
        while isinstance(item, list) and item:
            shape.append(len(item) if shape else None)
            item = item[0]
        if type(item) in _DTYPES:
            return key.dtype or _DTYPES[type(item)], tuple(shape)
    if key.dtype and not found:
        return key.dtype, ()
    raise DataError(
        f"typed={key.path}: found {found!r:.60}, expected numbers or text to take a type from. "
        f"Name a key inside it, or give the type, as in {key.path}:float32:?x3."
    )
