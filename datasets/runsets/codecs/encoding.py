"""Examples to records, in the layout that TFDS's parser expects. Nothing is cast or rounded."""

from collections.abc import Mapping
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from runsets import limits, schema
from runsets.codecs import image_files, png, shortcuts, tf_example
from runsets.codecs.arrays import as_dtype
from runsets.codecs.checked import Checked
from runsets.errors import DataError, suggestion


class Encoder:
    """Serializes examples of one set of features.

    A sequence of dicts may be given as a list of dicts or as a dict of lists.
    """

    def __init__(self, features: schema.Features) -> None:
        self._features = features
        self._fields = [
            (p, field, shortcuts.of(field)) for p, field in schema.fields(features).items()
        ]

    def __call__(self, example: Mapping[str, Any]) -> bytes:
        columns = _columns(self._features, example, "")
        stored: dict[str, tf_example.Values | tf_example.Packed] = {}
        size = 0
        for path, field, shortcut in self._fields:
            if content := shortcut(columns[path]):
                stored[path] = content
                size += len(content.data if isinstance(content, tf_example.Packed) else content[0])
                continue
            try:
                parts = _encode_field(field, columns[path])
            except DataError as error:
                raise DataError(f"{path}: {error}") from error
            stored.update(parts)
            size += sum(map(_size, parts.values()))
        check_size(size)
        return tf_example.serialize(stored)


class naming_the_example:
    """Adds an example's key to any DataError."""

    def __init__(self, key: str | int) -> None:
        self._key = key

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, DataError):
            raise DataError(f"example {self._key}: {error}") from error


def check_size(size: int) -> None:
    """Raises if an example of this many bytes could not be parsed back."""
    remedy = "Cut the run into shorter examples, as `--option clip=N` does."
    limits.check("bytes in one example", size, limits.RECORD_BYTES, remedy=remedy)


def _size(values: tf_example.Values) -> int:
    """Returns the least that the values take in a record."""
    if isinstance(values, list):
        return sum(map(len, values))
    return values.size * (4 if values.dtype.kind == "f" else 1)


def _columns(feature: schema.Feature, value: Any, path: str) -> dict[str, Any]:
    """Returns the value of each leaf below by path, inside one list for each enclosing sequence."""
    if isinstance(feature, Mapping):
        _check_keys(feature, value, path)
        columns = {}
        for key, child in feature.items():
            below = f"{path}/{key}" if path else key
            if isinstance(child, schema.Leaf):
                columns[below] = value[key]
            else:
                columns.update(_columns(child, value[key], below))
        return columns
    assert isinstance(feature, schema.Sequence)
    inner = feature.feature
    if isinstance(inner, Mapping) and isinstance(value, Mapping):
        _check_keys(inner, value, path)
        columns = _columns({k: schema.Sequence(v) for k, v in inner.items()}, value, path)
        if len(lengths := {len(column) for column in columns.values()}) > 1:
            raise DataError(f"{path}: found lengths {sorted(lengths)}, expected one length")
        return columns
    if isinstance(value, str | bytes | Mapping) or not np.iterable(value):
        raise DataError(f"{path}: found {value!r:.60}, expected a sequence")
    if isinstance(inner, schema.Leaf):
        return {path: value if isinstance(value, np.ndarray) else list(value)}
    rows = [_columns(inner, item, path) for item in value]
    return {key: [row[key] for row in rows] for key in schema.fields({path: inner})}


def _check_keys(features: schema.Features, value: Any, path: str) -> None:
    if not isinstance(value, Mapping):
        raise DataError(f"{path or 'example'}: found {value!r:.60}, expected a dict")
    if value.keys() != features.keys():
        key = min(value.keys() ^ features.keys(), key=str)
        fault = "missing from the example" if key in features else "not among the features"
        raise DataError(f"{f'{path}/{key}'.lstrip('/')}: {fault}")


def _encode_field(field: schema.Field, column: Any) -> dict[str, tf_example.Values]:
    raw = isinstance(field.leaf, schema.Tensor) and field.leaf.encoding != "none"
    if raw and isinstance(column, Checked) and field.leaf.shape.count(None) < 2:
        return {field.path: [column.data]}
    flat, row_lengths = [column], []
    for expected in field.lengths:
        lengths = [len(row) for row in flat]
        if expected is not None and (odd := set(lengths) - {expected}):
            raise DataError(f"found {min(odd)} items, expected {expected}")
        row_lengths.append(np.array(lengths, np.int64))
        flat = flat[0] if len(flat) == 1 else [item for row in flat for item in row]
    stored = {}
    for suffix, values in _encode_leaves(field.leaf, flat).items():
        key = field.path + suffix
        if len(field.lengths) < 2:
            stored[key] = values
            continue
        stored[f"{key}/ragged_flat_values"] = values
        for level, counts in enumerate(row_lengths[1:]):
            stored[f"{key}/ragged_row_lengths_{level}"] = counts
    return stored


