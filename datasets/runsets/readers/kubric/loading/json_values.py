"""JSON values as arrays, with errors that name the file and the key."""

import itertools
import struct
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard, TypeVar

import numpy as np

from runsets import schema
from runsets.codecs.arrays import as_dtype
from runsets.errors import DataError

JsonObject: TypeAlias = dict[str, Any]
_Value = TypeVar("_Value")

REMEDY = "Correct the file, or render the run again."


def array(value: object, where: str, shape: schema.Shape, dtype: str = "float32") -> np.ndarray:
    """Returns a value as an array. Floats take their type's precision; all else is exact."""
    try:
        found = np.array(value)
    except ValueError as error:
        raise unexpected(where, "lists of uneven length", describe(shape, dtype)) from error
    if found.shape == (0,) and shape and not shape[0]:
        empty_shape = [size or 0 for size in shape]
        return np.empty(empty_shape, object if dtype == "string" else dtype)
    if not _fits_dtype(found, value, dtype):
        place, misfit = _first_misfit(value, dtype)
        expected = describe(() if place else shape, dtype)
        raise unexpected(where + place, f"{misfit!r:.60}", expected)
    if not _fits_shape(found, shape):
        raise unexpected(where, f"shape {list(found.shape)}", describe(shape, dtype))
    return _cast(found, value, where, dtype)


def column(
    rows: Sequence[JsonObject], key: str, where: str, shape: schema.Shape, dtype: str
) -> np.ndarray:
    """Returns one key of every row as a single array."""
    try:
        values = [row[key] for row in rows]
        numbers = _vectors(values, shape) if dtype == "float32" else values
        return array(numbers, f"{where}.{key}", (len(rows), *shape), dtype)
    except (KeyError, DataError):
        # Going through the rows singly is slow, but finds the one at fault.
        for index, row in enumerate(rows):
            value = required(row, key, f"{where}[{index}]")
            array(value, f"{where}[{index}].{key}", shape, dtype)
        raise


def required(mapping: Mapping[str, _Value], key: str, where: str) -> _Value:
    """Returns the value of a key that must be there."""
    if key not in mapping:
        raise DataError(f"{where}: found no key {key!r}, expected one. {REMEDY}")
    return mapping[key]


def mapping(value: object, where: str) -> JsonObject:
    """Returns a value that must be a JSON object."""
    if not isinstance(value, dict):
        raise unexpected(where, f"{value!r:.60}", "an object")
    return value


def is_records(value: object) -> TypeGuard[list[JsonObject]]:
    """Whether a value is a list of JSON objects."""
    return isinstance(value, list) and set(map(type, value)) <= {dict}


def records(value: object, where: str) -> list[JsonObject]:
    """Returns a value that must be a list of JSON objects."""
    if not is_records(value):
        raise unexpected(where, f"{value!r:.60}", "a list of objects")
    return list(value)


def unexpected(where: str, found: str, expected: str) -> DataError:
    """Returns the error for a value of the wrong form."""
    return DataError(f"{where}: found {found}, expected {expected}. {REMEDY}")


def describe(shape: schema.Shape, dtype: str) -> str:
    """Returns a type as messages show it."""
    leaf = schema.Text() if dtype == "string" else schema.Tensor((), dtype)
    return schema.Field((), leaf, shape).describe()


def _vectors(values: list[Any], shape: schema.Shape) -> object:
    """Returns lists of numbers as an array, sooner than NumPy would; anything else as it is."""
    if len(shape) != 1 or not shape[0] or not values:
        return values
    row = struct.Struct(f"{shape[0]}d")
    try:
        packed = b"".join(itertools.starmap(row.pack, values))
    except (struct.error, TypeError, OverflowError):
        return values
    is_flag = isinstance(values[0][0], bool)  # Booleans alone are no numbers.
    return values if is_flag else np.frombuffer(packed).reshape(len(values), -1)


def _cast(found: np.ndarray, value: object, where: str, dtype: str) -> np.ndarray:
    if dtype in ("float16", "float32"):
        try:
            with np.errstate(over="raise"):
                return found.astype(dtype)
        except FloatingPointError as error:
            raise unexpected(where, f"{value!r:.60}", f"numbers that fit {dtype}") from error
    # An array of anything but integers may have rounded a large one already.
    exact = found if found.dtype.kind == "i" else value
    try:
        return as_dtype(exact, dtype)
    except DataError as error:
        raise DataError(f"{where}: {error}. {REMEDY}") from error


def _fits_shape(found: np.ndarray, shape: schema.Shape) -> bool:
    if found.ndim != len(shape):
        return False
    return all(wanted in (None, size) for wanted, size in zip(shape, found.shape, strict=True))


def _fits_dtype(found: np.ndarray, value: object, dtype: str) -> bool:
    if dtype == "string":
        return all(isinstance(item, str) for item in np.array(value, object).flat)
    kinds = "biu" if dtype == "bool" else "iuf"
    return not found.size or found.dtype.kind in kinds


def _first_misfit(value: object, dtype: str) -> tuple[str, object]:
    """Returns the place, such as `[2][0]`, and the value of the first item of another type."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            if not _fits_dtype(np.array(item), item, dtype):
                place, misfit = _first_misfit(item, dtype)
                return f"[{index}]{place}", misfit
    return "", value
