"""Each dimension's range, mean and deviation, in a form that merges without the numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runsets.display.layers import Array


class Moments(NamedTuple):
    """Each array has a number for each dimension. `size` counts the steps."""

    size: Array
    low: Array
    high: Array
    mean: Array
    deviation: Array


def of_table(table: Array) -> Moments:
    size = np.full(table.shape[1], float(len(table)))
    mean = table.sum(0) / size
    deviation = np.sqrt(np.square(table - mean).sum(0) / size)
    return Moments(size, table.min(0), table.max(0), mean, deviation)


def merge(parts: Sequence[Moments]) -> Moments:
    sizes, lows, highs, means, deviations = np.stack(parts, axis=1)
    size, low, high = sizes.sum(0), lows.min(0), highs.max(0)
    # Rounding must not give a constant another mean, or any deviation.
    mean = (means * sizes / size).sum(0).clip(low, high)
    variance = ((deviations**2 + (means - mean) ** 2) * sizes / size).sum(0)
    return Moments(size, low, high, mean, np.sqrt(variance).clip(max=high - low))
