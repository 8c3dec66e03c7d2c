"""Python's values as columns: a dict is a group, and a list of dicts a group of stacked arrays."""

import itertools
import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from runsets import limits, schema
from runsets.errors import DataError
from runsets.readers import advice
from runsets.readers.episodes import fields
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.files import formats, target
from runsets.readers.files.target import Columns, Target

# Says in an error where the row of this number came from.
Label: TypeAlias = Callable[[int], str]

_LISTS = (list, tuple)
_PLAIN = frozenset(map(np.dtype, schema.DTYPES - {"string"}))
_EXACT_IN_FLOAT64 = 2**53
_PARSED_FROM_TEXT = (".json", *formats.YAML_ENDINGS, *formats.JSON_LINES_ENDINGS)


class _UnevenError(DataError):
    """Values make no one array."""


def of_value(file: Target, path: str, value: object) -> Columns:
    """Returns the columns of all that a file holds, or of one of its keys."""
    if not file.wants(path):
        return {}
    if isinstance(value, dict) and _is_keyed_by_frame(value):
        value = list(value.values())
    if isinstance(value, dict):
        found: Columns = {}
        for key, item in value.items():
            target.add(found, of_value(file, file.below(path, key), item), file.name)
        return found
    if isinstance(value, np.ndarray):
        return dict(storable(file.field(path), Column.of(value)))
    try:
        if isinstance(value, _LISTS):
            return of_rows(file, path, value, lambda row: f"item {row}")
        if value is None:
            file.warn(f"{file.field(path)} has no value, and is left out.")
            return {}
        return dict(storable(file.field(path), Column.of(_array(file, path, [value]).reshape(()))))
    except _UnevenError as error:
        if path == file.path or formats.ending(file.name) not in _PARSED_FROM_TEXT:
            raise
        file.warn(f"{path} is stored as JSON text, since it makes no array. {error}.")
        return {path: fields.of_text(json.dumps(value, default=repr))}


def of_rows(file: Target, path: str, rows: Sequence[Any], label: Label) -> Columns:
    """Returns the columns of values that have one form, such as the steps of an episode."""
    if not file.wants(path):
        return {}
    if any(isinstance(row, dict) for row in rows):
        return _of_dicts(file, path, rows, label)
    if any(_holds_dicts(row) for row in rows):
        return _of_lists_of_dicts(file, path, rows, label)
    if rows and all(row is None for row in rows):
        file.warn(f"{file.field(path)} has no value, and is left out.")
        return {}
    name = file.field(path)
    has_axes = any(isinstance(row, (*_LISTS, np.ndarray)) for row in rows)
    if not has_axes:
        return dict(storable(name, Column.of(_array(file, name, rows))))
    arrays = [_row(file, name, row) for row in rows]
    return of_arrays(file, name, arrays, label)


def of_arrays(file: Target, path: str, rows: Sequence[np.ndarray], label: Label) -> Columns:
    """Returns arrays stacked, or with `vary` joined along their first axis."""
    is_uneven = bool(rows[0].ndim) and matches(path, file.options.vary) and not _is_picture(rows[0])
    skipped = 1 if is_uneven else 0
    filled = [row for row in rows if row.size] or rows
    for number, row in enumerate(rows):
        fits = row.shape[skipped:] == filled[0].shape[skipped:] and row.ndim == filled[0].ndim
        if not fits and (row.size or not is_uneven):
            raise _UnevenError(shape_fault(path, label(number), row.shape, filled[0].shape))
    dtype = _common_dtype(path, filled)
    if not is_uneven:
        return dict(storable(path, Column.of(np.stack(rows, dtype=dtype, casting="unsafe"))))
    if dtype not in _PLAIN:
        raise DataError(f"{path}: found {dtype} in rows of varying length, expected numbers")
    tail = filled[0].shape[1:]
    uneven = [row.astype(dtype, copy=False).reshape(len(row), *tail) for row in rows]
    return {path: fields.of_uneven(uneven, tail, dtype.name)}


