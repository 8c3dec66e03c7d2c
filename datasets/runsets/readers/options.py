"""A reader's options: from text or Python values to its fields, and back to JSON."""

import dataclasses
import operator
import types
import typing
from collections.abc import Mapping
from typing import Any

from runsets.arguments import is_unset
from runsets.errors import UsageError, suggestion
from runsets.readers.reader import Reader

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def configure(cls: type[Reader], options: Mapping[str, object]) -> Reader:
    """Returns a reader with these options. An empty value leaves an option at its default."""
    known = [field.name for field in _fields(cls)]
    hints = typing.get_type_hints(cls)
    # A user's reader may have come to rely on getting any value for an option of text.
    strict = cls.__module__.startswith("runsets.")
    values = {}
    for name, value in options.items():
        if is_unset(value):
            continue
        if name not in known:
            raise UsageError(f"Kind {cls.kind} has no option {name!r}. {suggestion(name, known)}")
        values[name] = convert(value, hints[name], name, strict=strict)
    return cls(**values)


def chosen(reader: Reader) -> dict[str, Any]:
    """Returns the options that differ from their defaults, as JSON values.

    Leaving defaults out means that a reader can gain options without changing any UUID.
    """
    changed = {}
    for field in sorted(_fields(type(reader)), key=lambda field: field.name):
        value = getattr(reader, field.name)
        if value != field.default:
            changed[field.name] = list(value) if isinstance(value, tuple) else value
    return changed


def _fields(cls: Any) -> tuple[dataclasses.Field[Any], ...]:
    return dataclasses.fields(cls)


def convert(value: object, hint: Any, name: str, *, strict: bool = False) -> object:
    """Returns an option's value as the type that it is annotated with.

    With `strict`, an option of text takes only text or a whole number.
    """
    if isinstance(hint, types.UnionType) or typing.get_origin(hint) is typing.Union:
        hint = next(arm for arm in typing.get_args(hint) if arm is not type(None))
    if typing.get_origin(hint) is tuple:
        if isinstance(value, str):
            value = [item.strip() for item in value.split(",")]
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(convert(item, typing.get_args(hint)[0], name, strict=strict) for item in items)
    if typing.get_origin(hint) is typing.Literal:
        choices = typing.get_args(hint)
        if value not in choices:
            raise UsageError(f"Option {name}={value}: {suggestion(str(value), choices)}")
        return value
    try:
        return _scalar(value, hint, strict=strict)
    except (KeyError, TypeError, ValueError) as error:
        expected = _EXPECTED.get(hint, hint)
        raise UsageError(f"Option {name}: found {value!r}, expected {expected}.") from error


def _scalar(value: Any, hint: object, *, strict: bool) -> object:
    if hint is bool:
        return _TRUTH[str(value).lower()]
    if hint is int:
        return int(value) if isinstance(value, str) else operator.index(value)
    if hint is float:
        return float(value)
    if hint is not str or isinstance(value, str):
        return value
    if isinstance(value, int):
        return str(value)
    if strict:
        raise TypeError(value)
    return value
