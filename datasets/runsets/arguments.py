"""Lists and pairs in the forms in which users give them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from runsets.errors import UsageError

# `KEY=VALUE` strings as on the command line, or a dict.
Pairs: TypeAlias = str | Sequence[str] | Mapping[str, Any]


def pairs(given: Pairs | None, what: str) -> list[tuple[str, Any]]:
    """Returns (key, value) pairs from a dict or from `KEY=VALUE` strings."""
    if isinstance(given, Mapping):
        return list(given.items())
    found = []
    for text in strings(given):
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise UsageError(f"--{what}: found {key!r}, expected the form KEY=VALUE.")
        found.append((key.strip(), value))
    return found


def strings(given: str | Iterable[str] | None) -> list[str]:
    """Returns one string, several or none as a list."""
    return [given] if isinstance(given, str) else [str(item) for item in given or ()]


def listed(given: object) -> list[Any]:
    """Returns a list's or a tuple's items, or else the one value, as a list."""
    return list(given) if isinstance(given, list | tuple) else [given]


def is_unset(value: object) -> bool:
    """Returns whether an option's value stands for its default, as in `KEY=`."""
    return value is None or (isinstance(value, str) and not value)
