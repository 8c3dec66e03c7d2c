"""Measuring the episodes of one run. What is a fault is decided later, beside the other runs."""

import collections
import dataclasses
import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np

from runsets.display import Display, Example
from runsets.display.layers import Array
from runsets.readers.episodes import names
from runsets.reports.episodes import freezes, moments, series, spikes, stillness
from runsets.reports.episodes.freezes import Freeze
from runsets.reports.episodes.series import Series
from runsets.reports.episodes.spikes import Spike
from runsets.reports.episodes.stillness import Reach

# A run names at most this many of its episodes for one fault of one field.
MOST_EPISODES = 8
# A shorter episode has figures, but is not checked.
FEWEST_STEPS = 8
# What is usual in a run comes from this many of its episodes.
_SAMPLED_EPISODES = 1000
# Squares of larger numbers would overflow.
_LARGEST = 1e150


@dataclasses.dataclass(frozen=True)
class SeriesStatistics:
    """One series of one run, as it is stored. The inner lists have a number for each dimension.

    Attributes:
      moments: The rows of a `Moments`.
      checked: How many episodes were long enough to check.
      widths: How far it ranges in a usual episode; empty unless it shows motion.
      switching: In how many episodes it only switches between two values.
      stillest: The episodes that move least.
      ranges: For an action, the rows of the usual `spikes.Ranges`.
    """

    moments: list[list[float]]
    checked: int
    widths: list[float]
    switching: list[int]
    stillest: list[Reach]
    ranges: list[list[float]]
    spikes: list[Spike]


