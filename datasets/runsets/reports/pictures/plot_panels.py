"""Arrays that are no images: curves along their first axis, or a heat map if they are wide.

Pillow draws them, in a tenth of the time that a figure of Matplotlib's takes.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from runsets.display.layers import Array
from runsets.display.wording import number
from runsets.errors import count
from runsets.reports.pictures import panels, plot_scales
from runsets.reports.pictures.panels import (
    AXIS_SHARE,
    FAINT,
    INK,
    KEY_HEIGHT,
    MOST_CURVES,
    NOT_A_NUMBER,
    WIDE,
    Panel,
)
from runsets.reports.pictures.plot_scales import Scale

HEIGHT = 180
_LEFT, _RIGHT = 0.09, 0.98
_MOST_POINTS, _MOST_MARKS = 2000, 100
# Ticks cannot be placed near the largest float.
_LARGEST = 1e300
# A plot has this many pixels for each that is shown. Pillow's lines are jagged, so they are drawn
# finer again and then reduced.
_FINE, _SMOOTHING = 2, 2
_TYPE_SIZE = 10 * _FINE
_GRID, _AXIS = "#e8ebf0", "#c9cfda"


def column_groups(values: Array) -> list[range]:
    """Returns the columns of each plot, so that no two curves of one share a colour."""
    width = values[0].size
    plots = 1 if width > MOST_CURVES else math.ceil(width / len(panels.COLOURS))
    edges = [math.ceil(width * place / plots) for place in range(plots + 1)]
    return [range(start, end) for start, end in itertools.pairwise(edges)]


def draw(path: str, values: Array, columns: range, steps: Sequence[int], height: int) -> Panel:
    """Returns a plot of an array of two or more rows, with a cursor at each of `steps`."""
    plot = _Plot(len(values), height)
    table = values.reshape(len(values), -1)[:, columns.start : columns.stop]
    caption = " by ".join(map(str, values.shape))
    if values.ndim == 1:
        caption = count(len(values), "value")
    if len(columns) > MOST_CURVES:
        caption += plot.add_heat_map(table)
    else:
        plot.add_curves(table)
        if values[0].size > 1:
            indices = [np.unravel_index(column, values[0].shape) for column in columns]
            plot.add_key([",".join(map(str, index)) for index in indices])
        if len(columns) < values[0].size:
            caption += f", dimensions {columns[0]} to {columns[-1]}"
    if table.dtype.kind == "f":
        plot.mark_rows(np.flatnonzero(np.isnan(_drawable(table)).any(1))[:_MOST_MARKS])
    last_row = len(values) - 1
    return Panel(
        title=path,
        caption=caption,
        frames=[plot.image],
        size=(WIDE, height),
        cursor=tuple(_LEFT + (_RIGHT - _LEFT) * min(step / last_row, 1) for step in steps),
    )


class _Plot:
    """An image with an axis of rows along its bottom."""

    def __init__(self, rows: int, height: int) -> None:
        self.image = Image.new("RGB", (WIDE * _FINE, height * _FINE), "white")
        self._pen = ImageDraw.Draw(self.image)
        self._font = panels.font(_TYPE_SIZE)
        self._left, self._top = round(_LEFT * self.image.width), KEY_HEIGHT * _FINE
        self._width = round(_RIGHT * self.image.width) - self._left
        self._height = round((1 - AXIS_SHARE) * self.image.height) - self._top
        self._rows = plot_scales.of_indices(rows, most_ticks=8)
        self._add_bottom_axis()

    def add_curves(self, table: Array) -> None:
        table = _drawable(table)
        scale = plot_scales.of_values(table)
        width, height = self._width * _SMOOTHING, self._height * _SMOOTHING
        area = Image.new("RGB", (width, height), "white")
        pen = ImageDraw.Draw(area)
        for fraction in scale.labels:
            y = (1 - fraction) * height
            pen.line((0, y, width, y), _GRID, _FINE * _SMOOTHING)
        rows = _telling_rows(table)
        xs = self._rows.fractions(rows) * width
        for place, values in enumerate(table[rows].T):
            points = np.column_stack([xs, (1 - scale.fractions(values)) * height])
            _draw_curve(pen, points, panels.colour(place))
        self.image.paste(area.reduce(_SMOOTHING), (self._left, self._top))
        self._add_left_axis(scale)

    def add_heat_map(self, table: Array) -> str:
        """Returns the words that say what its colours mean."""
        rows = panels.evenly_spaced(len(table), _MOST_POINTS)
        columns = panels.evenly_spaced(table.shape[1], _MOST_POINTS)
        shown = _drawable(table[np.ix_(rows, columns)]).T
        self._add_left_axis(plot_scales.of_indices(table.shape[1], most_ticks=4).reversed())
        if np.isnan(shown).all():
            return ""
        low, high = np.nanmin(shown), np.nanmax(shown)
        pixels = panels.colour_map("magma", np.nan_to_num(shown - low) / (high - low or 1))
        pixels[np.isnan(shown)] = NOT_A_NUMBER
        area = Image.fromarray(pixels).resize((self._width, self._height), Image.Resampling.NEAREST)
        self.image.paste(area, (self._left, self._top))
        return f", from {number(low)} in black to {number(high)} in yellow"

    def add_key(self, names: Sequence[str]) -> None:
        """Names the curves above the plot, from the right."""
        x, y = float(self._left + self._width), self._top / 2
        for place, name in reversed(list(enumerate(names))):
            self._pen.text((x, y), name, INK, self._font, anchor="rm")
            x -= self._font.getlength(name) + 3 * _FINE
            self._pen.line((x - 10 * _FINE, y, x, y), panels.colour(place), 4 * _FINE)
            x -= 17 * _FINE

    def mark_rows(self, rows: Array) -> None:
        for x in self._left + self._rows.fractions(rows) * self._width:
            self._pen.line((x, self._top, x, self._top + self._height), NOT_A_NUMBER, 2 * _FINE)

    def _add_bottom_axis(self) -> None:
        y = self._top + self._height
        self._pen.line((self._left, y, self._left + self._width, y), _AXIS, _FINE)
        for fraction, label in self._rows.labels.items():
            half = self._font.getlength(label) / 2
            x = min(self._left + fraction * self._width, self.image.width - half)
            self._pen.text((x, y + 4 * _FINE), label, FAINT, self._font, anchor="ma")

    def _add_left_axis(self, scale: Scale) -> None:
        x = self._left - 4 * _FINE
        for fraction, label in scale.labels.items():
            y = self._top + (1 - fraction) * self._height
            self._pen.text((x, y), label, FAINT, self._font, anchor="rm")
        self._pen.text((4 * _FINE, self._top / 2), scale.note, FAINT, self._font, anchor="lm")


def _telling_rows(table: Array) -> Array:
    """Returns evenly spaced rows, and those of the extremes: a spike is a single row."""
    filled = np.nan_to_num(table)
    spaced = panels.evenly_spaced(len(table), _MOST_POINTS)
    return np.unique(np.concatenate([spaced, filled.argmin(0), filled.argmax(0)]))


def _draw_curve(pen: ImageDraw.ImageDraw, points: Array, colour: str) -> None:
    """Draws a line through points, with a gap at each NaN."""
    for stretch in np.split(points, np.flatnonzero(np.isnan(points[:, 1]))):
        known = stretch[~np.isnan(stretch[:, 1])]
        if len(known) > 1:
            pen.line(known.ravel().tolist(), colour, round(1.5 * _FINE * _SMOOTHING))


def _drawable(table: Array) -> Array:
    table = table.astype(np.float64)
    return np.where(np.abs(table) < _LARGEST, table, np.nan)
