"""Measuring one run: its statistics, and the faults that show in it without other runs."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from runsets import schema
from runsets.codecs import decoding
from runsets.codecs.records import WholeRecord
from runsets.display import Display, Example, Finding
from runsets.display.layers import Array, arrays_in, is_sky
from runsets.reports import displays
from runsets.reports.episodes import series
from runsets.reports.episodes.measuring import EpisodeStatistics, EpisodeTally
from runsets.reports.statistics import checks, previews, summary
from runsets.reports.statistics.summary import Summary

# Text counts as a label while it has this few values, none longer than this.
MOST_WORDS = 100
_LONGEST_WORD = 80


class Fault(NamedTuple):
    """How often something is wrong with a field, and the example and frame where it first is."""

    kind: str
    path: str
    times: int
    example: int
    frame: int | None


@dataclasses.dataclass(frozen=True)
class Statistics:
    """All that a report needs of a run.

    Attributes:
      numbers: By field, and as `len(FIELD)` the length of a first axis that varies.
      words: The counts of labels, booleans and short texts; None for text that is no label.
        Also those of the display's `counts`, by their titles.
      display: The `displays.stamp` of the display with which the run was measured.
      preview: A few frames of its first example as a data URL. It is empty if that has no images,
        and None if it was not wanted.
    """

    numbers: dict[str, Summary]
    words: dict[str, dict[str, int] | None]
    faults: list[Fault]
    display: str
    episodes: EpisodeStatistics = dataclasses.field(default_factory=EpisodeStatistics)
    preview: str | None = ""


class Meter:
    """Measures runs of one set of features."""

    def __init__(self, features: schema.Features, display: Display) -> None:
        wanted = schema.without_origin(features)
        self._fields = schema.fields(wanted)
        self._decoder = decoding.Decoder(wanted)
        self._display = display
        self._lengths = varying_lengths(wanted)
        self._series = series.find(self._fields, display)

    def __call__(self, records: Iterable[bytes], *, with_preview: bool = True) -> Statistics:
        tally = Tally(self._display)
        episodes = EpisodeTally(self._series, self._display)
        preview: str | None = ""
        for number, record in enumerate(records):
            values = self._decoder.values(WholeRecord(record))
            example = Example(values, self._fields, self._display.role)
            tally.add_example(example, self._lengths)
            episodes.add(example, number)
            if number == 0:
                preview = previews.draw(example, self._display, is_wanted=with_preview)
        return dataclasses.replace(tally.result(), episodes=episodes.result(), preview=preview)


class Tally:
    """A run's statistics so far."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self._numbers: dict[str, _RunningSummary] = collections.defaultdict(_RunningSummary)
        self._words: dict[str, dict[str, int] | None] = {}
        self._faults: dict[tuple[str, str], Fault] = {}
        self._examples = 0

    def add_example(self, example: Example, lengths: Mapping[str, str]) -> None:
        for path in example.values:
            self._add_field(example, path)
        for name, path in lengths.items():
            self.add_numbers(name, np.array([len(example[path])]))
        for title, classes in self._display.counts(example).items():
            counts = collections.Counter(self._words.get(title))
            counts.update(map(str, classes))
            self._words[title] = dict(counts)
        for finding in checks.findings(example, self._display):
            self.add_finding(finding, self._examples)
        self._examples += 1

    def add_finding(self, finding: Finding, example: int) -> None:
        key = (finding.kind, finding.path)
        # A display may give NumPy's integers, which JSON does not take.
        times = int(finding.times)
        first = self._faults.get(key)
        if first is None:
            frame = None if finding.frame is None else int(finding.frame)
            self._faults[key] = Fault(finding.kind, finding.path, times, example, frame)
        else:
            self._faults[key] = first._replace(times=first.times + times)

    def add_numbers(self, name: str, values: Array) -> None:
        self._numbers[name].add(values)

    def add_words(self, path: str, values: Array) -> None:
        counts = self._words.setdefault(path, {})
        if counts is None:
            return
        for word, times in _count_words(values).items():
            counts[word] = counts.get(word, 0) + times
        is_text = values.dtype.hasobject
        if is_text and (len(counts) > MOST_WORDS or not all(map(_is_word, counts))):
            self._words[path] = None

    def result(self) -> Statistics:
        summaries = {path: running.result() for path, running in self._numbers.items()}
        return Statistics(
            numbers={path: found for path, found in summaries.items() if found is not None},
            words=self._words,
            faults=list(self._faults.values()),
            display=displays.stamp(self._display),
        )

    def _add_field(self, example: Example, path: str) -> None:
        leaf = example.fields[path].leaf
        for values in arrays_in(example[path]):
            if holds_words(leaf):
                self.add_words(path, values)
            elif values.size:
                self._add_in_units(example, path, values)

    def _add_in_units(self, example: Example, path: str, values: Array) -> None:
        values = self._display.in_units(example, path, values)
        values = _without_padding(example, path, values)
        layer = example.layers.get(path)
        if layer and layer.role == "depth":
            values = values[~is_sky(values)]
        if values.dtype.kind == "f":
            finite = np.isfinite(values)
            if not finite.all():
                for finding in checks.non_finite(path, values):
                    self.add_finding(finding, self._examples)
                values = values[finite]
        self.add_numbers(path, values)


