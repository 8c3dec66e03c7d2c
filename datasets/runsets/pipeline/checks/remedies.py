"""The options and edits under which runs that differ in their features would make one dataset."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from runsets import quoting, schema
from runsets.edits import path_patterns
from runsets.edits.code.names import Code
from runsets.pipeline.recipes import reader_for
from runsets.readers.reader import Reader
from runsets.store.manifest import Settings

_Flag: TypeAlias = tuple[str, str]
_Fields: TypeAlias = dict[str, schema.Field]

_MOST_FLAGS = 8
_MOST_SET_VALUES = 16


def advice(found: schema.Features, expected: schema.Features, settings: Settings) -> str:
    """Returns a line with the flags that would keep all the runs; empty if they have no source."""
    if not settings.sources:
        return ""
    ours, theirs = schema.fields(found), schema.fields(expected)
    paths = [difference.path for difference in schema.compare(found, expected)]
    by_option, rest = _options(paths, ours, theirs, settings)
    by_edits = _edits(paths, ours, theirs)
    ways = [[*by_option, *_edits(rest, ours, theirs)], by_edits, _drops(paths, ours, theirs)]
    if by_option and not any(flag == "--resize" for flag, _ in by_edits):
        ways[1] = []  # It could only leave out what the option keeps.
    short = [way for way in ways if 0 < len(way) <= _MOST_FLAGS]
    if not short:
        return "\nEdits such as --rename, --set, --cast, --resize and --drop can make runs alike."
    commands = dict.fromkeys(map(_command, short))
    line = f"\nTo keep all the runs, add {', or else '.join(commands)}."
    if settings.preset and any(map(_casts_steps_to_float64, short)):
        line += (
            " The trainers cannot read float64 in steps: for them write float32, "
            "which rounds integers above 16,777,216."
        )
    return line


def _casts_steps_to_float64(flags: Sequence[_Flag]) -> bool:
    casts = [value for flag, value in flags if flag == "--cast"]
    return any(cast.startswith("steps/") and cast.endswith("=float64") for cast in casts)


def _command(flags: Sequence[_Flag]) -> str:
    return "`" + " ".join(quoting.command(*flag) for flag in flags) + "`"


def _options(
    paths: Sequence[str], ours: _Fields, theirs: _Fields, settings: Settings
) -> tuple[list[_Flag], list[str]]:
    """Returns the reader's options that help, and the paths that would still differ."""
    reader = _shared_reader(settings)
    values: dict[str, list[str]] = {}
    rest = []
    for path in paths:
        found, expected = ours.get(path), theirs.get(path)
        option = reader and reader.option_to_unite(found, expected)
        if not option:
            rest.append(path)
            continue
        name, value = option
        present = getattr(reader, name)
        known = values.setdefault(name, list(map(str, present)) if type(present) is tuple else [])
        if value not in known:
            known.append(value)
    flags = [("--option", f"{name}={','.join(each)}") for name, each in values.items()]
    return flags, rest


def _shared_reader(settings: Settings) -> Reader | None:
    """Returns the reader of all the sources, if the fields still have the paths that it gave."""
    groups = [settings, *settings.sources]
    if settings.code_names() or any(group.rename for group in groups):
        return None
    code = Code()
    first, *others = (reader_for(source, settings, code) for source in settings.sources)
    return first if all(other == first for other in others) else None


def _edits(paths: Sequence[str], ours: _Fields, theirs: _Fields) -> list[_Flag]:
    extra = [ours[path] for path in paths if path not in theirs]
    lacking = [theirs[path] for path in paths if path not in ours]
    flags: list[_Flag] = []
    if len(extra) == len(lacking) == 1 and _is_renamed(extra[0], lacking[0]):
        flags.append(("--rename", f"{extra[0].path}={lacking[0].path}"))
        paths = [path for path in paths if path in ours and path in theirs]
    hopeless = []
    for path in paths:
        if path in ours and path in theirs:
            own = list(_conversions(ours[path], theirs[path]))
        else:
            own = list(_constant(ours.get(path) or theirs[path]))
        flags += own
        if not own:
            hopeless.append(path)
    return flags + _drops(hopeless, ours, theirs)


def _is_renamed(one: schema.Field, other: schema.Field) -> bool:
    return (one.describe(), one.storage()) == (other.describe(), other.storage())


def _conversions(found: schema.Field, expected: schema.Field) -> Iterator[_Flag]:
    """Yields the edits that make two forms of a field one, if there are such."""
    import numpy as np

    path, leaves = found.path, (found.leaf, expected.leaf)
    if all(isinstance(leaf, schema.Image) for leaf in leaves):
        height, width, channels = expected.leaf.shape
        alike = (found.leaf.dtype, found.leaf.shape[2]) == (expected.leaf.dtype, channels)
        if alike and found.lengths == expected.lengths and height and width:
            yield "--resize", f"{path}={height}x{width}"
        return
    are_numbers = all(isinstance(leaf, schema.Tensor) and leaf.dtype != "string" for leaf in leaves)
    if are_numbers and (found.lengths, found.leaf.shape) == (expected.lengths, expected.leaf.shape):
        dtypes = {leaf.dtype for leaf in leaves}
        wide = np.result_type(*dtypes).name
        if not any(dtype.startswith("float") for dtype in dtypes) and wide == "float64":
            wide = "uint64"  # A negative value then fails, where a float would round in silence.
        yield "--cast", f"{path}={wide}"


def _constant(field: schema.Field) -> Iterator[_Flag]:
    """Yields the edits that give runs without a small field an empty or zero one."""
    leaf = field.leaf
    if field.lengths and field.keys[0] != "steps":
        return
    if isinstance(leaf, schema.Text):
        yield "--set", f'{field.path}=""'
    elif isinstance(leaf, schema.Tensor) and leaf.dtype != "string" and None not in leaf.shape:
        sizes = [size or 0 for size in leaf.shape]
        if 0 < math.prod(sizes) <= _MOST_SET_VALUES:
            zeros: object = 0
            for size in reversed(sizes):
                zeros = [zeros] * size
            yield "--set", f"{field.path}={json.dumps(zeros, separators=(',', ':'))}"
            yield "--cast", f"{field.path}={leaf.dtype}"


def _drops(paths: Sequence[str], ours: _Fields, theirs: _Fields) -> list[_Flag]:
    """Returns a flag for each field, or for the outermost group that holds only such fields."""
    staying = (ours.keys() | theirs.keys()) - set(paths)
    needed = {place for path in staying for place in path_patterns.places(path)}
    places = []
    for path in paths:
        above = [place for place in path_patterns.places(path) if place not in needed]
        inside = [each for each in paths if above and each.startswith(f"{above[0]}/")]
        places.append(above[0] if len(inside) > 1 else path)
    return [("--drop", place) for place in dict.fromkeys(places)]
