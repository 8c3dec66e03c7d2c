"""A traffic scene to be drawn from above: road users by step, a map, and signals."""

import dataclasses
import enum
from collections.abc import Sequence

from runsets.display.layers import Array


class UserType(enum.IntEnum):
    """What a road user is. `EGO` is the recording car, which one panel follows."""

    EGO = 0
    VEHICLE = 1
    PEDESTRIAN = 2
    CYCLIST = 3
    OTHER = 4


class LineType(enum.Enum):
    """What a line of the map is, which gives its colour."""

    LANE_CENTRE = enum.auto()
    PAINTED_LINE = enum.auto()
    ROAD_EDGE = enum.auto()
    STOP_SIGN = enum.auto()
    AREA = enum.auto()


class SignalColour(enum.Enum):
    """What a traffic light shows."""

    RED = enum.auto()
    AMBER = enum.auto()
    GREEN = enum.auto()


@dataclasses.dataclass(frozen=True)
class MapLine:
    """A line through `points` (n, 2), or a dot if n is 1. A `closed` one returns to its start."""

    type: LineType
    points: Array
    closed: bool = False


@dataclasses.dataclass(frozen=True)
class Signal:
    """A traffic light at one step."""

    step: int
    x: float
    y: float
    colour: SignalColour


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scene:
    """A scene, in metres along the world's axes. x is drawn to the right and y upward.

    Attributes:
      length: The number of steps.
      boxes: A row (x, y, length, width, yaw in radians) for each road user at each step.
      steps: The step of each row.
      tracks: For each row, an integer that is the same in all rows of one road user.
      types: The `UserType` of each row.
      lines: The map, in the order in which it is drawn.
    """

    length: int
    boxes: Array
    steps: Array
    tracks: Array
    types: Array
    lines: Sequence[MapLine] = ()
    signals: Sequence[Signal] = ()
