"""Records to NumPy, with the values that stock tf.data gives. docs/reading.md lists the forms."""

import functools
import itertools
import math
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from runsets import limits, schema
from runsets.codecs import tensorflow_decoding, tf_example, threads
from runsets.codecs.records import Record, WholeRecord
from runsets.errors import DataError

# The description of a string tensor that is read as `bytes`, even where it would pass for text.
BINARY = "Bytes, not text."

_Tasks: TypeAlias = list[Callable[[], None]]
# Handing a smaller item to a thread costs more than decoding it.
_THREADED_BYTES = 2**14
# More than this is reserved only if the stored bytes could fill it.
_TRUSTED_BYTES = 2**20
# The most that one stored byte can stand for, by encoding. Images have none.
_BEST_RATIO = {"bytes": 1, "zlib": 1032, "none": 2**16}


class Decoder:
    """Turns records of one set of features into nested dicts. Other fields are ignored."""

    def __init__(self, features: schema.Features) -> None:
        self._fields = {path: _Field(field) for path, field in schema.fields(features).items()}

    def __call__(self, record: bytes) -> dict[str, Any]:
        values = self.values(WholeRecord(record))
        return nest((self._fields[path].field.keys, value) for path, value in values.items())

    def values(
        self, record: Record, frames: Mapping[str, Sequence[int]] | None = None
    ) -> dict[str, Any]:
        """Returns each field's value by path, from one batch of reads.

        `frames` limits fields to some items of their sequence; see `length`.
        """
        frames = frames or {}
        wanted: dict[str, Sequence[int] | None] = {}
        for path, field in self._fields.items():
            if not field.optional or field.key in record:
                wanted.update(field.wanted(frames.get(path)))
        stored = record.read(wanted)
        tasks: _Tasks = []
        flat = {path: field.start(stored, tasks) for path, field in self._fields.items()}
        if tasks:
            threads.run(tasks)
        return {
            path: field.finish(flat[path], stored, whole=path not in frames)
            for path, field in self._fields.items()
        }

    def length(self, record: Record, path: str) -> int | None:
        """Returns a sequence's length if its items can be read one by one, else None."""
        field = self._fields[path]
        if not field.itemized or len(field.field.lengths) != 1 or field.optional:
            return None
        return field.field.lengths[0] or record.count(field.key)


def nest(items: Iterable[tuple[Sequence[str], Any]]) -> dict[str, Any]:
    """Returns nested dicts that hold each value under its keys."""
    tree: dict[str, Any] = {}
    for keys, value in items:
        node = tree
        for key in keys[:-1]:
            node = node.setdefault(key, {})
        node[keys[-1]] = value
    return tree


def numpy_dtype(leaf: schema.Leaf) -> np.dtype[Any]:
    return np.dtype(object if leaf.dtype == "string" else leaf.dtype)


