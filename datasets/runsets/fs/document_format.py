"""Our own JSON as bytes: a dataclass with its format version first and a checksum last."""

import contextlib
import dataclasses
import functools
import itertools
import json
import os
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, TypeAlias, TypeVar

import orjson

from runsets import digests, limits
from runsets.errors import DataError, NewerFormatError

_T = TypeVar("_T")
_Parser: TypeAlias = Callable[[Any], object]

# The end of every document. Its checksum is of all that comes before it.
_ENDING = b',"checksum":"%s"}\n'
_ENDING_BYTES = len(_ENDING % bytes(32))
_ITEMS_IN_PIECE = 500
_SINCE = "since"


def since(version: int) -> dict[str, int]:
    """Returns the metadata of a field that a later format added.

    Such a field is left out while it has its default, so that earlier releases can read a
    document that has no use for it.
    """
    return {_SINCE: version}


def version_needed(document: object) -> int:
    """Returns the earliest format that holds a dataclass, and those in its fields."""
    if isinstance(document, tuple):
        return max(map(version_needed, document), default=1)
    if not dataclasses.is_dataclass(document):
        return 1
    stored = _as_dict(document)
    fields = [field for field in dataclasses.fields(document) if field.name in stored]
    versions = [field.metadata.get(_SINCE, 1) for field in fields]
    return max([1, *versions, *map(version_needed, stored.values())])


def pieces(value: object, *, depth: int = 2) -> Iterator[bytes]:
    """Yields compact JSON of plain values and dataclasses, in their own order.

    A long list comes a slice at a time, if it lies inside at most `depth` levels of dicts.
    """
    if isinstance(value, dict) and value and depth:
        separator = b"{"
        for key, item in value.items():
            key_and_colon = _json({key: 0}).removeprefix(b"{").removesuffix(b"0}")
            yield separator + key_and_colon
            yield from pieces(item, depth=depth - 1)
            separator = b","
        yield b"}"
    elif isinstance(value, list | tuple) and len(value) > _ITEMS_IN_PIECE:
        separator = b"["
        for start in range(0, len(value), _ITEMS_IN_PIECE):
            in_brackets = _json_of_many(value[start : start + _ITEMS_IN_PIECE])
            yield separator + in_brackets[1:-1]
            separator = b","
        yield b"]"
    else:
        yield _json(value)


def to_bytes(document: object, *, version: int) -> bytes:
    """Returns a dataclass as it is stored."""
    # Not through `to_blocks`, whose call for each key would slow every run's receipt.
    start = _json({"format_version": version, **_as_dict(document)}).removesuffix(b"}")
    return start + _ENDING % digests.of_bytes(start).encode()


def to_blocks(document: object, *, version: int) -> Iterator[bytes]:
    """Yields what `to_bytes` returns, in little memory however long the document's lists are."""
    digest = digests.hasher()
    blocks = pieces({"format_version": version, **_as_dict(document)})
    # All but the last, which is the closing brace that the ending brings.
    for block, _ in itertools.pairwise(blocks):
        digest.update(block)
        yield block
    yield _ENDING % digest.hexdigest().encode()


def load(cls: type[_T], file: IO[bytes], *, path: str, version: int) -> _T:
    """Returns the dataclass in an open file, which may have any format up to `version`."""
    size = file.seek(0, os.SEEK_END)
    limits.check(f"{path}: bytes of JSON", size, limits.JSON_BYTES)
    file.seek(0)
    data = file.read()
    try:
        stored = json.loads(data)
        found = _of_type(int, stored["format_version"])
        NewerFormatError.check(path, found=found, known=version)
        if "checksum" in stored:  # Whoever edits a document by hand removes it.
            checksum = stored.pop("checksum")
            _check_checksum(checksum, data, stored)
        del stored["format_version"]
        hint: Any = cls
        return typing.cast(_T, _parser(hint)(stored))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


def _json(value: object) -> bytes:
    # A file name that is not UTF-8 comes out as JSON's own escape.
    return _encoder().encode(value).encode(errors="backslashreplace")


@functools.cache
def _encoder() -> json.JSONEncoder:
    return json.JSONEncoder(default=_as_dict, ensure_ascii=False, separators=(",", ":"))


def _json_of_many(items: Sequence[object]) -> bytes:
    """Returns what `_json` does, but sooner for runs and shards."""
    cls: type = type(items[0])
    if _has_only_text_and_integers(cls) and len(set(map(type, items))) == 1:
        with contextlib.suppress(orjson.JSONEncodeError):  # A file name is not UTF-8.
            return orjson.dumps(items)
    return _json(items)


@functools.cache
def _has_only_text_and_integers(cls: type) -> bool:
    """Returns whether a class is a dataclass that every JSON writer spells alike."""
    if not dataclasses.is_dataclass(cls) or _later_defaults(cls):
        return False
    plain = (str, int, str | None, tuple[str, ...])
    return all(hint in plain for hint in typing.get_type_hints(cls).values())


def _check_checksum(checksum: object, data: bytes, content: object) -> None:
    if checksum == digests.of_bytes(memoryview(data)[:-_ENDING_BYTES]):
        return
    # A tool may have indented the document, or changed its line ending.
    if checksum != digests.of_bytes(_json(content)[:-1]):
        raise ValueError("its checksum does not match its content")


def _as_dict(document: object) -> dict[str, object]:
    cls: type = type(document)
    values = {name: getattr(document, name) for name in _field_names(cls)}
    for name, default in _later_defaults(cls):
        if values[name] == default:
            del values[name]
    return values


@functools.cache
def _later_defaults(cls: type) -> list[tuple[str, object]]:
    later = [field for field in dataclasses.fields(cls) if _SINCE in field.metadata]
    return [
        (field.name, field.default_factory() if callable(field.default_factory) else field.default)
        for field in later
    ]


@functools.cache
def _field_names(cls: type) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


@functools.cache
def _parser(hint: Any) -> _Parser:
    """Returns a function that turns JSON into the annotated type, or raises TypeError."""
    if hint is Any:
        return lambda value: value
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _dataclass_parser(hint)
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if origin is types.UnionType:  # Always of the form `X | None`.
        parse_present = _parser(arguments[0])
        return lambda value: None if value is None else parse_present(value)
    if origin is tuple:
        parse_item = _parser(arguments[0])
        return lambda value: tuple(map(parse_item, _of_type(list, value)))
    if origin is dict:
        parse_entry = _parser(arguments[1])
        return lambda value: {key: parse_entry(entry) for key, entry in value.items()}
    return functools.partial(_of_type, hint)


def _dataclass_parser(cls: type) -> _Parser:
    hints = typing.get_type_hints(cls)
    parsers = {name: _parser(hint) for name, hint in hints.items()}

    def parse(stored: dict[str, object]) -> object:
        for name, value in stored.items():
            if type(value) is not hints[name]:  # Most are text or numbers, and need no call.
                stored[name] = parsers[name](value)
        return cls(**stored)

    return parse


def _of_type(expected: type[_T], value: object) -> _T:
    if type(value) is not expected:
        raise TypeError(f"found {value!r:.40}, expected {expected.__name__}")
    return value