@dataclasses.dataclass(frozen=True)
class EpisodeStatistics:
    """By field: the series, each camera's first freezes, and in how many episodes it has one."""

    series: dict[str, SeriesStatistics] = dataclasses.field(default_factory=dict)
    freezes: dict[str, list[Freeze]] = dataclasses.field(default_factory=dict)
    frozen: dict[str, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "EpisodeStatistics":
        found = {}
        for path, row in stored["series"].items():
            stillest = [Reach(*each) for each in row["stillest"]]
            far = [Spike(*each) for each in row["spikes"]]
            found[path] = SeriesStatistics(**row | {"stillest": stillest, "spikes": far})
        first = {path: [Freeze(*row) for row in rows] for path, rows in stored["freezes"].items()}
        return cls(found, first, stored["frozen"])


class EpisodeTally:
    """A run's episodes so far."""

    def __init__(self, all_series: Sequence[Series], display: Display) -> None:
        self._display = display
        self._tallies = {each: _SeriesTally(each) for each in all_series}
        self._freezes: dict[str, list[Freeze]] = {}
        self._frozen = collections.Counter[str]()

    def add(self, example: Example, number: int) -> None:
        observed: list[Array] = []
        commanded: list[Array] = []
        for each, tally in self._tallies.items():
            table, steps = self._table(example, each.path)
            if not len(table):
                continue
            tally.add_figures(table)
            if each.is_action:  # RLDS leaves the last action undefined.
                table, steps = _without_marked(table, steps, example, "is_last")
            elif each.path.rpartition("/")[2] == "states":
                table = _without_clock(table)
            if len(table) >= FEWEST_STEPS:
                tally.check(table, steps, number)
                if each.shows_motion:
                    (commanded if each.is_action else observed).append(table)
        if observed or commanded:
            self._add_freezes(example, observed or commanded, number)

    def result(self) -> EpisodeStatistics:
        results = {each.path: tally.result() for each, tally in self._tallies.items()}
        found = {path: result for path, result in results.items() if result is not None}
        return EpisodeStatistics(found, self._freezes, dict(self._frozen))

    def _table(self, example: Example, path: str) -> tuple[Array, Array]:
        """Returns a series without padding and steps that are not finite, and the steps kept."""
        stored = example[path]
        if not isinstance(stored, np.ndarray) or not stored.size:
            return np.empty((0, 0)), np.empty(0)
        values = self._display.in_units(example, path, stored)
        table = values.reshape(len(values), -1).astype(np.float64)
        steps = np.flatnonzero(np.isfinite(table).all(axis=1))
        table = table[steps].clip(-_LARGEST, _LARGEST)
        if names.is_in(path.removeprefix("steps/"), names.OBSERVATIONS):
            return table, steps
        return _without_marked(table, steps, example, names.PADDED)

    def _add_freezes(self, example: Example, motion: list[Array], number: int) -> None:
        for path, layer in example.layers.items():
            if series.is_repeat(path, example.values):
                continue
            freeze = freezes.find(layer, motion, number)
            if freeze is not None:
                self._frozen[path] += 1
                if self._frozen[path] <= MOST_EPISODES:
                    self._freezes.setdefault(path, []).append(freeze)


class _SeriesTally:
    def __init__(self, each: Series) -> None:
        self._series = each
        self._moments: list[moments.Moments] = []
        self._checked = 0
        self._widths: list[Array] = []
        self._switching = np.zeros(1, int)
        self._stillest: list[tuple[float, float, Reach]] = []
        self._ranges: list[spikes.Ranges] = []
        self._spikes: dict[int, list[Spike]] = {}

    def add_figures(self, table: Array) -> None:
        self._moments.append(moments.of_table(table))
        if len(self._moments) > _SAMPLED_EPISODES:
            self._moments = [moments.merge(self._moments)]

    def check(self, table: Array, steps: Array, example: int) -> None:
        self._checked += 1
        if self._series.shows_motion:
            self._add_reach(table, example)
        # Whole numbers are mostly choices, among which none is far out.
        if self._series.is_action and self._series.is_float:
            self._add_spikes(table, steps, example)

    def result(self) -> SeriesStatistics | None:
        if not self._moments:
            return None
        merged = self._moments[0] if len(self._moments) == 1 else moments.merge(self._moments)
        return SeriesStatistics(
            moments=np.array(merged).tolist(),
            checked=self._checked,
            widths=stillness.usual(self._widths).tolist() if self._widths else [],
            switching=self._switching.tolist(),
            stillest=[reach for _, _, reach in self._stillest],
            ranges=np.array(spikes.usual(self._ranges)).tolist() if self._ranges else [],
            spikes=[spike for found in self._spikes.values() for spike in found],
        )

    def _add_reach(self, table: Array, example: int) -> None:
        widths, switches = np.ptp(table, axis=0), stillness.switches(table)
        self._switching = self._switching + switches
        if len(self._widths) < _SAMPLED_EPISODES:
            self._widths.append(widths)
        entry = ((widths * ~switches).max(), widths.max(), Reach(example, widths.tolist()))
        self._stillest = heapq.nsmallest(MOST_EPISODES, [*self._stillest, entry])

    def _add_spikes(self, table: Array, steps: Array, example: int) -> None:
        ranges = spikes.ranges_of(table)
        if len(self._ranges) < _SAMPLED_EPISODES:
            self._ranges.append(ranges)
        for spike in spikes.candidates(table, steps, ranges, example):
            found = [*self._spikes.get(spike.dimension, ()), spike]
            farthest = heapq.nlargest(MOST_EPISODES, found, key=lambda each: each.excess)
            self._spikes[spike.dimension] = farthest


def _without_marked(table: Array, steps: Array, example: Example, flag: str) -> tuple[Array, Array]:
    """Returns the rows and steps at which a flag is not set, if the example has that flag."""
    marks = example.values.get(f"steps/{flag}", example.values.get(flag))
    if marks is None:
        return table, steps
    kept = ~np.isin(steps, np.flatnonzero(marks))
    return table[kept], steps[kept]


def _without_clock(table: Array) -> Array:
    """MuJoCo's flattened states begin with the time, which moves even if nothing else does."""
    if (np.diff(table[:, 0]) > 0).all():
        table = table.copy()
        table[:, 0] = 0
    return table
