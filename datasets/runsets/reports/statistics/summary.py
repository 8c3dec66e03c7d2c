"""Summaries of numbers that merge without the numbers.

Bins are a power of two wide and start at a multiple of their width. So each bin of one summary
lies inside one bin of any wider summary, and merged counts are those of the merged numbers.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runsets.display.layers import Array

BINS = 40
# Of a larger array, the mean and the bins come from an even sample of about this size.
SAMPLE = 2**16
_FINEST_EXPONENT = -1074


class Summary(NamedTuple):
    """Finite numbers. Bin i counts those from `(first + i) * 2**exponent` up to the next bin."""

    size: int
    low: float
    high: float
    mean: float
    deviation: float
    exponent: int
    first: int
    counts: list[int]


def summarize(values: Array) -> Summary:
    """Returns the summary of at least one finite number."""
    values = values.reshape(-1)
    low, high = float(values.min()), float(values.max())
    least_exponent = _FINEST_EXPONENT if values.dtype.kind == "f" else 0
    exponent = _exponent(low, high, least_exponent)
    first = _bin(low, exponent)
    if low == high:
        return Summary(values.size, low, high, low, 0.0, exponent, first, [values.size])
    stride = math.ceil(values.size / SAMPLE)
    while math.gcd(stride, values.size) > 1:  # Or it would meet only some channels or columns.
        stride += 1
    sample = values[::stride].astype(np.float64, copy=False)
    scaled = np.ldexp(sample, -exponent)
    bins = np.floor(scaled) - first
    if low < 0 < exponent:
        bins -= (scaled == 0) & (sample < 0)  # As in `_bin`.
    counts = np.bincount(bins.astype(np.intp)) * stride
    # On a short run's arrays, NumPy's `mean` and `std` take several times as long.
    mean = scaled.sum() / len(scaled)
    variance = np.square(scaled - mean).sum() / len(scaled)
    return Summary(
        size=values.size,
        low=low,
        high=high,
        mean=math.ldexp(mean, exponent),
        deviation=math.ldexp(math.sqrt(variance), exponent),
        exponent=exponent,
        first=first,
        counts=counts.tolist(),
    )


def merge(parts: Sequence[Summary]) -> Summary:
    """Returns the summary of all the numbers behind one or more summaries."""
    size = sum(part.size for part in parts)
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    exponent = _exponent(low, high, max(part.exponent for part in parts))
    mean = math.fsum(part.mean * (part.size / size) for part in parts)
    spreads = (math.hypot(p.deviation, p.mean - mean) * math.sqrt(p.size / size) for p in parts)
    deviation = min(math.hypot(*spreads), high / 2 - low / 2)
    first = _bin(low, exponent)
    counts = [0] * (_bin(high, exponent) - first + 1)
    for part in parts:
        _add_counts(counts, part, exponent, first)
    return Summary(size, low, high, mean, deviation, exponent, first, counts)


def counts_within(part: Summary, whole: Summary) -> list[int]:
    """Returns a summary's counts in the bins of one that it was merged into."""
    counts = [0] * len(whole.counts)
    _add_counts(counts, part, whole.exponent, whole.first)
    return counts


def _add_counts(counts: list[int], part: Summary, exponent: int, first: int) -> None:
    shift = exponent - part.exponent
    for number, count in enumerate(part.counts, part.first):
        counts[(number >> shift) - first] += count


def _bin(value: float, exponent: int) -> int:
    number = math.floor(math.ldexp(value, -exponent))
    if number == 0 and value < 0:
        return -1  # A tiny negative number can underflow to zero, yet belongs below it.
    return number


def _exponent(low: float, high: float, least: int) -> int:
    """Returns that of the narrowest bins which cover a range, and whose numbers fit a float."""
    largest = max(-low, high)
    if largest:
        least = max(least, math.frexp(largest)[1] - 48)
    half_range = high / 2 - low / 2
    if half_range:
        least = max(least, math.frexp(half_range)[1] - BINS.bit_length())
    while _bin(high, least) - _bin(low, least) >= BINS:
        least += 1
    return least