def holds_words(leaf: schema.Leaf) -> bool:
    return leaf.dtype in ("string", "bool") or isinstance(leaf, schema.Label)


def varying_lengths(features: schema.Features) -> dict[str, str]:
    """Returns the path of each field whose length is measured, by a name such as `len(steps)`."""
    # Fields of one group mostly share their first axis, so one of each stands for it.
    by_group: dict[str, schema.Field] = {}
    for field in schema.fields(features).values():
        if field.shape[:1] == (None,):
            by_group.setdefault(field.keys[0], field)
    return {f"len({_sequence_path(features, field)})": field.path for field in by_group.values()}


class _RunningSummary:
    """A field's summary so far. Small arrays wait, to be summarized together."""

    def __init__(self) -> None:
        self._summary: Summary | None = None
        self._waiting: list[Array] = []
        self._waiting_size = 0

    def add(self, values: Array) -> None:
        if self._waiting_size + values.size > summary.SAMPLE:
            self._flush()
        self._waiting.append(values.reshape(-1))
        self._waiting_size += values.size
        if self._waiting_size >= summary.SAMPLE:
            self._flush()

    def result(self) -> Summary | None:
        self._flush()
        return self._summary

    def _flush(self) -> None:
        if self._waiting_size:
            # A large array comes alone, and is not copied.
            values = self._waiting[0] if len(self._waiting) == 1 else np.concatenate(self._waiting)
            new = summary.summarize(values)
            self._summary = new if self._summary is None else summary.merge([self._summary, new])
        self._waiting = []
        self._waiting_size = 0


def _sequence_path(features: schema.Feature, field: schema.Field) -> str:
    """Returns the path of the outermost sequence around a field, else the field's own."""
    depth = 0
    while isinstance(features, Mapping):
        features = features[field.keys[depth]]
        depth += 1
    return "/".join(field.keys[:depth])


def _count_words(values: Array) -> Mapping[str, int]:
    if values.dtype.hasobject:
        return collections.Counter(values.reshape(-1).tolist())
    words, times = np.unique(values, return_counts=True)
    return dict(zip(map(str, words.tolist()), times.tolist(), strict=True))


def _is_word(text: object) -> bool:
    return isinstance(text, str) and len(text) <= _LONGEST_WORD


def _without_padding(example: Example, path: str, values: Array) -> Array:
    """Returns the values that a field named `valid` beside them marks with 1, if there is one."""
    marks = example.values.get(_valid_beside(path))
    if not isinstance(marks, np.ndarray) or path.endswith("/valid") or marks.dtype.hasobject:
        return values
    if marks.shape != values.shape and marks.shape[-1:] == (1,):
        marks = marks[..., 0]
    return values[marks == 1] if marks.shape == values.shape[: marks.ndim] else values


@functools.lru_cache(4096)
def _valid_beside(path: str) -> str:
    return path.rpartition("/")[0] + "/valid"
