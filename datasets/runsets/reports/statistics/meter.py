"""One run's statistics, and the faults that can be seen in it without other runs."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from runsets import schema
from runsets.codecs import decoding
from runsets.codecs.records import WholeRecord
from runsets.reports.example import Array, Example, is_sky, pieces
from runsets.reports.statistics import summary
from runsets.reports.statistics.summary import Summary

# Text counts as a label while it has this few values, none longer than this.
MOST_WORDS, _LONGEST_WORD = 32, 40
# JPEG noise and dithering leave black a little above zero.
_BLACK = 2
_OBJECT_GROUPS = ("instances", "agents", "objects")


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
    """

    numbers: dict[str, Summary]
    words: dict[str, dict[str, int] | None]
    faults: list[Fault]


class Meter:
    """Measures runs of one set of features."""

    def __init__(self, features: schema.Features) -> None:
        wanted = {key: feature for key, feature in features.items() if key != "origin"}
        self._fields = schema.fields(wanted)
        self._decoder = decoding.Decoder(wanted)
        # Fields of one group mostly share their first axis, so one of each stands for it.
        self._lengths: dict[str, schema.Field] = {}
        for field in self._fields.values():
            if field.shape[:1] == (None,):
                self._lengths.setdefault(field.keys[0], field)
        self._lengths = {_list_name(wanted, field): field for field in self._lengths.values()}

    def __call__(self, records: Iterable[bytes]) -> Statistics:
        tally = _Tally()
        for record in records:
            example = Example(self._decoder.values(WholeRecord(record)), self._fields)
            for path in example.values:
                tally.add_field(example, path)
            for name, field in self._lengths.items():
                tally.numbers[f"len({name})"].add(np.array([len(example[field.path])]))
            tally.check_frames(example)
            if empty := _without_objects(example):
                tally.fault("no objects", empty, 1)
            tally.example += 1
        numbers = {path: found for path, n in tally.numbers.items() if (found := n.result())}
        return Statistics(numbers, tally.words, list(tally.faults.values()))


class _Numbers:
    """A field's summary so far. Small arrays wait, to be summarized together."""

    def __init__(self) -> None:
        self._parts: list[Summary] = []
        self._waiting: list[Array] = []
        self._size = 0

    def add(self, values: Array) -> None:
        if self._size + values.size > summary.SAMPLE:
            self._flush()
        self._waiting.append(values.reshape(-1))
        self._size += values.size
        if self._size >= summary.SAMPLE:
            self._flush()

    def result(self) -> Summary | None:
        self._flush()
        return self._parts[0] if self._parts else None

    def _flush(self) -> None:
        if self._size:
            values = np.concatenate(self._waiting) if self._waiting[1:] else self._waiting[0]
            parts = [*self._parts, summary.summarize(values)]
            self._parts = [summary.merge(parts)] if self._parts else parts
        self._waiting, self._size = [], 0


class _Tally:
    def __init__(self) -> None:
        self.numbers: dict[str, _Numbers] = collections.defaultdict(_Numbers)
        self.words: dict[str, dict[str, int] | None] = {}
        self.faults: dict[tuple[str, str], Fault] = {}
        self.example = 0

    def add_field(self, example: Example, path: str) -> None:
        leaf = example.fields[path].leaf
        for values in pieces(example[path]):
            if leaf.dtype in ("string", "bool") or isinstance(leaf, schema.Label):
                self._add_words(path, values)
            elif values.size:
                self._add_numbers(example, path, values)

    def check_frames(self, example: Example) -> None:
        for path, layer in example.layers.items():
            if layer.role == "colour":
                limit = 0 if layer.frames[0].dtype.kind == "f" else _BLACK
                black = [i for i, frame in enumerate(layer.frames) if _is_black(frame, limit)]
                if black:
                    self.fault("black frames", path, len(black), black[0])

    def fault(self, kind: str, path: str, times: int, frame: int | None = None) -> None:
        first = self.faults.get((kind, path), Fault(kind, path, 0, self.example, frame))
        self.faults[kind, path] = first._replace(times=first.times + times)

    def _add_numbers(self, example: Example, path: str, values: Array) -> None:
        layer = example.layers.get(path)
        values = _unpadded(example, path, example.in_units(path, values))
        if layer and layer.role == "depth":
            values = values[~is_sky(values)]
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            nans = int(np.isnan(values).sum())
            for kind, times in (("NaN", nans), ("infinity", int((~finite).sum()) - nans)):
                if times:
                    self.fault(kind, path, times)
            values = values[finite]
        self.numbers[path].add(values)

    def _add_words(self, path: str, values: Array) -> None:
        if (counts := self.words.setdefault(path, {})) is None:
            return
        text = values.dtype.hasobject
        if text:
            found = collections.Counter(values.reshape(-1).tolist()).items()
        else:
            words, times = np.unique(values, return_counts=True)
            found = dict(zip(map(str, words.tolist()), times.tolist(), strict=True)).items()
        for word, number in found:
            counts[word] = counts.get(word, 0) + number
        if text and (len(counts) > MOST_WORDS or not all(map(_is_word, counts))):
            self.words[path] = None


def _list_name(features: schema.Feature, field: schema.Field) -> str:
    """Returns the path of the outermost sequence around a field, else the field's own."""
    depth = 0
    while isinstance(features, Mapping):
        features, depth = features[field.keys[depth]], depth + 1
    return "/".join(field.keys[:depth])


def _is_word(text: object) -> bool:
    return isinstance(text, str) and len(text) <= _LONGEST_WORD


def _is_black(frame: Array, limit: int) -> bool:
    # Nearly every frame shows in its middle row that it is not.
    return all(np.abs(part[..., :3]).max() <= limit for part in (frame[len(frame) // 2], frame))


def _unpadded(example: Example, path: str, values: Array) -> Array:
    """Returns the values that a `valid` field beside them marks with 1, as in Waymo's records."""
    marks = example.values.get(_valid_beside(path))
    if not isinstance(marks, np.ndarray) or path.endswith("/valid") or marks.dtype.hasobject:
        return values
    if marks.shape != values.shape and marks.shape[-1:] == (1,):
        marks = marks[..., 0]
    return values[marks == 1] if marks.shape == values.shape[: marks.ndim] else values


@functools.lru_cache(4096)
def _valid_beside(path: str) -> str:
    return path.rpartition("/")[0] + "/valid"


def _without_objects(example: Example) -> str | None:
    """Returns the field which shows that an example has no objects, if one does."""
    if example.has("metadata/num_instances") and not np.any(example["metadata/num_instances"]):
        return "metadata/num_instances"
    if example.has("state/current/valid") and not np.any(example["state/current/valid"] == 1):
        return "state/current/valid"
    for path, field in example.fields.items():
        listed = field.keys[0] in _OBJECT_GROUPS and field.shape[:1] == (None,)
        if listed and not len(example[path]):
            return field.keys[0]
    masks = (example.layers.get(path) for path in ("segmentations", "segmentation"))
    return next((m.path for m in masks if m and not any(map(np.any, m.frames))), None)
