"""JSON values as arrays, with errors that name the file and the key."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs.arrays import as_dtype
from runsets.errors import DataError

REMEDY = "Correct the file, or render the run again."


def array(value: Any, where: str, shape: schema.Shape, dtype: str = "float32") -> NDArray[Any]:
    """Returns a value as an array. Floats take their type's precision; all else is exact."""
    try:
        found = np.array(value)
    except ValueError as error:
        raise unexpected(where, "lists of uneven length", describe(shape, dtype)) from error
    if found.shape == (0,) and shape and not shape[0]:
        return np.empty([size or 0 for size in shape], object if dtype == "string" else dtype)
    if not _holds(found, value, dtype):
        place, odd = _first_odd(value, dtype)
        raise unexpected(where + place, f"{odd!r:.60}", describe(() if place else shape, dtype))
    if len(shape) != found.ndim or any(
        want not in (None, size) for want, size in zip(shape, found.shape, strict=True)
    ):
        raise unexpected(where, f"shape {list(found.shape)}", describe(shape, dtype))
    try:
        if dtype not in ("float16", "float32"):
            return as_dtype(value if found.dtype.kind != "i" else found, dtype)
        with np.errstate(over="raise"):
            return found.astype(dtype)
    except FloatingPointError as error:
        raise unexpected(where, f"{value!r:.60}", f"numbers that fit {dtype}") from error
    except DataError as error:
        raise DataError(f"{where}: {error}. {REMEDY}") from error


def column(
    rows: Sequence[Mapping[str, Any]], key: str, where: str, shape: Sequence[int], dtype: str
) -> NDArray[Any]:
    """Returns one key of every row as a single array."""
    try:
        return array([row[key] for row in rows], f"{where}.{key}", (len(rows), *shape), dtype)
    except (KeyError, DataError):
        # Going through the rows singly is slow, but finds the one at fault.
        for index, row in enumerate(rows):
            value = required(row, key, f"{where}[{index}]")
            array(value, f"{where}[{index}].{key}", tuple(shape), dtype)
        raise


def required(mapping: Mapping[str, Any], key: str, where: str) -> Any:
    """Returns the value of a key that must be there."""
    if key not in mapping:
        raise DataError(f"{where}: found no key {key!r}, expected one. {REMEDY}")
    return mapping[key]


def mapping(value: Any, where: str) -> dict[str, Any]:
    """Returns a value that must be a JSON object."""
    if not isinstance(value, dict):
        raise unexpected(where, f"{value!r:.60}", "an object")
    return value


def is_records(value: Any) -> bool:
    """Whether a value is a list of JSON objects."""
    return isinstance(value, list) and set(map(type, value)) <= {dict}


def records(value: Any, where: str) -> list[dict[str, Any]]:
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


def _first_odd(value: Any, dtype: str) -> tuple[str, Any]:
    for index, item in enumerate(value if isinstance(value, list) else ()):
        if not _holds(np.array(item), item, dtype):
            place, odd = _first_odd(item, dtype)
            return f"[{index}]{place}", odd
    return "", value


def _holds(found: NDArray[Any], value: Any, dtype: str) -> bool:
    if dtype == "string":
        return all(isinstance(item, str) for item in np.array(value, object).flat)
    return not found.size or found.dtype.kind in ("biu" if dtype == "bool" else "iuf")
