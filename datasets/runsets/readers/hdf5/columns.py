"""Datasets and attributes as arrays of plain dtypes, which are read in slabs when large."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import h5py
import numpy as np
from numpy.typing import NDArray

from runsets import digests, limits, schema
from runsets.errors import DataError

Array: TypeAlias = NDArray[Any]

SLAB_BYTES = 2**24
_PLAIN = frozenset(map(np.dtype, schema.DTYPES - {"string"}))


@dataclasses.dataclass(slots=True)
class Column:
    """An array whose first axis can be read in parts.

    Attributes:
      fetch: Returns the rows from a start to a stop; for a scalar, the whole of it.
      chunk: The rows that the file stores together.
      array: All of it, if that is in memory.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fetch: Callable[[int, int], Array]
    chunk: int = 1
    array: Array | None = None

    @classmethod
    def of(cls, array: Array) -> "Column":
        """Returns the column of an array in memory."""
        return cls(
            array.shape, array.dtype, lambda a, b: array[a:b] if array.ndim else array, 1, array
        )

    @property
    def length(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def ragged_dtype(self) -> np.dtype[Any] | None:
        """The dtype of the arrays that are this one's elements, if they are arrays."""
        inner = h5py.check_vlen_dtype(self.dtype) if self.dtype.metadata else None
        return None if inner is None or inner is str or inner is bytes else np.dtype(inner)

    def read(self, start: int, stop: int) -> Array:
        """Returns some rows, as one array."""
        if self.array is None:
            remedy = "Cut the run into shorter examples with `--option clip=N`."
            size = (stop - start) * self.row_bytes
            limits.check("bytes in one array", size, limits.RECORD_BYTES, remedy=remedy)
        return self.fetch(start, stop)

    def slabs(self, start: int, stop: int) -> Iterator[Array]:
        """Yields some rows, in arrays of bounded size."""
        step = max(1, SLAB_BYTES // max(1, self.row_bytes * self.chunk)) * self.chunk
        for at in range(start, stop, step):
            yield self.read(at, min(at + step, stop))

    def digest(self) -> str:
        """Returns a digest of the type and the values, however the file stores them."""
        digest = digests.hasher(repr((self.shape, self.dtype.str, self.ragged_dtype)).encode())
        for slab in self.slabs(0, self.length) if self.array is None else [self.array]:
            if not slab.dtype.hasobject:
                digest.update(np.ascontiguousarray(slab).data if slab.size else b"")
                continue
            for item in slab.flat:
                data = bytes(item) if isinstance(item, bytes) else item.tobytes()
                digest.update(len(data).to_bytes(8) + data)
        return digest.hexdigest()

    def map(self, change: Callable[[Array], Array]) -> "Column":
        """Returns the column that a row-by-row function makes of this one."""
        if not self.shape:
            return Column.of(np.asarray(change(self.fetch(0, 1))))
        empty = change(np.empty((0, *self.shape[1:]), self.dtype))
        shape = (self.length, *empty.shape[1:])
        return Column(shape, empty.dtype, lambda a, b: change(self.fetch(a, b)), self.chunk)


def plain(path: str, column: Column) -> Iterator[tuple[str, Column]]:
    """Yields a column in dtypes that TFDS has: a table's fields, a complex number's parts."""
    dtype = column.dtype
    if dtype in _PLAIN:
        yield path, column
    elif dtype.names:
        for name in dtype.names:
            yield from plain(f"{path}/{name}", column.map(_field(name)))
    elif dtype.kind == "c":
        yield from plain(f"{path}/real", column.map(np.real))
        yield from plain(f"{path}/imag", column.map(np.imag))
    elif dtype.kind in "SV":
        yield path, column.map(lambda array: array.astype(object))
    elif fault := _unstorable(column):
        raise DataError(f"found {fault}, which TFDS cannot store. Use `--option drop={path}`.")
    elif not dtype.isnative:
        yield path, column.map(lambda array: array.astype(dtype.newbyteorder("=")))
    else:
        yield path, column


def _field(name: str) -> Callable[[Array], Array]:
    return lambda table: table[name]


def _unstorable(column: Column) -> str | None:
    inner = column.ragged_dtype
    if inner is not None:
        storable = len(column.shape) == 1 and inner.name in schema.DTYPES
        return None if storable else f"lists of {inner} in an array of shape {column.shape}"
    if column.dtype != object:
        return None if column.dtype.name in schema.DTYPES else column.dtype.name
    values = () if column.shape else column.fetch(0, 1).flat
    references = h5py.check_ref_dtype(column.dtype) or any(type(x) is not bytes for x in values)
    return "references to other objects" if references else None
