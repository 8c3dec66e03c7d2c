"""Patterns by which options name fields."""

import fnmatch
from collections.abc import Iterable


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Returns whether a pattern names the path or a group above it."""
    for pattern in patterns:
        bare = pattern.strip("/")
        if fnmatch.fnmatchcase(path, bare) or fnmatch.fnmatchcase(path, f"{bare}/*"):
            return True
    return False
