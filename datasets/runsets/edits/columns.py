"""One field's values in one example: its items, inside a list for each enclosing sequence.

A column stays as its reader gave it, or as a record stores it, until an edit needs its values.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from runsets import schema
from runsets.codecs import arrays, example_parsing
from runsets.codecs.arrays import Array
from runsets.codecs.checked import Checked, StoredField
from runsets.codecs.decoding import Decoder
from runsets.codecs.encoding import Encoder
from runsets.codecs.lazy_items import LazyItems
from runsets.codecs.leaves.codec import ItemCodec, stored_strings
from runsets.edits.slots import Slot, Slots
from runsets.views.projection import feature_of

Column: TypeAlias = Any
Columns: TypeAlias = Mapping[str, Column]


def of_record(record: bytes, slots: Slots) -> Columns:
    """Returns a serialized example's fields, undecoded."""
    columns = {path: StoredField({}) for path in slots}
    view = memoryview(record)
    for key, (start, stop) in example_parsing.scan(record).items():
        path = key
        while path and path not in columns:  # A field may be stored under several longer keys.
            path = path.rpartition("/")[0]
        if path:
            columns[path].parts[key.removeprefix(path)] = view[start:stop]
    return columns


def items(slot: Slot, column: Column) -> Column:
    """Returns a column whose items can be counted and taken one by one. They may be `Checked`."""
    if not isinstance(column, StoredField):
        return column
    if not isinstance(slot.codec, ItemCodec) or column.parts.keys() != {""}:
        return _decoded_as_stored(slot, column)
    feature = bytes(column.parts[""])
    blobs = stored_strings(example_parsing.values(feature, (0, len(feature))))
    if slot.axes:
        return [Checked(blob) for blob in blobs]
    return Checked(blobs[0]) if len(blobs) == 1 else _decoded_as_stored(slot, column)


def stored_bytes(slot: Slot, item: object) -> bytes | None:
    """Returns an item's file or encoded array, if that is how it was given."""
    if isinstance(item, Checked):
        return item.data
    if isinstance(item, bytes) and isinstance(slot.codec, ItemCodec):
        return slot.codec.encode_item(item)  # This checks it.
    return None


def as_array(slot: Slot, item: object) -> Array:
    """Returns one item's values."""
    data = stored_bytes(slot, item)
    if data is not None and isinstance(slot.codec, ItemCodec):
        array = slot.codec.decode_item(data, slot.leaf.shape, None)
        arrays.check_shape(array.shape, slot.leaf.shape)
        return array
    if isinstance(slot.leaf, schema.Label):  # It may be given by name.
        return np.asarray(slot.codec.encode([item])[""]).reshape(())
    return arrays.as_declared(item, slot.leaf)


def each(column: Column, depth: int, change: Callable[[Any], object]) -> Column:
    """Returns a column with each item changed, which happens when the item is taken."""
    if depth == 0:
        return change(column)
    if depth == 1:
        return LazyItems(len(column), lambda: map(change, column))
    return [each(row, depth - 1, change) for row in column]


def each_array(slot: Slot, column: Column, change: Callable[[Array], Array]) -> Column:
    """Returns a column with its values changed. `change` may be given many items at once."""
    column = items(slot, column)
    if isinstance(column, np.ndarray) and column.dtype.name == slot.leaf.dtype:
        return change(column)
    return each(column, len(slot.axes), lambda item: change(as_array(slot, item)))


def repeated(value: object, like: Column, depth: int) -> Column:
    """Returns a value once for each item in the first `depth` sequences of another column."""
    if depth == 0:
        return value
    if depth > 1:
        return [repeated(value, row, depth - 1) for row in like]
    if isinstance(value, np.ndarray | np.generic):
        return np.broadcast_to(value, (len(like), *value.shape))
    return [value] * len(like)


def decoded(slot: Slot, column: Column) -> Any:
    """Returns a column as a view would give it."""
    is_sequence = len(slot.axes) == 1 and isinstance(column, LazyItems | np.ndarray)
    if not slot.codec.compressed or not is_sequence or not len(column):
        return _decoded_as_stored(slot, column)
    # Frames need not be compressed only to be decoded again.
    frames = [as_array(slot, item) for item in column]
    if len({frame.shape for frame in frames}) > 1:
        return [frame.copy() for frame in frames]
    return np.stack(frames)


def _decoded_as_stored(slot: Slot, column: Column) -> Any:
    encoder, decoder = _coders(slot.path, slot.field, slot.field.storage())
    return decoder(encoder.of_columns({slot.path: column}))[slot.path]


@functools.lru_cache(1024)
def _coders(path: str, field: schema.Field, storage: str) -> tuple[Encoder, Decoder]:
    """`storage` tells apart fields that are equal but for their stored JSON."""
    features = {path: feature_of(field)}
    return Encoder(features), Decoder(features)
