"""`--rename` and `--drop`: moving fields and leaving them out. Neither decodes a picture."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from runsets import schema
from runsets.edits import columns, path_patterns, slots
from runsets.edits.columns import Column, Columns
from runsets.edits.misses import Pattern
from runsets.edits.slots import Axis, Keys, Slot, Slots
from runsets.edits.stream import Stream
from runsets.errors import DataError, abridged


@dataclasses.dataclass(frozen=True)
class Rename:
    """Each `*` in a new path stands for what the old one's matched."""

    new_by_old: Mapping[str, str]

    def apply(self, stream: Stream) -> Stream:
        for old, new in self.new_by_old.items():
            places = {}
            for path in stream.slots:
                match = path_patterns.first_match(old, path)
                if match:
                    places[match[0]] = _filled_in(new, match.groups())
            if not places:
                stream = stream.missing(Pattern("--rename", old))
                continue
            try:
                stream = move(stream, places)
            except DataError as error:
                raise DataError(f"--rename {old}={new}: {error}") from error
        return stream


@dataclasses.dataclass(frozen=True)
class Drop:
    patterns: tuple[str, ...]

    def apply(self, stream: Stream) -> Stream:
        patterns = dict.fromkeys(self.patterns, "")
        stream, dropped = stream.choose("--drop", patterns, lambda slot: True, "a field")
        kept = {path: slot for path, slot in stream.slots.items() if path not in dropped}
        if not kept:
            raise DataError(f"--drop {abridged(self.patterns)} leaves no field")
        return stream.changed(kept, lambda example: {path: example[path] for path in kept})


@dataclasses.dataclass(frozen=True)
class _Move:
    """One field's way to its new slot.

    Attributes:
      column: Makes its column, given the example as it was.
    """

    slot: Slot
    column: Callable[[Columns], Column]


def move(stream: Stream, places: Mapping[str, str]) -> Stream:
    """Returns the stream with fields or groups in new places, given by their present paths."""
    if len(set(places.values())) < len(places):
        raise DataError(
            f"{abridged(places)} cannot all have one name. Put a * in the new path, "
            "or join them into one array with `--map FILE.py:FUNCTION`"
        )
    moves = {}
    for old, new in places.items():
        for path, slot in stream.slots.items():
            if old != new and f"{path}/".startswith(f"{old}/"):
                moves[path] = _move(stream.slots, slot, old, tuple(new.split("/")))
    result = {path: slot for path, slot in stream.slots.items() if path not in moves}
    staying = list(result)
    for each in moves.values():
        taken = slots.in_the_way(result, each.slot.path)
        if taken or "" in each.slot.keys:
            found = f"{taken[0]} is in the way" if taken else "a name in it is empty"
            raise DataError(f"no field can move to {each.slot.path}: {found}")
        result[each.slot.path] = each.slot
    _check_sequences(result)

    def change(example: Columns) -> Columns:
        moved = {each.slot.path: each.column(example) for each in moves.values()}
        return {path: example[path] for path in staying} | moved

    return stream.changed(result, change)


def _filled_in(pattern: str, texts: Sequence[str]) -> str:
    """Returns a path with the next text in the place of each `*`. Some may be left over."""
    path, *pieces = pattern.split("*")
    for text, piece in zip(texts, pieces, strict=False):
        path += text + piece
    return path


def _move(present: Slots, slot: Slot, old: str, new: Keys) -> _Move:
    below = tuple(key for key in slot.path.removeprefix(old).split("/") if key)
    level = len(slot.keys) - len(below)
    outer = [axis for axis in slot.axes if axis.level < level]
    # Its own sequences move with it. So do those that it leaves, but as plain ones.
    own = [axis._replace(level=axis.level - level + len(new)) for axis in slot.axes[len(outer) :]]
    neighbour, shared = slots.beside(present, new)
    if any(axis.level >= level for axis in shared) and new[:level] == slot.keys[:level]:
        raise DataError(f"{old} cannot move into itself")
    axes = [Axis(len(new), axis.length) for axis in outer] + own
    target = Slot(new + below, slot.leaf, (*shared, *axes[len(shared) :]))
    if neighbour is None or (new[: shared[-1].level] == slot.keys[: shared[-1].level]):
        return _Move(target, lambda example: example[slot.path])
    return _move_into_sequence(slot, target, neighbour, len(shared))


def _move_into_sequence(slot: Slot, target: Slot, neighbour: Slot, depth: int) -> _Move:
    """A field with an axis of its own gives an item to each step; any other is repeated."""
    has_rows = isinstance(slot.leaf, schema.Tensor) and slot.leaf.shape[:1] == (None,)
    is_timed = bool(slot.axes) or has_rows
    if is_timed and (depth > 1 or len(slot.axes) > 1):
        raise DataError(f"{slot.path} cannot move between nested sequences. Use --map")
    leaf = slot.leaf
    if not slot.axes and has_rows:
        leaf = slot.codec.cut(leaf.shape[1:])
    target = target.holding(leaf)

    def column(example: Columns) -> Column:
        steps = columns.items(neighbour, example[neighbour.path])
        value = columns.items(slot, example[slot.path])
        if target.leaf is not slot.leaf:
            value = columns.each_array(slot, value, lambda array: array)
        if not is_timed:
            return columns.repeated(value, steps, depth)
        if len(value) != len(steps):
            raise DataError(
                f"{slot.path} has {len(value)} items, expected {len(steps)} as {neighbour.path}"
            )
        return value

    return _Move(target, column)


def _check_sequences(result: Slots) -> None:
    """Raises if a sequence of dicts has landed on a group that is no such sequence."""
    seen: dict[Keys, tuple[Axis, ...]] = {}
    for slot in result.values():
        for level in range(1, len(slot.keys)):
            here = tuple(axis for axis in slot.axes if axis.level == level)
            if seen.setdefault(slot.keys[:level], here) != here:
                group = "/".join(slot.keys[:level])
                raise DataError(f"{group} cannot be both a sequence and a plain group")
