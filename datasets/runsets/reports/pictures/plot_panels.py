"""Arrays that are no images: curves along their first axis, or a heat map if they are wide."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from runsets.errors import count
from runsets.reports.example import Array
from runsets.reports.pictures import panels
from runsets.reports.pictures.panels import WIDE, Panel

HEIGHT = 170
_LEFT, _RIGHT = 0.09, 0.98
_MOST_CURVES, _MOST_POINTS = 48, 2000
# Matplotlib cannot place ticks near the largest float.
_LARGEST = 1e300


def panel(path: str, values: Array, steps: Sequence[int], height: int) -> Panel:
    """Returns the plot of an array of two or more rows, with a cursor at each of `steps`."""
    last = len(values) - 1
    rows = np.array(panels.steps(len(values), _MOST_POINTS))
    table = values[rows].reshape(len(rows), -1)
    table = table[:, panels.steps(table.shape[1], _MOST_POINTS)].astype(np.float64)
    finite = np.abs(table) < _LARGEST
    table[~finite] = np.nan
    figure = Figure(figsize=(WIDE / 100, height / 100), dpi=200)
    axes = figure.add_axes((_LEFT, 0.14, _RIGHT - _LEFT, 0.78))
    if table.shape[1] > _MOST_CURVES:
        extent = (0, last, values[0].size, 0)
        axes.imshow(table.T, "magma", aspect="auto", extent=extent, interpolation="nearest")
    else:
        axes.set_prop_cycle(color=panels.COLOURS)
        axes.plot(rows, table, linewidth=1.1)
        axes.grid(axis="y", color="#e8ebf0", linewidth=0.6)
    for row in rows[~finite.all(1)][:100]:
        axes.axvline(row, color="#ff00ff", linewidth=0.8)
    _style(axes, last)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3])  # type: ignore[no-untyped-call]
    cursor = tuple(_LEFT + (_RIGHT - _LEFT) * min(step / last, 1) for step in steps)
    caption = " by ".join(map(str, values.shape)) if values.ndim > 1 else count(last + 1, "value")
    return Panel(path, caption, [image], (WIDE, height), cursor)


def _style(axes: Axes, last: int) -> None:
    axes.set_xlim(0, last)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.tick_params(length=0, labelsize=7, labelcolor=panels.FAINT)
    axes.yaxis.get_offset_text().set(fontsize=6, color=panels.FAINT)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color("#c9cfda")
