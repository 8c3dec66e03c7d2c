"""The preset's second half: storing steps so that they are usable undecoded, and checking them.

The trainers skip TFDS's decoding of `steps`, so each member reaches them as it is stored.
"""

import dataclasses

import numpy as np

from runsets import quoting, schema
from runsets.codecs.arrays import Array
from runsets.edits import casting, columns, path_patterns, picture_formats, slots
from runsets.edits.arguments import PictureFormat
from runsets.edits.columns import Columns
from runsets.edits.slots import Slot
from runsets.edits.stream import Rewrite, Stream
from runsets.edits.vla.naming import is_camera
from runsets.edits.vla.rules import ACTION, INSTRUCTION, OBSERVATION, STEPS
from runsets.errors import DataError, abridged

# The loaders add these to the steps.
_RESERVED = ("_len", "_traj_index", "_frame_index", "traj_metadata")
# From here on, float32 cannot hold every whole number.
_COARSE = 2**24
_GIVING_ONE = (
    f"Give all episodes one with `--set '{INSTRUCTION}=TEXT'`, or each its own with "
    f"`--table FILE`, a CSV file with the columns run and {INSTRUCTION}."
)


@dataclasses.dataclass(frozen=True)
class Forms:
    """`wide` are the paths that the user cast to float64, and that therefore stay so."""

    wide: tuple[str, ...]

    def apply(self, stream: Stream) -> Stream:
        _check_fields(stream)
        rewrites = {}
        for path, slot in stream.slots.items():
            rewrite = None
            if slot.in_dataset:
                rewrite = self._rewrite(slot, stream.warnings)
            elif slot.leaf.dtype == "uint64":
                rewrite = _without_uint64(slot)
            if rewrite:
                rewrites[path] = rewrite
                stream = stream.noting(_note(slot, rewrite[0]))
        stream = stream.rewritten(rewrites)
        if not any(map(is_camera, stream.slots.values())):
            stream.warnings.append(f"{OBSERVATION} has no camera, and OpenVLA needs one.")
        instruction = stream.slots[INSTRUCTION]
        return stream.changed(stream.slots, lambda example: _instructed(instruction, example))

    def _rewrite(self, slot: Slot, warnings: list[str]) -> Rewrite | None:
        leaf = slot.leaf
        if isinstance(leaf, schema.VideoFrame) and leaf.dtype == "uint8" and leaf.shape[2] != 4:
            return picture_formats.rewrite(slot, PictureFormat("jpeg"))
        if is_camera(slot) and not isinstance(leaf, schema.Image):
            return picture_formats.rewrite(slot, PictureFormat("png"))
        if not isinstance(leaf, schema.Tensor) or leaf.dtype == "string" or None in leaf.shape:
            return None
        is_action = slot.path == ACTION
        if not is_action and any(path_patterns.covers(each, slot.path) for each in self.wide):
            return None
        dtype = "float32" if is_action or leaf.dtype.startswith("float") else leaf.dtype
        if dtype == "uint64":
            dtype = "int64"
        shape = (1,) if is_action and not leaf.shape else leaf.shape
        new = slot.holding(schema.Tensor(shape, dtype))
        if new.leaf == leaf:
            return None
        cast = quoting.command("--cast", f"{slot.path}=float64")
        coarse = (
            f"{slot.path} has values above {_COARSE:,}, where float32 is off by 1 or more. "
            f"`{cast}` keeps it exact, but no trainer can then read it."
        )

        def change(array: Array) -> Array:
            result = casting.cast(array, dtype)
            is_rounded = dtype != leaf.dtype and coarse not in warnings
            if is_rounded and np.any((np.abs(result) > _COARSE) & (result != array)):
                warnings.append(coarse)
            return result if shape == leaf.shape else result[..., None]

        return new, lambda column: columns.each_array(slot, column, change)


def _without_uint64(slot: Slot) -> Rewrite:
    """The trainers' TFDS refuses a whole dataset for one uint64, such as Minari's seed."""
    if slot.field.shape:
        return casting.rewrite(slot, "int64")
    return slot.holding(schema.Text()), lambda column: str(columns.as_array(slot, column))


