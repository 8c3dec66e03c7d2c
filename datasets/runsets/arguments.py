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
    found = [text.partition("=") for text in strings(given)]
    for key, equals, _ in found:
        if not key or not equals:
            raise UsageError(f"--{what}: found {key!r}, expected the form KEY=VALUE.")
    return [(key.strip(), value) for key, _, value in found]


def strings(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else [str(item) for item in given or ()]
