"""A view as a `tf.data.Dataset`."""

import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from runsets import schema
from runsets.codecs import decoding
from runsets.codecs.arrays import numpy_dtype
from runsets.errors import DataError


def dataset(view: Any, features: Any, indices: Any) -> Any:
    """Returns `view[i]` for each of `indices`, as tensors."""
    fields = list(schema.fields(features).values())
    types = [
        dtype
        for field in fields
        for dtype in (tf.as_dtype(field.leaf.dtype), *[tf.int64] * (len(field.lengths) - 1))
    ]

    def read(index: Any) -> list[Any]:
        example = view[int(index)]
        values = (functools.reduce(operator.getitem, field.keys, example) for field in fields)
        return [array for pair in zip(fields, values, strict=True) for array in _flat(*pair)]

    def load(index: Any) -> Any:
        flat = iter(tf.numpy_function(read, [index], types, stateful=False))
        tensors = [(field.keys, _tensor(field, flat)) for field in fields]
        return _with_datasets(features, decoding.nest(tensors) if fields[0].keys else tensors[0][1])

    if indices is None:
        indices = tf.data.Dataset.range(len(view))
    elif not isinstance(indices, tf.data.Dataset):
        indices = tf.data.Dataset.from_tensor_slices(np.asarray(indices, np.int64))
    return indices.map(load, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)


def _flat(field: schema.Field, value: Any) -> list[Any]:
    """Returns a value's leaves as one array, then the row lengths of each ragged level."""
    counts = []
    for _ in field.lengths[1:]:
        counts.append(np.array([len(row) for row in value], np.int64))
        value = [item for row in value for item in row]
    dtype = numpy_dtype(field.leaf)
    if isinstance(value, list) and not value:
        value = np.empty([0, *(size or 0 for size in field.leaf.shape)], dtype)
    elif isinstance(value, list) and len({np.shape(item) for item in value}) > 1:
        raise DataError(
            f"{field.path}: its items differ in shape, which a tensor cannot hold. "
            "Leave the field out with `select`."
        )
    return [np.asarray(value, dtype), *counts]


def _tensor(field: schema.Field, flat: Iterator[Any]) -> Any:
    if len(field.lengths) < 2:
        return tf.ensure_shape(next(flat), field.shape)
    values = tf.ensure_shape(next(flat), (None, *field.leaf.shape))
    counts = [tf.ensure_shape(next(flat), [None]) for _ in field.lengths[1:]]
    return tf.RaggedTensor.from_nested_row_lengths(values, counts, validate=False)


def _with_datasets(feature: schema.Feature, value: Any) -> Any:
    if isinstance(feature, Mapping):
        return {key: _with_datasets(feature[key], child) for key, child in value.items()}
    if isinstance(feature, schema.Sequence) and feature.dataset:
        return tf.data.Dataset.from_tensor_slices(value)
    return value
