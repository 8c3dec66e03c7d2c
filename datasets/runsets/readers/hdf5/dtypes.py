"""HDF5's types in dtypes that TFDS has: a table as its fields, a complex number as its parts."""

import operator
from collections.abc import Iterator

import h5py
import numpy as np

from runsets import schema
from runsets.errors import DataError
from runsets.readers import advice
from runsets.readers.episodes.columns import Column

_NUMBERS = frozenset(map(np.dtype, schema.DTYPES - {"string"}))


def storable(path: str, column: Column) -> Iterator[tuple[str, Column]]:
    """Yields the columns that hold all of this one's values, each with its path."""
    dtype = column.dtype
    if dtype in _NUMBERS:
        yield path, column
    elif dtype.names:
        for name in dtype.names:
            yield from storable(f"{path}/{name}", column.map(operator.itemgetter(name)))
    elif dtype.kind == "c":
        yield from storable(f"{path}/real", column.map(np.real))
        yield from storable(f"{path}/imag", column.map(np.imag))
    elif dtype.kind in "SV":
        yield path, column.map(lambda array: array.astype(object))
    else:
        fault = _unstorable(column)
        if fault:
            drop = advice.adding("drop", path)
            raise DataError(f"found {fault}, which TFDS cannot store. Use `{drop}`.")
        if not dtype.isnative:
            column = column.map(lambda array: array.astype(dtype.newbyteorder("=")))
        yield path, column


def _unstorable(column: Column) -> str | None:
    """Returns what the column holds, if TFDS has no place for that."""
    inner = column.ragged_dtype
    if inner is not None:
        if len(column.shape) == 1 and inner.name in schema.DTYPES:
            return None
        return f"lists of {inner} in an array of shape {column.shape}"
    if column.dtype != object:
        return None if column.dtype.name in schema.DTYPES else column.dtype.name
    return "references to other objects" if _holds_references(column) else None


def _holds_references(column: Column) -> bool:
    if h5py.check_ref_dtype(column.dtype):
        return True
    # A scalar has lost its stored type on the way, so only its value tells.
    return not column.shape and type(column.read_all().item()) is not bytes
