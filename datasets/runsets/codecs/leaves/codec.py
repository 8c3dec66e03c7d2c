"""What the general code asks of a leaf's codec.

A leaf is stored in one of two ways: as a list of numbers or strings (`ListCodec`), or as one
string of bytes for each item (`ItemCodec`). Sequences and dicts are the general code's business,
so a codec sees a field's items laid flat. Its errors leave out the path, which the caller adds.
"""

import abc
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from runsets import schema
from runsets.codecs import arrays, example_writing, tf_example
from runsets.codecs.arrays import Array
from runsets.codecs.checked import Checked
from runsets.errors import DataError

# A field's values, along the first axis if they come as one array.
Items: TypeAlias = Sequence[object] | Array
# What a field stores, by what follows its path in the tf.Example's key: "" for most.
Parts: TypeAlias = dict[str, tf_example.Values]
FastPath: TypeAlias = Callable[[Any], list[bytes] | example_writing.Packed | None]

# The two parts of a field whose codec `stores_shapes`.
VALUE_SUFFIX, SHAPE_SUFFIX = "/value", "/shape"


class WrongStoredType(DataError):
    """A record holds another type than its features declare. The message says what it holds."""


class Codec(abc.ABC):
    """All that depends on the kind of one leaf, apart from what its schema class says.

    Attributes:
      dtype: Of the arrays that a reader gets.
      compressed: Whether coding an item costs enough to use threads, or to avoid repeating it.
      stores_shapes: Whether each item's shape is stored beside it.
    """

    compressed = False
    stores_shapes = False

    def __init__(self, leaf: schema.Leaf) -> None:
        self.leaf = leaf
        self.dtype = arrays.numpy_dtype(leaf)

    @abc.abstractmethod
    def encode(self, items: Items) -> Parts:
        """Returns what a record stores for these values, or raises if any would be changed."""

    def fast_path(self) -> FastPath | None:
        """Returns a function that encodes a single value of the commonest type in a few steps.

        It gives what `encode` would, or None for a value that `encode` must convert or refuse.
        """
        return None

    @property
    def writable(self) -> bool:
        """Whether values can be written under this leaf. TFDS's own builders allow a few more."""
        return True

    @property
    def tensor_encoding(self) -> schema.Encoding:
        """The least encoding of a Tensor that takes over this leaf's values."""
        return "none"

    def exact(self, *, in_sequence: bool) -> schema.Leaf:
        """Returns the leaf in a form that TFDS gives back unchanged: itself, if it is in one."""
        return self.leaf

    def with_stored_dtype(self) -> schema.Leaf:
        """Returns the leaf with the dtype that its numbers have inside a record."""
        return self.leaf

    def without_encoding(self) -> schema.Leaf:
        """Returns the leaf without what a reader of its values never sees."""
        return self.leaf

    def cut(self, shape: schema.Shape) -> schema.Leaf:
        """Returns the leaf for a part of a value, whose shape is not the leaf's own."""
        return schema.Tensor(shape, self.leaf.dtype)

    def resized(self, shape: schema.Shape, array: Array) -> schema.Leaf:
        """Returns a leaf of `shape` for new values of the same dtype and rank, as in `array`."""
        return schema.Tensor(shape, self.leaf.dtype)

    def widened(self, other: schema.Leaf, shape: schema.Shape) -> schema.Leaf | None:
        """Returns a leaf of `shape` that also holds the values of another of its dtype.

        None leaves the choice to the other's codec, and then to a plain Tensor.
        """
        return None


class ListCodec(Codec):
    """A leaf whose items are stored together, as one list of numbers or strings."""

    def encode(self, items: Items) -> Parts:
        return {"": self._flattened(items)}

    def decode(self, values: tf_example.Values) -> Array:
        """Returns stored values, of any number of items, along one axis."""
        if len(values) == 0:
            return np.empty(0, self.dtype)
        if isinstance(values, list) or (values.dtype.kind == "f") != (self.dtype.kind == "f"):
            raise WrongStoredType("values of another type")
        return values.astype(self.dtype)

    def _flattened(self, items: Items) -> Array:
        if len(items) == 0:
            return np.empty(0, self.dtype)
        if isinstance(items, np.ndarray):
            array = arrays.as_dtype(items, self.leaf.dtype)
            arrays.check_shape(array.shape[1:], self.leaf.shape)
            return array.reshape(-1)
        rows = [arrays.as_declared(item, self.leaf).reshape(-1) for item in items]
        return rows[0] if len(rows) == 1 else np.concatenate(rows)


class ItemCodec(Codec):
    """A leaf whose items are stored one by one, so that each can be read and decoded alone.

    Attributes:
      best_ratio: The most decoded bytes that one stored byte is trusted to stand for.
    """

    best_ratio: int

    def encode(self, items: Items) -> Parts:
        blobs = [
            item.data if isinstance(item, Checked) else self.encode_item(item) for item in items
        ]
        return {"": blobs}

    @abc.abstractmethod
    def encode_item(self, item: object) -> bytes:
        """Returns one value's stored bytes."""

    @abc.abstractmethod
    def decode_item(self, blob: bytes, shape: schema.Shape, out: Array | None) -> Array:
        """Returns one value, which may be read-only. Several threads may call this at once.

        `shape` is the stored one, else the leaf's. A codec may fill and return `out`.
        """


def stored_strings(values: tf_example.Values) -> list[bytes]:
    """Returns the content of a feature that must hold strings. An empty one may be of any type."""
    if isinstance(values, list):
        return values
    if len(values) > 0:
        raise WrongStoredType("numbers")
    return []
