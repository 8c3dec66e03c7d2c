"""The feature that stores a column, and the column's values in the form that it takes."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from runsets import schema
from runsets.codecs.checked import Checked
from runsets.codecs.lazy_items import LazyItems
from runsets.readers.episodes.columns import Column

Rows: TypeAlias = np.ndarray | list[Checked] | LazyItems


@dataclasses.dataclass(slots=True)
class Field:
    """A column as a feature.

    Attributes:
      feature: The feature of any number of rows.
      row_feature: The feature of one row. A scalar is its own one row.
      rows: Returns the rows from a start to a stop.
      join: Turns rows into a value of `feature`, where they are not one already.
    """

    length: int
    feature: schema.Feature
    row_feature: schema.Feature
    rows: Callable[[int, int], Rows]
    join: Callable[[Rows], object] | None = None

    @property
    def is_single(self) -> bool:
        """Whether it is one value, such as a scalar, and has no rows."""
        return self.feature is self.row_feature

    def value(self, start: int, stop: int) -> object:
        """Returns some rows as a value of `feature`."""
        rows = self.rows(start, stop)
        return rows if self.join is None else self.join(rows)

    def whole_value(self) -> object:
        """Returns all the rows as a value of `feature`."""
        return self.value(0, self.length)


def of_array(column: Column, *, vary: bool = False) -> Field:
    """Returns the field that stores numbers or text as they are.

    The first axis may differ between examples; with `vary`, all may.
    """
    if not column.shape:
        _, scalar = _features((), column.dtype)
        return Field(1, scalar, scalar, column.read)
    ragged_dtype = column.ragged_dtype
    if ragged_dtype is not None:
        return _of_lists(column, schema.dtype_name(ragged_dtype))
    row_shape: schema.Shape = column.shape[1:]
    if vary:
        row_shape = tuple(None for _ in row_shape)
    feature, row_feature = _features(row_shape, column.dtype)
    return Field(column.length, feature, row_feature, column.read)


def of_text(text: str) -> Field:
    """Returns the field of one string."""
    return of_array(Column.of(np.array(text.encode(), object)))


@functools.lru_cache(1024)
def _features(row_shape: schema.Shape, stored: np.dtype) -> tuple[schema.Feature, schema.Feature]:
    """Returns the feature of any number of rows, and that of one."""
    dtype = schema.dtype_name(stored)
    if row_shape:
        return _tensor((None, *row_shape), dtype), _tensor(row_shape, dtype)
    if dtype == "string":
        return schema.Sequence(schema.Text()), schema.Text()
    return _tensor((None,), dtype), schema.Tensor((), dtype)


def _tensor(shape: schema.Shape, dtype: str) -> schema.Tensor:
    # Here the shape is stored, and TFDS's NumPy reader loses it beside a value of no bytes.
    shape_is_stored = None in shape and shape.count(None) + shape.count(0) > 1
    return schema.Tensor(shape, dtype, "zlib" if shape_is_stored else "bytes")


def of_uneven(rows: Sequence[np.ndarray], tail: tuple[int, ...], dtype: str) -> Field:
    """Returns the field of arrays that differ in length. `tail` is the rest of their shape."""
    array = np.empty(len(rows), object)
    for number, row in enumerate(rows):
        array[number] = row
    return _of_lists(Column.of(array), dtype, tail)


def _of_lists(column: Column, dtype: str, tail: tuple[int, ...] = ()) -> Field:
    # TFDS has no sequence of uneven tensors that both of its readers decode.
    def join(rows: Rows) -> dict[str, np.ndarray]:
        assert isinstance(rows, np.ndarray)
        values = np.concatenate([np.empty((0, *tail), dtype), *rows])
        lengths = np.array([len(row) for row in rows], np.int64)
        return {"values": values, "lengths": lengths}

    flat = _tensor((None, *tail), dtype)
    feature = {"values": flat, "lengths": schema.Tensor((None,), "int64")}
    return Field(column.length, feature, flat, column.read, join)
