"""The statistics of all runs together: each field by split, and the runs that stand out."""

import array
import collections
import dataclasses
import marshal
from collections.abc import Iterable, Mapping, Sequence

from runsets import schema
from runsets.display import Display
from runsets.errors import abridged
from runsets.executors.jobs import Failure
from runsets.reports import flags
from runsets.reports.episodes import series
from runsets.reports.episodes.judging import EpisodeSurvey
from runsets.reports.episodes.moments import Moments
from runsets.reports.flags import Flag
from runsets.reports.statistics import fault_flags, outliers, summary
from runsets.reports.statistics.meter import MOST_WORDS, Statistics
from runsets.reports.statistics.previews import Previews
from runsets.reports.statistics.summary import Summary
from runsets.store import layout
from runsets.store.manifest import RunEntry


@dataclasses.dataclass(frozen=True)
class Numbers:
    """A numeric field.

    Attributes:
      whole: Over all runs.
      splits: Without far outliers, which would squeeze the rest into one bin, but for those that
        are half of their split or more.
      outliers: How many runs are left out so.
      shifted: The splits that lie far from the largest as a whole.
      fixed: Whether it is a setting, such as gravity, that several runs have alike.
    """

    whole: Summary
    splits: dict[str, Summary]
    outliers: int
    shifted: tuple[str, ...]
    fixed: bool


class Survey:
    """Takes the statistics of the runs with these `names`, in any order. Then call `finish`.

    Attributes:
      numbers: By field, or by `len(FIELD)`.
      words: The counts of each label field, and of each chart that the display adds, by split.
      name_lists: The fields that hold the same words once in each example, as names of columns do.
      dimensions: For robot episodes, the figures of each series by split.
      unreadable: What is wrong with each damaged run, by name.
      warnings: What is wrong with most runs or with a whole split, and so is no flag.
    """

    def __init__(
        self, fields: Mapping[str, schema.Field], display: Display, names: Iterable[str] = ()
    ) -> None:
        self.display = display
        self.numbers: dict[str, Numbers] = {}
        self.words: dict[str, dict[str, collections.Counter[str]]] = {}
        self.name_lists: set[str] = set()
        self.dimensions: dict[str, dict[str, Moments]] = {}
        self.checked_episodes = 0
        self.previews = Previews(names)
        self.unreadable: dict[str, str] = {}
        self.flags: list[Flag] = []
        self.warnings: list[str] = []
        self._fields = fields
        self._runs: list[RunEntry] = []
        self._columns: dict[str, _Column] = collections.defaultdict(_Column)
        self._episodes = EpisodeSurvey(series.find(fields, display))
        self._free_text: set[str] = set()

    def add(self, run: RunEntry, found: Statistics | Failure) -> None:
        if isinstance(found, Failure):
            self.unreadable[run.name] = found.reason
            return
        for path, numbers in found.numbers.items():
            self._columns[path].add(len(self._runs), numbers)
        for path, counts in found.words.items():
            self._add_words(path, run.split, counts)
        self.flags += [fault_flags.of_fault(run, fault) for fault in found.faults]
        self._episodes.add(run, found.episodes)
        self.previews.add(run.name, found.preview)
        self._runs.append(run)

    def finish(self) -> None:
        judgement = self._episodes.judge()
        self.dimensions = judgement.dimensions
        self.checked_episodes = judgement.checked
        # That every run of many episodes has a bad one is no reason to stop naming them.
        alone = {run.name for run in self._runs if run.examples == 1}
        self.flags += [flag for flag in judgement.flags if flag.run in alone]
        self._set_common_apart()
        self.flags += [flag for flag in judgement.flags if flag.run not in alone]
        self.flags += [flags.unreadable(name, why) for name, why in self.unreadable.items()]
        self._merge_numbers()
        self.warnings += [*judgement.warnings, *self._shift_warnings()]
        self.name_lists = set(filter(self._is_name_list, self.words))
        self.flags.sort(key=_flag_order)

    def _add_words(self, path: str, split: str, counts: dict[str, int] | None) -> None:
        if path in self._free_text:
            return
        splits = self.words.setdefault(path, {})
        splits.setdefault(split, collections.Counter()).update(counts or {})
        is_text = self._is_text(path)
        if counts is None or (is_text and len(set().union(*splits.values())) > MOST_WORDS):
            self._free_text.add(path)
            del self.words[path]

    def _is_text(self, path: str) -> bool:
        return path in self._fields and self._fields[path].leaf.dtype == "string"

    def _is_name_list(self, path: str) -> bool:
        if not self._is_text(path):
            return False
        total = sum(self.words[path].values(), collections.Counter[str]())
        return set(total.values()) == {sum(run.examples for run in self._runs)}

    def _set_common_apart(self) -> None:
        if len(self._runs) < outliers.FEWEST_RUNS:
            return
        times = collections.Counter((flag.kind, flag.field) for flag in self.flags if flag.field)
        common = {key for key, runs in times.items() if runs == len(self._runs)}
        self.warnings += [f"Every run has {kind} in {path}." for kind, path in sorted(common)]
        self.flags = [flag for flag in self.flags if (flag.kind, flag.field) not in common]

    def _merge_numbers(self) -> None:
        seen_lengths = set()
        for path in sorted(self._columns):
            rows = self._columns.pop(path).rows(self._runs)
            if path not in self._fields:  # A length, which many fields share.
                lengths = array.array("d", [row.mean for _, row in rows]).tobytes()
                if lengths in seen_lengths:
                    continue
                seen_lengths.add(lengths)
            self.numbers[path] = self._merged(path, rows)

    def _merged(self, path: str, rows: list[tuple[RunEntry, Summary]]) -> Numbers:
        splits = [run.split for run, _ in rows]
        far = outliers.Outliers()
        if not self.display.is_identifier(path):
            far = outliers.find([row for _, row in rows], splits)
        for place, text in far.runs.items():
            self.flags.append(Flag(rows[place][0].name, flags.OUTLIER, path, f"{path} {text}"))
        sizes = collections.Counter(splits)
        far_sizes = collections.Counter(splits[place] for place in far.runs)
        by_split: dict[str, list[Summary]] = {}
        left_out = []
        for place, (run, row) in enumerate(rows):
            if place in far.runs and 2 * far_sizes[run.split] < sizes[run.split]:
                left_out.append(row)
            else:
                by_split.setdefault(run.split, []).append(row)
        merged = {split: summary.merge(parts) for split, parts in by_split.items()}
        return Numbers(
            whole=summary.merge([*merged.values(), *left_out]),
            splits=merged,
            outliers=len(left_out),
            shifted=far.splits,
            fixed=len(rows) > 2 and all(row == rows[0][1] for _, row in rows),
        )

    def _shift_warnings(self) -> list[str]:
        paths: dict[str, list[str]] = {}
        for path, numbers in self.numbers.items():
            for split in numbers.shifted:
                paths.setdefault(split, []).append(path)
        return [
            f"The split {split} lies far from the largest split in {abridged(each)}."
            for split, each in sorted(paths.items())
        ]


def _flag_order(flag: Flag) -> tuple[object, ...]:
    """By run, and within it the plain faults before the outliers."""
    is_outlier = flag.kind == flags.OUTLIER
    return layout.sort_key(flag.run), is_outlier, flag.field, flag.kind, flag.example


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
