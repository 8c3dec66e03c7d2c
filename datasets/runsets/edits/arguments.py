"""The edits as users give them, checked and brought to the form in which settings store them.

Each `merge_` function takes what was given and what is inherited. `PATH=` unsets an entry.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from runsets import limits, schema
from runsets.arguments import Pairs, is_unset, pairs, strings
from runsets.errors import UsageError, suggestion
from runsets.fs import files

_SIZE = re.compile(r"([0-9]{1,9})\s*[xX]\s*([0-9]{1,9})")
_FORMAT = re.compile(r"(png)|jpe?g(?::([0-9]{1,3}))?", re.IGNORECASE)
_DTYPES = sorted(schema.DTYPES - {"string"})


class PictureFormat(NamedTuple):
    """`png` or `jpeg`. Without `quality`, a file that has the format already is kept."""

    name: str
    quality: int | None = None

    def __str__(self) -> str:
        return self.name if self.quality is None else f"{self.name}:{self.quality}"


def parse_size(given: object) -> tuple[int, int]:
    """Returns the height and width in `HxW`, or in a pair."""
    text = "x".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    match = _SIZE.fullmatch(text.strip())
    if not match or not 0 < int(match[1]) * int(match[2]) <= limits.IMAGE_PIXELS:
        raise UsageError(
            f"--resize: found {given!r}, expected a height and width such as 224x224, "
            f"of at most {limits.IMAGE_PIXELS:,} pixels."
        )
    return int(match[1]), int(match[2])


def parse_format(given: object) -> PictureFormat:
    match = _FORMAT.fullmatch(str(given).strip())
    if not match or not 1 <= int(match[2] or 1) <= 100:
        raise UsageError(
            f"--encode: found {given!r}, expected png, jpeg, or jpeg:QUALITY from 1 to 100."
        )
    return PictureFormat("png" if match[1] else "jpeg", int(match[2]) if match[2] else None)


def merge_rename(given: Pairs, old: dict[str, str]) -> dict[str, str]:
    new = {_path("--rename", path): to for path, to in pairs(given, "rename")}
    # Each sees the result of those before it, so one that is given again keeps its turn.
    merged = {path: to for path, to in {**old, **new}.items() if not is_unset(to)}
    for path, to in merged.items():
        if str(to).count("*") > len(re.findall(r"\*+", path)):
            raise UsageError(f"--rename {path}={to}: the new path has more * than the old.")
    return {path: _path("--rename", to) for path, to in merged.items()}


def merge_set(given: Pairs, old: dict[str, Any]) -> dict[str, Any]:
    merged = dict(old)
    for text, value in pairs(given, "set"):
        path = _path("--set", text)
        if "*" in path.rpartition("/")[2]:
            raise UsageError(f"--set {path}: the new field's own name cannot hold a wildcard.")
        if is_unset(value):
            merged.pop(path, None)
        elif isinstance(given, Mapping):
            merged[path] = _json_copy(path, value)
        else:
            merged[path] = _json_copy(path, _json_or_text(value))
    return merged


def merge_drop(given: str | Iterable[str], old: tuple[str, ...]) -> tuple[str, ...]:
    paths = [_path("--drop", text) for text in strings(given)]
    return tuple(dict.fromkeys([*old, *paths]))


def merge_cast(given: Pairs, old: dict[str, str]) -> dict[str, str]:
    return _merge_by_path("cast", given, old, _dtype)


def merge_resize(given: Pairs, old: dict[str, str]) -> dict[str, str]:
    return _merge_by_path("resize", given, old, lambda size: "{}x{}".format(*parse_size(size)))


def merge_encode(given: Pairs, old: dict[str, str]) -> dict[str, str]:
    return _merge_by_path("encode", given, old, lambda value: str(parse_format(value)))


def merge_names(given: str | Iterable[str], old: tuple[str, ...]) -> tuple[str, ...]:
    """Tables and functions that are given take the place of all the inherited ones."""
    names = strings(given)
    return tuple(name for name in names if name) if names else old


def merge_depends(given: str | Iterable[str], old: tuple[str, ...]) -> tuple[str, ...]:
    """Files that are given join the inherited ones that still exist; `''` forgets those."""
    names = strings(given)
    if not names:
        return old
    kept = [] if "" in names else [path for path in old if files.exists(path)]
    return tuple(dict.fromkeys([*kept, *filter(None, names)]))


def _merge_by_path(
    name: str, given: Pairs, old: dict[str, str], checked: Callable[[object], str]
) -> dict[str, str]:
    new = {_path(f"--{name}", path): value for path, value in pairs(given, name)}
    # The last path that matches wins, so one that is given again moves to the end.
    kept = {path: value for path, value in old.items() if path not in new}
    return kept | {path: checked(value) for path, value in new.items() if not is_unset(value)}


def _path(flag: str, text: object) -> str:
    path = text.strip().strip("/") if isinstance(text, str) else ""
    if "" in path.split("/"):
        raise UsageError(f"{flag}: found {text!r}, expected a field's path, such as steps/action.")
    if path.partition("/")[0] == "origin":
        raise UsageError(f"{flag} {path}: runsets keeps the field origin itself.")
    return path


def _dtype(given: object) -> str:
    name = given.strip() if isinstance(given, str) else schema.dtype_name(given)
    if name not in _DTYPES:
        raise UsageError(f"--cast: {name!r} is no dtype of numbers. {suggestion(name, _DTYPES)}")
    return name


def _json_or_text(text: str) -> object:
    """Text needs no quotes, unless it would pass for JSON or starts like a list or a dict."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{")):
            raise UsageError(
                f"--set: {text!r:.60} is not valid JSON ({error}). If it is text, put it in "
                "double quotes that the shell keeps."
            ) from error
        return text


def _json_copy(path: str, value: object) -> object:
    try:
        copy = json.loads(json.dumps(value, allow_nan=False, default=lambda each: each.tolist()))
    except (AttributeError, TypeError, ValueError, RecursionError):
        copy = None
    if copy is None:
        raise UsageError(
            f"--set {path}: found {value!r:.60}, expected text, a finite number, true, false, "
            "or a list or dict of those."
        )
    return copy
