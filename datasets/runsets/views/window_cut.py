"""What a window takes of each field, as plain values."""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runsets import digests

MASKS = "_mask"


class Reach(NamedTuple):
    """The steps `[t + start, t + stop)` along one field's time axis, for the item at step `t`.

    Attributes:
      mask: The name under which an item marks which of them are real, if any can be beyond an end.
    """

    axis: int
    start: int
    stop: int
    mask: str | None = None

    def steps(self, step: int, length: int) -> list[int]:
        """Returns the steps to read of an axis this long. An end stands for those beyond it."""
        wanted = range(step + self.start, step + self.stop)
        if wanted.start >= 0 and wanted.stop <= length:
            return list(wanted)
        return [min(max(each, 0), length - 1) for each in wanted]

    def real(self, step: int, length: int) -> NDArray[np.bool_]:
        """Returns which of those steps are not beyond an end."""
        first = step + self.start
        real = np.zeros(self.stop - self.start, bool)
        real[max(-first, 0) : max(length - first, 0)] = True
        return real


@dataclasses.dataclass(frozen=True)
class Window:
    """A cut that depends on the item's step.

    Attributes:
      reaches: By stored path. Other fields are kept whole.
      focus: That of the view which was cut into windows. Items have masks while it stays so.
      slots: More than any item's step. An item's position is its example's, times this, plus its
        step, so that every selection and join works on windows as it does on examples.
    """

    reaches: dict[str, Reach]
    focus: str
    slots: int

    def __str__(self) -> str:
        # This text is part of derived runs' UUIDs. It lacks `slots`, which other runs affect.
        spans = sorted({(reach.start, reach.stop) for reach in self.reaches.values()})
        shown = " ".join(f"{start}:{stop}" for start, stop in spans)
        digest = digests.of_json([self.focus, sorted(self.reaches.items())])
        return f"windows {shown} #{digest[:16]}"

    def __hash__(self) -> int:
        return hash((tuple(self.reaches.items()), self.focus, self.slots))
