"""Decoding one field of many records at once."""

import dataclasses
import itertools
import math
from typing import Any, TypeAlias

import numpy as np

from runsets import schema
from runsets.codecs import example_parsing, field_decoding, tf_example, threads
from runsets.codecs.arrays import Array
from runsets.codecs.example_block import ExampleBlock, Payloads
from runsets.codecs.leaves.codec import ItemCodec, ListCodec
from runsets.codecs.leaves.registry import codec_for
from runsets.codecs.leaves.text import StringCodec

# A field's value in each example: the rows of one array, or a list.
Values: TypeAlias = Array | list[Any]


class BlockDecoder:
    """Decodes a field that each record stores as packed numbers or as one string.

    It gives what `field_decoding` gives for each record. Where it cannot, it gives None, and
    leaves both the values and any error's message to that module.
    """

    def __init__(self, field: schema.Field) -> None:
        self._field = field
        self._codec = codec_for(field.leaf)
        self._known_shape = tuple(size for size in field.shape if size is not None)
        self._row_values = math.prod(self._known_shape)
        self._is_fixed = len(self._known_shape) == len(field.shape)
        self._as_sequence = field_decoding.decoder_for(dataclasses.replace(field, lengths=(None,)))

    @property
    def applies(self) -> bool:
        """Whether the field is stored in such a way."""
        field = self._field
        if self._codec.stores_shapes or len(field.lengths) > 1 or not self._row_values:
            return False
        if isinstance(self._codec, StringCodec):
            return field.shape == ()
        if isinstance(self._codec, ItemCodec):
            return not field.lengths
        return None not in field.shape[1:]

    def __call__(self, block: ExampleBlock, payloads: Payloads) -> Values | None:
        codec = self._codec
        stores_strings = isinstance(codec, ItemCodec | StringCodec)
        if stores_strings != (payloads.kind == tf_example.BYTES):
            return None
        if isinstance(codec, StringCodec):
            return codec.decode_each(_strings(block, payloads))
        if isinstance(codec, ItemCodec):
            return self._items(block, payloads)
        return self._numbers(codec, block, payloads)

    def _items(self, block: ExampleBlock, payloads: Payloads) -> Values:
        dtype = self._codec.dtype
        size = self._row_values * dtype.itemsize
        if self._is_fixed and not self._codec.compressed and (payloads.sizes == size).all():
            return block.rows(payloads.starts, size).view(dtype).reshape(-1, *self._known_shape)
        tasks: field_decoding.Tasks = []
        items = self._as_sequence.start({self._field.path: _strings(block, payloads)}, tasks)
        if tasks:
            threads.run(tasks)
        return items

    def _numbers(self, codec: ListCodec, block: ExampleBlock, payloads: Payloads) -> Values | None:
        is_floats = payloads.kind == tf_example.FLOATS
        if is_floats != (codec.dtype.kind == "f"):
            return None
        stored = _joined(block, payloads)
        counted = _floats(stored, payloads) if is_floats else _integers(stored, payloads)
        if counted is None:
            return None
        numbers, counts = counted
        numbers = numbers.astype(codec.dtype, copy=False)
        if self._is_fixed:
            fits = (counts == self._row_values).all()
            return numbers.reshape(-1, *self._known_shape) if fits else None
        if (counts % self._row_values).any():
            return None
        rows = numbers.reshape(-1, *self._known_shape)
        edges = [0, *np.cumsum(counts // self._row_values).tolist()]
        return [rows[start:end].copy() for start, end in itertools.pairwise(edges)]


def _strings(block: ExampleBlock, payloads: Payloads) -> list[bytes]:
    return block.strings(payloads.starts, payloads.starts + payloads.sizes)


def _joined(block: ExampleBlock, payloads: Payloads) -> Array:
    """Returns the payloads' bytes laid end to end, in an array that can be written to."""
    size = int(payloads.sizes[0])
    if size and (payloads.sizes == size).all():
        return block.rows(payloads.starts, size).reshape(-1)
    return np.frombuffer(bytearray().join(_strings(block, payloads)), np.uint8)


def _floats(stored: Array, payloads: Payloads) -> tuple[Array, Array] | None:
    """Returns all the numbers, and how many each record has; None if some are cut off."""
    if (payloads.sizes & 3).any():
        return None
    return stored.view("<f4"), payloads.sizes >> 2


def _integers(stored: Array, payloads: Payloads) -> tuple[Array, Array] | None:
    """As `_floats`."""
    is_last_byte = stored < 0x80
    if is_last_byte.all():
        return stored.astype(np.int64), payloads.sizes
    ends = np.cumsum(payloads.sizes)
    if not is_last_byte[ends[payloads.sizes > 0] - 1].all():
        return None
    numbers_before = np.flatnonzero(is_last_byte).searchsorted(ends)
    return example_parsing.decode_varints(stored.tobytes(), 0), np.diff(numbers_before, prepend=0)
