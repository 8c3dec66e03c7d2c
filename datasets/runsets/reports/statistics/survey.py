"""The statistics of all runs together: each field by split, and the runs that stand out."""

import array
import collections
import dataclasses
import marshal
import re
from collections.abc import Mapping

import numpy as np

from runsets import schema
from runsets.errors import count
from runsets.reports.statistics import summary
from runsets.reports.statistics.meter import MOST_WORDS, Fault, Statistics
from runsets.reports.statistics.summary import Summary
from runsets.store import layout
from runsets.store.manifest import RunEntry

# A far outlier lies this many spreads beyond the middle 80% of runs, of which there are enough.
_FAR, _FEWEST_RUNS = 10, 8
# Numbers that name something instead of measuring it.
_IDENTIFIER = re.compile(
    r"(^|[/_])(ids?|seed|index|indices|interval|timestamp(_micros)?|(start|end)_time)$"
    r"|^events/collisions/instances$"
)
_NOUNS = {"black frames": "all-black frame", "NaN": "NaN", "infinity": "infinite value"}


@dataclasses.dataclass(frozen=True)
class Flag:
    """A reason to look at a run.

    Attributes:
      kind: `black frames`, `NaN`, `infinity`, `no objects`, `outlier` or `unreadable`.
      field: The field in which it was seen, if any.
      example: Like `frame`, where in the run it first shows, as far as that is known.
    """

    run: str
    kind: str
    field: str
    message: str
    example: int = 0
    frame: int | None = None


@dataclasses.dataclass(frozen=True)
class Numbers:
    """A numeric field.

    Attributes:
      whole: Over all runs.
      splits: Without the far outliers, which would squeeze the rest into one bin.
      fixed: Whether it is a setting, such as gravity, that several runs have alike.
    """

    whole: Summary
    splits: dict[str, Summary]
    outliers: int
    fixed: bool


class Survey:
    """Takes each run's statistics, in any order. Call `finish` after the last.

    Attributes:
      words: The counts of each label field, by split.
      common: What would be a flag, were it not so in every run.
    """

    def __init__(self, fields: Mapping[str, schema.Field]) -> None:
        self.numbers: dict[str, Numbers] = {}
        self.words: dict[str, dict[str, collections.Counter[str]]] = {}
        self.flags: list[Flag] = []
        self.common: list[str] = []
        self._fields = fields
        self._runs: list[RunEntry] = []
        self._columns: dict[str, _Column] = collections.defaultdict(_Column)
        self._free_text: set[str] = set()

    def add(self, run: RunEntry, found: Statistics | str) -> None:
        if isinstance(found, str):
            self.flags.append(Flag(run.name, "unreadable", "", f"Cannot be read: {found}"))
            return
        for path, numbers in found.numbers.items():
            self._columns[path].add(len(self._runs), numbers)
        for path, counts in found.words.items():
            self._add_words(path, run.split, counts)
        self.flags += [_flag(run, fault) for fault in found.faults]
        self._runs.append(run)

    def finish(self) -> None:
        self._set_common_apart()
        seen = set()
        for path in sorted(self._columns):
            rows = sorted((self._runs[i].name, i, row) for i, row in self._columns.pop(path).rows())
            if path.startswith("len("):  # Many fields have the same lengths.
                if (key := marshal.dumps([row.mean for *_, row in rows], 2)) in seen:
                    continue
                seen.add(key)
            self.numbers[path] = self._merged(path, [(self._runs[i], row) for _, i, row in rows])
        self.flags.sort(key=lambda f: (layout.sort_key(f.run), f.kind == "outlier", f.field))

    def _add_words(self, path: str, split: str, counts: dict[str, int] | None) -> None:
        if path in self._free_text:
            return
        splits = self.words.setdefault(path, {})
        splits.setdefault(split, collections.Counter()).update(counts or {})
        text = self._fields[path].leaf.dtype == "string"
        if counts is None or (text and len(set().union(*splits.values())) > MOST_WORDS):
            self._free_text.add(path)
            del self.words[path]

    def _set_common_apart(self) -> None:
        times = collections.Counter((flag.kind, flag.field) for flag in self.flags if flag.field)
        common = {key for key, runs in times.items() if runs == len(self._runs) >= _FEWEST_RUNS}
        self.common = [f"Every run has {kind} in {path}." for kind, path in sorted(common)]
        self.flags = [flag for flag in self.flags if (flag.kind, flag.field) not in common]

    def _merged(self, path: str, rows: list[tuple[RunEntry, Summary]]) -> Numbers:
        far = {} if is_identifier(path) else _outliers([row for _, row in rows])
        by_split: dict[str, list[Summary]] = {}
        for place, (run, row) in enumerate(rows):
            if place in far:
                self.flags.append(Flag(run.name, "outlier", path, f"{path} {far[place]}"))
            else:
                by_split.setdefault(run.split, []).append(row)
        splits = {split: summary.merge(parts) for split, parts in by_split.items()}
        whole = summary.merge([*splits.values(), *(rows[place][1] for place in far)])
        fixed = len(rows) > 2 and all(row == rows[0][1] for _, row in rows)
        return Numbers(whole, splits, len(far), fixed)


def is_identifier(path: str) -> bool:
    return bool(_IDENTIFIER.search(path))


def number(value: float) -> str:
    """Returns a number in about three digits, and a whole one below a million in full."""
    if 1000 <= abs(value) < 1e6 or (abs(value) < 1000 and value == int(value)):
        return f"{round(value):,}"
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


class _Column:
    """One field's summaries, packed, since as objects they take several times the memory."""

    def __init__(self) -> None:
        self._runs = array.array("q")
        self._packed: list[bytes] = []

    def add(self, run: int, row: Summary) -> None:
        self._runs.append(run)
        self._packed.append(marshal.dumps(tuple(row)))

    def rows(self) -> list[tuple[int, Summary]]:
        rows = (Summary(*marshal.loads(data)) for data in self._packed)
        return list(zip(self._runs, rows, strict=True))


def _outliers(rows: list[Summary]) -> dict[int, str]:
    """Returns how each far outlier differs, by its place among the runs' summaries."""
    if len(rows) < _FEWEST_RUNS:
        return {}
    means = np.array([row.mean for row in rows])
    trim = -(-len(rows) // 10)
    low, high = np.sort(means)[[trim, -1 - trim]].tolist()
    spread = max(high - low, float(np.median([row.deviation for row in rows])))
    reach = max(_FAR * spread, 1e-3 * max(-low, high))
    far = np.flatnonzero((means < low - reach) | (means > high + reach)).tolist()
    # Where most runs agree exactly, more than a few others are a second class of runs.
    if not spread and len(far) > max(1, len(rows) // 100):
        return {}
    usual = " to ".join(dict.fromkeys([number(low), number(high)]))
    return {place: f"averages {number(means[place])}; most runs, {usual}" for place in far}


def _flag(run: RunEntry, fault: Fault) -> Flag:
    if fault.kind == "no objects":
        message = f"No objects in {fault.path}"
        message += f", in {fault.times:,} of {run.examples:,} examples" * (run.examples > 1)
    else:
        message = f"{count(fault.times, _NOUNS[fault.kind])} in {fault.path}"
    places = [f"example {fault.example}"] * (run.examples > 1)
    places += [f"frame {fault.frame}"] * (fault.frame is not None)
    message += f", first at {', '.join(places)}" * bool(places)
    return Flag(run.name, fault.kind, fault.path, message, fault.example, fault.frame)
