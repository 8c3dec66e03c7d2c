"""The runs of a view, as the input from which runs are derived."""

import collections
import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from runsets import digests
from runsets.authoring.derive_job import GivenRecords
from runsets.errors import UsageError
from runsets.store.manifest import RunEntry
from runsets.views import selections
from runsets.views.examples import Part
from runsets.views.selections import Positions
from runsets.views.view import View


class Piece(NamedTuple):
    """Examples of a run under one part, as their numbers in it; for windows, with their steps."""

    part: Part
    numbers: Positions
    steps: Positions | None

    def identity(self) -> list[str]:
        arrays = [self.numbers] if self.steps is None else [self.numbers, self.steps]
        return [str(self.part.projection), *(digests.of_bytes(a.astype("<i8")) for a in arrays)]


@dataclasses.dataclass(frozen=True)
class ParentRun:
    """The examples of one run that are in the view."""

    run: RunEntry
    pieces: list[Piece]

    @functools.cached_property
    def digest(self) -> str:
        pieces = [piece.identity() for piece in self.pieces]
        return digests.of_json([self.run.uuid, pieces])

    def records(self) -> tuple[GivenRecords, ...]:
        found = []
        for part, numbers, steps in self.pieces:
            table = part.root.table
            picks = table.picks(np.asarray(table.run_positions(self.run.name))[numbers])
            features = part.snapshot.manifest.features
            found.append(GivenRecords(picks, features, part.projection, steps))
        return tuple(found)


def runs_of(view: View) -> dict[str, ParentRun]:
    """Returns the view's runs, by the names that the derived ones get."""
    runs, holders, numbers = view._examples.locate()
    steps = np.zeros_like(numbers)
    for group in view._examples.groups(np.arange(len(view))):
        if group.steps is not None:
            steps[group.where] = group.steps
    by_uuid: dict[str, ParentRun] = {}
    for holder, where, _ in selections.divide(holders, np.arange(len(runs) + 1)):
        part, run = runs[holder]
        # In the run's own order, which no change elsewhere in the parent can alter.
        parent = by_uuid.setdefault(run.uuid, ParentRun(run, []))
        ordered = where[np.lexsort((steps[where], numbers[where]))]
        own_steps = None if part.slots is None else steps[ordered]
        parent.pieces.append(Piece(part, numbers[ordered], own_steps))
    counts = collections.Counter(parent.run.name for parent in by_uuid.values())
    named: dict[str, ParentRun] = {}
    for parent in by_uuid.values():
        name = parent.run.name
        if counts[name] > 1:
            part = parent.pieces[0].part
            name = f"{part.snapshot.manifest.name}/{name}"
        if named.setdefault(name, parent) is not parent:
            raise UsageError(f"The view holds two versions of the run {name}. Leave one out.")
    return named
