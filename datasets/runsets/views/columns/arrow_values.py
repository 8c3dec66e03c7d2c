"""Which fields are columns, and their values as Arrow arrays."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from runsets import schema
from runsets.codecs import notes
from runsets.codecs.arrays import Array
from runsets.codecs.block_decoding import Values

# An axis of unknown length counts as 1. A 26x26 mask or an embedding of 768 is too much for a step.
_MOST_VALUES = 2**16
_MOST_VALUES_BEHIND_FIRST_AXIS = 640


def is_small(field: schema.Field) -> bool:
    """Returns whether a field is a column. Its type alone decides, so all runs agree."""
    leaf = field.leaf
    if isinstance(leaf, schema.Image) or notes.is_binary(leaf) or notes.is_audio(leaf):
        return False
    sizes = [1 if size is None else size for size in field.shape]
    return (
        leaf.shape.count(None) < 2
        and math.prod(sizes) <= _MOST_VALUES
        and math.prod(sizes[1:]) <= _MOST_VALUES_BEHIND_FIRST_AXIS
    )


def small(fields: Mapping[str, schema.Field]) -> dict[str, schema.Field]:
    """Returns those of the fields that are columns."""
    return {name: field for name, field in fields.items() if is_small(field)}


def arrow_type(field: schema.Field) -> pa.DataType:
    """Returns a field's type, with a list for each axis. DuckDB has no float16."""
    dtype = field.leaf.dtype
    result = pa.type_for_alias("float32" if dtype == "float16" else dtype)
    for _ in field.shape:
        result = pa.list_(result)
    return result


def to_array(values: Values, kind: pa.DataType) -> pa.Array:
    """Returns the values that examples have in a field, of which `kind` is the `arrow_type`."""
    if not pa.types.is_list(kind):
        return _leaves(values, kind)
    items: Values
    if isinstance(values, np.ndarray):
        offsets = np.arange(len(values) + 1) * values.shape[1]
        items = values.reshape(int(offsets[-1]), *values.shape[2:])
    else:
        offsets = np.cumsum([0, *map(len, values)])
        inner_shapes = {row.shape[1:] if isinstance(row, np.ndarray) else None for row in values}
        if len(inner_shapes) == 1 and None not in inner_shapes:
            items = np.concatenate(values)
        else:
            items = list(itertools.chain.from_iterable(values))
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), to_array(items, kind.value_type))


def flat_values(array: pa.Array) -> Array:
    """Returns all values in a column's lists, in order."""
    while pa.types.is_list(array.type):
        array = array.flatten()
    values: Array = array.to_numpy(zero_copy_only=False)
    return values


def nested(columns: Mapping[str, pa.Array]) -> pa.RecordBatch:
    """Returns columns, given by path, with a struct for each group of fields."""
    return pa.RecordBatch.from_struct_array(
        _struct([(path.split("/"), array) for path, array in columns.items()])
    )


def _struct(columns: Sequence[tuple[list[str], pa.Array]]) -> pa.Array:
    children: dict[str, list[tuple[list[str], pa.Array]]] = {}
    for keys, array in columns:
        if not keys:
            return array
        children.setdefault(keys[0], []).append((keys[1:], array))
    return pa.StructArray.from_arrays(list(map(_struct, children.values())), names=list(children))


def _leaves(values: Values, kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        return pa.array([each if type(each) is str else _text(each) for each in values], kind)
    return pa.array(np.asarray(values, _numpy_dtype(kind)), kind)


def _numpy_dtype(kind: pa.DataType) -> str:
    """Arrow's own `to_pandas_dtype` needs pandas, which a light install lacks."""
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}"
    return str(kind) if pa.types.is_integer(kind) or pa.types.is_boolean(kind) else "object"


def _text(value: Any) -> str | None:
    """Bytes that are not UTF-8 are no text, and so are null."""
    try:
        return value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError:
        return None
