"""Decoding one field: its codec gives the items, and this puts them into their sequences."""

import abc
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from runsets import limits, schema
from runsets.codecs import arrays, tf_example
from runsets.codecs.arrays import Array
from runsets.codecs.leaves.codec import (
    SHAPE_SUFFIX,
    VALUE_SUFFIX,
    Codec,
    ItemCodec,
    ListCodec,
    WrongStoredType,
    stored_strings,
)
from runsets.codecs.leaves.registry import codec_for
from runsets.codecs.records import Record
from runsets.errors import DataError

Tasks: TypeAlias = list[Callable[[], None]]
_Stored: TypeAlias = Mapping[str, tf_example.Values]
# One array if the items have one shape, else a list of arrays, or of rows of them.
_Items: TypeAlias = Array | list[Any]

# Handing a smaller item to a thread costs more than decoding it.
_THREADED_BYTES = 2**14
# More than this is reserved only if the stored bytes could fill it.
_TRUSTED_BYTES = 2**20


def decoder_for(field: schema.Field) -> "FieldDecoder":
    codec = codec_for(field.leaf)
    if isinstance(codec, ItemCodec):
        return _ItemDecoder(field, codec)
    return _ListDecoder(field, codec)


class FieldDecoder(abc.ABC):
    """Decodes one field. `start` gives its items laid flat, and `finish` their nesting.

    Attributes:
      key: Of its values in the tf.Example.
    """

    def __init__(self, field: schema.Field, codec: Codec) -> None:
        self.field = field
        self.optional = field.optional
        self._dtype = codec.dtype
        self._fixed_shape = None not in field.leaf.shape
        base = field.path + VALUE_SUFFIX if codec.stores_shapes else field.path
        flat_suffix = "/ragged_flat_values" if len(field.lengths) > 1 else ""
        self.key = base + flat_suffix
        self._row_keys = [f"{base}/ragged_row_lengths_{i}" for i in range(len(field.lengths) - 1)]
        self._shape_key = None
        if codec.stores_shapes:
            self._shape_key = field.path + SHAPE_SUFFIX + flat_suffix

    def wanted(self, frames: Sequence[int] | None) -> dict[str, Sequence[int] | None]:
        """Returns what to read of a record for these items of the sequence, or for all."""
        keys = {self.key: frames}
        for key in self._row_keys:
            keys[key] = None
        if self._shape_key is not None:
            keys[self._shape_key] = self._shape_positions(frames)
        return keys

    def length(self, record: Record) -> int | None:
        """Returns the sequence's length if its items can be read one by one, else None."""
        return None

    def start(self, stored: _Stored, tasks: Tasks) -> _Items:
        """Returns the items along one axis. Large ones are filled in once `tasks` have run."""
        if self.key not in stored:
            return self._default()
        try:
            return self._items(stored, tasks)
        except WrongStoredType as error:
            raise self._fault(str(error)) from None

    def finish(self, flat: _Items, stored: _Stored, *, whole: bool) -> Any:
        """Returns the field's value. Unless `whole`, only some items of a sequence were read."""
        lengths = self.field.lengths
        if not lengths:
            self._check_count(len(flat), 1)
            return flat[0]
        if not self._row_keys:
            self._check_count(len(flat), lengths[0] if whole else None)
            return self._stacked(flat)
        for level, key in enumerate(reversed(self._row_keys)):
            counts = np.asarray(stored.get(key, ()), np.int64).tolist()
            if min(counts, default=0) < 0 or sum(counts) != len(flat):
                raise DataError(
                    f"{self.field.path}: found rows of {sum(counts)} items, expected {len(flat)}"
                )
            edges = itertools.pairwise([0, *itertools.accumulate(counts)])
            flat = [self._row(flat[start:end], level) for start, end in edges]
        self._check_count(len(flat), lengths[0])
        return self._row(flat, len(self._row_keys))

    @abc.abstractmethod
    def _items(self, stored: _Stored, tasks: Tasks) -> _Items:
        """Does the work of `start` for a field that the record has."""

    def _shape_positions(self, frames: Sequence[int] | None) -> list[int] | None:
        if frames is None:
            return None
        rank = len(self.field.leaf.shape)
        return [frame * rank + axis for frame in frames for axis in range(rank)]

    def _row(self, items: _Items, level: int) -> _Items:
        """Returns a sequence whose items lie `level` sequences above the leaves."""
        if level == 0:
            return self._stacked(items)
        if len(items) == 0:
            return self._empty(self.field.shape[len(self._row_keys) - level :])
        return items

    def _stacked(self, items: _Items) -> _Items:
        if isinstance(items, np.ndarray):
            return items
        if not items:
            return self._empty((0, *self.field.leaf.shape))
        shapes = {item.shape for item in items}
        return np.stack(items) if len(shapes) == 1 else items

    def _empty(self, shape: schema.Shape) -> Array:
        inner_shape = [size or 0 for size in shape[1:]]
        return np.empty((0, *inner_shape), self._dtype)

    def _default(self) -> Array:
        """Returns what TensorFlow puts in place of an optional value that is absent."""
        shape = self.field.shape
        if None in shape:
            value = self._empty(shape)
        else:
            value = np.full(_known(shape), _lowest(self._dtype), self._dtype)
        return value if self.field.lengths else value[None]

    def _reshaped(self, array: Array, shape: schema.Shape) -> Array:
        try:
            return arrays.reshape(array, shape)
        except ValueError as error:
            raise self._fault(f"{array.size} values") from error

    def _check_count(self, found: int, expected: int | None) -> None:
        if expected not in (None, found):
            raise self._fault(f"{found} items")

    def _fault(self, found: str) -> DataError:
        return DataError(f"{self.field.path}: found {found}, expected {self.field.describe()}")


