"""Measuring a run of plain numbers and text from its columns, without making any example."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from runsets import schema
from runsets.display import NO_OBJECTS, Display, Finding
from runsets.display.layers import Array, role_by_name
from runsets.reports.displays import GeneralDisplay
from runsets.reports.episodes import series
from runsets.reports.statistics import checks, meter, summary
from runsets.reports.statistics.meter import Statistics, Tally
from runsets.views.columns import arrow_values


def applies(features: schema.Features, display: Display) -> bool:
    """Returns whether the columns give all that `Meter` would find in the examples.

    A kind's own display, episodes, a possible picture and `valid` each need whole examples.
    """
    fields = schema.fields(features)
    if type(display) is not GeneralDisplay or series.find(fields, display):
        return False
    return all(map(_is_plain, fields.values()))


class ColumnMeter:
    """Measures runs of one set of features, to which it `applies`."""

    def __init__(self, features: schema.Features, display: Display) -> None:
        wanted = schema.without_origin(features)
        self._fields = schema.fields(wanted)
        self._display = display
        self._lengths = meter.varying_lengths(wanted)

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Statistics:
        tally = Tally(self._display)
        start = 0
        for batch in batches:
            for path in self._fields:
                self._add_field(tally, path, batch.column(path), start)
            for name, path in self._lengths.items():
                _add_numbers(tally, name, _lengths_in(batch.column(path)).astype(np.int64))
            self._add_missing_objects(tally, batch, start)
            start += len(batch)
        return tally.result()

    def _add_field(self, tally: Tally, path: str, column: pa.Array, start: int) -> None:
        values = arrow_values.flat_values(column)
        if meter.holds_words(self._fields[path].leaf):
            tally.add_words(path, values)
            return
        if values.dtype.kind == "f":
            for kind, test in checks.NON_FINITE:
                places = np.flatnonzero(test(values))
                if len(places):
                    example = start + _row_of(column, places[0])
                    tally.add_finding(Finding(kind, path, len(places)), example)
            values = values[np.isfinite(values)]
        _add_numbers(tally, path, values)

    def _add_missing_objects(self, tally: Tally, batch: pa.RecordBatch, start: int) -> None:
        # An example counts once, for the first of its groups that is empty.
        counted = np.zeros(len(batch), bool)
        for path, field in self._fields.items():
            if checks.lists_objects(field):
                rows = np.flatnonzero((_lengths_in(batch.column(path)) == 0) & ~counted)
                counted[rows] = True
                if len(rows):
                    finding = Finding(NO_OBJECTS, field.keys[0], len(rows))
                    tally.add_finding(finding, start + int(rows[0]))


def _is_plain(field: schema.Field) -> bool:
    is_named_as_layer = len(field.shape) >= 2 and role_by_name(field.path) is not None
    may_be_colour = len(field.shape) >= 3 and field.leaf.dtype == "uint8"
    is_special = is_named_as_layer or may_be_colour or field.path.endswith("/valid")
    return arrow_values.is_small(field) and not is_special


def _add_numbers(tally: Tally, name: str, values: Array) -> None:
    # Of more values at once, a summary would take a sample.
    for start in range(0, len(values), summary.SAMPLE):
        tally.add_numbers(name, values[start : start + summary.SAMPLE])


def _lengths_in(column: pa.Array) -> Array:
    lengths: Array = np.diff(column.offsets.to_numpy())
    return lengths


def _row_of(column: pa.Array, place: int) -> int:
    """Returns the row that holds one of a column's `flat_values`."""
    if not pa.types.is_list(column.type):
        return int(place)
    item = _row_of(column.flatten(), place)
    return int(np.cumsum(_lengths_in(column)).searchsorted(item, "right"))
