"""`--cast`: numbers in another dtype. It may round, but no value may leave the dtype's range."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from runsets import schema
from runsets.codecs.arrays import Array
from runsets.edits import columns
from runsets.edits.slots import Slot
from runsets.edits.stream import Rewrite, Stream
from runsets.errors import DataError


@dataclasses.dataclass(frozen=True)
class Cast:
    """A picture is cast only if a path names it in full."""

    dtypes: Mapping[str, str]

    def apply(self, stream: Stream) -> Stream:
        stream, chosen = stream.choose("--cast", self.dtypes, self._fits, "numbers")
        return stream.rewritten(
            {path: rewrite(stream.slots[path], dtype) for path, dtype in chosen.items()}
        )

    def _fits(self, slot: Slot) -> bool:
        if slot.leaf.dtype == "string":
            return False
        return isinstance(slot.leaf, schema.Tensor) or slot.path in self.dtypes


def rewrite(slot: Slot, dtype: str) -> Rewrite:
    """Returns the change that casts a field.

    The encoding follows from the dtype and shape alone, so that fields which are cast to one
    dtype agree, whether or not they had it already.
    """
    if dtype == slot.leaf.dtype and not isinstance(slot.leaf, schema.Tensor):
        return slot, lambda column: column
    new = slot.holding(schema.Tensor(slot.leaf.shape, dtype, _encoding(slot)))
    if new.leaf == slot.leaf:
        return slot, lambda column: column
    change = functools.partial(cast, dtype=dtype)
    return new, lambda column: columns.each_array(slot, column, change)


def cast(array: Array, dtype: str) -> Array:
    """Returns the nearest values of a dtype, or raises for one that is out of its range."""
    target = np.dtype(dtype)
    if array.dtype == target:
        return array
    if target.kind == "f":
        with np.errstate(over="ignore"):
            result = array.astype(target)
        outside = np.isinf(result) & np.isfinite(array)
        _refuse(array, outside, dtype)
        return result
    low, high = (0, 1) if target.kind == "b" else (np.iinfo(target).min, np.iinfo(target).max)
    if array.dtype.kind == "f":
        whole = np.rint(array.astype(np.float64))
        # One above the highest is a power of two, which a float holds exactly. NaN fails both.
        _refuse(array, ~((whole >= float(low)) & (whole < float(high + 1))), dtype)
        return np.asarray(whole).astype(target)
    if array.size:
        for extreme in (int(array.min()), int(array.max())):
            if not low <= extreme <= high:
                raise _out_of_range(extreme, dtype)
    return array.astype(target)


def _encoding(slot: Slot) -> schema.Encoding:
    if slot.codec.compressed:
        return "zlib"
    # Trainers read a nested dataset's members as they are stored.
    return "none" if slot.in_dataset or not slot.leaf.shape else "bytes"


def _refuse(array: Array, outside: Array, dtype: str) -> None:
    if outside.any():
        raise _out_of_range(array[outside].flat[0], dtype)


def _out_of_range(value: object, dtype: str) -> DataError:
    return DataError(f"found {value}, which is out of the range of {dtype}")
