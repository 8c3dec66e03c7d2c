"""The true shapes of Waymo's features, which records hold as flat lists."""

import collections
import dataclasses
import math
from collections.abc import Mapping

from runsets.errors import abridged

# An axis is a length, or the name of a size that several features share.
Axes = tuple[int | str, ...]

AGENTS = "agents"
PERIODS = ("past", "current", "future")


def _family(prefix: str, names: str, *axes: int | str) -> dict[str, Axes]:
    return {f"{prefix}/{name}": axes for name in names.split()}


def _period(period: str) -> dict[str, Axes]:
    steps = f"{period} steps"
    state = "valid timestamp_micros x y z length width height speed"
    state += " bbox_yaw vel_yaw velocity_x velocity_y"
    return {
        **_family(f"state/{period}", state, AGENTS, steps),
        **_family(f"traffic_light_state/{period}", "valid id state x y z", steps, "signals"),
        **_family(f"traffic_light_state/{period}", "timestamp_micros", steps),
    }


KNOWN: dict[str, Axes] = {
    "scenario/id": (),
    **_family("roadgraph_samples", "valid id type", "map points", 1),
    **_family("roadgraph_samples", "xyz dir", "map points", 3),
    **_family("state", "id type is_sdc is_context tracks_to_predict", AGENTS),
    **_family("state", "objects_of_interest difficulty_level", AGENTS),
    **{name: axes for period in PERIODS for name, axes in _period(period).items()},
    **_family("path_samples", "on_route", "paths", 1),
    **_family("path_samples", "valid id arc_length", "paths", "path points"),
    **_family("path_samples", "xyz", "paths", "path points", 3),
}
# Waymo's sizes, for a subset of the features that leaves a size open.
_USUAL = {"past steps": 10, "future steps": 80, "paths": 45}
_STATE_AXES = {"state": (AGENTS,), **{f"state/{p}": (AGENTS, f"{p} steps") for p in PERIODS}}


@dataclasses.dataclass(frozen=True)
class Shapes:
    """The shapes that one record implies.

    Attributes:
      axes: Each feature's axes. A feature that is absent here stays a flat list.
      sizes: The length of each named axis.
      assumed: The sizes that were not derived but taken from Waymo's releases.
    """

    axes: dict[str, Axes]
    sizes: dict[str, int]
    assumed: dict[str, int]

    def of(self, name: str) -> tuple[int, ...]:
        return tuple(_length(axis, self.sizes) for axis in self.axes[name])

    def describe(self, name: str) -> str:
        """Returns a shape in words, such as `128 agents x 10 past steps`."""
        words = (f"{self.sizes[a]} {a}" if isinstance(a, str) else str(a) for a in self.axes[name])
        return " x ".join(words) or "a single value"

    def warnings(self, names: list[str]) -> list[str]:
        """Returns what the user should know about the shapes of these features."""
        found = []
        used = {axis for name in names for axis in self.axes.get(name, ())}
        assumed = [f"{size} {axis}" for axis, size in self.assumed.items() if axis in used]
        if assumed:
            found.append(f"No feature tells these sizes, so Waymo's are used: {abridged(assumed)}.")
        flat = [name for name in names if name not in self.axes]
        if flat:
            found.append(f"Kept as flat lists, since their shape is unknown: {abridged(flat)}.")
        return found


def derive(counts: Mapping[str, int]) -> Shapes:
    """Returns shapes for features with these numbers of values.

    Where features disagree on a size the majority decides, so that the odd one gets the blame.
    """
    known = {name: axes for name, axes in KNOWN.items() if name in counts}
    sizes: dict[str, int] = {}
    assumed = {}
    _solve(known, counts, sizes)
    sizes.setdefault("current steps", 1)
    _solve(known, counts, sizes)
    for axis, usual in _USUAL.items():
        users = [counts[name] for name, axes in known.items() if axis in axes]
        if axis not in sizes and any(users) and not any(count % usual for count in users):
            sizes[axis] = assumed[axis] = usual
            _solve(known, counts, sizes)
    axes = {name: each for name, each in known.items() if not _unknown_axes(each, sizes)}
    # Another feature of the agents takes its family's shape, and so is capped with them.
    for name in sorted(counts.keys() - known.keys()):
        family = _STATE_AXES.get(name.rpartition("/")[0])
        if family and not _unknown_axes(family, sizes) and _product(family, sizes) == counts[name]:
            axes[name] = family
    return Shapes(axes, sizes, assumed)


def _solve(known: Mapping[str, Axes], counts: Mapping[str, int], sizes: dict[str, int]) -> None:
    """Adds to `sizes` all that follow from it, the best attested first."""
    while True:
        votes: collections.Counter[tuple[str, int]] = collections.Counter()
        for name, axes in known.items():
            unknown = _unknown_axes(axes, sizes)
            rest = _product(axes, sizes)
            if len(unknown) == 1 and rest:
                votes[unknown[0], counts[name] // rest] += 1
        if not votes:
            return
        (axis, size), _ = votes.most_common(1)[0]
        sizes[axis] = size


def _unknown_axes(axes: Axes, sizes: Mapping[str, int]) -> list[str]:
    return [axis for axis in axes if isinstance(axis, str) and axis not in sizes]


def _product(axes: Axes, sizes: Mapping[str, int]) -> int:
    return math.prod(_length(axis, sizes) for axis in axes)


def _length(axis: int | str, sizes: Mapping[str, int]) -> int:
    return sizes.get(axis, 1) if isinstance(axis, str) else axis
