"""Parsing JSON that other programs wrote, as they write it."""

import gc
import json
from typing import Any

import jiter

from runsets import limits
from runsets.errors import DataError


def parse(data: bytes, name: str) -> Any:
    """Returns the value in a JSON file. Byte-order marks, UTF-16, NaN and Infinity are accepted.

    `name` stands for the file in errors.
    """
    limits.check(f"{name}: bytes of JSON", len(data), limits.JSON_BYTES)
    try:
        value = json.loads(data)
    except RecursionError as error:
        raise _too_deep(name) from error
    except ValueError as error:
        found = f"broken JSON ({error})" if data.strip() else "an empty file"
        raise DataError(f"{name}: found {found}, expected valid JSON in UTF-8") from error
    if _is_too_deep(value):
        raise _too_deep(name)
    return value


def parse_large(data: bytes, name: str) -> Any:
    """Returns what `parse` does, in less than half the time for a file that is mostly numbers."""
    limits.check(f"{name}: bytes of JSON", len(data), limits.JSON_BYTES)
    try:
        value = jiter.from_json(data)
    except ValueError:
        # No fast parser takes byte-order marks, UTF-16 or the escapes of undecodable file names.
        return parse(data, name)
    if _is_too_deep(value):
        raise _too_deep(name)
    return value


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        # The contents of all these lists and dicts. A loop would take as long as parsing did.
        level = gc.get_referents(*level)
        if not level:
            return False
    return any(isinstance(item, list | dict) for item in level)


def _too_deep(name: str) -> DataError:
    return DataError(f"{name}: levels of nesting: found more than the limit of {limits.JSON_DEPTH}")
