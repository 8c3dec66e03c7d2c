"""An episode's columns in Arrow, as arrays with time first. Nothing is cast or filled in."""

import json
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from runsets.errors import DataError
from runsets.readers.episodes.columns import Column

_types = pa.types


def paths(keys: Collection[str]) -> dict[str, str]:
    """Returns each key's path. A dot becomes `/`, or `_` if what is before it is a key too."""
    found: dict[str, str] = {}
    for key in keys:
        before, *parts = key.split(".")
        path = before
        for part in parts:
            separator = "_" if before in keys else "/"
            path += separator + part
            before += f".{part}"
        if "" in path.split("/"):
            raise DataError(f"found the key {key!r}, expected a name between any two dots")
        if path in found:
            raise DataError(f"the keys {found[path]} and {key} would both be the field {path}")
        found[path] = key
    return {key: path for path, key in found.items()}


def holds_pictures(values: pa.ChunkedArray) -> bool:
    """Returns whether a column is a Hugging Face image: a file's bytes, and its old path."""
    return _types.is_struct(values.type) and {f.name for f in values.type} == {"bytes", "path"}


def picture_files(values: pa.ChunkedArray) -> Column:
    """Returns the file in each row."""
    files = [data for chunk in values.chunks for data in chunk.field("bytes").to_pylist()]
    for row, data in enumerate(files):
        if not isinstance(data, bytes):
            raise DataError(f"found no picture in row {row}, expected one inside the table")
    return Column.of(np.array(files, object))


def of(values: pa.ChunkedArray) -> Column:
    """Returns numbers or text of one shape for each row. Structures become JSON text."""
    array = _plain(values.combine_chunks())
    if _is_structure(array.type):
        return Column.of(np.array([_json(row) for row in array.to_pylist()], object))
    shape = [len(array)]
    _refuse_gaps(array, shape)
    while _is_list(array.type):
        shape.append(_one_length(array, shape))
        array = _plain(array.flatten())
        _refuse_gaps(array, shape)
    return Column.of(_flat(array).reshape(shape))


def numbers(array: pa.Array) -> np.ndarray:
    """Returns numbers or truth values without gaps. `to_numpy` would load pandas, slowly."""
    if _types.is_boolean(array.type):
        return np.array(array.to_pylist(), bool)
    return np.from_dlpack(array)


def _plain(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return _plain(array.storage)
    return array.dictionary_decode() if _types.is_dictionary(array.type) else array


def _is_list(kind: pa.DataType) -> bool:
    tests = (_types.is_list, _types.is_large_list, _types.is_fixed_size_list)
    return any(test(kind) for test in tests)


def _is_structure(kind: pa.DataType) -> bool:
    if _is_list(kind):
        return _is_structure(kind.value_type)
    return bool(_types.is_struct(kind) or _types.is_map(kind))


def _json(row: object) -> bytes:
    try:
        return json.dumps(row, ensure_ascii=False).encode()
    except TypeError as error:
        raise DataError(f"found a structure that JSON cannot hold ({error})") from error


def _row(place: int, shape: list[int]) -> int:
    """Returns the row of an element, given its place among all of them."""
    return int(np.unravel_index(place, shape)[0])


def _refuse_gaps(array: pa.Array, shape: list[int]) -> None:
    if array.null_count:
        raise DataError(f"found no value in row {_row(array.to_pylist().index(None), shape)}")


def _one_length(lists: pa.Array, shape: list[int]) -> int:
    if _types.is_fixed_size_list(lists.type):
        return int(lists.type.list_size)
    lengths = np.diff(numbers(lists.offsets)) if len(lists) else np.zeros(1, int)
    odd = np.flatnonzero(lengths != lengths[0])
    if len(odd):
        raise DataError(
            f"found {lengths[odd[0]]} values in row {_row(odd[0], shape)}, "
            f"expected {lengths[0]} as in row 0"
        )
    return int(lengths[0])


def _flat(array: pa.Array) -> np.ndarray:
    kind = array.type
    if _types.is_integer(kind) or _types.is_floating(kind) or _types.is_boolean(kind):
        return numbers(array)
    if _types.is_string(kind) or _types.is_large_string(kind) or _types.is_string_view(kind):
        return np.array([text.encode() for text in array.to_pylist()], object)
    if _types.is_binary(kind) or _types.is_large_binary(kind):
        return np.array(array.to_pylist(), object)
    raise DataError(f"found values of {kind}, expected numbers or text")
