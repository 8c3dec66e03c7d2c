"""Advising one more path for an option that lists several, without losing those that it has."""

import contextlib
import contextvars
import re
from collections.abc import Iterator

from runsets import quoting

_READER = contextvars.ContextVar[object]("reader", default=None)


@contextlib.contextmanager
def reading_with(reader: object) -> Iterator[None]:
    """Has advice in the block start from this reader's options."""
    token = _READER.set(reader)
    try:
        yield
    finally:
        _READER.reset(token)


def adding(option: str, *paths: str) -> str:
    """Returns the flag that adds just these paths to an option of the reader at work."""
    return adding_patterns(option, *map(pattern_of, paths))


def pattern_of(path: str) -> str:
    """Returns the item of an option's list that names just this path."""
    # The list is split at commas, and its items are stripped.
    return re.sub(r",|^\s|\s$", "?", quoting.literal(path))


def adding_patterns(option: str, *patterns: str) -> str:
    """As `adding`, for patterns whose wildcards are meant."""
    present = getattr(_READER.get(), option, ())
    return quoting.command("--option", f"{option}={','.join([*present, *patterns])}")
