"""A worker's own keys as JSON text, without the paths of the machine that rendered."""

import json
import re
from collections.abc import Collection, Mapping

_HIDDEN = "<path>"
_ABSOLUTE = re.compile(r"(file://|~)?/[^/\s]|[A-Za-z]:[\\/]|\\\\\w")
_ROOTS = "home|Users|root|tmp|var|mnt|media|opt|usr|srv|data|scratch|work|workspace|kubric|Volumes"
_ON_A_MACHINE = re.compile(rf"(?<![^\s=,'\"(])(file://|~/|[A-Za-z]:[\\/]|/({_ROOTS})/)[^\s,'\")]*")
_PATH_KEY = re.compile(r"(?i)(path|dir|directory|folder|file|filename)s?$")
_FILE_NAME = re.compile(r"[\\/]([^\\/]+\.[A-Za-z]\w{0,6})$")


def others(mapping: Mapping[str, object], *, without: Collection[str]) -> dict[str, object]:
    """Returns an object without some of its keys."""
    return {key: value for key, value in mapping.items() if key not in without}


def text(mapping: Mapping[str, object], *, without: Collection[str]) -> str:
    """Returns an object's other keys as JSON text."""
    return dumps(others(mapping, without=without))


def dumps(value: object, *, expect_paths: bool = False) -> str:
    """Returns JSON without paths. NaN and Infinity are spelled as Python reads them."""
    hidden = hide_paths(value, expect_paths=expect_paths)
    encoded = json.dumps(hidden, ensure_ascii=False, sort_keys=True)
    # Half a surrogate pair has no UTF-8, but its escape is valid JSON.
    return encoded.encode(errors="backslashreplace").decode()


def hide_paths(value: object, *, expect_paths: bool) -> object:
    """Returns a JSON value with each absolute path cut down to its file's name.

    Ids such as `/m/01g317` start with a slash too. Unless `expect_paths`, a string counts as a
    path only if its key, its first folder or its extension says so.
    """
    if isinstance(value, dict):
        return {
            key: hide_paths(item, expect_paths=expect_paths or names_a_path(key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [hide_paths(item, expect_paths=expect_paths) for item in value]
    if not isinstance(value, str):
        return value
    if _ABSOLUTE.match(value) and (expect_paths or _FILE_NAME.search(value)):
        return _hidden(value)
    return _ON_A_MACHINE.sub(lambda match: _hidden(match[0]), value)


def names_a_path(key: str) -> bool:
    """Whether a key's name, such as `output_dir`, says that its value is a path."""
    return _PATH_KEY.search(key) is not None


def _hidden(path: str) -> str:
    name = _FILE_NAME.search(path)
    return f"{_HIDDEN}/{name[1]}" if name else _HIDDEN
