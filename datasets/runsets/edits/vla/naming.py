"""The preset's first half: the trainers' names for cameras, the action and the instruction."""

import dataclasses

from runsets import schema
from runsets.edits import moving, slots
from runsets.edits.slots import Slot
from runsets.edits.stream import Stream
from runsets.edits.vla.rules import ACTION, INSTRUCTION, OBSERVATION, STEPS
from runsets.readers.episodes import names

_OBSERVATION_GROUPS = ("steps/obs", "steps/observations")
# Groups that only say that cameras are in them.
_CAMERA_GROUPS = frozenset(["observation", "images", "image", "cameras", "pixels", "sensor_data"])
_INSTRUCTION_GROUPS = (STEPS, OBSERVATION, "episode_metadata", "")
# As in robomimic's `next_obs`, which is the following step's observation.
_NEXT = "next_"
_SMALLEST_SIDE = 8


@dataclasses.dataclass(frozen=True)
class Names:
    def apply(self, stream: Stream) -> Stream:
        for group in _OBSERVATION_GROUPS:
            stream = _moved_if_free(stream, group, OBSERVATION)
        stream = _moved_if_free(stream, "steps/actions", ACTION)
        stream = _moved_if_free(stream, "steps/state", f"{OBSERVATION}/state")
        for slot in list(stream.slots.values()):
            is_in_place = slot.path.rpartition("/")[0] == OBSERVATION
            if is_camera(slot) and not is_in_place and not slot.keys[1].startswith(_NEXT):
                stream = _with_camera_in_place(stream, slot)
        instruction = _instruction(stream)
        return _moved_if_free(stream, instruction, INSTRUCTION) if instruction else stream


def is_camera(slot: Slot) -> bool:
    """Returns whether a field has a picture for each step, as a file or as raw pixels."""
    if slot.keys[0] != STEPS or len(slot.axes) != 1:
        return False
    if isinstance(slot.leaf, schema.Image):
        return True
    shape = slot.leaf.shape
    if slot.leaf.dtype != "uint8" or len(shape) != 3 or shape[2] not in (1, 3, 4):
        return False
    return all(side is None or side >= _SMALLEST_SIDE for side in shape[:2])


def _with_camera_in_place(stream: Stream, slot: Slot) -> Stream:
    *groups, name = slot.path.split("/")[1:]
    short = [group for group in groups if group not in _CAMERA_GROUPS]
    whole = [group for group in groups if group != "observation"]
    for kept in (short, whole):
        new = f"{OBSERVATION}/{'_'.join([*kept, name])}"
        if not slots.in_the_way(stream.slots, new):
            return _moved_if_free(stream, slot.path, new)
    return stream


def _instruction(stream: Stream) -> str | None:
    """Returns the path of the text that says what the robot was to do."""
    for name in names.INSTRUCTIONS:
        for group in _INSTRUCTION_GROUPS:
            slot = stream.slots.get(f"{group}/{name}".lstrip("/"))
            if slot and slot.leaf.dtype == "string" and not slot.leaf.shape:
                return slot.path
    return None


def _moved_if_free(stream: Stream, old: str, new: str) -> Stream:
    is_present = any(f"{path}/".startswith(f"{old}/") for path in stream.slots)
    if not is_present or slots.in_the_way(stream.slots, new):
        return stream
    return moving.move(stream, {old: new}).noting(f"{old} is named {new}")
