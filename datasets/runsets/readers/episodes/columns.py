"""Arrays with a row for each step, which are read in slabs when large."""

import dataclasses
import math
from collections.abc import Callable, Iterator

import numpy as np

from runsets import digests, limits

SLAB_BYTES = 2**24


@dataclasses.dataclass(slots=True)
class Column:
    """An array whose first axis can be read in parts.

    Attributes:
      dtype: Objects are bytes, unless the dtype's metadata names a dtype under `vlen`. Then they
        are arrays of that dtype and of any length.
      fetch: Returns the rows from a start to a stop; for a scalar, the whole of it.
      chunk_rows: The rows that the file stores together.
      array: All of it, if that is in memory.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[int, int], np.ndarray]
    chunk_rows: int = 1
    array: np.ndarray | None = None

    @classmethod
    def of(cls, array: np.ndarray) -> "Column":
        """Returns the column of an array in memory."""

        def fetch(start: int, stop: int) -> np.ndarray:
            return array[start:stop] if array.ndim else array

        return cls(array.shape, array.dtype, fetch, array=array)

    @property
    def length(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def ragged_dtype(self) -> np.dtype | None:
        """The dtype of the arrays that are this one's elements, if they are arrays."""
        metadata = self.dtype.metadata
        if not metadata:
            return None
        inner = metadata.get("vlen")
        if inner is None or inner is str or inner is bytes:
            return None
        dtype: np.dtype = np.dtype(inner)
        return dtype

    def read(self, start: int, stop: int) -> np.ndarray:
        """Returns some rows, as one array."""
        if self.array is None:
            remedy = "Cut the run into shorter examples with `--option clip=N`."
            size = (stop - start) * self.row_bytes
            limits.check("bytes in one array", size, limits.RECORD_BYTES, remedy=remedy)
        return self.fetch(start, stop)

    def read_all(self) -> np.ndarray:
        """Returns every row, as one array."""
        return self.read(0, self.length)

    def slabs(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """Yields some rows, in arrays of bounded size."""
        chunk_bytes = max(1, self.row_bytes * self.chunk_rows)
        slab_rows = max(1, SLAB_BYTES // chunk_bytes) * self.chunk_rows
        for first in range(start, stop, slab_rows):
            yield self.read(first, min(first + slab_rows, stop))

    def each_row(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """Yields some rows one by one, reading them in slabs."""
        for slab in self.slabs(start, stop):
            yield from slab

    def digest(self) -> str:
        """Returns a digest of the type and the values, however the file stores them."""
        digest = digests.hasher(repr((self.shape, self.dtype.str, self.ragged_dtype)).encode())
        slabs = self.slabs(0, self.length) if self.array is None else [self.array]
        for slab in slabs:
            if slab.dtype.hasobject:
                for item in slab.flat:
                    data = bytes(item) if isinstance(item, bytes) else item.tobytes()
                    digest.update(len(data).to_bytes(8) + data)
            elif slab.size:
                digest.update(np.ascontiguousarray(slab).data)
        return digest.hexdigest()

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Column":
        """Returns the column that a row-by-row function makes of this one."""
        if not self.shape:
            return Column.of(np.asarray(change(self.fetch(0, 1))))

        def fetch(start: int, stop: int) -> np.ndarray:
            return change(self.fetch(start, stop))

        no_rows = change(np.empty((0, *self.shape[1:]), self.dtype))
        return Column((self.length, *no_rows.shape[1:]), no_rows.dtype, fetch, self.chunk_rows)
