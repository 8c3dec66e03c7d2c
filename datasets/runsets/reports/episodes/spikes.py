"""Spikes: one to a few steps at which a dimension of an action lies far from all its others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runsets.display.layers import Array

# A spike lies beyond its dimension's range by this many widths of the range. Where the curve is
# smooth, less will do: this many of its largest steps, but at least half a width.
_FAR_WIDTHS, _FAR_STEPS, _LEAST_WIDTHS = 3, 10, 0.5
# What most episodes have, such as a first action of zero, is a spike only at this many times that.
_TIMES_THE_USUAL = 3
_FEWEST_FOR_USUAL = 3
_SWITCH_VALUES = (-1, 0, 1)


class Spike(NamedTuple):
    """A value that is far out in its own episode, whose others lie from `low` to `high`."""

    example: int
    step: int
    dimension: int
    value: float
    low: float
    high: float
    largest_step: float

    @property
    def excess(self) -> float:
        return max(self.value - self.high, self.low - self.value)


class Ranges(NamedTuple):
    """By dimension: the range without the few farthest values, and what lies in and beyond it."""

    low: Array
    high: Array
    width: Array
    largest_step: Array
    excess: Array


def ranges_of(table: Array) -> Ranges:
    """Returns the ranges of one episode's steps."""
    trim = max(1, min(len(table) // 10, 3), len(table) // 100)
    ordered = np.sort(table, axis=0)
    low, high = ordered[trim], ordered[-1 - trim]
    inside = (table >= low) & (table <= high)
    steps = np.abs(np.diff(table, axis=0)) * (inside[1:] & inside[:-1])
    excess = np.maximum(ordered[-1] - high, low - ordered[0])
    return Ranges(low, high, high - low, steps.max(axis=0), excess)


def usual(all_ranges: Sequence[Ranges]) -> Ranges:
    """Returns ranges that stand for those of several episodes, or of several runs."""
    if len(all_ranges) == 1:  # As in most runs, and quantiles are slow.
        return all_ranges[0]
    low, high, width, largest_step, excess = np.stack(all_ranges, axis=1)
    return Ranges(
        low=low.min(axis=0),
        high=high.max(axis=0),
        width=np.quantile(width, 0.9, axis=0, method="higher"),
        largest_step=np.quantile(largest_step, 0.9, axis=0, method="higher"),
        excess=np.median(excess, axis=0),
    )


def candidates(table: Array, steps: Array, ranges: Ranges, example: int) -> list[Spike]:
    """Returns each dimension's farthest value, if the episode alone makes it a spike."""
    found = []
    for column in np.flatnonzero(ranges.excess > _limit(ranges.width, ranges.largest_step)):
        low, high = float(ranges.low[column]), float(ranges.high[column])
        values = table[:, column]
        row = int(np.maximum(values - high, low - values).argmax())
        spike = Spike(
            example=example,
            step=int(steps[row]),
            dimension=int(column),
            value=float(values[row]),
            low=low,
            high=high,
            largest_step=float(ranges.largest_step[column]),
        )
        if not _is_switching(spike) and not _only_changes_sign(values, row):
            found.append(spike)
    return found


def stands_out(spike: Spike, dataset: Ranges, episodes: int) -> bool:
    """Returns whether a candidate is a spike also by what is usual in the whole dataset."""
    column = spike.dimension
    if spike.low == spike.high and dataset.low[column] <= spike.value <= dataset.high[column]:
        return False  # Other episodes hold this value for long, as a gripper does.
    if episodes >= _FEWEST_FOR_USUAL and spike.excess < _TIMES_THE_USUAL * dataset.excess[column]:
        return False
    # A dimension that hardly moves is judged by the others.
    in_use = dataset.width[dataset.width > 0]
    least_width = np.median(in_use) / 2 if len(in_use) else 0
    width = max(spike.high - spike.low, dataset.width[column], least_width)
    largest_step = max(spike.largest_step, dataset.largest_step[column])
    return bool(spike.excess > _limit(width, largest_step))


def _limit(width: Array | float, largest_step: Array | float) -> Array:
    if_smooth = np.maximum(_LEAST_WIDTHS * width, _FAR_STEPS * largest_step)
    return np.asarray(np.minimum(_FAR_WIDTHS * width, if_smooth))


def _is_switching(spike: Spike) -> bool:
    return all(value in _SWITCH_VALUES for value in (spike.value, spike.low, spike.high))


def _only_changes_sign(values: Array, row: int) -> bool:
    """An angle near pi does that, and a quaternion, without any motion."""
    around = values[max(row - 3, 0) : row + 4]
    return bool((np.abs(around + values[row]) < 0.1 * abs(values[row])).any())