def shape_fault(path: str, where: str, found: tuple[int, ...], expected: tuple[int, ...]) -> str:
    """Returns the message for a row that is not shaped like the others."""
    remedy = leaving_out(path)
    if found and expected and (found[1:] == expected[1:] or 0 in found):
        remedy = f"`{advice.adding('vary', path)}` allows any length"
    return f"{path}: found shape {found} in {where}, expected {expected}. {remedy}"


def leaving_out(path: str) -> str:
    """Returns the advice to drop a field, besides those that are dropped already."""
    return f"`{advice.adding('drop', path)}` leaves it out"


def storable(path: str, column: Column) -> Iterator[tuple[str, Column]]:
    """Yields the columns that hold all of this one's values in dtypes that TFDS has."""
    dtype = column.dtype
    if dtype in _PLAIN or dtype.kind == "O":
        yield path, column
    elif dtype.names:
        for name in dtype.names:
            yield from storable(f"{path}/{name}", column.map(_member(name)))
    elif dtype.kind == "U":
        yield path, column.map(lambda array: _encoded(path, _texts(path, array), array.shape))
    elif dtype.kind in "mM":
        yield path, column.map(lambda array: array.astype(np.int64))
    else:
        from runsets.readers.hdf5 import dtypes

        yield from dtypes.storable(path, column)


def _texts(path: str, array: np.ndarray) -> list[str]:
    flat = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).ravel()
    if flat.itemsize and flat.view(np.uint32).max(initial=0) > sys.maxunicode:
        raise DataError(f"{path}: found text that is not Unicode")
    texts: list[str] = flat.tolist()
    return texts


def _member(name: str) -> Callable[[np.ndarray], np.ndarray]:
    return lambda array: array[name]


def _is_keyed_by_frame(value: dict[Any, Any]) -> bool:
    """Whether it is a list but for its keys, as BOP's `scene_camera.json`."""
    is_counted = all(str(key) == str(number) for number, key in enumerate(value))
    return bool(value) and is_counted and all(isinstance(v, dict | list) for v in value.values())


def _is_picture(row: np.ndarray) -> bool:
    return row.dtype == np.uint8 and row.ndim == 3


def _holds_dicts(row: object) -> bool:
    while isinstance(row, _LISTS) and row:
        row = row[0]
        if isinstance(row, dict):
            return True
    return False


def _of_dicts(file: Target, path: str, rows: Sequence[Any], label: Label) -> Columns:
    for number, row in enumerate(rows):
        if not isinstance(row, dict):
            raise _UnevenError(
                f"{file.field(path)}: found {row!r:.40} in {label(number)}, expected a dict as in "
                f"the others. {leaving_out(file.field(path))}"
            )
    found: Columns = {}
    for key in dict.fromkeys(itertools.chain.from_iterable(rows)):
        below = file.below(path, key)
        if not file.wants(below):
            continue
        lacking = [number for number, row in enumerate(rows) if key not in row]
        if lacking:
            raise _UnevenError(
                f"{below} is missing from {label(lacking[0])}: found it in "
                f"{len(rows) - len(lacking):,} rows, expected {len(rows):,}. "
                f"{leaving_out(below)}"
            )
        target.add(found, of_rows(file, below, [row[key] for row in rows], label), file.name)
    return found