class _Field:
    """How one field is stored. `start` gives its leaves laid flat, and `finish` their nesting."""

    def __init__(self, field: schema.Field) -> None:
        self.field, self.optional = field, field.optional
        leaf, ragged = field.leaf, len(field.lengths) > 1
        self._dtype = numpy_dtype(leaf)
        self._encoding = getattr(leaf, "encoding", "none")
        self.itemized = isinstance(leaf, schema.Image) or self._encoding != "none"
        self._fixed: Any = None if None in leaf.shape else leaf.shape
        stock = leaf.stock or {}
        self._binary = stock.get("description") == BINARY or "audio" in stock
        shaped = self._encoding != "none" and leaf.shape.count(None) > 1
        base, end = field.path + "/value" * shaped, "/ragged_flat_values" * ragged
        self.key = base + end
        self._shape_key = f"{field.path}/shape{end}" if shaped else None
        self._row_keys = [f"{base}/ragged_row_lengths_{i}" for i in range(len(field.lengths) - 1)]

    def wanted(self, frames: Sequence[int] | None) -> dict[str, Sequence[int] | None]:
        keys = {self.key: frames, **dict.fromkeys(self._row_keys)}
        if self._shape_key:
            rank = len(self.field.leaf.shape)
            keys[self._shape_key] = frames and [i * rank + j for i in frames for j in range(rank)]
        return keys

    def start(self, stored: Mapping[str, tf_example.Values], tasks: _Tasks) -> Any:
        """Returns the leaves along one axis. Large ones are filled in once `tasks` have run."""
        if self.key not in stored:
            return self._default()
        values = stored[self.key]
        if not self.itemized:
            return self._plain(values)
        blobs = self._strings(values)
        shapes: Sequence[Any] = [self.field.leaf.shape] * len(blobs)
        if self._shape_key:
            sizes = np.asarray(stored[self._shape_key], np.int64)
            shapes = self._reshaped(sizes, (len(blobs), len(self.field.leaf.shape))).tolist()
        items: Any = [None] * len(blobs)
        size = 0
        if self._fixed is not None:
            size = math.prod(self._fixed) * self._dtype.itemsize
            limits.check(f"{self.field.path}: bytes", size * len(blobs), 4 * limits.ARRAY_BYTES)
            if size * len(blobs) > _TRUSTED_BYTES:
                self._check_room(blobs, size * len(blobs))
            items = np.empty((len(blobs), *self._fixed), self._dtype)
        for number, (blob, shape) in enumerate(zip(blobs, shapes, strict=True)):
            if self._encoding != "bytes" and max(size, len(blob)) >= _THREADED_BYTES:
                tasks.append(functools.partial(self._fill, items, number, blob, shape))
            else:
                self._fill(items, number, blob, shape)
        return items

    def finish(self, flat: Any, stored: Mapping[str, tf_example.Values], *, whole: bool) -> Any:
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
                raise self._fault(f"rows of {sum(counts)} items", len(flat))
            edges = itertools.pairwise([0, *itertools.accumulate(counts)])
            flat = [self._rows(flat[start:end], level) for start, end in edges]
        self._check_count(len(flat), lengths[0])
        return self._rows(flat, len(self._row_keys))

    def _rows(self, items: Any, level: int) -> Any:
        """Returns a sequence whose items lie `level` sequences above the leaves."""
        if not level:
            return self._stacked(items)
        return items or self._empty(self.field.shape[len(self._row_keys) - level :])

    def _stacked(self, items: Any) -> Any:
        if isinstance(items, np.ndarray):
            return items
        if not items:
            return self._empty((0, *self.field.leaf.shape))
        return np.stack(items) if len({item.shape for item in items}) == 1 else items

    def _empty(self, shape: schema.Shape) -> NDArray[Any]:
        return np.empty((0, *(size or 0 for size in shape[1:])), self._dtype)

    def _plain(self, values: tf_example.Values) -> NDArray[Any]:
        shape, lengths = self.field.leaf.shape, self.field.lengths
        if self._dtype.hasobject:
            array = np.empty(len(values), object)
            array[:] = self._strings(values) if self._binary else _texts(self._strings(values))
        elif not len(values):
            array = np.empty(0, self._dtype)
        elif isinstance(values, list) or (values.dtype.kind == "f") != (self._dtype.kind == "f"):
            raise self._fault("values of another type", self.field.describe())
        else:
            array = values.astype(self._dtype)
        count = (lengths[0] if len(lengths) == 1 else None) if lengths else 1
        if self._fixed is not None and array.size:
            count = None  # `finish` has the clearer message for a wrong count.
        return self._reshaped(array, (count, *shape))

    def _fill(self, items: Any, number: int, blob: bytes, shape: schema.Shape) -> None:
        leaf = self.field.leaf
        try:
            if isinstance(leaf, schema.Image):
                place = items[number]
                if (array := tensorflow_decoding.decode(leaf, blob, place)) is place:
                    return
            else:
                array = self._raw(blob, shape)
        except DataError as error:
            raise DataError(f"{self.field.path}: {error}") from error
        if array.shape != leaf.shape and any(
            want not in (None, size) for size, want in zip(array.shape, leaf.shape, strict=True)
        ):
            raise self._fault(f"shape {array.shape}", leaf.shape)
        copied = self._fixed is not None or array.flags.writeable
        items[number] = array if copied else array.copy()

    def _raw(self, blob: bytes, shape: schema.Shape) -> NDArray[Any]:
        try:
            if self._encoding == "zlib":
                blob = _inflate(blob, shape, self._dtype.itemsize)
            return _reshape(np.frombuffer(blob, self._dtype), shape)
        except (ValueError, RuntimeError, zlib.error) as error:
            raise DataError(f"the bytes are not an array of shape {shape} ({error})") from error

    def _default(self) -> NDArray[Any]:
        """Returns what TensorFlow puts in place of an optional value that is absent."""
        kind = self._dtype.kind
        shape: Any = self.field.shape
        if None in shape:
            empty = self._empty(shape)
            return empty if self.field.lengths else empty[None]
        lowest: Any = "" if kind == "O" else False
        if kind in "iuf":
            lowest = (np.finfo if kind == "f" else np.iinfo)(self._dtype).min
        return np.full(shape if self.field.lengths else (1, *shape), lowest, self._dtype)

    def _strings(self, values: tf_example.Values) -> list[bytes]:
        if not isinstance(values, list) and len(values):
            raise self._fault("numbers", self.field.describe())
        return values if isinstance(values, list) else []

    def _reshaped(self, array: NDArray[Any], shape: schema.Shape) -> NDArray[Any]:
        try:
            return _reshape(array, shape)
        except ValueError as error:
            raise self._fault(f"{array.size} values", self.field.describe()) from error

    def _check_count(self, found: int, expected: int | None) -> None:
        if expected not in (None, found):
            raise self._fault(f"{found} items", self.field.describe())

    def _check_room(self, blobs: Sequence[bytes], size: int) -> None:
        if size > _BEST_RATIO[self._encoding] * (held := sum(map(len, blobs))):
            raise self._fault(f"{held:,} stored bytes", self.field.describe())

    def _fault(self, found: str, expected: object) -> DataError:
        return DataError(f"{self.field.path}: found {found}, expected {expected}")


def _reshape(array: NDArray[Any], shape: schema.Shape) -> NDArray[Any]:
    unknown = -1 if array.size else 0
    return array.reshape([unknown if size is None else size for size in shape])


def _inflate(blob: bytes, shape: Any, itemsize: int) -> bytes:
    if None in shape or 0 in shape:
        return zlib.decompress(blob)
    size = math.prod(shape) * itemsize
    limits.check("bytes in one array", size, limits.ARRAY_BYTES)
    data: bytes = imagecodecs.deflate_decode(blob, out=size)
    return data


def _texts(blobs: list[bytes]) -> list[str] | list[bytes]:
    try:
        return [blob.decode() for blob in blobs]
    except UnicodeDecodeError:
        return blobs
