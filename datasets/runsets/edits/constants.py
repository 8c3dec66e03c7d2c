"""`--set`, and a run's row of `--table`: fields that have one value in all of a run."""

import dataclasses
from collections.abc import Iterator, Mapping

from runsets import schema
from runsets.codecs import arrays
from runsets.codecs.notes import Note, note_of
from runsets.edits import columns, path_patterns, slots
from runsets.edits.columns import Columns
from runsets.edits.misses import Pattern
from runsets.edits.slots import Slot
from runsets.edits.stream import Stream
from runsets.errors import DataError
from runsets.features import inference


@dataclasses.dataclass(frozen=True)
class Constant:
    """A JSON value that is no dict, and the feature that stores it."""

    value: object
    feature: schema.Leaf


@dataclasses.dataclass(frozen=True)
class Set:
    """Adds each value where its field is absent. A wildcard stands for groups that exist."""

    values: Mapping[str, object]

    def apply(self, stream: Stream) -> Stream:
        for pattern, given in self.values.items():
            paths = _paths(stream, pattern)
            if not paths:
                stream = stream.missing(Pattern("--set", pattern))
            for place in paths:
                for path, value in flattened(place, given):
                    if path not in stream.slots:
                        constant = Constant(value, feature_for(inference.guess(value, path), value))
                        stream = add(stream, path, constant)
        return stream


@dataclasses.dataclass(frozen=True)
class TableRow:
    """Puts in a run's values from a table, also in the place of fields that it has."""

    constants: Mapping[str, Constant]

    def apply(self, stream: Stream) -> Stream:
        for path, constant in self.constants.items():
            stream = add(stream, path, constant)
        return stream


def flattened(path: str, value: object) -> Iterator[tuple[str, object]]:
    """Yields the fields that a JSON value makes at a path."""
    if not isinstance(value, Mapping) or not value:
        yield path, value
        return
    for key, child in value.items():
        yield from flattened(inference.child_path(path, key), child)


def feature_for(guess: schema.Feature, value: object = None) -> schema.Leaf:
    """Returns the leaf for values with this guess. A single `value` fixes a list's length."""
    field = next(iter(schema.fields(guess).values()))
    if field.keys or note_of(field.leaf) is Note.ALWAYS_EMPTY or None in field.shape[1:]:
        raise DataError("expected text, a number, true, false, or an even list of one of those")
    if not field.shape:
        return field.leaf if isinstance(field.leaf, schema.Text) else _plain(field, ())
    length = len(value) if isinstance(value, list) else None
    return _plain(field, (length, *field.shape[1:]))


def add(stream: Stream, path: str, constant: Constant) -> Stream:
    """Returns the stream with a field that has one value, repeated inside any sequence."""
    taken = [other for other in slots.in_the_way(stream.slots, path) if other != path]
    if taken:
        raise DataError(f"no field can be put at {path}: {taken[0]} is in the way")
    keys = stream.slots[path].keys if path in stream.slots else tuple(path.split("/"))
    neighbour, axes = slots.beside(stream.slots, keys)
    slot = Slot(keys, constant.feature, axes).holding(constant.feature)
    value = constant.value
    if isinstance(slot.leaf, schema.Tensor):
        value = arrays.as_declared(value, slot.leaf)

    def change(example: Columns) -> Columns:
        steps = columns.items(neighbour, example[neighbour.path]) if neighbour else ()
        return {**example, path: columns.repeated(value, steps, len(axes))}

    return stream.changed({**stream.slots, path: slot}, change)


def _plain(field: schema.Field, shape: schema.Shape) -> schema.Tensor:
    return schema.Tensor(shape, field.leaf.dtype)


def _paths(stream: Stream, pattern: str) -> list[str]:
    if "*" not in pattern:
        return [pattern]
    group, _, name = pattern.rpartition("/")
    places = {place for path in stream.slots for place in path_patterns.places(path)[:-1]}
    matches = (path_patterns.first_match(group, place) for place in places)
    return sorted({f"{match[0]}/{name}" for match in matches if match})
