"""Parsing JSON that other programs wrote, as they write it."""

import codecs
import json
from typing import Any

import orjson

from runsets import limits
from runsets.errors import DataError

_NOT_BRACKETS = bytes(set(range(256)) - set(b'[]{}"'))
# orjson turns integers beyond 64 bits into floats, so text that may hold one is not its job.
_DIGITS = bytes(48 if 48 <= byte <= 57 else 46 if byte == 46 else 32 for byte in range(256))
_LONG_INTEGER = b" " + b"0" * 19


def parse(data: bytes, name: str) -> Any:
    """Returns the value in a JSON file. Byte-order marks, NaN and Infinity are accepted.

    `name` stands for the file in errors.
    """
    limits.check(f"{name}: bytes of JSON", len(data), limits.JSON_BYTES)
    try:
        if (encoding := json.detect_encoding(data)) not in ("utf-8", "utf-8-sig"):
            data = data.decode(encoding).encode()
        data = data.removeprefix(codecs.BOM_UTF8)
        _check_depth(data, name)
        if _LONG_INTEGER not in b" " + data.translate(_DIGITS):
            try:
                return orjson.loads(data)
            except orjson.JSONDecodeError:
                pass  # The standard parser also takes NaN, and words its errors better.
        return json.loads(data.decode())
    except (ValueError, RecursionError) as error:
        found = f"broken JSON ({error})" if data.strip() else "an empty file"
        raise DataError(f"{name}: found {found}, expected valid JSON in UTF-8") from error


def _check_depth(data: bytes, name: str) -> None:
    if len(data) <= limits.JSON_DEPTH:
        return
    import numpy as np

    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(data.translate(None, _NOT_BRACKETS), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(quotes | np.logical_xor.accumulate(quotes))]
    # Bit 1 is set in both opening brackets and in neither closing one.
    depth = np.cumsum((brackets & 2).astype(np.int32) - 1).max(initial=0)
    limits.check(f"{name}: levels of nesting", int(depth), limits.JSON_DEPTH)
