"""JSON, JSON Lines, YAML and plain text, as Python's values."""

import re
from typing import Any

import yaml

from runsets import json_text, limits, spreadsheet
from runsets.errors import DataError
from runsets.readers.files import formats
from runsets.readers.files.target import Target

_TAG = "tag:yaml.org,2002:"
# YAML 1.2's numbers and truth values. By 1.1, which PyYAML follows, `1e-3` is text, `no` is false,
# `12:30` is 750 and `010` is 8.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "merge": r"<<",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + tag, re.compile(f"(?:{pattern})$")) for tag, pattern in _SCALARS.items()]
    }


# What `yaml.dump` writes for a tuple.
_construct_list: Any = _Loader.construct_yaml_seq
_Loader.add_constructor(f"{_TAG}python/tuple", _construct_list)


def value(file: Target) -> object:
    """Returns what a JSON, YAML or text file holds. Text loses the white space around it."""
    ending = formats.ending(file.name)
    if ending == ".json":
        return json_text.parse_large(file.read(limits.JSON_BYTES), file.name)
    if ending in formats.YAML_ENDINGS:
        return _yaml(file.read(limits.YAML_BYTES))
    text = spreadsheet.text_of(file.read(limits.TABLE_BYTES), file.name)
    return text.replace("\r\n", "\n").strip()


def lines(file: Target) -> dict[int, object]:
    """Returns the values in a JSON Lines file, by their line's number."""
    text = spreadsheet.text_of(file.read(limits.TABLE_BYTES), file.name)
    found = {
        number: json_text.parse(line, f"{file.name}, line {number}")
        for number, line in enumerate(text.encode().splitlines(), 1)
        if line.strip()
    }
    if not found:
        raise DataError("found an empty file, expected a line of JSON for each row")
    return found


def _yaml(data: bytes) -> object:
    try:
        _check_yaml(data)
        documents = list(yaml.load_all(data, _Loader))
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        # An explicit tag, as in `!!int x`, fails in any of these ways.
        problem = " ".join(str(error).replace('in "<byte string>", ', "in ").split())
        raise DataError(f"found broken YAML, or YAML that names code ({problem:.300})") from error
    documents = [document for document in documents if document is not None]
    if not documents:
        raise DataError("found an empty file, expected YAML")
    return documents[0] if len(documents) == 1 else documents


def _check_yaml(data: bytes) -> None:
    """Refuses deep nesting, and aliases that stand for too much, before anything is built."""
    size = 0
    sizes: dict[str | None, int] = {}
    # Each open list or mapping's anchor, and the size at its start.
    opened: list[tuple[str | None, int]] = []
    depths: dict[str | None, int] = {}
    deepest = [0]
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise DataError(f"found the alias *{event.anchor} inside what it stands for")
            size += sizes.get(event.anchor, 0)
            deepest[-1] = max(deepest[-1], depths.get(event.anchor, 0))
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value)
            size += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            deepest.append(0)
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
            depths[anchor] = deepest.pop() + 1
            deepest[-1] = max(deepest[-1], depths[anchor])
        limits.check("levels of nesting", len(opened) + deepest[-1], limits.JSON_DEPTH)
        limits.check("bytes that the YAML expands to", size, limits.YAML_BYTES)
