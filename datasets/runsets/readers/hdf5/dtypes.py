"""HDF5's types in dtypes that TFDS has: a table as its fields, a complex number as its parts."""

import operator
from collections.abc import Iterator

import h5py
import numpy as np

from runsets import schema
from runsets.errors import DataError
from runsets.readers import advice
from runsets.readers.episodes.columns import Column

_REFERENCES = "references to other objects"
_NUMBERS = frozenset(map(np.dtype, schema.DTYPES - {"string"}))


def storable(path: str, column: Column) -> Iterator[tuple[str, Column]]:
    """Yields the columns that hold all of this one's values, each with its path."""
    for inner, part in parts(path, column):
        found = fault(part)
        if found:
            raise DataError(f"{found}. Use `{advice.adding('drop', inner)}`.")
        yield inner, part


def parts(path: str, column: Column) -> Iterator[tuple[str, Column]]:
    """As `storable`, but it also yields the columns that have a `fault`."""
    dtype = column.dtype
    if dtype in _NUMBERS:
        yield path, column
    elif dtype.names:
        for name in dtype.names:
            yield from parts(f"{path}/{name}", column.map(operator.itemgetter(name)))
    elif dtype.kind == "c":
        yield from parts(f"{path}/real", column.map(np.real))
        yield from parts(f"{path}/imag", column.map(np.imag))
    elif dtype.kind in "SV":
        yield path, column.map(lambda array: array.astype(object))
    elif column.ragged_dtype == "S1":  # MATLAB's names of a struct's fields.
        yield path, column.map(_joined_letters)
    elif dtype.isnative:
        yield path, column
    else:
        yield path, column.map(lambda array: array.astype(dtype.newbyteorder("=")))


def fault(column: Column) -> str | None:
    """Returns why one of the `parts` cannot be stored, if it cannot."""
    found = None if column.dtype in _NUMBERS else _unstorable(column)
    return f"found {found}, which TFDS cannot store" if found else None


def _joined_letters(lists: np.ndarray) -> np.ndarray:
    return np.array([letters.tobytes() for letters in lists.flat], object).reshape(lists.shape)


def _unstorable(column: Column) -> str | None:
    """Returns what the column holds, if TFDS has no place for that."""
    inner = column.ragged_dtype
    if inner is not None:
        if h5py.check_ref_dtype(inner):
            return _REFERENCES
        if len(column.shape) == 1 and inner.name in schema.DTYPES:
            return None
        return f"lists of {inner} in an array of shape {column.shape}"
    if column.dtype != object:
        return None if column.dtype.name in schema.DTYPES else column.dtype.name
    return _REFERENCES if _holds_references(column) else None


def _holds_references(column: Column) -> bool:
    if h5py.check_ref_dtype(column.dtype):
        return True
    # A scalar has lost its stored type on the way, so only its value tells.
    return not column.shape and not isinstance(column.read_all().item(), bytes)
