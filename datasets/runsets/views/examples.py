"""What a view stands on: roots laid end to end, each with its fields, and a selection of them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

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
        text = f"{self.root} {self.projection}".rstrip()
        return text if self.slots is None else f"{text} in {self.slots} steps"

    def __reduce__(self) -> tuple[object, ...]:
        return Part, (self.root, self.projection)

    @property
    def snapshot(self) -> Snapshot:
        return self.root.table.snapshot

    @functools.cached_property
    def projector(self) -> Projector:
        return self.root.table.projector(self.projection)

    @functools.cached_property
    def slots(self) -> int | None:
        """Is `Window.slots`, if the part is cut into windows."""
        window = self.projection.window
        return None if window is None else window.slots

    @property
    def size(self) -> int:
        """How many positions it has in a selection."""
        return len(self.root.positions) * (self.slots or 1)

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

    def without_window(self) -> "Part":
        """Returns the part without its window and the cuts that follow that."""
        window, cuts = self.projection.window, self.projection.cuts
        if window is None:
            return self
        return Part(
            self.root, dataclasses.replace(self.projection, cuts=cuts[: cuts.index(window)])
        )

    def read(self, positions: Positions, steps: Positions | None = None) -> list[Any]:
        """Returns the examples at these positions in the root's table, or their windows."""
        projector = self.projector
        if steps is None:
            return self.root.table.read(positions, projector)
        listed = steps.tolist()
        return self.root.table.each_record(
            positions, lambda record, place: projector.read(record, listed[place]), whole=False
        )

    def read_fields(self, positions: Positions, steps: Positions | None = None) -> FieldValues:
        """Returns the same field by field."""
        if steps is None:
            return self.root.table.read_fields(positions, self.projector)
        return FieldValues.of(self.read(positions, steps), self.projector.item_fields.values())


class Group(NamedTuple):
    """Those of some places that one part holds.

    Attributes:
      where: Which of the places they are.
      positions: Of their examples, in the part's table.
      steps: Of their windows; None if the part is not cut into windows.
    """

    part: Part
    where: Positions
    positions: Positions
    steps: Positions | None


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
        total = sum(part.size for part in parts)
        return cls(tuple(parts), Span(range(total)))

    def __str__(self) -> str:
        text = f"{selections.abbreviated(self.parts)}, {count(len(self.selection), 'example')}"
        whole = self.selection == Span(range(self.starts[-1]))
        return text if whole else f"{text} at {self.selection}"

    def __reduce__(self) -> tuple[object, ...]:
        return Examples, (self.parts, self.selection)

    @functools.cached_property
    def starts(self) -> Positions:
        return selections.starts([part.size for part in self.parts])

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
            return Examples.of([part.without_window() for part in self.parts])
        return Examples.of([Part(part.root, Projection()) for part in self.parts])

    def indices(self) -> Positions:
        """Returns the place in `root` of each example, or of each window's example."""
        indices = self.selection.all()
        if all(part.slots is None for part in self.parts):
            return indices
        root_starts = selections.starts([len(part.root.positions) for part in self.parts])
        in_root = np.empty_like(indices)
        for number, where, in_part in selections.divide(indices, self.starts):
            in_root[where] = root_starts[number] + in_part // (self.parts[number].slots or 1)
        return in_root

    def picked(self, places: Selection) -> "Examples":
        """Returns those of the examples that are at these places."""
        return Examples(self.parts, self.selection.pick(places))

    def changed(self, change: Callable[[Part], Part]) -> "Examples":
        """Returns the same examples, with a change in what is read of each part."""
        parts = tuple(map(change, self.parts))
        for part in parts:
            part.root.table.projector(part.projection)  # Refuses a bad index now, not on reading.
        return Examples(parts, self.selection)

    def one(self, place: int) -> Group:
        """Returns where one example is."""
        (group,) = self.groups(np.array([place]))
        return group

    def read(self, places: Positions) -> list[Any]:
        examples: list[Any] = [None] * len(places)
        for part, where, positions, steps in self.groups(places):
            for place, example in zip(where.tolist(), part.read(positions, steps), strict=True):
                examples[place] = example
        return examples

    def read_fields(self, places: Positions) -> FieldValues:
        """Returns the examples at these places field by field, without making each."""
        if not len(places):
            return FieldValues.of([], self.parts[0].projector.item_fields.values())
        groups = self.groups(places)
        return FieldValues.merged(
            [(where, part.read_fields(at, steps)) for part, where, at, steps in groups]
        )

    def locate(self) -> tuple[list[tuple[Part, RunEntry]], Positions, Positions]:
        """Returns the runs present, and for each example which is its run and its number there."""
        runs: list[tuple[Part, RunEntry]] = []
        places = np.arange(len(self.selection))
        holders = np.empty_like(places)
        numbers = np.empty_like(places)
        for part, where, positions, _ in self.groups(places):
            present, owners, numbers[where] = part.root.table.locate(positions)
            holders[where] = len(runs) + owners
            runs += [(part, run) for run in present]
        return runs, holders, numbers

    def groups(self, places: Positions) -> list[Group]:
        """Returns these places by the part that holds them."""
        groups = []
        for number, where, in_part in selections.divide(self.selection.take(places), self.starts):
            part = self.parts[number]
            steps = None
            if part.slots is not None:
                in_part, steps = np.divmod(in_part, part.slots)
            groups.append(Group(part, where, part.root.positions.take(in_part), steps))
        return groups
