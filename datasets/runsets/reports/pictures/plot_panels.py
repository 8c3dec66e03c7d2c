"""Arrays that are no images: curves along their first axis, or a heat map if they are wide."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from runsets.display.layers import Array
from runsets.display.wording import number
from runsets.errors import count
from runsets.reports.pictures import panels
from runsets.reports.pictures.panels import AXIS_SHARE, KEY_HEIGHT, MOST_CURVES, WIDE, Panel

HEIGHT = 180
_LEFT, _RIGHT = 0.09, 0.98
_MOST_POINTS, _MOST_MARKS = 2000, 100
# Matplotlib cannot place ticks near the largest float.
_LARGEST = 1e300


def column_groups(values: Array) -> list[range]:
    """Returns the columns of each plot, so that no two curves of one share a colour."""
    width = values[0].size
    plots = 1 if width > MOST_CURVES else math.ceil(width / len(panels.COLOURS))
    edges = [math.ceil(width * place / plots) for place in range(plots + 1)]
    return [range(start, end) for start, end in itertools.pairwise(edges)]


def draw(path: str, values: Array, columns: range, steps: Sequence[int], height: int) -> Panel:
    """Returns a plot of an array of two or more rows, with a cursor at each of `steps`."""
    figure = Figure(figsize=(WIDE / 100, height / 100), dpi=200)
    plot_share = 1 - AXIS_SHARE - KEY_HEIGHT / height
    axes = figure.add_axes((_LEFT, AXIS_SHARE, _RIGHT - _LEFT, plot_share))
    last_row = len(values) - 1
    table = values.reshape(len(values), -1)
    caption = " by ".join(map(str, values.shape))
    if values.ndim == 1:
        caption = count(len(values), "value")
    if len(columns) > MOST_CURVES:
        caption += _heat_map(axes, table)
    else:
        _curves(axes, table, columns, values.shape[1:])
        if len(columns) < table.shape[1]:
            caption += f", dimensions {columns[0]} to {columns[-1]}"
    _mark_what_is_not_finite(axes, table[:, columns.start : columns.stop])
    _style(axes, last_row)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    rgba = np.asarray(canvas.buffer_rgba())  # type: ignore[no-untyped-call]
    return Panel(
        title=path,
        caption=caption,
        frames=[Image.fromarray(rgba[..., :3])],
        size=(WIDE, height),
        cursor=tuple(_LEFT + (_RIGHT - _LEFT) * min(step / last_row, 1) for step in steps),
    )


def _curves(axes: Axes, table: Array, columns: range, row_shape: tuple[int, ...]) -> None:
    table = _drawable(table[:, columns.start : columns.stop])
    # However long the array, its extremes are drawn: a spike is a single row.
    filled = np.nan_to_num(table)
    spaced = panels.evenly_spaced(len(table), _MOST_POINTS)
    rows = np.unique(np.concatenate([spaced, filled.argmin(0), filled.argmax(0)]))
    axes.set_prop_cycle(color=panels.COLOURS)
    lines = axes.plot(rows, table[rows], linewidth=1.1)
    axes.grid(axis="y", color="#e8ebf0", linewidth=0.6)
    if math.prod(row_shape) > 1:
        names = [",".join(map(str, np.unravel_index(column, row_shape))) for column in columns]
        key = axes.legend(
            lines,
            names,
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=len(names),
            frameon=False,
            fontsize=7,
            labelcolor=panels.INK,
            handlelength=0.9,
            handletextpad=0.45,
            columnspacing=0.9,
            borderaxespad=0.2,
        )
        for line in key.get_lines():
            line.set_linewidth(3)


def _heat_map(axes: Axes, table: Array) -> str:
    """Returns the words that say what its colours mean."""
    rows = panels.evenly_spaced(len(table), _MOST_POINTS)
    columns = panels.evenly_spaced(table.shape[1], _MOST_POINTS)
    shown = _drawable(table[np.ix_(rows, columns)])
    extent = (0, len(table) - 1, table.shape[1], 0)
    axes.imshow(shown.T, "magma", aspect="auto", extent=extent, interpolation="nearest")
    if np.isnan(shown).all():
        return ""
    return f", from {number(np.nanmin(shown))} in black to {number(np.nanmax(shown))} in yellow"


def _drawable(table: Array) -> Array:
    table = table.astype(np.float64)
    return np.where(np.abs(table) < _LARGEST, table, np.nan)


def _mark_what_is_not_finite(axes: Axes, table: Array) -> None:
    if table.dtype.kind == "f":
        for row in np.flatnonzero(np.isnan(_drawable(table)).any(1))[:_MOST_MARKS]:
            axes.axvline(float(row), color="#ff00ff", linewidth=1.2, clip_on=False)


def _style(axes: Axes, last_row: int) -> None:
    axes.set_xlim(0, last_row)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.tick_params(length=0, labelsize=7, labelcolor=panels.FAINT)
    axes.yaxis.get_offset_text().set(fontsize=6, color=panels.FAINT)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color("#c9cfda")
