"""A view as a `tf.data.Dataset`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs import decoding
from runsets.codecs.arrays import as_dtype, numpy_dtype
from runsets.errors import DataError
from runsets.views import indexing
from runsets.views.examples import Examples
from runsets.views.field_values import FieldValues


def dataset(examples: Examples, indices: Any) -> Any:
    """Returns the example at each of `indices`, as tensors."""
    features = examples.parts[0].projector.features
    fields = list(schema.fields(features).values())
    if indices is None:
        indices = tf.data.Dataset.range(len(examples.selection))
    elif not isinstance(indices, tf.data.Dataset):
        indices = tf.data.Dataset.from_tensor_slices(_listed(indices, len(examples.selection)))

    def arranged(*arrays: Any) -> Any:
        flat = iter(arrays)
        if not fields[0].keys:
            return _with_datasets(features, _tensor(fields[0], flat))
        tensors = [(field.keys, _tensor(field, flat)) for field in fields]
        return _with_datasets(features, decoding.nest(tensors))

    are_dense = all(None not in field.shape and len(field.lengths) < 2 for field in fields)
    load = _in_batches if are_dense and examples.examples_at_once > 1 else _one_by_one
    return load(examples, fields, indices).map(arranged)


def _listed(indices: object, length: int) -> NDArray[np.int64]:
    """Returns the indices in a list, or those that a mask picks. None is rounded."""
    array = np.asarray(indices)
    if array.dtype == bool:
        return indexing.positions(array, length, "the view")
    try:
        return as_dtype(array, "int64")
    except DataError as error:
        raise IndexError(f"indices: {error}. Give whole numbers, or a mask.") from error


def _one_by_one(examples: Examples, fields: list[schema.Field], indices: Any) -> Any:
    """Returns a dataset of each example's arrays, as `_flat` gives them."""
    dtypes = [dtype for field in fields for dtype in _flat_dtypes(field)]

    def read(index: np.int64) -> list[NDArray[Any]]:
        values = _read(examples, np.reshape(index, 1)).by_keys
        return [array for field in fields for array in _flat(field, values[field.keys][0])]

    return _mapped(indices, read, dtypes)


def _in_batches(examples: Examples, fields: list[schema.Field], indices: Any) -> Any:
    """Is `_one_by_one` with one call of Python for many examples, whose shapes must be fixed."""

    def read(batch: NDArray[np.int64]) -> list[NDArray[Any]]:
        values = _read(examples, batch).by_keys
        return [np.asarray(values[field.keys], numpy_dtype(field.leaf)) for field in fields]

    dtypes = [tf.as_dtype(field.leaf.dtype) for field in fields]
    unbatched = _mapped(indices.batch(examples.examples_at_once), read, dtypes).unbatch()
    count = indices.cardinality()
    if count == tf.data.UNKNOWN_CARDINALITY:
        return unbatched
    return unbatched.apply(tf.data.experimental.assert_cardinality(count))


def _mapped(indices: Any, read: Callable[[Any], list[NDArray[Any]]], dtypes: list[Any]) -> Any:
    def load(index: Any) -> tuple[Any, ...]:
        return tuple(tf.nest.flatten(tf.numpy_function(read, [index], dtypes, stateful=False)))

    return indices.map(load, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)


def _read(examples: Examples, indices: NDArray[np.int64]) -> FieldValues:
    return examples.read_fields(indexing.positions(indices, len(examples.selection), "the view"))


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
