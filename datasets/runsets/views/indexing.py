"""Indices: checking them, and applying them to the axes of values and of features.

Each axis is indexed on its own, as in h5py, so arrays and ragged lists behave alike.
"""

import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs.arrays import numpy_dtype
from runsets.codecs.leaves.registry import codec_for
from runsets.views.selections import Positions

# A tuple lists positions, or is a mask if it holds bools.
Axis: TypeAlias = int | slice | tuple[int, ...]
Axes: TypeAlias = tuple[Axis | EllipsisType, ...]
# An index of one axis as `checked` returns it. The array holds ints or bools.
Checked: TypeAlias = int | slice | NDArray[Any]


def parse(index: object) -> tuple[str | None, Checked, Axes]:
    """Returns what an index into a view asks for: a field's path, examples, and further axes."""
    if type(index) is int:
        return None, index, ()
    parts = index if isinstance(index, tuple) else (index,)
    names = [part for part in parts if isinstance(part, str)]
    indices = [part for part in parts if not isinstance(part, str)]
    if not indices or (len(indices) == 1 and indices[0] is Ellipsis):
        indices = [slice(None)]
    elif indices[0] is Ellipsis:
        indices.insert(0, slice(None))  # It stands for all examples, and for axes of theirs too.
    axes = _checked_axes(indices[1:])
    path = "/".join(names) if names else None
    return path, checked(indices[0]), axes


def checked(index: object) -> Checked:
    """Returns an index of one axis as an int, a slice of ints, or an array of ints or bools."""
    try:
        if isinstance(index, slice):
            return _checked_slice(index)
        if type(index) is int:
            return index
        array = np.asarray(index)
    except (TypeError, ValueError) as error:
        raise _unusable(index) from error
    if array.shape == (0,):
        return array if array.dtype == bool else np.empty(0, np.int64)
    if array.ndim == 0 and array.dtype.kind in "iu":
        return int(array)
    if array.ndim == 1 and array.dtype.kind in "biu":
        return array
    raise _unusable(index)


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
    skipped = _whole_axes(len(field.shape) - len(given))
    return given[:at] + skipped + given[at:]


def position(index: int, length: int, what: str) -> int:
    """Returns an index counted from the start. `what` names the axis in the error."""
    if not -length <= index < length:
        raise IndexError(f"Index {index} is out of range for {what}, of length {length}.")
    return index % length


def positions(index: Checked | tuple[int, ...], length: int, what: str) -> Positions:
    """Returns what a checked slice, list or mask picks from an axis of this length."""
    if isinstance(index, slice):
        return np.arange(*index.indices(length))
    array = np.asarray(index)
    if array.dtype == bool:
        if len(array) != length:
            raise IndexError(f"The mask has length {len(array)}; {what} has length {length}.")
        return np.flatnonzero(array)
    if len(array):  # All are in range if these two are.
        position(int(array.min()), length, what)
        position(int(array.max()), length, what)
    return array.astype(np.int64) % max(length, 1)


def cut_value(value: Any, indices: Sequence[Axis], field: schema.Field) -> Any:
    """Returns a part of a field's value, which is an array or a ragged list."""
    if not indices:
        return value
    # A sequence without rows is an array, but its zeros are no lengths to hold an index against.
    if isinstance(value, list) or (field.lengths and not len(value)):
        return _cut_rows(value, indices, field)
    return _cut_array(value, indices, _axis_name(field))


def cut_field(field: schema.Field, indices: Sequence[Axis], *, check: bool = True) -> schema.Field:
    """Returns the field that describes such a part. With `check`, ints must be in range."""
    what = _axis_name(field)
    lengths: list[int | None] = []
    shape: list[int | None] = []
    for axis, size in enumerate(field.shape):
        index = indices[axis] if axis < len(indices) else slice(None)
        if isinstance(index, int):  # The axis goes.
            if check and size is not None:
                position(index, size, what)
        elif axis < len(field.lengths):
            lengths.append(_size_after(index, size, what))
        else:
            shape.append(_size_after(index, size, what))
    leaf = field.leaf
    if tuple(shape) != leaf.shape:
        leaf = codec_for(leaf).cut(tuple(shape))
    return schema.Field(field.keys, leaf, tuple(lengths))


def empty_array(shape: schema.Shape, leaf: schema.Leaf) -> NDArray[Any]:
    """Returns no rows of this shape, as an array in which unknown axes have length 0."""
    return np.empty([0, *(size or 0 for size in shape)], numpy_dtype(leaf))


def _checked_slice(index: slice) -> slice:
    index.indices(0)  # Refuses a step of 0.
    bounds = (index.start, index.stop, index.step)
    start, stop, step = (None if bound is None else operator.index(bound) for bound in bounds)
    return slice(start, stop, step)


def _checked_axes(indices: Sequence[object]) -> Axes:
    axes: list[Axis | EllipsisType] = []
    for given in indices:
        index = Ellipsis if given is Ellipsis else checked(given)
        axes.append(tuple(index.tolist()) if isinstance(index, np.ndarray) else index)
    lists = [index for index in axes if isinstance(index, tuple)]
    if len(lists) > 1 or axes.count(Ellipsis) > 1:
        raise IndexError("A value's axes can take one `...` and one list of indices at most.")
    return tuple(axes)


def _size_after(index: slice | tuple[int, ...], size: int | None, what: str) -> int | None:
    """Returns the length of an axis once it has been indexed, if that is known."""
    if size is not None:
        return len(positions(index, size, what))
    if isinstance(index, slice) or any(isinstance(item, bool) for item in index):
        return None
    return len(index)


def _cut_rows(rows: Sequence[Any], indices: Sequence[Axis], field: schema.Field) -> Any:
    what = _axis_name(field)
    row_field = cut_field(field, [0], check=False)
    first, *rest = indices
    if isinstance(first, int):
        return cut_value(rows[position(first, len(rows), what)], rest, row_field)
    chosen = positions(first, len(rows), what)
    cut = [cut_value(rows[number], rest, row_field) for number in chosen]
    return _joined(cut, cut_field(field, indices, check=False))


def _cut_array(array: Any, indices: Sequence[Axis], what: str) -> Any:
    axis = 0
    for index in indices:
        before = _whole_axes(axis)
        if isinstance(index, int):
            array = array[(*before, position(index, array.shape[axis], what))]
        elif isinstance(index, tuple):
            array = array[(*before, positions(index, array.shape[axis], what))]
            axis += 1
        else:
            array = array[(*before, index)]
            axis += 1
    # PyTorch refuses arrays that run backwards, and a small part should not keep the whole alive.
    is_whole = all(index == slice(None) for index in indices)
    return array.copy() if isinstance(array, np.ndarray) and not is_whole else array


def _whole_axes(count: int) -> tuple[slice, ...]:
    return (slice(None),) * count


def _axis_name(field: schema.Field) -> str:
    return f"an axis of {field.path}"


def _joined(rows: list[Any], field: schema.Field) -> Any:
    """Returns rows in the form that the decoder gives such a field."""
    if not rows:
        return empty_array(field.shape[1:], field.leaf)
    if len(field.lengths) > 1 or len({np.shape(row) for row in rows}) > 1:
        return rows
    return np.array(rows, numpy_dtype(field.leaf))


def _unusable(index: object) -> IndexError:
    return IndexError(
        f"Found the index {index!r:.60}; expected an integer, a slice, a list of integers "
        "or a mask."
    )
