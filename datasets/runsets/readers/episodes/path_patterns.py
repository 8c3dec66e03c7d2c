"""Patterns by which options name fields."""

import fnmatch
import glob
from collections.abc import Collection, Iterable

from runsets.errors import suggestion


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Returns whether a pattern names the path or a group above it."""
    for pattern in patterns:
        bare = pattern.strip("/")
        if fnmatch.fnmatchcase(path, bare) or fnmatch.fnmatchcase(path, f"{bare}/*"):
            return True
    return False


def drop_warnings(
    patterns: Iterable[str], dropped: Collection[str], kept: Collection[str]
) -> list[str]:
    """Returns a warning for each pattern of `drop` that had no part in leaving something out."""
    warnings = []
    for pattern in patterns:
        is_inside_dropped = matches(pattern.strip("/"), map(glob.escape, dropped))
        if not is_inside_dropped and not any(matches(path, [pattern]) for path in dropped):
            places = {path.partition("/")[0] for path in kept}.union(kept)
            warnings.append(f"drop={pattern} matches nothing. {suggestion(pattern, places)}")
    return warnings