def _encode_leaves(leaf: schema.Leaf, flat: Any) -> dict[str, tf_example.Values]:
    if isinstance(leaf, schema.Image):
        return {"": [_encode_image(leaf, item) for item in flat]}
    if isinstance(leaf, schema.Text):
        return {"": [_encode_text(item) for item in flat]}
    if isinstance(leaf, schema.Label):
        return {"": np.array([_label_index(leaf, item) for item in flat], np.int64)}
    if isinstance(leaf, schema.Tensor) and leaf.encoding != "none":
        return _encode_raw(leaf, flat)
    if not len(flat):
        numbers = np.empty(0, object if leaf.dtype == "string" else leaf.dtype)
    elif isinstance(flat, np.ndarray):
        numbers = as_dtype(flat, leaf.dtype)
        _check_shape(numbers.shape[1:], leaf)
    else:
        arrays = [_array(leaf, item).reshape(-1) for item in flat]
        numbers = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    if leaf.dtype == "string":
        items = numbers.reshape(-1).tolist()
        return {"": items if set(map(type, items)) <= {bytes} else list(map(_encode_text, items))}
    return {"": numbers.reshape(-1)}


def _encode_raw(leaf: schema.Tensor, flat: Any) -> dict[str, tf_example.Values]:
    if isinstance(flat, np.ndarray) and leaf.encoding == "bytes" and flat.shape[1:] == leaf.shape:
        check_size(flat.size * np.dtype(leaf.dtype).itemsize)
        data, size = as_dtype(flat, leaf.dtype).tobytes(), len(flat)
        step = len(data) // max(size, 1)
        return {"": [data[row * step : (row + 1) * step] for row in range(size)]}
    blobs, shapes = [], []
    for item in flat:
        if isinstance(item, Checked) and leaf.shape.count(None) < 2:
            blobs.append(item.data)
            continue
        array = _array(leaf, item)
        if leaf.encoding == "bytes":
            check_size(array.nbytes)
        limits.check("bytes in one array", array.nbytes, limits.ARRAY_BYTES)
        data = array.tobytes()
        blobs.append(imagecodecs.deflate_encode(data, level=1) if leaf.encoding == "zlib" else data)
        shapes.append(array.shape)
    if leaf.shape.count(None) < 2:
        return {"": blobs}
    return {"/value": blobs, "/shape": np.array(shapes, np.int64).reshape(-1)}


def _encode_image(leaf: schema.Image, item: Any) -> bytes:
    if isinstance(item, Checked):
        return item.data
    if isinstance(item, bytes):
        header = image_files.inspect(item)
        if not header.plain or header.dtype != leaf.dtype:
            kind = "palette " * header.palette + "colour-keyed " * header.transparent
            raise DataError(f"found a {header.bits}-bit {kind}image, expected plain {leaf.dtype}")
        _check_shape(header.shape, leaf)
        return item
    if leaf.format == "jpeg":
        raise DataError("found an array, which JPEG would alter. Give JPEG bytes, or declare PNG")
    pixels = _array(leaf, item)
    if not pixels.size:
        raise DataError(f"found an image of shape {pixels.shape}, expected at least one pixel")
    # TFDS stores a float32 image as its four bytes a pixel.
    as_bytes = leaf.dtype == "float32"
    return png.encode(np.ascontiguousarray(pixels).view(np.uint8) if as_bytes else pixels)


def _encode_text(item: Any) -> bytes:
    if isinstance(item, np.ndarray) and not item.ndim:
        item = item.item()
    if isinstance(item, bytes):
        return bytes(item)
    if not isinstance(item, str):
        raise DataError(f"found {item!r:.60}, expected text")
    try:
        return item.encode()
    except UnicodeEncodeError as error:
        raise DataError(f"found {item!r:.60}, which is not valid Unicode") from error


def _label_index(leaf: schema.Label, item: Any) -> int:
    if isinstance(item, str):
        if item not in leaf.names:
            raise DataError(f"found the unknown label {item!r}. {suggestion(item, leaf.names)}")
        return leaf.names.index(item)
    index = int(_array(leaf, item))
    if not -1 <= index < leaf.num_classes:
        raise DataError(f"found label {index}, expected -1 to {leaf.num_classes - 1}")
    return index


def _array(leaf: schema.Leaf, item: Any) -> NDArray[Any]:
    array = as_dtype(item, leaf.dtype)
    if array.shape == (0,) and len(leaf.shape) > 1 and leaf.shape[0] is None:
        array = array.reshape([size or 0 for size in leaf.shape])  # An empty Python list.
    _check_shape(array.shape, leaf)
    return array


def _check_shape(shape: tuple[int, ...], leaf: schema.Leaf) -> None:
    if shape != leaf.shape and (
        len(shape) != len(leaf.shape)
        or any(want not in (None, size) for size, want in zip(shape, leaf.shape, strict=True))
    ):
        raise DataError(f"found shape {shape}, expected {leaf.shape}")
