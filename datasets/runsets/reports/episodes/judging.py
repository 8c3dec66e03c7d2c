"""The episodes of all runs together: each dimension by split, and the episodes at fault."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from runsets.display.layers import Array
from runsets.display.wording import number
from runsets.reports import flags
from runsets.reports.episodes import moments, spikes, stillness
from runsets.reports.episodes.freezes import Freeze
from runsets.reports.episodes.measuring import MOST_EPISODES, EpisodeStatistics, SeriesStatistics
from runsets.reports.episodes.moments import Moments
from runsets.reports.episodes.series import Series
from runsets.reports.episodes.spikes import Spike
from runsets.reports.episodes.stillness import Reach
from runsets.reports.flags import Flag
from runsets.store.manifest import RunEntry

# Of fewer episodes, nothing is said to be so in most.
_FEWEST_EPISODES = 4


@dataclasses.dataclass(frozen=True)
class Judgement:
    """What the episodes show.

    Attributes:
      dimensions: Each series' figures by split.
      checked: How many episodes were long enough to check.
      warnings: The faults of most episodes.
    """

    dimensions: dict[str, dict[str, Moments]]
    checked: int
    flags: list[Flag]
    warnings: list[str]


class _Row(NamedTuple):
    """A run's `SeriesStatistics`, in arrays, which take a fraction of the memory of lists."""

    run: RunEntry
    moments: Array
    checked: int
    widths: Array
    switching: Array
    stillest: list[Reach]
    ranges: Array
    spikes: list[Spike]


class EpisodeSurvey:
    """Takes the statistics of each run's episodes, in any order."""

    def __init__(self, all_series: Sequence[Series]) -> None:
        self._rows: dict[str, list[_Row]] = {each.path: [] for each in all_series}
        self._freezes: dict[str, list[tuple[RunEntry, Freeze]]] = {}
        self._frozen = collections.Counter[str]()
        self._episodes = 0

    def add(self, run: RunEntry, found: EpisodeStatistics) -> None:
        for path, each in found.series.items():
            self._rows[path].append(_row(run, each))
        for path, freezes in found.freezes.items():
            self._freezes.setdefault(path, []).extend((run, freeze) for freeze in freezes)
        self._frozen.update(found.frozen)
        self._episodes += max((each.checked for each in found.series.values()), default=0)

    def judge(self) -> Judgement:
        by_path = {
            path: sorted(rows, key=lambda row: row.run.name)
            for path, rows in self._rows.items()
            if rows
        }
        found = list(_stillness_flags(by_path, self._episodes))
        for path, rows in by_path.items():
            found += _spike_flags(path, rows)
        warnings = []
        for path, freezes in sorted(self._freezes.items()):
            if self._episodes >= _FEWEST_EPISODES and 2 * self._frozen[path] > self._episodes:
                warnings.append(
                    f"{path} repeats a frame while the robot moves in {self._frozen[path]:,} of "
                    f"{self._episodes:,} episodes. It is frozen, or sees nothing that moves."
                )
            else:
                found += [_freeze_flag(run, path, freeze) for run, freeze in freezes]
        dimensions = {path: _by_split(rows) for path, rows in by_path.items()}
        return Judgement(dimensions, self._episodes, found, warnings)


def _row(run: RunEntry, found: SeriesStatistics) -> _Row:
    return _Row(
        run=run,
        moments=np.array(found.moments),
        checked=found.checked,
        widths=np.array(found.widths),
        switching=np.array(found.switching),
        stillest=found.stillest,
        ranges=np.array(found.ranges),
        spikes=found.spikes,
    )


def _by_split(rows: list[_Row]) -> dict[str, Moments]:
    parts: dict[str, list[Moments]] = {}
    for row in rows:
        parts.setdefault(row.run.split, []).append(Moments(*row.moments))
    return {split: moments.merge(each) for split, each in parts.items()}


def _stillness_flags(by_path: dict[str, list[_Row]], episodes: int) -> Iterator[Flag]:
    """A field that rests in many episodes, such as a second arm's, counts only if all fields do."""
    still = {}
    for path, rows in by_path.items():
        checked = [row for row in rows if row.stillest]
        if checked:
            still[path] = _still_episodes(checked)
    fields_at_rest = collections.Counter(key for found in still.values() for key in found)
    for path, found in still.items():
        is_rare = episodes > 1 and len(found) <= max(1, episodes // 4)
        for (name, example), (run, text) in found.items():
            if is_rare or fields_at_rest[name, example] == len(still):
                message = f"No motion in {path}{flags.in_example(run, example)}: {text}"
                yield Flag(name, flags.NO_MOTION, path, message, example)


def _still_episodes(rows: list[_Row]) -> dict[tuple[str, int], tuple[RunEntry, str]]:
    """Returns the run of each and how little it moves, by the run's name and the example."""
    usual = stillness.usual([row.widths for row in rows])
    switching = np.sum([row.switching for row in rows], axis=0)
    arm = stillness.of_the_arm(usual, switching / sum(row.checked for row in rows))
    found = {}
    for row in rows:
        for reach in row.stillest:
            widths = np.array(reach.widths)[arm]
            if stillness.is_still(widths, usual[arm]):
                text = f"the arm ranges over {number(widths.max())}"
                if usual[arm].any():
                    text += f", against {number(usual[arm].max())} in a usual episode"
                found[row.run.name, reach.example] = (row.run, text)
    return found


def _spike_flags(path: str, rows: list[_Row]) -> Iterator[Flag]:
    rows = [row for row in rows if row.ranges.size]
    if not rows:
        return
    usual = spikes.usual([spikes.Ranges(*row.ranges) for row in rows])
    episodes = sum(row.checked for row in rows)
    for row in rows:
        by_example: dict[int, list[Spike]] = {}
        for spike in sorted(row.spikes, key=lambda spike: -spike.excess):
            if spikes.stands_out(spike, usual, episodes):
                by_example.setdefault(spike.example, []).append(spike)
        for found in list(by_example.values())[:MOST_EPISODES]:
            yield _spike_flag(row.run, path, found)


def _spike_flag(run: RunEntry, path: str, found: list[Spike]) -> Flag:
    worst, *others = found
    rest = f"are {number(worst.low)}"
    if worst.low != worst.high:
        rest = f"lie from {number(worst.low)} to {number(worst.high)}"
    message = (
        f"Spike in {path}{flags.in_example(run, worst.example)}: dimension {worst.dimension} is "
        f"{number(worst.value)} at step {worst.step}, while most steps {rest}"
    )
    if others:
        message += f"; also in dimension {', '.join(str(each.dimension) for each in others)}"
    return Flag(run.name, flags.SPIKE, path, message, worst.example, worst.step)


def _freeze_flag(run: RunEntry, path: str, freeze: Freeze) -> Flag:
    message = (
        f"Frozen camera in {path}{flags.in_example(run, freeze.example)}: frames {freeze.first} "
        f"to {freeze.last} are the same while the robot moves"
    )
    return Flag(run.name, flags.FROZEN_CAMERA, path, message, freeze.example, freeze.first)
