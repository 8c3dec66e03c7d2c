"""The statistics of all runs together: each field by split, and the runs that stand out."""

import array
import collections
import dataclasses
import marshal
import math
from collections.abc import Mapping, Sequence

import numpy as np

from runsets import schema
from runsets.display import Display
from runsets.display.wording import number
from runsets.executors.jobs import Failure
from runsets.reports.statistics import flags, summary
from runsets.reports.statistics.flags import Flag
from runsets.reports.statistics.meter import MOST_WORDS, Statistics
from runsets.reports.statistics.summary import Summary
from runsets.store import layout
from runsets.store.manifest import RunEntry

# A far outlier lies this many spreads beyond the middle 80% of runs.
_FAR_SPREADS = 10
# With fewer runs, nothing is an outlier, and no fault is common to all.
_FEWEST_RUNS = 8


@dataclasses.dataclass(frozen=True)
class Numbers:
    """A numeric field.

    Attributes:
      whole: Over all runs.
      splits: Without the far outliers, which would squeeze the rest into one bin.
      outliers: How many runs are far outliers.
      fixed: Whether it is a setting, such as gravity, that several runs have alike.
    """

    whole: Summary
    splits: dict[str, Summary]
    outliers: int
    fixed: bool


class Survey:
    """Takes each run's statistics, in any order. Call `finish` after the last.

    Attributes:
      numbers: By field, or by `len(FIELD)`.
      words: The counts of each label field, by split.
      common: What would be a flag, were it not so in every run.
    """

    def __init__(self, fields: Mapping[str, schema.Field], display: Display) -> None:
        self.display = display
        self.numbers: dict[str, Numbers] = {}
        self.words: dict[str, dict[str, collections.Counter[str]]] = {}
        self.flags: list[Flag] = []
        self.common: list[str] = []
        self._fields = fields
        self._runs: list[RunEntry] = []
        self._columns: dict[str, _Column] = collections.defaultdict(_Column)
        self._free_text: set[str] = set()

    def add(self, run: RunEntry, found: Statistics | Failure) -> None:
        if isinstance(found, Failure):
            self.flags.append(flags.unreadable(run, found.reason))
            return
        for path, numbers in found.numbers.items():
            self._columns[path].add(len(self._runs), numbers)
        for path, counts in found.words.items():
            self._add_words(path, run.split, counts)
        self.flags += [flags.of_fault(run, fault) for fault in found.faults]
        self._runs.append(run)

    def finish(self) -> None:
        self._set_common_apart()
        seen_lengths = set()
        for path in sorted(self._columns):
            rows = self._columns.pop(path).rows(self._runs)
            if path not in self._fields:  # A length, which many fields share.
                lengths = array.array("d", [row.mean for _, row in rows]).tobytes()
                if lengths in seen_lengths:
                    continue
                seen_lengths.add(lengths)
            self.numbers[path] = self._merged(path, rows)
        self.flags.sort(key=lambda flag: flag.kind)
        self.flags.sort(key=lambda f: (layout.sort_key(f.run), f.kind == flags.OUTLIER, f.field))

    def _add_words(self, path: str, split: str, counts: dict[str, int] | None) -> None:
        if path in self._free_text:
            return
        splits = self.words.setdefault(path, {})
        splits.setdefault(split, collections.Counter()).update(counts or {})
        is_text = self._fields[path].leaf.dtype == "string"
        if counts is None or (is_text and len(set().union(*splits.values())) > MOST_WORDS):
            self._free_text.add(path)
            del self.words[path]

    def _set_common_apart(self) -> None:
        if len(self._runs) < _FEWEST_RUNS:
            return
        times = collections.Counter((flag.kind, flag.field) for flag in self.flags if flag.field)
        common = {key for key, runs in times.items() if runs == len(self._runs)}
        self.common = [f"Every run has {kind} in {path}." for kind, path in sorted(common)]
        self.flags = [flag for flag in self.flags if (flag.kind, flag.field) not in common]

    def _merged(self, path: str, rows: list[tuple[RunEntry, Summary]]) -> Numbers:
        far = {} if self.display.is_identifier(path) else _outliers([row for _, row in rows])
        by_split: dict[str, list[Summary]] = {}
        for place, (run, row) in enumerate(rows):
            if place in far:
                self.flags.append(Flag(run.name, flags.OUTLIER, path, f"{path} {far[place]}"))
            else:
                by_split.setdefault(run.split, []).append(row)
        splits = {split: summary.merge(parts) for split, parts in by_split.items()}
        far_rows = [rows[place][1] for place in far]
        whole = summary.merge(list(splits.values()) + far_rows)
        fixed = len(rows) > 2 and all(row == rows[0][1] for _, row in rows)
        return Numbers(whole=whole, splits=splits, outliers=len(far), fixed=fixed)


class _Column:
    """One field's summaries, packed, since as objects they take several times the memory."""

    def __init__(self) -> None:
        self._run_numbers = array.array("q")
        self._packed: list[bytes] = []

    def add(self, run_number: int, row: Summary) -> None:
        self._run_numbers.append(run_number)
        self._packed.append(marshal.dumps(tuple(row)))

    def rows(self, runs: Sequence[RunEntry]) -> list[tuple[RunEntry, Summary]]:
        """Returns each summary with its run, in the order of the runs' names."""
        rows = [
            (runs[run_number], Summary(*marshal.loads(data)))
            for run_number, data in zip(self._run_numbers, self._packed, strict=True)
        ]
        return sorted(rows, key=lambda row: row[0].name)


def _outliers(rows: list[Summary]) -> dict[int, str]:
    """Returns how each far outlier differs, by its place among the runs' summaries."""
    if len(rows) < _FEWEST_RUNS:
        return {}
    means = np.array([row.mean for row in rows])
    trim = math.ceil(len(rows) / 10)
    low, high = np.sort(means)[[trim, -1 - trim]].tolist()
    spread = max(high - low, float(np.median([row.deviation for row in rows])))
    reach = max(_FAR_SPREADS * spread, 1e-3 * max(-low, high))
    far = np.flatnonzero((means < low - reach) | (means > high + reach)).tolist()
    # Where most runs agree exactly, more than a few others are a second class of runs.
    if not spread and len(far) > max(1, len(rows) // 100):
        return {}
    usual = number(low)
    if number(high) != usual:
        usual += f" to {number(high)}"
    return {place: f"averages {number(means[place])}; most runs, {usual}" for place in far}
