"""The runs that lie far from the rest in one field, and the splits that do so as a whole."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from runsets.display.wording import number
from runsets.reports.statistics.summary import Summary

# With fewer runs, nothing is an outlier.
FEWEST_RUNS = 8
# A far outlier lies this many spreads beyond the middle 80% of runs.
_FAR_SPREADS = 10
# A split is compared with the largest if that has this many runs.
_FEWEST_TO_COMPARE_WITH = 4


@dataclasses.dataclass(frozen=True)
class Outliers:
    """What stands out in one field.

    Attributes:
      runs: How each far outlier differs, by its place among the runs' summaries.
      splits: Those in which most runs lie far from the largest split's. They are judged apart.
    """

    runs: dict[int, str] = dataclasses.field(default_factory=dict)
    splits: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class _Middle:
    """The middle 80% of some runs' means, and the spread by which distances from it are judged."""

    low: float
    high: float
    spread: float

    def is_far(self, row: Summary) -> bool:
        reach = max(_FAR_SPREADS * self.spread, 1e-3 * max(-self.low, self.high))
        return row.mean < self.low - reach or row.mean > self.high + reach


def find(rows: Sequence[Summary], splits: Sequence[str]) -> Outliers:
    """Returns what stands out among runs, given each one's summary and split."""
    places: dict[str, list[int]] = {}
    for place, split in enumerate(splits):
        places.setdefault(split, []).append(place)
    shifted = _shifted({split: [rows[i] for i in each] for split, each in places.items()})
    groups = [places[split] for split in shifted]
    groups.append([place for place, split in enumerate(splits) if split not in shifted])
    far: dict[int, str] = {}
    for group in groups:
        far |= _far_runs({place: rows[place] for place in group})
    return Outliers(far, shifted)


def _shifted(by_split: dict[str, list[Summary]]) -> tuple[str, ...]:
    largest = max(by_split.values(), key=len)
    if len(largest) < _FEWEST_TO_COMPARE_WITH:
        return ()
    middle = _middle(largest)
    return tuple(
        split
        for split, rows in sorted(by_split.items())
        # A split's only run may as well be faulty.
        if len(rows) > 1 and 2 * sum(map(middle.is_far, rows)) > len(rows)
    )


def _far_runs(rows: dict[int, Summary]) -> dict[int, str]:
    if len(rows) < FEWEST_RUNS:
        return {}
    middle = _middle(list(rows.values()))
    far = {place: row for place, row in rows.items() if middle.is_far(row)}
    # Where most runs agree exactly, more than a few others are a second class of runs.
    if not middle.spread and len(far) > max(1, len(rows) // 100):
        return {}
    usual = number(middle.low)
    if number(middle.high) != usual:
        usual += f" to {number(middle.high)}"
    return {place: f"averages {number(row.mean)}; most runs, {usual}" for place, row in far.items()}


def _middle(rows: Sequence[Summary]) -> _Middle:
    means = sorted(row.mean for row in rows)
    # Of few runs, the middle ones may lie close together by chance.
    trim = math.ceil(len(rows) / 10) if len(rows) >= FEWEST_RUNS else 0
    low, high = means[trim], means[-1 - trim]
    return _Middle(low, high, max(high - low, float(np.median([row.deviation for row in rows]))))
