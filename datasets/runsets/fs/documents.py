"""Our own stored JSON: dataclasses written with a format version, and checked on reading."""

import dataclasses
import functools
import itertools
import json
import os
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from runsets import digests, limits
from runsets.errors import DataError, NewerFormatError
from runsets.fs import files

_T = TypeVar("_T")
_Parser = Callable[[Any], Any]
_SEAL = b',"checksum":"%s"}\n'
_SEAL_BYTES = len(_SEAL % bytes(32))
_SLICE = 500


def pieces(value: Any, *, depth: int = 2) -> Iterator[bytes]:
    """Yields compact JSON of plain values and dataclasses, in their own order.

    A long list comes a slice at a time, if it lies inside at most `depth` levels of dicts.
    """
    if isinstance(value, dict) and value and depth:
        for place, (key, item) in enumerate(value.items()):
            yield (b"," if place else b"{") + _json({key: 0})[1:-2]
            yield from pieces(item, depth=depth - 1)
        yield b"}"
    elif isinstance(value, list | tuple) and len(value) > _SLICE:
        for start in range(0, len(value), _SLICE):
            yield (b"," if start else b"[") + _json(value[start : start + _SLICE])[1:-1]
        yield b"]"
    else:
        yield _json(value)


def to_bytes(document: Any, *, version: int) -> bytes:
    """Returns a dataclass as it is stored: its format version first, and a checksum last."""
    # Not through `to_blocks`, whose call for each key would slow every run's receipt.
    start = _json({"format_version": version, **_as_dict(document)})[:-1]
    return start + _SEAL % digests.of_bytes(start).encode()


def to_blocks(document: Any, *, version: int) -> Iterator[bytes]:
    """Yields what `to_bytes` returns, in little memory however long the document's lists are."""
    digest = digests.hasher()
    # The last piece is the closing brace, which the seal brings.
    for block, _ in itertools.pairwise(pieces({"format_version": version, **_as_dict(document)})):
        digest.update(block)
        yield block
    yield _SEAL % digest.hexdigest().encode()


def read(cls: Callable[..., _T], path: str, *, version: int) -> _T:
    """Returns the dataclass stored at `path`, which may have any format up to `version`."""
    with files.system(path).open(path) as file:
        limits.check(f"{path}: bytes of JSON", file.seek(0, os.SEEK_END), limits.JSON_BYTES)
        file.seek(0)
        data = file.read()
    try:
        stored = json.loads(data)
        found = _of_type(int, stored["format_version"])
        NewerFormatError.check(path, found=found, known=version)
        _check_seal(data, stored)
        del stored["format_version"]
        document: _T = _parser(cls)(stored)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is damaged ({type(error).__name__}: {error}).") from error
    return document


def _json(value: Any) -> bytes:
    text = json.dumps(value, default=_as_dict, ensure_ascii=False, separators=(",", ":"))
    # A file name that is not UTF-8 comes out as JSON's own escape.
    return text.encode(errors="backslashreplace")


def _check_seal(data: bytes, stored: dict[str, Any]) -> None:
    """Takes the checksum out of a document. One without, as after an edit by hand, passes."""
    if "checksum" not in stored:
        return
    checksum = stored.pop("checksum")
    as_written = digests.of_bytes(memoryview(data)[:-_SEAL_BYTES])
    # A tool may have indented it, or changed its line ending.
    if checksum != as_written and checksum != digests.of_bytes(_json(stored)[:-1]):
        raise ValueError("its checksum does not match its content")


def _as_dict(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in _names(value.__class__)}


@functools.cache
def _names(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


@functools.cache
def _parser(hint: Any) -> _Parser:
    """Returns a function that turns JSON into the annotated type, or raises TypeError."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return lambda value: value
    if dataclasses.is_dataclass(hint):
        parsers = {name: _parser(h) for name, h in typing.get_type_hints(hint).items()}
        make: Any = hint
        return lambda value: make(**{name: parsers[name](v) for name, v in value.items()})
    if origin is types.UnionType:
        present = _parser(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        item = _parser(arguments[0])
        return lambda value: tuple(map(item, _of_type(list, value)))
    if origin is dict:
        entry = _parser(arguments[1])
        return lambda value: {key: entry(v) for key, v in value.items()}
    return functools.partial(_of_type, hint)


def _of_type(expected: type, value: Any) -> Any:
    if type(value) is not expected:
        raise TypeError(f"found {value!r:.40}, expected {expected.__name__}")
    return value
