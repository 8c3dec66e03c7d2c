"""The cuts that a view makes in one field, and which of its stored items they need."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs.block_decoding import Values
from runsets.views import indexing
from runsets.views.indexing import Axes, Axis
from runsets.views.window_cut import Reach, Window

_ALL = slice(None)


class _Cut(NamedTuple):
    """Indices into a field's axes or a window's reach, and that field as it is before them."""

    indices: tuple[Axis, ...] | Reach
    field: schema.Field


class Frames(NamedTuple):
    """The items of a stored sequence that an example needs.

    Attributes:
      cuts: How many of the first cuts have thereby been made along the first axis.
      window_length: The length of the axis that a window was cut from, if that was this one.
    """

    numbers: Sequence[int]
    cuts: int
    window_length: int | None


class FieldCuts:
    """Cuts one field's values.

    Attributes:
      field: As it is after the cuts.
      reach: What a window takes of it, if one does.
    """

    def __init__(self, path: str, field: schema.Field, cuts: Sequence[Axes | Window]) -> None:
        self._cuts: list[_Cut] = []
        self.reach: Reach | None = None
        self._mask_indices: list[Axis] = []
        self._mask_axis: int | None = None
        for cut in cuts:
            if not isinstance(cut, Window):
                field = self._add_indices(indexing.expanded(cut, field), field)
            elif path in cut.reaches:
                field = self._add_reach(cut.reaches[path], field)
        self.field = field

    def __bool__(self) -> bool:
        return bool(self._cuts)

    @property
    def keeps_frames(self) -> bool:
        """Whether the stored first axis is still there after the cuts."""
        return self.axis_after(0) == 0

    def axis_after(self, axis: int | None) -> int | None:
        """Returns where a stored axis is after the cuts; None if they remove it."""
        for indices, _ in self._cuts:
            axis = indices.axis if isinstance(indices, Reach) else _axis_after(axis, indices)
        return axis

    def frames(self, length: int, step: int) -> Frames:
        """Returns which items of a sequence of this length to read."""
        numbers: Sequence[int] = range(length)
        window_length = None
        for done, (indices, field) in enumerate(self._cuts, 1):
            if isinstance(indices, Reach):
                if indices.axis == 0:
                    window_length = len(numbers)
                    numbers = [numbers[each] for each in indices.steps(step, window_length)]
                continue
            first = indices[0] if indices else _ALL
            if isinstance(first, int):
                chosen = numbers[indexing.position(first, len(numbers), field.path)]
                return Frames([chosen], done, window_length)
            if isinstance(first, slice):
                numbers = numbers[first]
            else:
                numbers = [numbers[i] for i in indexing.positions(first, len(numbers), field.path)]
        return Frames(numbers, len(self._cuts), window_length)

    def apply(self, value: Any, step: int, frames: Frames | None) -> tuple[Any, int | None]:
        """Returns what is left of a value, and the length of the axis that a window cut."""
        window_length = frames.window_length if frames else None
        for number, (indices, field) in enumerate(self._cuts):
            has_frames = frames is not None and number < frames.cuts
            if isinstance(indices, Reach):
                if not has_frames or indices.axis:
                    window_length = length_along(value, indices.axis)
                    value = _window_of(value, field, indices, step, window_length)
            elif has_frames and indices:
                first = 0 if isinstance(indices[0], int) else _ALL
                value = indexing.cut_value(value, (first, *indices[1:]), field)
            else:
                value = indexing.cut_value(value, indices, field)
        return value, window_length

    def apply_to_all(self, values: Values) -> Values:
        """Returns what is left of many examples' values. No cut may be a window."""
        if isinstance(values, list) and self._cuts:
            return [self.apply(value, 0, None)[0] for value in values]
        for indices, field in self._cuts:
            assert not isinstance(indices, Reach)
            values = indexing.cut_value(values, (_ALL, *indices), field)
        return values

    def mask(self, step: int, length: int) -> NDArray[np.bool_]:
        """Returns which steps of the window are real, of those that later cuts leave."""
        assert self.reach is not None
        real = self.reach.real(step, length)
        for index in self._mask_indices:
            real = real[list(index) if isinstance(index, tuple) else index].copy()
        return real

    def _add_indices(self, indices: tuple[Axis, ...], field: schema.Field) -> schema.Field:
        self._cuts.append(_Cut(indices, field))
        if self._mask_axis is not None and self._mask_axis < len(indices):
            self._mask_indices.append(indices[self._mask_axis])
        self._mask_axis = _axis_after(self._mask_axis, indices)
        return indexing.cut_field(field, indices)

    def _add_reach(self, reach: Reach, field: schema.Field) -> schema.Field:
        self._cuts.append(_Cut(reach, field))
        self.reach = reach
        self._mask_axis = reach.axis
        any_steps = (0,) * (reach.stop - reach.start)
        return indexing.cut_field(field, (_ALL,) * reach.axis + (any_steps,))


def length_along(value: Any, axis: int) -> int | None:
    """Returns the length of an axis of an array or ragged list; None if an earlier one is empty."""
    for _ in range(axis):
        if not len(value):
            return None
        value = value[0]
    return len(value)


def _axis_after(axis: int | None, indices: tuple[Axis, ...]) -> int | None:
    if axis is None or (axis < len(indices) and isinstance(indices[axis], int)):
        return None
    return axis - sum(isinstance(index, int) for index in indices[:axis])


def _window_of(value: Any, field: schema.Field, reach: Reach, step: int, length: int | None) -> Any:
    size = reach.stop - reach.start
    if not isinstance(value, np.ndarray):
        steps = tuple(reach.steps(step, size if length is None else length))
        return indexing.cut_value(value, (_ALL,) * reach.axis + (steps,), field)
    if length is None:
        shape = list(value.shape)
        shape[reach.axis] = size
        return np.empty(shape, value.dtype)
    return value.take(reach.steps(step, length), reach.axis)
