"""The scales of a plot: what each spans, and its ticks at round numbers."""

import dataclasses

import matplotlib
import numpy as np
from matplotlib import ticker

from runsets.display.layers import Array

_MARGIN = 0.05
# Further out than these powers of ten, labels share a factor, and so fit beside the plot.
_PLAIN_POWERS = (-3, 5)


@dataclasses.dataclass(frozen=True)
class Scale:
    """An axis from `start` to `end`.

    Attributes:
      labels: Each tick's, by its place on the axis from 0 to 1.
      note: The factor and the offset that the labels leave out, such as `1e6`.
    """

    start: float
    end: float
    labels: dict[float, str]
    note: str = ""

    def fractions(self, values: Array) -> Array:
        """Returns the places of values, from 0 to 1."""
        return (values - self.start) / (self.end - self.start)

    def reversed(self) -> "Scale":
        labels = {1 - fraction: label for fraction, label in self.labels.items()}
        return Scale(self.end, self.start, labels, self.note)


def of_indices(size: int, *, most_ticks: int) -> Scale:
    """Returns the scale of two or more rows or columns."""
    last = size - 1
    ticks = ticker.MaxNLocator(most_ticks, integer=True).tick_values(0, last)
    return Scale(0, last, {tick / last: str(round(tick)) for tick in ticks if 0 <= tick <= last})


def of_values(values: Array) -> Scale:
    """Returns a scale that holds all values but NaN, with a margin."""
    known = values[~np.isnan(values)]
    locator = ticker.MaxNLocator(4)
    low, high = locator.nonsingular(known.min(), known.max()) if known.size else (0, 1)
    start, end = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    ticks = [tick for tick in locator.tick_values(start, end) if start <= tick <= end]
    with matplotlib.rc_context({"text.usetex": False}):  # Whatever the user's own plots use.
        formatter = ticker.ScalarFormatter(useMathText=False)
    formatter.set_powerlimits(_PLAIN_POWERS)
    formatter.create_dummy_axis()
    assert formatter.axis is not None
    formatter.axis.set_view_interval(start, end)
    fractions = [(tick - start) / (end - start) for tick in ticks]
    labels = dict(zip(fractions, formatter.format_ticks(ticks), strict=True))
    return Scale(start, end, labels, formatter.get_offset())
