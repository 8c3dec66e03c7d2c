"""Cameras that repeat one frame while the robot moves."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from runsets.display import Layer
from runsets.display.layers import Array, is_black

# A freeze lasts this many frames or, in a short episode, half of it but at least the fewer.
_LONG, _FEWEST_FRAMES = 30, 8
# A video codec changes a frozen picture at each key frame, but hardly the means of its blocks.
_BLOCKS_ACROSS, _LARGEST_BLOCK = 32, 8
_MOST_IN_A_BLOCK, _MOST_ON_AVERAGE = 12, 1.5
# Between key frames it repeats the picture, as a live sensor never does: in this share of the
# frames, at least this share of the values.
_REPEATED_FRAMES, _REPEATED_VALUES = 1 / 3, 0.98
# A simulator's frames are all alike while nothing moves, so the robot must cover this much of its
# range in the episode.
_LEAST_MOTION = 0.2


class Freeze(NamedTuple):
    """Frames from `first` to `last` that are the same."""

    example: int
    first: int
    last: int


def find(layer: Layer, motion: Sequence[Array], example: int) -> Freeze | None:
    """Returns a camera's first freeze during which one of the tables in `motion` changes."""
    length = len(layer.frames)
    shortest = max(_FEWEST_FRAMES, min(_LONG, length // 2))
    if length < shortest or layer.role not in ("colour", "depth") or "goal" in layer.path:
        return None
    for start, end in _stretches_alike(layer.frames):
        if end - start < shortest or is_black(layer.frames[start]):
            continue
        moves = any(_moves(table, start / length, end / length) for table in motion)
        if moves and _repeats(layer.frames[start:end]):
            return Freeze(example, start, end - 1)
    return None


def _stretches_alike(frames: Array | list[Array]) -> Iterator[tuple[int, int]]:
    start, first = 0, _coarse(frames[0])
    for number in range(1, len(frames)):
        frame = _coarse(frames[number])
        if frames[number].shape != frames[start].shape or not _are_alike(frame, first):
            yield start, number
            start, first = number, frame
    yield start, len(frames)


def _coarse(frame: Array) -> Array:
    block = min(max(min(frame.shape[:2]) // _BLOCKS_ACROSS, 1), _LARGEST_BLOCK)
    if frame.dtype != np.uint8 or block == 1:
        return frame[::block, ::block]
    pixels = frame[..., 0] if frame.shape[-1] == 1 else frame[..., :3]
    return np.asarray(Image.fromarray(pixels).reduce(block))


def _are_alike(first: Array, second: Array) -> bool:
    if first.dtype != np.uint8:
        return np.array_equal(first, second, equal_nan=True)
    change = np.abs(first.astype(np.int16) - second)
    return bool(change.sum() <= _MOST_ON_AVERAGE * change.size and change.max() <= _MOST_IN_A_BLOCK)


def _repeats(frames: Array | list[Array]) -> bool:
    if frames[0].dtype != np.uint8:
        return True  # Only equal ones are alike.
    pairs = itertools.pairwise(frames)
    repeated = sum(np.mean(first == second) >= _REPEATED_VALUES for first, second in pairs)
    return bool(repeated >= _REPEATED_FRAMES * (len(frames) - 1))


def _moves(table: Array, start: float, end: float) -> bool:
    """The ends are fractions of the episode, since a camera may have a rate of its own."""
    part = table[round(start * len(table)) : round(end * len(table))]
    if not len(part):
        return False
    return bool(np.ptp(part, axis=0).max() > _LEAST_MOTION * np.ptp(table, axis=0).max())
