"""Which fields of a robot's episode are what, going by names and shapes."""

import dataclasses
import re
from collections.abc import Mapping

from runsets import schema
from runsets.display import Display
from runsets.readers.episodes import names

# Anything wider is an embedding or a scan, whose single dimensions say little.
_WIDEST = 64
# Inside a group, the first two may be the state of anything, such as a traffic light.
_STATES = ("state", "states")
_ROBOT_STATES = ("qpos", "proprio", "joint_pos", "joint_positions")
_POSE = re.compile(r"state|pos|proprio|joint|eef|tcp")
# These rest in many a healthy episode.
_NOT_THE_ARM = re.compile(r"obj|goal|target|env|gripper|finger|hand|base|force|torque|effort")
_PLACE_MARKS = ("is_first", "is_last", names.PADDED)
_STEP_FLAGS = (*_PLACE_MARKS, *names.TERMINALS, *names.TRUNCATIONS, *names.DONES, *names.DISCOUNTS)


@dataclasses.dataclass(frozen=True)
class Series:
    """A field with a row of numbers for each step.

    Attributes:
      shows_motion: Whether it commands or observes an arm, and so changes as that moves.
    """

    path: str
    is_action: bool
    is_float: bool
    shows_motion: bool


def find(fields: Mapping[str, schema.Field], display: Display) -> list[Series]:
    """Returns the series, actions first; none unless the examples are episodes."""
    tables = [
        field
        for path, field in fields.items()
        if _is_table(field) and not (is_step_flag(path) or display.is_identifier(path))
    ]
    anchors = [field for field in tables if _marks_an_episode(field)]
    if not anchors:
        return []
    steps = max(anchors, key=lambda field: _is_action(field.path)).shape[0]
    found = [
        Series(
            field.path, _is_action(field.path), "float" in field.leaf.dtype, _shows_motion(field)
        )
        for field in tables
        if _runs_along(field, steps) and not is_repeat(field.path, fields)
    ]
    return sorted(found, key=lambda series: (not series.is_action, series.path))


def is_step_flag(path: str) -> bool:
    """Returns whether a field is one of those that say where an episode starts and ends."""
    return path.removeprefix("steps/") in _STEP_FLAGS


def only_marks_a_place(path: str) -> bool:
    """Returns whether a field is true at one end of each episode, whatever happens in it."""
    return path.removeprefix("steps/") in _PLACE_MARKS


def is_repeat(path: str, others: Mapping[str, object]) -> bool:
    """Returns whether a field is another a step later, as `next_obs/image` is of `obs/image`."""
    if not _is_next(path):
        return False
    name = _name(path).removeprefix("next_")
    return any(_name(other) == name and not _is_next(other) for other in others)


def _is_next(path: str) -> bool:
    return any(key.startswith("next_") for key in path.split("/"))


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _is_table(field: schema.Field) -> bool:
    leaf, shape = field.leaf, field.shape
    if not isinstance(leaf, schema.Tensor) or leaf.dtype in ("string", "bool"):
        return False
    if len(shape) == 2:
        return shape[1] is not None and 0 < shape[1] <= _WIDEST
    return len(shape) == 1


def _is_action(path: str) -> bool:
    return names.is_action(path.removeprefix("steps/"))


def _marks_an_episode(field: schema.Field) -> bool:
    if len(field.shape) == 1 and field.shape[0] is not None:
        return False  # More likely the vector of a single step.
    path = field.path.removeprefix("steps/")
    is_state = path in _STATES or _name(path) in _ROBOT_STATES
    return is_state or _is_action(path) or names.is_in(path, names.OBSERVATIONS)


def _runs_along(field: schema.Field, steps: int | None) -> bool:
    length = field.shape[0]
    if length is None or steps is None:
        return length is None
    return abs(length - steps) <= 1


def _shows_motion(field: schema.Field) -> bool:
    path = field.path.lower()
    if len(field.shape) == 1 or field.shape[1] == 1 or _NOT_THE_ARM.search(path):
        return False
    return _is_action(field.path) or bool(_POSE.search(path))
