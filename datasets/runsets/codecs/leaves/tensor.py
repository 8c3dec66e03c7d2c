"""The codecs of `schema.Tensor`: a list of numbers, a list of strings, or bytes for each array."""

import math
import zlib
from typing import Any, cast

import imagecodecs
import numpy as np

from runsets import limits, schema
from runsets.codecs import arrays, example_writing, notes
from runsets.codecs.arrays import Array
from runsets.codecs.checked import Checked
from runsets.codecs.leaves.codec import (
    SHAPE_SUFFIX,
    VALUE_SUFFIX,
    Codec,
    FastPath,
    ItemCodec,
    Items,
    ListCodec,
    Parts,
)
from runsets.codecs.leaves.text import StringCodec, encode_string
from runsets.errors import DataError

# For a larger array, the size limits matter and the steps saved do not.
_FAST_PATH_BYTES = 2**20
# Deflate cannot pack more bytes into one.
_BEST_ZLIB_RATIO = 1032


class _TensorCodec(Codec):
    """What holds for a Tensor in any encoding."""

    leaf: schema.Tensor

    @property
    def tensor_encoding(self) -> schema.Encoding:
        return self.leaf.encoding

    def exact(self, *, in_sequence: bool) -> schema.Leaf:
        shape = self.leaf.shape
        if 0 in shape and shape.count(None) == 1:
            # No count of values tells the length of the unknown axis, so the shape is stored.
            shape = tuple(None if size == 0 else size for size in shape)
        encoding = self._exact_encoding(shape, in_sequence=in_sequence)
        if (shape, encoding) == (self.leaf.shape, self.leaf.encoding):
            return self.leaf
        return schema.Tensor(shape, self.leaf.dtype, encoding)

    def without_encoding(self) -> schema.Leaf:
        if notes.is_audio(self.leaf):
            return self.leaf  # Its sample rate matters to a reader.
        if self.leaf.shape == () and self.leaf.dtype == "string":
            return schema.Text()
        return schema.Tensor(self.leaf.shape, self.leaf.dtype)

    def cut(self, shape: schema.Shape) -> schema.Leaf:
        return schema.Tensor(shape, self.leaf.dtype, self.leaf.encoding)

    def resized(self, shape: schema.Shape, array: Array) -> schema.Leaf:
        return self.cut(shape)

    def _exact_encoding(self, shape: schema.Shape, *, in_sequence: bool) -> schema.Encoding:
        dtype, unknown_axes = self.leaf.dtype, shape.count(None)
        fits_a_list = unknown_axes <= (0 if in_sequence else 1)
        if dtype in ("string", "uint32"):
            if not fits_a_list:
                wider = "a Sequence of Text" if dtype == "string" else "int64"
                raise DataError(
                    f"TensorFlow cannot read {dtype} with several unknown axes. Use {wider}."
                )
            return "none"
        if unknown_axes > 1:
            return "zlib"  # TFDS's NumPy reader misreads the shape of a raw value of few bytes.
        if self.leaf.encoding != "none":
            return self.leaf.encoding
        if not fits_a_list or dtype in ("float64", "uint64"):
            return "bytes"
        if 0 in shape:
            return "bytes"  # TensorFlow cannot parse a list into an axis of length zero.
        return "none"

    def _bytes_if_ready(self, value: Any) -> bytes | None:
        """Returns the bytes of a small array that has the leaf's dtype and shape already."""
        dtype, shape = self.dtype, self.leaf.shape
        if type(value) is not np.ndarray and type(value) is not dtype.type:
            return None
        if value.dtype != dtype or not 0 < value.nbytes <= _FAST_PATH_BYTES:
            return None
        found = value.shape
        if found == shape or (found and (None, *found[1:]) == shape):
            data: bytes = value.tobytes()
            return data
        return None


