"""A run's examples on their way through the edits, and what an edit is."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol, TypeAlias

from runsets import schema
from runsets.codecs.encoding import naming_the_example
from runsets.edits import path_patterns
from runsets.edits.columns import Column, Columns
from runsets.edits.misses import Miss, Pattern
from runsets.edits.slots import Slot, Slots
from runsets.errors import DataError, abridged, suggestion

Examples: TypeAlias = Iterable[tuple[str | int, Columns]]
# A field's new slot, and what makes its new column of the old one.
Rewrite: TypeAlias = tuple[Slot, Callable[[Column], Column]]


@dataclasses.dataclass(frozen=True)
class Stream:
    """A run's fields, and its examples, which are edited as they are taken.

    Attributes:
      original: The features that the slots were made of.
      warnings: The run's. The list may grow while the examples are taken.
      misses: The edits' paths that matched no field.
      notes: What a preset has changed.
    """

    slots: Slots
    examples: Examples
    original: schema.Features
    warnings: list[str]
    misses: tuple[Miss, ...] = ()
    notes: tuple[str, ...] = ()

    def changed(self, slots: Slots, change: Callable[[Columns], Columns]) -> "Stream":
        """Returns the stream with other fields. `change` makes each example's columns."""

        def examples() -> Iterator[tuple[str | int, Columns]]:
            for key, columns in self.examples:
                with naming_the_example(key):
                    result = change(columns)
                yield key, result

        return dataclasses.replace(self, slots=slots, examples=examples())

    def rewritten(self, rewrites: Mapping[str, Rewrite]) -> "Stream":
        """Returns the stream with some fields changed in their places."""
        if not rewrites:
            return self

        def change(columns: Columns) -> Columns:
            result = dict(columns)
            for path, (_, rewrite) in rewrites.items():
                try:
                    result[path] = rewrite(columns[path])
                except DataError as error:
                    raise DataError(f"{path}: {error}") from error
            return result

        new_slots = {path: slot for path, (slot, _) in rewrites.items()}
        return self.changed({**self.slots, **new_slots}, change)

    def choose(
        self, flag: str, values: Mapping[str, str], fits: Callable[[Slot], bool], expected: str
    ) -> tuple["Stream", dict[str, str]]:
        """Returns the value for each field that an edit's paths name. The last match wins.

        A wildcard or a group passes over the fields that the edit does not fit. `expected` says
        which it does. The stream that is returned knows of the paths that matched nothing.
        """
        stream, chosen = self, {}
        for pattern, value in values.items():
            named = [path for path in self.slots if path_patterns.covers(pattern, path)]
            fitting = [path for path in named if fits(self.slots[path])]
            if named and not fitting:
                found = abridged(f"{path} ({self.slots[path].field.describe()})" for path in named)
                raise DataError(f"{flag} {pattern}: found {found}, expected {expected}")
            if not named:
                stream = stream.missing(Pattern(flag, pattern))
            chosen.update(dict.fromkeys(fitting, value))
        return stream, chosen

    def missing(self, pattern: Pattern) -> "Stream":
        """Returns the stream, knowing that a path matches none of its fields."""
        places = {place for path in self.slots for place in path_patterns.places(path)}
        name = pattern.path.rpartition("/")[2]
        elsewhere = sorted(place for place in places if place.rpartition("/")[2] == name)
        hint = suggestion(pattern.path, places)
        if elsewhere:
            hint = f"Did you mean {' or '.join(elsewhere[:3])}?"
        return dataclasses.replace(self, misses=(*self.misses, Miss(pattern, hint)))

    def noting(self, note: str) -> "Stream":
        return dataclasses.replace(self, notes=(*self.notes, note))


class Edit(Protocol):
    """One step of the chain. It can be pickled, and raises DataError for a bad run."""

    def apply(self, stream: Stream) -> Stream: ...
