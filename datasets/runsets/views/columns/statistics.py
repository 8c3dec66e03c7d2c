"""The statistics by which a trainer normalises a field, computed without holding the field."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from runsets import schema
from runsets.codecs.arrays import Array
from runsets.display.layers import arrays_in
from runsets.errors import DataError, UsageError, abridged
from runsets.views.columns import arrow_values, rows
from runsets.views.examples import Examples
from runsets.views.field_statistics import FieldStatistics

_TAIL = 0.01
_VALUES_AT_ONCE = 2**20


def of(examples: Examples, path: str | None) -> FieldStatistics:
    """Returns a field's statistics. Without a path, the view must have one field."""
    if path is not None:
        try:
            examples = examples.changed(lambda part: part.unselected().indexed(path, ()))
        except KeyError as error:
            raise UsageError(error.args[0]) from None
    fields = rows.fields_of(examples)
    if len(fields) != 1:
        raise UsageError(f"Statistics are of one field. Name one of: {abridged(fields, 20)}.")
    ((name, field),) = fields.items()
    if field.leaf.dtype == "string":
        raise UsageError(f"{path or name} is text. Count its values with `runsets.query`.")
    width = _width(field)
    arrays = _arrays(examples, name, field)

    def chunks() -> Iterator[Array]:
        step = max(1, _VALUES_AT_ONCE // (width or 1))
        for array in arrays():
            values = array.reshape(-1, width or 1)
            for start in range(0, len(values), step):
                yield values[start : start + step]

    with np.errstate(invalid="ignore", over="ignore"):
        count, figures = _moments(chunks())
        if not count:
            raise DataError(f"{path or name} has no values in this view, so it has no statistics.")
        figures |= _quantiles(chunks(), count, np.isnan(figures["min"]))
    if not width:
        figures = {key: values[0] for key, values in figures.items()}
    return FieldStatistics(count=count, **figures)


def _width(field: schema.Field) -> int | None:
    """Returns the length of the last axis, unless that is a sequence's or varies."""
    return field.leaf.shape[-1] if field.leaf.shape else None


def _arrays(examples: Examples, name: str, field: schema.Field) -> Callable[[], Iterator[Array]]:
    if arrow_values.is_small(field):
        held = rows.Rows(examples, [name])
        return lambda: (arrow_values.flat_values(piece.columns[name]) for piece in held)

    def from_records() -> Iterator[Array]:
        for places in examples.in_steps():
            yield from arrays_in(examples.read_fields(places).by_keys[field.keys])

    return from_records


def _moments(chunks: Iterable[Array]) -> tuple[int, dict[str, Any]]:
    """Returns the count, and the figures that one pass gives. Variances merge as Chan's do."""
    count = 0
    mean = squares = low = high = np.zeros(0)
    for chunk in chunks:
        own_mean = chunk.mean(axis=0, dtype=np.float64)
        own_squares = np.square(chunk - own_mean).sum(axis=0)
        if not count:
            mean, squares, low, high = own_mean, own_squares, chunk.min(axis=0), chunk.max(axis=0)
        else:
            share = len(chunk) / (count + len(chunk))
            squares = squares + own_squares + np.square(own_mean - mean) * count * share
            mean = mean * (1 - share) + own_mean * share
            low = np.minimum(low, chunk.min(axis=0))
            high = np.maximum(high, chunk.max(axis=0))
        count += len(chunk)
    return count, {"mean": mean, "std": np.sqrt(squares / max(count, 1)), "min": low, "max": high}


def _quantiles(chunks: Iterable[Array], count: int, has_nan: Array) -> dict[str, Any]:
    """Returns q01 and q99 exactly, from the hundredth of the values at each end."""
    kept = int((count - 1) * _TAIL) + 3
    waiting: list[Array] = []
    size = 0
    for chunk in chunks:
        waiting.append(chunk)
        size += len(chunk)
        if size > 4 * kept:
            values = np.partition(np.concatenate(waiting), (kept, -kept), axis=0)
            waiting = [np.concatenate([values[:kept], values[-kept:]])]
            size = 2 * kept
    ends = np.sort(np.concatenate(waiting), axis=0)
    figures = {}
    for key, share, skipped in (("q01", _TAIL, 0), ("q99", 1 - _TAIL, count - len(ends))):
        rank, fraction = divmod((count - 1) * share, 1)
        first = int(rank) - skipped
        pair = ends[first : first + 2].astype(np.float64)
        figures[key] = np.where(has_nan, np.nan, np.quantile(pair, fraction, axis=0))
    return figures
