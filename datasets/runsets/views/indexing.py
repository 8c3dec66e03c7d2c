"""Indices: checking them, and applying them to the axes of values and of features.

Each axis is indexed on its own, as in h5py, so arrays and ragged lists behave alike.
"""

import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from runsets import schema
from runsets.codecs.arrays import numpy_dtype
from runsets.codecs.leaves.registry import codec_for
from runsets.views.selections import Positions

# A tuple lists positions, or is a mask if it holds bools.
Axis: TypeAlias = int | slice | tuple[int, ...]
Axes: TypeAlias = tuple[Axis | EllipsisType, ...]


def parse(index: Any) -> tuple[str | None, int | slice | np.ndarray[Any, Any], Axes]:
    """Returns what an index into a view asks for: a field's path, examples, and further axes."""
    if type(index) is int:
        return None, index, ()
    parts = index if isinstance(index, tuple) else (index,)
    names = [part for part in parts if isinstance(part, str)]
    first, *rest = [part for part in parts if not isinstance(part, str)] or [slice(None)]
    if first is Ellipsis:
        first, rest = slice(None), [Ellipsis, *rest] if rest else []
    found = [each if each is Ellipsis else checked(each) for each in rest]
    if sum(i is Ellipsis for i in found) > 1 or sum(isinstance(i, np.ndarray) for i in found) > 1:
        raise IndexError("A value's axes can take one `...` and one list of indices at most.")
    axes = tuple(tuple(i.tolist()) if isinstance(i, np.ndarray) else i for i in found)
    return "/".join(names) if names else None, checked(first), axes


def checked(index: Any) -> int | slice | np.ndarray[Any, Any]:
    """Returns an index of one axis as an int, a slice of ints, or an array of ints or bools."""
    try:
        if isinstance(index, slice):
            bounds = (index.start, index.stop, index.step)
            index.indices(0)
            return slice(*(None if bound is None else operator.index(bound) for bound in bounds))
        if type(index) is int:
            return index
        array = np.asarray(index)
    except (TypeError, ValueError) as error:
        raise _unusable(index) from error
    if array.shape == (0,):
        return array if array.dtype == bool else np.empty(0, np.int64)
    if array.ndim > 1 or array.dtype.kind not in ("biu" if array.ndim else "iu"):
        raise _unusable(index)
    return array if array.ndim else int(array)


def expanded(indices: Axes, field: schema.Field) -> tuple[Axis, ...]:
    """Returns the indices for one field, without `...`."""
    given = tuple(index for index in indices if index is not Ellipsis)
    if len(given) > len(field.shape):
        raise IndexError(
            f"{field.path} is {field.describe()}, which has too few axes for this index. "
            "To index some fields only, select them first."
        )
    if len(given) == len(indices):
        return given
    at = indices.index(Ellipsis)
    return (*given[:at], *[slice(None)] * (len(field.shape) - len(given)), *given[at:])


def position(index: int, length: int, what: str) -> int:
    if not -length <= index < length:
        raise IndexError(f"Index {index} is out of range for {what}, of length {length}.")
    return index % length


def positions(index: Any, length: int, what: str) -> Positions:
    """Returns what a checked slice, list or mask picks from an axis of this length."""
    if isinstance(index, slice):
        return np.arange(*index.indices(length))
    array = np.asarray(index)
    if array.dtype == bool:
        if len(array) != length:
            raise IndexError(f"The mask has length {len(array)}; {what} has length {length}.")
        return np.flatnonzero(array)
    for extreme in (array.min(), array.max()) if len(array) else ():
        position(int(extreme), length, what)
    return array.astype(np.int64) % max(length, 1)


def cut_value(value: Any, indices: Sequence[Axis], field: schema.Field) -> Any:
    """Returns a part of a field's value, which is an array or a ragged list."""
    what = f"an axis of {field.path}"
    if not indices:
        return value
    # A sequence without rows is an array, but its zeros are no lengths to hold an index against.
    if isinstance(value, list) or (field.lengths and not len(value)):
        first, rest, inner = indices[0], indices[1:], cut_field(field, [0], check=False)
        if isinstance(first, int):
            return cut_value(value[position(first, len(value), what)], rest, inner)
        rows = [cut_value(value[i], rest, inner) for i in positions(first, len(value), what)]
        return _joined(rows, cut_field(field, indices, check=False))
    axis = 0
    for index in indices:
        part: Any = index
        if isinstance(index, int):
            part = position(index, value.shape[axis], what)
        elif isinstance(index, tuple):
            part = positions(index, value.shape[axis], what)
        value = value[(*[slice(None)] * axis, part)]
        axis += not isinstance(index, int)
    # PyTorch refuses arrays that run backwards, and a small part should not keep the whole alive.
    whole = all(index == slice(None) for index in indices)
    return value.copy() if isinstance(value, np.ndarray) and not whole else value


def cut_field(field: schema.Field, indices: Sequence[Axis], *, check: bool = True) -> schema.Field:
    """Returns the field that describes such a part."""
    depth, what = len(field.lengths), f"an axis of {field.path}"
    sizes: list[tuple[int, int | None]] = []
    for axis, size in enumerate(field.shape):
        index = indices[axis] if axis < len(indices) else slice(None)
        if isinstance(index, int):
            if check and size is not None:
                position(index, size, what)
        elif size is not None:
            sizes.append((axis, len(positions(index, size, what))))
        else:
            listed = isinstance(index, tuple) and not any(isinstance(i, bool) for i in index)
            sizes.append((axis, len(index) if listed and isinstance(index, tuple) else None))
    leaf, shape = field.leaf, tuple(size for axis, size in sizes if axis >= depth)
    if shape != leaf.shape:
        leaf = codec_for(leaf).cut(shape)
    return schema.Field(field.keys, leaf, tuple(size for axis, size in sizes if axis < depth))


def _joined(rows: list[Any], field: schema.Field) -> Any:
    """Returns rows in the form that the decoder gives such a field."""
    dtype = numpy_dtype(field.leaf)
    if not rows:
        return np.empty([0, *(size or 0 for size in field.shape[1:])], dtype)
    if len(field.lengths) > 1 or len({np.shape(row) for row in rows}) > 1:
        return rows
    return np.array(rows, dtype)


def _unusable(index: Any) -> IndexError:
    return IndexError(
        f"Found the index {index!r:.60}; expected an integer, a slice, a list of integers "
        "or a mask."
    )
