"""Features paired with their values, so that the two are declared in one place."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from runsets import schema
from runsets.readers.kubric.loading.timeline import Timeline
from runsets.readers.reader import Contents


@dataclasses.dataclass(frozen=True)
class Column:
    """A feature, and its value for the example made of some frames."""

    feature: schema.Feature
    value: Callable[[range], object]


Columns: TypeAlias = dict[str, "Column | Columns"]


class Rows(dict[str, "Column | Columns"]):
    """Columns that form a sequence. Each declares one row's feature and gives all the rows."""


def contents(columns: Columns, timeline: Timeline, warnings: list[str]) -> Contents:
    """Returns an example for each clip, keyed by the number of its first frame."""

    def examples() -> Iterator[tuple[str, Mapping[str, object]]]:
        for clip in timeline.clips:
            yield f"{clip.start:05}", _values(columns, clip)

    return Contents(examples(), _feature(columns), warnings)


def constant(feature: schema.Feature, value: object) -> Column:
    """Returns a column that is the same in all of a run's examples."""
    return Column(feature, lambda _: value)


def tensor(array: np.ndarray) -> Column:
    """Returns the constant column of an array."""
    return constant(schema.Tensor(array.shape, array.dtype), array)


def frame_tensor(array: np.ndarray, timeline: Timeline) -> Column:
    """Returns the column of an array whose first axis is frames."""
    feature = schema.Tensor(timeline.axis + array.shape[1:], array.dtype)
    return Column(feature, lambda clip: array[timeline.index(clip)])


def instance_frame_tensor(array: np.ndarray, timeline: Timeline) -> Column:
    """Returns a column for `Rows`, of an array whose first axes are instances and frames."""
    feature = schema.Tensor(timeline.axis + array.shape[2:], array.dtype)
    return Column(feature, lambda clip: array[:, timeline.index(clip)])


def frame_sequence(
    feature: schema.Feature, frames: Callable[[range], Sequence[object]], timeline: Timeline
) -> Column:
    """Returns the column of something that is stored frame by frame."""
    if timeline.axis:
        return Column(schema.Sequence(feature, timeline.axis[0]), frames)
    return Column(feature, lambda clip: frames(clip)[0])


def _feature(columns: Column | Columns) -> schema.Feature:
    if isinstance(columns, Column):
        return columns.feature
    children = {name: _feature(child) for name, child in columns.items()}
    return schema.Sequence(children) if isinstance(columns, Rows) else children


def _values(columns: Columns, clip: range) -> dict[str, object]:
    values: dict[str, object] = {}
    for name, child in columns.items():
        if isinstance(child, Column):
            values[name] = child.value(clip)
        else:
            values[name] = _values(child, clip)
    return values