class _ListDecoder(FieldDecoder):
    """A field whose items are stored together."""

    def __init__(self, field: schema.Field, codec: ListCodec) -> None:
        super().__init__(field, codec)
        self._codec = codec
        self._any_count = (None, *field.leaf.shape)
        self._declared_count = (_declared_item_count(field), *field.leaf.shape)

    def _items(self, stored: _Stored, tasks: Tasks) -> Array:
        array = self._codec.decode(stored[self.key])
        if self._fixed_shape and array.size:
            # `finish` has the clearer message for a wrong count.
            return self._reshaped(array, self._any_count)
        return self._reshaped(array, self._declared_count)


class _ItemDecoder(FieldDecoder):
    """A field whose items are stored one by one."""

    def __init__(self, field: schema.Field, codec: ItemCodec) -> None:
        super().__init__(field, codec)
        self._codec = codec
        self._item_bytes = 0  # Not known before decoding, unless the shape is fixed.
        if self._fixed_shape:
            self._item_bytes = math.prod(_known(field.leaf.shape)) * codec.dtype.itemsize

    def length(self, record: Record) -> int | None:
        if len(self.field.lengths) != 1 or self.optional:
            return None
        return self.field.lengths[0] or record.count(self.key)

    def _items(self, stored: _Stored, tasks: Tasks) -> _Items:
        blobs = stored_strings(stored[self.key])
        shapes = self._shapes(stored, len(blobs))
        item_bytes = self._item_bytes
        if item_bytes * len(blobs) > _TRUSTED_BYTES:
            self._check_room(blobs, item_bytes * len(blobs))
        items: _Items = [None] * len(blobs)
        if self._fixed_shape:
            items = np.empty((len(blobs), *_known(self.field.leaf.shape)), self._dtype)
        compressed = self._codec.compressed
        for number, (blob, item_shape) in enumerate(zip(blobs, shapes, strict=True)):
            if compressed and max(item_bytes, len(blob)) >= _THREADED_BYTES:
                tasks.append(functools.partial(self._fill, items, number, blob, item_shape))
            else:
                self._fill(items, number, blob, item_shape)
        return items

    def _shapes(self, stored: _Stored, count: int) -> list[schema.Shape]:
        declared = self.field.leaf.shape
        if self._shape_key is None:
            return [declared] * count
        sizes = np.asarray(stored[self._shape_key], np.int64)
        shapes: list[schema.Shape] = self._reshaped(sizes, (count, len(declared))).tolist()
        return shapes

    def _fill(self, items: _Items, number: int, blob: bytes, shape: schema.Shape) -> None:
        place = items[number]
        try:
            array = self._codec.decode_item(blob, shape, place)
            if array is place:
                return
            if array.shape != self.field.leaf.shape:
                arrays.check_shape(array.shape, self.field.leaf.shape)
        except DataError as error:
            raise DataError(f"{self.field.path}: {error}") from error
        if place is None and not array.flags.writeable:
            array = array.copy()
        items[number] = array

    def _check_room(self, blobs: Sequence[bytes], size: int) -> None:
        limits.check(f"{self.field.path}: bytes", size, 4 * limits.ARRAY_BYTES)
        stored_bytes = sum(map(len, blobs))
        if size > self._codec.best_ratio * stored_bytes:
            raise self._fault(f"{stored_bytes:,} stored bytes")


def _declared_item_count(field: schema.Field) -> int | None:
    if not field.lengths:
        return 1
    return field.lengths[0] if len(field.lengths) == 1 else None


def _known(shape: schema.Shape) -> tuple[int, ...]:
    """Returns a shape that has no unknown axis, typed as such."""
    return cast("tuple[int, ...]", shape)


def _lowest(dtype: np.dtype[Any]) -> object:
    if dtype.kind == "f":
        return np.finfo(dtype).min
    if dtype.kind in "iu":
        return np.iinfo(dtype).min
    return "" if dtype.hasobject else False
