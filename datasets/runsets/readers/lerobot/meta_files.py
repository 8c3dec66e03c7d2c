"""Reading the JSON in `meta/`, and taking values of the right type from it."""

import math
from collections.abc import Mapping
from typing import TypeAlias, TypeVar

from runsets import json_text, limits
from runsets.errors import DataError
from runsets.readers import lfs
from runsets.readers.runs import Run

_T = TypeVar("_T")
Record: TypeAlias = Mapping[str, object]

_TYPE_NAMES = {str: "text", dict: "an object", bool: "true or false"}


def require(run: Run, name: str) -> None:
    """Raises DataError unless the run has the file."""
    if name not in run.files:
        raise DataError(f"{name}: the file is missing. Is the download or the copy complete?")


def read(run: Run, name: str) -> bytes:
    """Returns a file's bytes."""
    require(run, name)
    limits.check(f"{name}: bytes", run.files[name][0], limits.TABLE_BYTES)
    data = run.read(name)
    try:
        lfs.refuse_pointer(data)
    except DataError as error:
        raise DataError(f"{name}: {error}") from error
    return data


def record(data: bytes, place: str) -> Record:
    """Returns the JSON object in some bytes. `place` stands for them in errors."""
    value = json_text.parse(data, place)
    if not isinstance(value, dict):
        raise DataError(f"{place}: found {value!r:.40}, expected an object")
    return value


def lines(data: bytes, name: str) -> list[tuple[str, Record]]:
    """Returns the objects of a JSONL file, each after its place."""
    numbered = enumerate(data.splitlines(), 1)
    filled = [(f"{name}, line {number}", line) for number, line in numbered if line.strip()]
    return [(place, record(line, place)) for place, line in filled]


def typed(holder: Record, key: str, kind: type[_T], place: str) -> _T:
    """Returns a value that must be text, an object or a truth value."""
    value = holder.get(key)
    if not isinstance(value, kind):
        raise _wrong(holder, key, _TYPE_NAMES[kind], place)
    return value


def whole(holder: Record, key: str, place: str, *, least: int = 0) -> int:
    """Returns a count or an index. pandas turns those into floats, such as 3.0."""
    value = holder.get(key)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is not int or not least <= value < 2**63:
        raise _wrong(holder, key, f"a whole number from {least} up", place)
    return value


def number(holder: Record, key: str, place: str) -> float:
    """Returns a finite number."""
    value = holder.get(key)
    if type(value) is int and abs(value) < 2**63:
        return float(value)
    if type(value) is not float or not math.isfinite(value):
        raise _wrong(holder, key, "a number", place)
    return value


def _wrong(holder: Record, key: str, expected: str, place: str) -> DataError:
    found = f"{key} = {holder[key]!r:.40}" if key in holder else f"no {key}"
    return DataError(f"{place}: found {found}, expected {expected}")
