"""What a view stands on: roots laid end to end, each with its fields, and a selection of them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from runsets import schema
from runsets.errors import count
from runsets.store.manifest import RunEntry
from runsets.store.snapshot import Snapshot
from runsets.views import selections
from runsets.views.field_values import FieldValues
from runsets.views.indexing import Axes
from runsets.views.projection import Projection, Projector
from runsets.views.roots import Root
from runsets.views.selections import Positions, Selection, Span

_LARGEST_VALUE_BYTES = 8
_BATCH_EXAMPLES = 256
_BATCH_BYTES = 2**20


@dataclasses.dataclass(frozen=True)
class Part:
    """A root, and what is read of its examples."""

    root: Root
    projection: Projection

    def __str__(self) -> str:
        return f"{self.root} {self.projection}".rstrip()

    def __reduce__(self) -> tuple[object, ...]:
        return Part, (self.root, self.projection)

    @property
    def snapshot(self) -> Snapshot:
        return self.root.table.snapshot

    @functools.cached_property
    def projector(self) -> Projector:
        return self.root.table.projector(self.projection)

    @property
    def typical_bytes(self) -> int:
        """Roughly how much is read of one example."""
        whole_record = self.root.table.typical_bytes
        values = 0
        for field in self.projector.stored.values():
            if None in field.shape or field.leaf.dtype == "string":
                return whole_record
            values += math.prod(size for size in field.shape if size)
        return min(whole_record, _LARGEST_VALUE_BYTES * values)

    def indexed(self, name: str | None, axes: Axes) -> "Part":
        """Returns the part narrowed to the field `name`, if any, and cut along these axes."""
        if name is None and not axes:
            return self
        projection = self.projection if name is None else self.projector.focus(name)
        cuts = (*projection.cuts, axes) if axes else projection.cuts
        return Part(self.root, Projection(projection.paths, projection.focus, cuts))

    def selected(self, names: Iterable[str]) -> "Part":
        return Part(self.root, self.projector.select(names))

    def unselected(self) -> "Part":
        """Returns the part with the fields that `select` hid, unless axes were indexed since."""
        if self.projection.cuts:
            return self
        return Part(self.root, Projection(focus=self.projection.focus))

    def read(self, positions: Positions) -> list[Any]:
        """Returns the examples at these positions in the root's table."""
        return self.root.table.read(positions, self.projector)

    def read_fields(self, positions: Positions) -> FieldValues:
        """Returns the same examples field by field."""
        return self.root.table.read_fields(positions, self.projector)


@dataclasses.dataclass(frozen=True)
class Examples:
    """A selection from parts that are laid end to end.

    Its `str` tells it from any other examples, and is the same in every process.
    """

    parts: tuple[Part, ...]
    selection: Selection

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Examples":
        """Returns all examples of these parts, in order."""
        total = sum(len(part.root.positions) for part in parts)
        return cls(tuple(parts), Span(range(total)))

    def __str__(self) -> str:
        text = f"{selections.abbreviated(self.parts)}, {count(len(self.selection), 'example')}"
        whole = self.selection == Span(range(self.starts[-1]))
        return text if whole else f"{text} at {self.selection}"

    def __reduce__(self) -> tuple[object, ...]:
        return Examples, (self.parts, self.selection)

    @functools.cached_property
    def starts(self) -> Positions:
        return selections.starts([len(part.root.positions) for part in self.parts])

    @property
    def examples_at_once(self) -> int:
        """How many examples to read together when going through all."""
        largest = max(part.typical_bytes for part in self.parts)
        return max(1, min(_BATCH_EXAMPLES, _BATCH_BYTES // max(largest, 1)))

    def in_steps(self) -> Iterator[Positions]:
        """Yields all places in order, as many at a time as suit one read."""
        step = self.examples_at_once
        for start in range(0, len(self.selection), step):
            yield np.arange(start, min(start + step, len(self.selection)))

    def root(self) -> "Examples":
        """Returns all examples of the parts, with all fields if those are alike."""
        first, *others = (part.snapshot.features for part in self.parts)
        if any(schema.differences(other, first) for other in others):
            return Examples.of(self.parts)
        return Examples.of([Part(part.root, Projection()) for part in self.parts])

    def picked(self, places: Selection) -> "Examples":
        """Returns those of the examples that are at these places."""
        return Examples(self.parts, self.selection.pick(places))

    def changed(self, change: Callable[[Part], Part]) -> "Examples":
        """Returns the same examples, with a change in what is read of each part."""
        parts = tuple(map(change, self.parts))
        for part in parts:
            part.root.table.projector(part.projection)  # Refuses a bad index now, not on reading.
        return Examples(parts, self.selection)

    def one(self, place: int) -> tuple[Part, Positions]:
        """Returns the part that holds an example, and its position in that part's table."""
        ((part, _, positions),) = self.divide(np.array([place]))
        return part, positions

    def read(self, places: Positions) -> list[Any]:
        examples: list[Any] = [None] * len(places)
        for part, where, positions in self.divide(places):
            for place, example in zip(where.tolist(), part.read(positions), strict=True):
                examples[place] = example
        return examples

    def read_fields(self, places: Positions) -> FieldValues:
        """Returns the examples at these places field by field, without making each."""
        if not len(places):
            return FieldValues.of([], self.parts[0].projector.fields.values())
        groups = self.divide(places)
        return FieldValues.merged([(where, part.read_fields(at)) for part, where, at in groups])

    def locate(self) -> tuple[list[tuple[Part, RunEntry]], Positions, Positions]:
        """Returns the runs present, and for each example which is its run and its number there."""
        runs: list[tuple[Part, RunEntry]] = []
        places = np.arange(len(self.selection))
        holders = np.empty_like(places)
        numbers = np.empty_like(places)
        for part, where, positions in self.divide(places):
            present, owners, numbers[where] = part.root.table.locate(positions)
            holders[where] = len(runs) + owners
            runs += [(part, run) for run in present]
        return runs, holders, numbers

    def divide(self, places: Positions) -> list[tuple[Part, Positions, Positions]]:
        """Returns each part that holds some of the places, which ones, and their positions."""
        groups = []
        for number, where, in_part in selections.divide(self.selection.take(places), self.starts):
            part = self.parts[number]
            groups.append((part, where, part.root.positions.take(in_part)))
        return groups
