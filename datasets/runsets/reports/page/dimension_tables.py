"""The figures of each dimension of a robot's actions and states, as the page lists them."""

import dataclasses
from collections.abc import Mapping

from runsets.display.wording import number
from runsets.reports.episodes import moments
from runsets.reports.episodes.moments import Moments

_MOST_TABLES, _MOST_SPLITS = 16, 4


@dataclasses.dataclass(frozen=True)
class Cell:
    """One dimension in one split. `start` and `end` place its range within that of all splits."""

    low: str
    high: str
    mean: str
    deviation: str
    start: float
    end: float


@dataclasses.dataclass(frozen=True)
class Row:
    """One dimension. `constant` is its value, if it has only one in the whole dataset."""

    constant: str
    cells: dict[str, Cell]


@dataclasses.dataclass(frozen=True)
class Table:
    path: str
    splits: list[str]
    rows: list[Row]


def tables(dimensions: Mapping[str, Mapping[str, Moments]], splits: list[str]) -> list[Table]:
    """Returns a table for each series of several dimensions. `splits` has the largest first."""
    found = []
    for path, by_split in dimensions.items():
        whole = moments.merge(list(by_split.values()))
        shown = [split for split in splits if split in by_split][:_MOST_SPLITS]
        parts = {split: by_split[split] for split in shown}
        rows = [_row(parts, whole, column) for column in range(len(whole.low))]
        if len(rows) > 1:
            found.append(Table(path, shown, rows))
    return found[:_MOST_TABLES]


def _row(parts: dict[str, Moments], whole: Moments, column: int) -> Row:
    low, high = whole.low[column], whole.high[column]
    if low == high:
        return Row(number(low), {})
    cells = {
        split: Cell(
            low=number(part.low[column]),
            high=number(part.high[column]),
            mean=number(part.mean[column]),
            deviation=number(part.deviation[column]),
            start=(part.low[column] - low) / (high - low),
            end=(part.high[column] - low) / (high - low),
        )
        for split, part in parts.items()
    }
    return Row("", cells)