class NumberTensorCodec(_TensorCodec, ListCodec):
    """Stores numbers as a list of float32 or of int64."""

    def fast_path(self) -> FastPath | None:
        if self.dtype == "<f4":
            return self._encode_floats
        if self.dtype.kind in "biu" and self.leaf.shape == ():
            return self._encode_integer
        return None

    def with_stored_dtype(self) -> schema.Leaf:
        if self.leaf.dtype == "float64":
            return schema.Tensor(self.leaf.shape, "float32")
        return self.leaf

    def _encode_floats(self, value: object) -> example_writing.Packed | None:
        data = self._bytes_if_ready(value)
        return None if data is None else example_writing.floats(data)

    def _encode_integer(self, value: Any) -> example_writing.Packed | None:
        scalar_type = self.dtype.type
        if type(value) is scalar_type:
            return example_writing.integer(int(value))
        if type(value) is int and scalar_type is np.int64 and -(2**63) <= value < 2**63:
            return example_writing.integer(value)
        return None


class StringTensorCodec(_TensorCodec, StringCodec):
    """Stores an array of text or of bytes as a list of strings."""

    def encode(self, items: Items) -> Parts:
        strings = self._flattened(items).tolist()
        if set(map(type, strings)) <= {bytes}:
            return {"": strings}
        return {"": list(map(encode_string, strings))}


class BytesTensorCodec(_TensorCodec, ItemCodec):
    """Stores each array as its raw bytes, or as those compressed with zlib."""

    def __init__(self, leaf: schema.Tensor) -> None:
        super().__init__(leaf)
        self.compressed = leaf.encoding == "zlib"
        self.best_ratio = _BEST_ZLIB_RATIO if self.compressed else 1
        self.stores_shapes = leaf.shape.count(None) > 1

    def encode(self, items: Items) -> Parts:
        if self.stores_shapes:
            return self._encode_with_shapes(items)
        raw = not self.compressed
        if raw and isinstance(items, np.ndarray) and items.shape[1:] == self.leaf.shape:
            return {"": self._split_rows(items)}
        return super().encode(items)

    def encode_item(self, item: object) -> bytes:
        return self._encode_array(arrays.as_declared(item, self.leaf))

    def fast_path(self) -> FastPath | None:
        if self.stores_shapes or self.dtype.hasobject:
            return None
        return self._encode_ready

    def decode_item(self, blob: bytes, shape: schema.Shape, out: Array | None) -> Array:
        try:
            if self.compressed:
                blob = self._inflate(blob, shape)
            return arrays.reshape(np.frombuffer(blob, self.dtype), shape)
        except (ValueError, RuntimeError, zlib.error) as error:
            raise DataError(f"the bytes are not an array of shape {shape} ({error})") from error

    def _encode_ready(self, value: object) -> list[bytes] | None:
        if type(value) is Checked:
            return [value.data]
        if self.compressed:
            return None
        data = self._bytes_if_ready(value)
        return None if data is None else [data]

    def _encode_array(self, array: Array) -> bytes:
        if not self.compressed:
            example_writing.check_size(array.nbytes)
        limits.check("bytes in one array", array.nbytes, limits.ARRAY_BYTES)
        data = array.tobytes()
        if self.compressed:
            data = imagecodecs.deflate_encode(data, level=1)
        return data

    def _encode_with_shapes(self, items: Items) -> Parts:
        blobs, shapes = [], []
        for item in items:
            array = arrays.as_declared(item, self.leaf)
            blobs.append(self._encode_array(array))
            shapes.append(array.shape)
        return {VALUE_SUFFIX: blobs, SHAPE_SUFFIX: np.array(shapes, np.int64).reshape(-1)}

    def _split_rows(self, rows: Array) -> list[bytes]:
        example_writing.check_size(rows.size * self.dtype.itemsize)
        data = arrays.as_dtype(rows, self.leaf.dtype).tobytes()
        step = len(data) // max(len(rows), 1)
        return [data[row * step : (row + 1) * step] for row in range(len(rows))]

    def _inflate(self, blob: bytes, shape: schema.Shape) -> bytes:
        if None in shape or 0 in shape:
            return zlib.decompress(blob)
        size = math.prod(cast("tuple[int, ...]", shape)) * self.dtype.itemsize
        limits.check("bytes in one array", size, limits.ARRAY_BYTES)
        data: bytes = imagecodecs.deflate_decode(blob, out=size)
        return data
