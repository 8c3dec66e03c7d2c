"""`view.windows`: from its arguments to the examples of the new view."""

import dataclasses
import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeGuard

import numpy as np

from runsets import limits
from runsets.errors import UsageError, abridged, count
from runsets.views import time_axes
from runsets.views.examples import Examples, Part
from runsets.views.selections import Listed, Positions
from runsets.views.window_cut import Reach, Window
from runsets.views.windows import lengths
from runsets.views.windows.positions import WindowPositions

Steps: TypeAlias = int | Mapping[str, Sequence[int] | None]
TimeAxes: TypeAlias = Mapping[str, int | None]


class _Span(NamedTuple):
    """The steps from `t + start` up to `t + stop`."""

    start: int
    stop: int


def cut(examples: Examples, steps: Steps, stride: int, given_axes: TimeAxes) -> Examples:
    """Returns the windows of these examples."""
    if any(part.projection.window for part in examples.parts):
        raise UsageError("This view is cut into windows already. Cut the view that it came from.")
    stride = _positive("stride", stride)
    axes_by_part = [_time_axes(part, given_axes) for part in examples.parts]
    spans: _Span | dict[str, _Span | None]
    if isinstance(steps, Mapping):
        spans = {name: _span(name, span) for name, span in steps.items()}
        examples = examples.changed(lambda part: part.selected(steps))
        size = 1
    else:
        size = _positive("steps", steps)
        spans = _Span(0, size)
    reaches = [
        _reaches(part, axes, spans) for part, axes in zip(examples.parts, axes_by_part, strict=True)
    ]
    axes = [{path: reach.axis for path, reach in each.items()} for each in reaches]
    found = lengths.of_examples(examples, axes)
    counts = np.maximum((found - size) // stride + 1, 0)
    _warn_of_short_examples(found, len(examples.selection), size)
    slots = int(np.max(found, initial=1))
    parts = tuple(
        _with_window(part, Window(each, part.projection.focus, slots))
        for part, each in zip(examples.parts, reaches, strict=True)
    )
    each_count = int(counts) if isinstance(found, int) else Listed(counts)
    return Examples(parts, WindowPositions(examples.selection, each_count, stride, slots))


def _positive(name: str, value: object) -> int:
    if not _is_whole(value) or not 0 < value <= limits.WINDOW_STEPS:
        raise UsageError(
            f"{name}: found {value!r:.60}, expected a whole number from 1 to "
            f"{limits.WINDOW_STEPS:,}."
        )
    return int(value)


def _is_whole(value: object) -> TypeGuard[int]:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _span(name: str, given: Sequence[int] | None) -> _Span | None:
    if given is None:
        return None
    is_pair = isinstance(given, Sequence) and len(given) == 2 and all(map(_is_whole, given))
    if not is_pair or not 0 < given[1] - given[0] <= limits.WINDOW_STEPS:
        raise UsageError(
            f"{name}: found {given!r:.60}, expected (start, stop) with start below stop, such as "
            f"(-1, 1) for the step before and this one, and at most {limits.WINDOW_STEPS:,} steps."
        )
    return _Span(int(given[0]), int(given[1]))


def _time_axes(part: Part, given: TimeAxes) -> dict[str, int | None]:
    """Returns the part's time axes by stored path, with the user's corrections."""
    axes = time_axes.of_part(part)
    for name in sorted(given, key=str):  # A subtree comes before what is in it.
        axis = given[name]
        for path, field in part.selected([name]).projector.fields.items():
            if axis is not None and not (_is_whole(axis) and 0 <= axis < len(field.shape)):
                raise UsageError(
                    f"time_axes: found {axis!r:.60} for {field.path}, which is {field.describe()}. "
                    "Give the number of one of its axes, or None."
                )
            axes[path] = None if axis is None else int(axis)
    return axes


def _reaches(
    part: Part, axes: TimeAxes, spans: _Span | Mapping[str, _Span | None]
) -> dict[str, Reach]:
    """Returns what a window takes of each field that it cuts, by stored path."""
    chosen: dict[str, tuple[_Span | None, str | None]] = {}
    if isinstance(spans, _Span):
        chosen = dict.fromkeys(part.projector.fields, (spans, None))
    else:
        for name in sorted(spans):
            chosen |= dict.fromkeys(part.selected([name]).projector.fields, (spans[name], name))
    reaches = {}
    for path, (span, mask) in chosen.items():
        axis = axes[path]
        if span is not None and axis is not None:
            reaches[path] = Reach(axis, span.start, span.stop, mask)
    if not reaches:
        raise UsageError(
            f"Found no time axis to cut in {abridged(chosen)}. If a field has one, name it: "
            "`time_axes={PATH: 0}`."
        )
    return reaches


def _with_window(part: Part, window: Window) -> Part:
    cuts = (*part.projection.cuts, window)
    return Part(part.root, dataclasses.replace(part.projection, cuts=cuts))


def _warn_of_short_examples(found: int | Positions, total: int, size: int) -> None:
    if isinstance(found, int):
        short = total if found < size else 0
    else:
        short = int(np.count_nonzero(found < size))
    if short:
        warnings.warn(
            f"Too short for a window of {count(size, 'step')}, and so left out: {short:,} of "
            f"{count(total, 'example')}.",
            stacklevel=4,
        )
