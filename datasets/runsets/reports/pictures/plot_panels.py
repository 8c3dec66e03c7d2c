"""Arrays that are no images: curves along their first axis, or a heat map if they are wide."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from runsets.display.layers import Array
from runsets.errors import count
from runsets.reports.pictures import panels
from runsets.reports.pictures.panels import WIDE, Panel

HEIGHT = 170
_LEFT, _RIGHT = 0.09, 0.98
_MOST_CURVES, _MOST_POINTS, _MOST_MARKS = 48, 2000, 100
# Matplotlib cannot place ticks near the largest float.
_LARGEST = 1e300


def draw(path: str, values: Array, steps: Sequence[int], height: int) -> Panel:
    """Returns the plot of an array of two or more rows, with a cursor at each of `steps`."""
    figure = Figure(figsize=(WIDE / 100, height / 100), dpi=200)
    axes = figure.add_axes((_LEFT, 0.14, _RIGHT - _LEFT, 0.78))
    last_row = len(values) - 1
    _plot(axes, values)
    _style(axes, last_row)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    rgba = np.asarray(canvas.buffer_rgba())  # type: ignore[no-untyped-call]
    if values.ndim > 1:
        caption = " by ".join(map(str, values.shape))
    else:
        caption = count(len(values), "value")
    return Panel(
        title=path,
        caption=caption,
        frames=[Image.fromarray(rgba[..., :3])],
        size=(WIDE, height),
        cursor=tuple(_LEFT + (_RIGHT - _LEFT) * min(step / last_row, 1) for step in steps),
    )


def _plot(axes: Axes, values: Array) -> None:
    rows = np.array(panels.evenly_spaced(len(values), _MOST_POINTS))
    table = values[rows].reshape(len(rows), -1)
    columns = panels.evenly_spaced(table.shape[1], _MOST_POINTS)
    table = table[:, columns].astype(np.float64)
    finite = np.abs(table) < _LARGEST
    table[~finite] = np.nan
    if len(columns) > _MOST_CURVES:
        extent = (0, len(values) - 1, values[0].size, 0)
        axes.imshow(table.T, "magma", aspect="auto", extent=extent, interpolation="nearest")
    else:
        axes.set_prop_cycle(color=panels.COLOURS)
        axes.plot(rows, table, linewidth=1.1)
        axes.grid(axis="y", color="#e8ebf0", linewidth=0.6)
    faulty_rows = rows[~finite.all(1)]
    for row in faulty_rows[:_MOST_MARKS]:
        axes.axvline(row, color="#ff00ff", linewidth=0.8)


def _style(axes: Axes, last_row: int) -> None:
    axes.set_xlim(0, last_row)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.tick_params(length=0, labelsize=7, labelcolor=panels.FAINT)
    axes.yaxis.get_offset_text().set(fontsize=6, color=panels.FAINT)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color("#c9cfda")
