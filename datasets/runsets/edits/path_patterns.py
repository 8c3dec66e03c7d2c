"""The paths that edits are given: those that `runsets info` prints, with wildcards."""

import functools
import re


def places(path: str) -> list[str]:
    """Returns the path of each group above a field, outermost first, and then its own."""
    keys = path.split("/")
    return ["/".join(keys[:end]) for end in range(1, len(keys) + 1)]


def covers(pattern: str, path: str) -> bool:
    """Returns whether a pattern matches a field, or a group above it."""
    return first_match(pattern, path) is not None


def first_match(pattern: str, path: str) -> re.Match[str] | None:
    """Matches the outermost of a field's places that fits. Each `*` is a group of the match."""
    for place in places(path):
        match = _regex(pattern, literal=place == pattern).fullmatch(place)
        if match:
            return match
    return None


@functools.lru_cache(1024)
def _regex(pattern: str, *, literal: bool) -> re.Pattern[str]:
    if literal and "*" not in pattern:
        return re.compile(re.escape(pattern))
    parts = []
    for token in re.findall(r"\*+|\[!?\w[\w-]*\]|.", pattern, re.DOTALL):
        if token.startswith("*"):
            parts.append("(.*)")
        elif token == "?":
            parts.append(".")
        elif len(token) > 1:
            parts.append(_character_class(token))
        else:
            parts.append(re.escape(token))
    return re.compile("".join(parts), re.DOTALL)


def _character_class(token: str) -> str:
    text = token.replace("[!", "[^", 1)
    try:
        return re.compile(text).pattern
    except re.error:  # A range that runs backwards.
        return re.escape(token)
