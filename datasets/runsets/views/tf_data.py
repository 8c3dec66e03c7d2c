"""A view as a `tf.data.Dataset`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs import decoding
from runsets.codecs.arrays import numpy_dtype
from runsets.errors import DataError
from runsets.views import indexing


def dataset(view: Any, features: schema.Feature, indices: Any) -> Any:
    """Returns `view[i]` for each of `indices`, as tensors."""
    fields = list(schema.fields(features).values())
    is_column = not fields[0].keys
    dtypes = [dtype for field in fields for dtype in _flat_dtypes(field)]

    def read(index: np.int64) -> list[NDArray[Any]]:
        example = view[int(index)]
        return [array for field in fields for array in _flat(field, _value_of(field, example))]

    def load(index: Any) -> Any:
        flat = iter(tf.numpy_function(read, [index], dtypes, stateful=False))
        if is_column:
            return _with_datasets(features, _tensor(fields[0], flat))
        tensors = [(field.keys, _tensor(field, flat)) for field in fields]
        return _with_datasets(features, decoding.nest(tensors))

    if indices is None:
        indices = tf.data.Dataset.range(len(view))
    elif not isinstance(indices, tf.data.Dataset):
        indices = tf.data.Dataset.from_tensor_slices(np.asarray(indices, np.int64))
    return indices.map(load, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)


def _value_of(field: schema.Field, example: Any) -> Any:
    value = example
    for key in field.keys:
        value = value[key]
    return value


def _flat_dtypes(field: schema.Field) -> list[Any]:
    """Returns the dtypes of the arrays that `_flat` gives."""
    return [tf.as_dtype(field.leaf.dtype), *(tf.int64 for _ in field.lengths[1:])]


def _flat(field: schema.Field, value: Any) -> list[NDArray[Any]]:
    """Returns a value's leaves as one array, then the row lengths of each ragged level."""
    counts = []
    for _ in field.lengths[1:]:
        counts.append(np.array([len(row) for row in value], np.int64))
        value = [item for row in value for item in row]
    if isinstance(value, list) and not value:
        value = indexing.empty_array(field.leaf.shape, field.leaf)
    elif isinstance(value, list) and len({np.shape(item) for item in value}) > 1:
        raise DataError(
            f"{field.path}: its items differ in shape, which a tensor cannot hold. "
            "Leave the field out with `select`."
        )
    return [np.asarray(value, numpy_dtype(field.leaf)), *counts]


def _tensor(field: schema.Field, flat: Iterator[Any]) -> Any:
    """Undoes `_flat`, taking as many tensors as that gave arrays."""
    if len(field.lengths) < 2:
        return tf.ensure_shape(next(flat), field.shape)
    values = tf.ensure_shape(next(flat), (None, *field.leaf.shape))
    counts = [tf.ensure_shape(next(flat), [None]) for _ in field.lengths[1:]]
    return tf.RaggedTensor.from_nested_row_lengths(values, counts, validate=False)


def _with_datasets(feature: schema.Feature, value: Any) -> Any:
    """Makes a nested dataset of each sequence that TFDS reads as one."""
    if isinstance(feature, Mapping):
        return {key: _with_datasets(feature[key], child) for key, child in value.items()}
    if isinstance(feature, schema.Sequence) and feature.dataset:
        return tf.data.Dataset.from_tensor_slices(value)
    return value
