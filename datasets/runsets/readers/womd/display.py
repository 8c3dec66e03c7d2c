"""A Waymo Open Motion example as a scene from above, and the check that it has agents."""

import itertools
from collections.abc import Container, Iterable, Iterator, Mapping

import numpy as np

from runsets import schema
from runsets.display import (
    NO_OBJECTS,
    Display,
    Example,
    Finding,
    LineType,
    MapLine,
    Scene,
    Signal,
    SignalColour,
    UserType,
)
from runsets.display.layers import Array
from runsets.readers.womd.shapes import PERIODS

_BOX_FIELDS = ("x", "y", "length", "width", "bbox_yaw")
_VALID_NOW = "state/current/valid"

# By Waymo's codes.
_USER_TYPES = {1: UserType.VEHICLE, 2: UserType.PEDESTRIAN, 3: UserType.CYCLIST}
_LAST_CODE_OF_LINE_TYPE = {
    LineType.LANE_CENTRE: 4,
    LineType.PAINTED_LINE: 13,
    LineType.ROAD_EDGE: 16,
    LineType.STOP_SIGN: 17,
}
_POLYGON_CODES = range(18, 21)
_SIGNAL_COLOURS = {
    1: SignalColour.RED,
    2: SignalColour.AMBER,
    3: SignalColour.GREEN,
    4: SignalColour.RED,
    5: SignalColour.AMBER,
    6: SignalColour.GREEN,
    7: SignalColour.RED,
    8: SignalColour.AMBER,
}

# Two points of one map feature that lie further apart, in metres, are not joined.
_LONGEST_LINK = 30


class WomdDisplay(Display):
    """Draws the valid agents, the road graph and the signals."""

    def recognises(self, fields: Mapping[str, schema.Field]) -> bool:
        return _VALID_NOW in fields or bool(_whole_periods(fields))

    def scene(self, example: Example) -> Scene | None:
        periods = _whole_periods(example.values)
        if not periods:
            return None

        def over_time(name: str) -> Array:
            return np.concatenate([example[f"state/{period}/{name}"] for period in periods], 1)

        valid = over_time("valid")
        tracks, steps = np.nonzero(valid == 1)
        boxes = np.stack([over_time(name) for name in _BOX_FIELDS], -1)
        return Scene(
            length=valid.shape[1],
            boxes=boxes[tracks, steps].astype(np.float64),
            steps=steps,
            tracks=tracks,
            types=_user_types(example, len(valid))[tracks],
            lines=_map_lines(example),
            signals=_signals(example, periods),
        )

    def counts(self, example: Example) -> Mapping[str, Iterable[str]]:
        """Counts the agents that are valid at any step. The other rows are padding."""
        periods = _whole_periods(example.values)
        if not periods or not example.has("state/type"):
            return {}
        valid = np.concatenate([example[f"state/{period}/valid"] for period in periods], 1)
        codes = example["state/type"][(valid == 1).any(1)].tolist()
        types = [_USER_TYPES.get(code, UserType.OTHER) for code in codes]
        return {"agents by type": [each.name.lower() for each in types]}

    def check(self, example: Example) -> Iterator[Finding]:
        if example.has(_VALID_NOW) and not np.any(example[_VALID_NOW] == 1):
            yield Finding(NO_OBJECTS, _VALID_NOW)


def _whole_periods(paths: Container[str]) -> list[str]:
    """Returns the periods for which all that makes an agent's box is there."""
    needed = (*_BOX_FIELDS, "valid")
    return [
        period for period in PERIODS if all(f"state/{period}/{name}" in paths for name in needed)
    ]


def _user_types(example: Example, agents: int) -> Array:
    types = np.full(agents, UserType.VEHICLE)
    if example.has("state/type"):
        codes = example["state/type"].tolist()
        types[:] = [_USER_TYPES.get(code, UserType.OTHER) for code in codes]
    if example.has("state/is_sdc"):
        types[example["state/is_sdc"] == 1] = UserType.EGO
    return types


def _map_lines(example: Example) -> list[MapLine]:
    paths = [f"roadgraph_samples/{name}" for name in ("xyz", "id", "type", "valid")]
    if not example.has(*paths):
        return []
    xyz, ids, codes, valid = (example[path] for path in paths)
    kept = (valid.ravel() == 1) & np.isfinite(xyz).all(1)
    points = xyz[kept, :2].astype(np.float64)
    codes = codes.ravel()[kept]
    new_feature = np.diff(ids.ravel()[kept]) != 0
    far_apart = np.hypot(*np.diff(points, axis=0).T) > _LONGEST_LINK
    edges = [0, *(np.flatnonzero(new_feature | far_apart) + 1), len(points)]
    pieces = [(int(codes[a]), points[a:b]) for a, b in itertools.pairwise(edges) if b > a]
    # Lane centres have the lowest codes, and so lie under everything else.
    pieces.sort(key=lambda piece: piece[0])
    return [MapLine(_line_type(code), line, closed=code in _POLYGON_CODES) for code, line in pieces]


def _line_type(code: int) -> LineType:
    for line_type, last_code in _LAST_CODE_OF_LINE_TYPE.items():
        if code <= last_code:
            return line_type
    return LineType.AREA


def _signals(example: Example, periods: list[str]) -> list[Signal]:
    columns = []
    for name in ("x", "y", "state", "valid"):
        paths = [f"traffic_light_state/{period}/{name}" for period in periods]
        if not example.has(*paths):
            return []
        columns.append(np.concatenate([example[path] for path in paths]))
    x, y, states, valid = columns
    signals = []
    for step, lane in np.argwhere(valid == 1).tolist():
        colour = _SIGNAL_COLOURS.get(states[step, lane])
        if colour is not None:
            signals.append(Signal(step, float(x[step, lane]), float(y[step, lane]), colour))
    return signals