def _of_lists_of_dicts(file: Target, path: str, rows: Sequence[Any], label: Label) -> Columns:
    """Such as each frame's objects. Where their number varies, each row is kept as JSON."""
    name = file.field(path)
    if matches(name, file.options.vary):
        texts = [json.dumps(row, default=_as_json) for row in rows]
        return {name: Column.of(_encoded(name, texts, (len(rows),)))}
    lengths = [len(row) if isinstance(row, _LISTS) else None for row in rows]
    length = next(each for each in lengths if each)
    for number, each in enumerate(lengths):
        if each != length:
            raise _UnevenError(
                f"{name}: found {each or 'no'} items in {label(number)}, expected {length}. "
                f"`{advice.adding('vary', name)}` keeps each row as JSON text"
            )
    items = list(itertools.chain.from_iterable(rows))
    found: Columns = {}
    for below, column in of_rows(file, path, items, lambda at: label(at // length)).items():
        if not isinstance(column, Column):
            raise DataError(
                f"{below} varies inside a list. `{advice.adding('vary', name)}` keeps it as JSON"
            )
        found[below] = Column.of(column.read_all().reshape(len(rows), length, *column.shape[1:]))
    return found


def _as_json(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise DataError(f"found {value!r:.40}, which JSON cannot hold")


def _row(file: Target, path: str, row: object) -> np.ndarray:
    """Returns nested lists as one array."""
    if isinstance(row, np.ndarray):
        return row
    shape: list[int] = []
    items: Sequence[Any] = [row]
    while any(isinstance(item, _LISTS) for item in items):
        if len({len(item) if isinstance(item, _LISTS) else None for item in items}) > 1:
            raise _UnevenError(f"{path}: found lists of unequal length. {leaving_out(path)}")
        shape.append(len(items[0]))
        limits.check(f"{path}: axes", len(shape), limits.AXES)
        items = list(itertools.chain.from_iterable(items))
    if not any(isinstance(item, np.ndarray) for item in items):
        return _array(file, path, items).reshape(shape)
    arrays = [_row(file, path, item) for item in items]
    if len({array.shape for array in arrays}) > 1:
        raise _UnevenError(f"{path}: found arrays of unequal shape. {leaving_out(path)}")
    stacked: np.ndarray = np.stack(arrays, dtype=_common_dtype(path, arrays), casting="unsafe")
    return stacked.reshape(*shape, *arrays[0].shape)


def _array(file: Target, path: str, items: Sequence[Any]) -> np.ndarray:
    """Returns scalars as an array that holds each of them exactly."""
    kinds = set(map(type, items))
    if kinds and all(issubclass(kind, str | bytes) for kind in kinds):
        return _encoded(path, items, (len(items),))
    numbers = (int, float, complex, np.number, np.bool_, type(None))
    odd = next((item for item in items if not isinstance(item, numbers)), None)
    if odd is not None:
        other = next((item for item in items if type(item) is not type(odd)), odd)
        both = f"{odd!r:.40}" if other is odd else f"{odd!r:.40} beside {other!r:.40}"
        raise _UnevenError(f"{path}: found {both}, expected numbers or text. {leaving_out(path)}")
    if type(None) in kinds:
        file.warn(f"{path} lacks some values, which are stored as NaN.")
        items = [math.nan if item is None else item for item in items]
    array = np.array(items)
    wholes = [item for item in items if isinstance(item, int | np.integer)]
    is_rounded = array.dtype.kind == "f" and any(abs(int(n)) > _EXACT_IN_FLOAT64 for n in wholes)
    if is_rounded or array.dtype == object:
        raise _too_large(path, max(map(int, wholes), key=abs))
    return array


def _common_dtype(path: str, arrays: Sequence[np.ndarray]) -> np.dtype:
    dtypes = list(dict.fromkeys(array.dtype for array in arrays))
    if len(dtypes) == 1:
        return dtypes[0]
    kinds = {dtype.kind for dtype in dtypes}
    if not (kinds <= set("biufc") or kinds in ({"U"}, {"S"})):
        found = " and ".join("text" if each.hasobject else str(each) for each in dtypes[:2])
        raise _UnevenError(f"{path}: found {found}, expected one type. {leaving_out(path)}")
    common: np.dtype = np.result_type(*dtypes)
    for array in arrays:
        if common.kind in "fc" and array.dtype.kind in "iu" and array.size:
            largest = max(int(array.max()), int(array.min()), key=abs)
            if abs(largest) > _EXACT_IN_FLOAT64:
                raise _too_large(path, largest)
    return common


def _too_large(path: str, number: int) -> DataError:
    shown = str(number) if number.bit_length() < 200 else f"a number of {number.bit_length()} bits"
    return _UnevenError(f"{path}: found {shown}, which no dtype holds exactly beside the others")


def _encoded(path: str, texts: Sequence[str | bytes], shape: tuple[int, ...]) -> np.ndarray:
    array = np.empty(len(texts), object)
    try:
        array[:] = [bytes(text) if isinstance(text, bytes) else text.encode() for text in texts]
    except UnicodeEncodeError as error:
        raise DataError(f"{path}: found text that is not Unicode ({error.reason})") from error
    return array.reshape(shape)
