"""The time axes of a view's fields."""

import warnings

from runsets.errors import abridged
from runsets.views import indexing
from runsets.views.examples import Part
from runsets.views.indexing import Axes


def of_part(part: Part) -> dict[str, int | None]:
    """Returns the time axis of each field as the part gives it, by stored path."""
    stored = part.root.table.time_axes
    return {path: cuts.axis_after(stored.get(path)) for path, cuts in part.projector.cuts.items()}


def warn_if_mixed(part: Part, axes: Axes) -> None:
    """Warns if an index into the part's fields cuts time in some, and another axis in others."""
    fields = part.projector.fields
    if len(fields) < 2:
        return
    in_time = []
    others = []
    for path, time_axis in of_part(part).items():
        indices = indexing.expanded(axes, fields[path])
        cut_axes = [axis for axis, index in enumerate(indices) if index != slice(None)]
        if time_axis in cut_axes:
            in_time.append(fields[path].path)
        elif cut_axes:
            others.append(fields[path].path)
    if in_time and others:
        warnings.warn(
            f"This index cuts {abridged(in_time)} in time, but {abridged(others)} along another "
            "axis. `view.windows` cuts each field along its own time axis.",
            stacklevel=3,
        )