def _note(old: Slot, new: Slot) -> str:
    if isinstance(old.leaf, schema.VideoFrame):
        return f"{old.path} is stored as JPEG, since it came from lossy video"
    if isinstance(new.leaf, schema.Image):
        return f"{old.path} is stored as PNG, in place of raw pixels"
    if old.field.describe() != new.field.describe():
        return f"{old.path} is {new.field.describe()}, in place of {old.field.describe()}"
    return f"{old.path} is stored as plain numbers, in place of bytes"


def _check_fields(stream: Stream) -> None:
    inside = [slot for slot in stream.slots.values() if slot.keys[0] == STEPS]
    if not inside or not all(slot.axes[:1] and slot.axes[0].dataset for slot in inside):
        tops = abridged(sorted({slot.keys[0] for slot in stream.slots.values()}), 8)
        raise DataError(
            f"--preset vla needs episodes with a nested dataset called {STEPS}, and found {tops}"
        )
    for slot in stream.slots.values():
        if slot.keys[0] == STEPS and slot.keys[1] in _RESERVED:
            raise DataError(f"the trainers make {slot.path} themselves. Use `--rename` on it")
        if slot.keys[0] != STEPS and (slot.in_dataset or len(slot.axes) > 1):
            raise DataError(
                f"the trainers cannot read the nested sequence {slot.path} beside {STEPS}. "
                f"Leave it out with `{quoting.command('--drop', slot.path)}`"
            )
    _check_action(stream)
    instruction = stream.slots.get(INSTRUCTION)
    if instruction is None:
        raise DataError(f"it has no instruction, so the trainers would drop it. {_GIVING_ONE}")
    if instruction.field.shape[1:] or instruction.leaf.dtype != "string":
        raise DataError(
            f"{INSTRUCTION}: found {instruction.field.describe()}, expected a text for each step"
        )


def _check_action(stream: Stream) -> None:
    action = stream.slots.get(ACTION)
    parts = slots.in_the_way(stream.slots, ACTION)
    if action is None and parts:
        raise DataError(
            f"the trainers need {ACTION} as one array, and found {abridged(parts)}. "
            "Join them with `--map FILE.py:FUNCTION`"
        )
    if action is None:
        raise DataError(f"it has no {ACTION}. {_making_an_action(stream)}")
    is_numbers = isinstance(action.leaf, schema.Tensor) and action.leaf.dtype != "string"
    if not is_numbers or len(action.field.shape) > 2 or None in action.leaf.shape:
        raise DataError(
            f"{ACTION}: found {action.field.describe()}, expected a vector of one length for each "
            "step. Change it with `--map FILE.py:FUNCTION`"
        )


def _making_an_action(stream: Stream) -> str:
    """Returns the ways to get an action, each with the fields that it could start from."""
    numbers = [
        slot
        for slot in stream.slots.values()
        if slot.in_dataset and slot.leaf.dtype not in ("string", "bool") and not is_camera(slot)
    ]
    arrays = [slot.path for slot in numbers if slot.leaf.shape]
    singles = [slot.path for slot in numbers if not slot.leaf.shape]
    advice = (
        f"Say which field that is with `--rename PATH={ACTION}`. "
        f"Its arrays of numbers are {abridged(arrays, 8) or 'none'}"
    )
    if len(singles) > 1:
        advice += (
            ". If each number of the action is a column of its own, join them with "
            f"`--map FILE.py:FUNCTION`. Its columns are {abridged(singles, 8)}"
        )
    return advice


def _instructed(slot: Slot, example: Columns) -> Columns:
    texts = columns.decoded(slot, example[INSTRUCTION])
    if not len(texts):
        raise DataError("it has no steps")
    if not any(text.strip() for text in texts):
        raise DataError(
            "its instruction is empty, so the trainers would drop it. Give it one with "
            f"`--table FILE`, a CSV file with the columns run and {INSTRUCTION}"
        )
    return example
