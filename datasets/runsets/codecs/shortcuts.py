"""Encoding the commonest values in a few steps: those that already have their field's type.

A shortcut gives None for any other value, which `encoding` then converts or refuses.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from runsets import schema
from runsets.codecs import tf_example

Shortcut: TypeAlias = Callable[[Any], list[bytes] | tf_example.Packed | None]

# For a larger array, the size limits matter and the steps saved do not.
_MOST_BYTES = 2**20


def of(field: schema.Field) -> Shortcut:
    """Returns a field's shortcut."""
    leaf = field.leaf
    if field.lengths:
        return _none
    if isinstance(leaf, schema.Text):
        return _text
    if not isinstance(leaf, schema.Tensor) or leaf.dtype == "string" or None in leaf.shape[1:]:
        return _none
    dtype = np.dtype(leaf.dtype)
    if leaf.encoding == "bytes":
        return functools.partial(_array, dtype, leaf.shape, lambda data: [data])
    if leaf.encoding == "none" and dtype == "<f4":
        return functools.partial(_array, dtype, leaf.shape, tf_example.floats)
    if leaf.encoding == "none" and dtype.kind in "biu" and not leaf.shape:
        return functools.partial(_integer, dtype.type)
    return _none


def _none(value: Any) -> None:
    return None


def _text(value: Any) -> list[bytes] | None:
    return [value.encode()] if type(value) is str and value.isascii() else None


def _array(dtype: np.dtype[Any], shape: schema.Shape, wrap: Shortcut, value: Any) -> Any:
    if (type(value) is not np.ndarray and type(value) is not dtype.type) or value.dtype != dtype:
        return None
    found = value.shape
    fits = found == shape or (found and (None, *found[1:]) == shape)
    return wrap(value.tobytes()) if fits and 0 < value.nbytes <= _MOST_BYTES else None


def _integer(scalar: Any, value: Any) -> tf_example.Packed | None:
    if type(value) is scalar or (
        type(value) is int and scalar is np.int64 and -(2**63) <= value < 2**63
    ):
        return tf_example.integer(int(value))
    return None
