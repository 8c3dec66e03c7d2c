"""Where the windows of some examples lie."""

import dataclasses
import functools

import numpy as np

from runsets.views.selections import Listed, Positions, Selection, starts


@dataclasses.dataclass(frozen=True)
class WindowPositions(Selection):
    """Each example's windows in turn, as `Window.slots` describes their positions.

    Attributes:
      counts: How many windows each example has: one number if all have as many.
    """

    examples: Selection
    counts: int | Listed
    stride: int
    slots: int

    def __len__(self) -> int:
        if isinstance(self.counts, int):
            return len(self.examples) * self.counts
        return int(self._firsts[-1])

    def __str__(self) -> str:
        return f"{self.counts} windows every {self.stride} of {self.examples}"

    def __reduce__(self) -> tuple[object, ...]:
        return WindowPositions, (self.examples, self.counts, self.stride, self.slots)

    def take(self, places: Positions) -> Positions:
        if isinstance(self.counts, int):
            holders, numbers = np.divmod(places, self.counts)
        else:
            holders = self._firsts.searchsorted(places, side="right") - 1
            numbers = places - self._firsts[holders]
        positions: Positions = self.examples.take(holders) * self.slots + numbers * self.stride
        return positions

    @functools.cached_property
    def _firsts(self) -> Positions:
        assert isinstance(self.counts, Listed)
        return starts(self.counts.all().tolist())
