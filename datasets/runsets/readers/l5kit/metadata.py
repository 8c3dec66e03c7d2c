"""A `.zarray` file: the layout of a one-dimensional zarr 2 array of rows.

zarr 3 cannot open arrays whose fields have shapes, and zarr 2 reads a missing chunk as zeros
and runs any codec that a file names, so neither is used.
"""

import dataclasses
import functools
import math
import re
from typing import TypeGuard

import numpy as np

from runsets import json_text, limits
from runsets.errors import DataError

COMPRESSORS = ("blosc", "gzip", "zlib", "zstd")

_TYPE = re.compile(r"[<>|](b1|[iu]1|S[1-9][0-9]{0,5})|[<>]([iuf][248]|U[1-9][0-9]{0,5})")
_NAME = re.compile(r"\w+")
_MOST_AXES = 8
_ROW_BYTES = 2**24


@dataclasses.dataclass(frozen=True)
class Layout:
    """How many rows an array has, what they hold, and how they are stored."""

    rows: int
    chunk_rows: int
    dtype: np.dtype
    compressor: str | None

    @property
    def chunk_bytes(self) -> int:
        return self.chunk_rows * self.dtype.itemsize

    def chunks(self, start: int, stop: int) -> range:
        """Returns the numbers of the chunks that hold these rows."""
        if start >= stop:
            return range(0)
        return range(start // self.chunk_rows, (stop - 1) // self.chunk_rows + 1)


@functools.lru_cache(maxsize=16)
def parse(data: bytes, name: str) -> Layout:
    """Returns the layout in a `.zarray` file. `name` stands for the file in errors."""
    meta = json_text.parse(data, name)
    if not isinstance(meta, dict):
        raise _unexpected(name, "content", meta, "a JSON object")
    if meta.get("zarr_format") != 2:
        raise _unexpected(name, "zarr_format", meta.get("zarr_format"), "2")
    if meta.get("filters"):
        raise _unexpected(name, "filters", meta["filters"], "none")
    layout = Layout(
        rows=_length(meta, "shape", name, least=0),
        chunk_rows=_length(meta, "chunks", name, least=1),
        dtype=_dtype(meta.get("dtype"), name),
        compressor=_compressor(meta, name),
    )
    limits.check(f"{name}: bytes in one chunk", layout.chunk_bytes, limits.ARRAY_BYTES)
    return layout


def _length(meta: dict[str, object], key: str, name: str, *, least: int) -> int:
    value = meta.get(key)
    if not _is_shape(value, least) or len(value) != 1:
        raise _unexpected(name, key, value, f"a list of one whole number, at least {least}")
    return value[0]


def _is_shape(value: object, least: int) -> TypeGuard[list[int]]:
    return isinstance(value, list) and all(type(n) is int and least <= n < 2**63 for n in value)


def _dtype(entries: object, name: str) -> np.dtype:
    if not isinstance(entries, list) or not entries:
        raise _unexpected(name, "dtype", entries, "a list of fields")
    fields = [_field(entry, name) for entry in entries]
    if len({field[0] for field in fields}) < len(fields):
        raise _unexpected(name, "dtype", [field[0] for field in fields], "distinct names")
    size = sum(np.dtype(kind).itemsize * math.prod(shape) for _, kind, shape in fields)
    limits.check(f"{name}: bytes in one row", size, _ROW_BYTES)
    return np.dtype(fields)


def _field(entry: object, name: str) -> tuple[str, str, tuple[int, ...]]:
    match entry:
        case [str(key), str(kind), *rest] if _NAME.fullmatch(key) and _TYPE.fullmatch(kind):
            if not rest:
                return key, kind, ()
            if len(rest) == 1 and _is_shape(rest[0], 1) and len(rest[0]) <= _MOST_AXES:
                return key, kind, tuple(rest[0])
    raise _unexpected(name, "dtype", entry, "[name, a type of number or text, optionally a shape]")


def _compressor(meta: dict[str, object], name: str) -> str | None:
    match meta:
        case {"compressor": None}:
            return None
        case {"compressor": {"id": str(codec)}} if codec in COMPRESSORS:
            return codec
    expected = f"null or one of {', '.join(COMPRESSORS)}"
    raise _unexpected(name, "compressor", meta.get("compressor", "nothing"), expected)


def _unexpected(name: str, key: str, found: object, expected: str) -> DataError:
    return DataError(f"{name}: {key}: found {found!r:.100}, expected {expected}")
