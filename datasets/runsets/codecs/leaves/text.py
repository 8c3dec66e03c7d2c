"""The codec of `schema.Text`, and what it shares with a Tensor of strings."""

import numpy as np

from runsets import schema
from runsets.codecs import notes, tf_example
from runsets.codecs.arrays import Array
from runsets.codecs.leaves.codec import FastPath, Items, ListCodec, Parts, stored_strings
from runsets.errors import DataError


class StringCodec(ListCodec):
    """A list of strings. They are read as `str`, unless they are binary or are not all UTF-8."""

    def __init__(self, leaf: schema.Leaf) -> None:
        super().__init__(leaf)
        self._binary = notes.is_binary(leaf)

    def decode(self, values: tf_example.Values) -> Array:
        blobs = stored_strings(values)
        array = np.empty(len(blobs), object)
        array[:] = blobs if self._binary else _texts_if_utf8(blobs)
        return array

    def decode_each(self, blobs: list[bytes]) -> list[str] | list[bytes] | list[str | bytes]:
        """Returns strings of which each is a value of its own, and so is text or not by itself."""
        if self._binary:
            return blobs
        try:
            return [blob.decode() for blob in blobs]
        except UnicodeDecodeError:
            mixed: list[str | bytes] = [_texts_if_utf8([blob])[0] for blob in blobs]
            return mixed


class TextCodec(StringCodec):
    """Stores each string as UTF-8."""

    leaf: schema.Text

    def encode(self, items: Items) -> Parts:
        return {"": [encode_string(item) for item in items]}

    def fast_path(self) -> FastPath:
        return _encode_ascii

    def widened(self, other: schema.Leaf, shape: schema.Shape) -> schema.Leaf:
        return schema.Text()


def encode_string(item: object) -> bytes:
    """Returns text as UTF-8, and bytes as they are."""
    if isinstance(item, np.ndarray) and item.ndim == 0:
        item = item.item()
    if isinstance(item, bytes):
        return bytes(item)
    if not isinstance(item, str):
        raise DataError(f"found {item!r:.60}, expected text")
    try:
        return item.encode()
    except UnicodeEncodeError as error:
        raise DataError(f"found {item!r:.60}, which is not valid Unicode") from error


def _encode_ascii(value: object) -> list[bytes] | None:
    if type(value) is str and value.isascii():
        return [value.encode()]
    return None


def _texts_if_utf8(blobs: list[bytes]) -> list[str] | list[bytes]:
    try:
        return [blob.decode() for blob in blobs]
    except UnicodeDecodeError:
        return blobs
