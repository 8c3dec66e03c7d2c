"""Examples to records, in the layout that TFDS's parser expects. Nothing is cast or rounded."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from runsets import schema
from runsets.codecs import example_writing, tf_example
from runsets.codecs.checked import StoredField
from runsets.codecs.lazy_items import LazyItems
from runsets.codecs.leaves.codec import Codec, FastPath
from runsets.codecs.leaves.registry import codec_for
from runsets.errors import DataError


class Encoder:
    """Serializes examples of one set of features.

    A sequence of dicts may be given as a list of dicts or as a dict of lists.
    """

    def __init__(self, features: schema.Features) -> None:
        self._features = features
        self._fields = []
        for path, field in schema.fields(features).items():
            codec = codec_for(field.leaf)
            self._fields.append((path, field.lengths, codec, _fast_path(field, codec)))

    def __call__(self, example: Mapping[str, Any]) -> bytes:
        return self.of_columns(_dict_columns(self._features, example, ""))

    def of_columns(self, columns: Mapping[str, Any]) -> bytes:
        """Returns the record of an example in the form that `columns_of` gives."""
        stored: dict[str, tf_example.Values | example_writing.Packed | memoryview] = {}
        size = 0
        for path, lengths, codec, fast_path in self._fields:
            content = None if fast_path is None else fast_path(columns[path])
            if content is not None:
                stored[path] = content
                size += len(
                    content.data if isinstance(content, example_writing.Packed) else content[0]
                )
                continue
            if type(columns[path]) is StoredField:
                stored.update({path + key: part for key, part in columns[path].parts.items()})
                continue
            try:
                parts = _encode_field(path, lengths, codec, columns[path])
            except DataError as error:
                raise DataError(f"{path}: {error}") from error
            stored.update(parts)
            size += sum(map(_least_size, parts.values()))
        example_writing.check_size(size)
        return example_writing.serialize(stored)


def columns_of(features: schema.Features, example: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the value of each leaf by path, inside one list for each enclosing sequence."""
    return _dict_columns(features, example, "")


class naming_the_example:
    """Adds an example's key to any DataError. As a class it costs less than a generator would."""

    def __init__(self, key: str | int) -> None:
        self._key = key

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, DataError):
            raise DataError(f"example {self._key}: {error}") from error


def _fast_path(field: schema.Field, codec: Codec) -> FastPath | None:
    return None if field.lengths else codec.fast_path()


def _least_size(values: tf_example.Values) -> int:
    """Returns the least that the values take in a record."""
    if isinstance(values, list):
        return sum(map(len, values))
    return values.size * (4 if values.dtype.kind == "f" else 1)


def _dict_columns(features: schema.Features, value: Any, path: str) -> dict[str, Any]:
    """Does the work of `columns_of` for the dict at a path."""
    _check_keys(features, value, path)
    columns = {}
    for key, child in features.items():
        below = f"{path}/{key}" if path else key
        if isinstance(child, schema.Leaf):
            columns[below] = value[key]
        elif isinstance(child, schema.Sequence):
            columns.update(_sequence_columns(child.feature, value[key], below))
        else:
            columns.update(_dict_columns(child, value[key], below))
    return columns


def _sequence_columns(inner: schema.Feature, value: Any, path: str) -> dict[str, Any]:
    """Returns the same for a sequence of `inner`."""
    if isinstance(inner, Mapping) and isinstance(value, Mapping):
        return _columns_of_one_length(inner, value, path)
    if isinstance(inner, schema.Sequence) and isinstance(value, Mapping):
        return _columns_of_nested_rows(inner, value, path)
    if isinstance(value, str | bytes | Mapping) or not np.iterable(value):
        raise DataError(f"{path}: found {value!r:.60}, expected a sequence")
    if isinstance(inner, schema.Leaf):
        return {path: value if isinstance(value, np.ndarray | LazyItems) else list(value)}
    if isinstance(inner, schema.Sequence):
        rows = [_sequence_columns(inner.feature, item, path) for item in value]
    else:
        rows = [_dict_columns(inner, item, path) for item in value]
    return {key: [row[key] for row in rows] for key in schema.fields({path: inner})}


def _columns_of_one_length(
    inner: schema.Features, value: Mapping[str, Any], path: str
) -> dict[str, Any]:
    """Returns the same for a sequence of dicts that is given as a dict of lists."""
    _check_keys(inner, value, path)
    columns = {}
    for key, child in inner.items():
        below = f"{path}/{key}" if path else key
        columns.update(_sequence_columns(child, value[key], below))
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        raise DataError(f"{path}: found lengths {sorted(lengths)}, expected one length")
    return columns


def _columns_of_nested_rows(
    inner: schema.Sequence, value: Mapping[str, Any], path: str
) -> dict[str, Any]:
    """Returns the same for sequences of sequences of dicts, given as a view gives them."""
    depth, members = 1, inner.feature
    while isinstance(members, schema.Sequence):
        depth, members = depth + 1, members.feature
    if not isinstance(members, Mapping):
        raise DataError(f"{path}: found {value!r:.60}, expected a sequence")
    for _ in range(depth):
        members = {key: schema.Sequence(child) for key, child in members.items()}
    columns = _columns_of_one_length(members, value, path)
    first, *others = (_row_lengths(column, depth) for column in columns.values())
    if any(other != first for other in others):
        raise DataError(f"{path}: found rows of different lengths, expected one for all members")
    return columns


def _row_lengths(column: Any, depth: int) -> object:
    return [_row_lengths(row, depth - 1) for row in column] if depth else len(column)


def _check_keys(features: schema.Features, value: object, path: str) -> None:
    if not isinstance(value, Mapping):
        raise DataError(f"{path or 'example'}: found {value!r:.60}, expected a dict")
    if value.keys() != features.keys():
        key = min(value.keys() ^ features.keys(), key=str)
        fault = "missing from the example" if key in features else "not among the features"
        key_path = f"{path}/{key}".lstrip("/")
        raise DataError(f"{key_path}: {fault}")


def _encode_field(
    path: str, lengths: schema.Shape, codec: Codec, column: Any
) -> dict[str, tf_example.Values]:
    """Returns what one field stores, by key. Nested sequences are laid flat, with row lengths."""
    items, row_lengths = [column], []
    for expected in lengths:
        found = [len(row) for row in items]
        wrong = set(found) - {expected}
        if expected is not None and wrong:
            raise DataError(f"found {min(wrong)} items, expected {expected}")
        row_lengths.append(found)
        # A single row stays as it is, since a codec is faster on one array than on its rows.
        items = items[0] if len(items) == 1 else [item for row in items for item in row]
    stored = {}
    for suffix, values in codec.encode(items).items():
        key = path + suffix
        if len(lengths) < 2:
            stored[key] = values
            continue
        stored[f"{key}/ragged_flat_values"] = values
        for level, counts in enumerate(row_lengths[1:]):
            stored[f"{key}/ragged_row_lengths_{level}"] = np.array(counts, np.int64)
    return stored
