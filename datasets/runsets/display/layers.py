"""Which fields are images, and of what, going by forms and by words that any dataset may use."""

import dataclasses
import functools
import re
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runsets import schema

Array: TypeAlias = NDArray[Any]
Role: TypeAlias = Literal["colour", "mask", "depth", "flow", "vectors", "alpha"]

# The first that matches a field's name gives its role.
_WORDS: dict[Role, str] = {
    "flow": "flow",
    "depth": "depth|disparity",
    "mask": "seg|mask|label|instance",
    "vectors": "normal|coordinates|(?<![a-z])uv",
    "alpha": "alpha",
    "colour": "rgb|image(?!_pos)|img|video|pixels",
}
_CHANNELS: dict[Role, tuple[int, ...]] = {
    "flow": (2, 3, 4),
    "depth": (1,),
    "mask": (1,),
    "vectors": (3,),
    "alpha": (1,),
    "colour": (1, 3, 4),
}
_SMALLEST_SIDE = 8
# Renderers give a huge depth where a ray meets nothing.
_SKY_DEPTH = 1e9
# JPEG noise and dithering leave black a little above zero.
_BRIGHTEST_BLACK = 2


@dataclasses.dataclass(frozen=True)
class Layer:
    """A field that is an image, or a sequence of images.

    Attributes:
      frames: An array (frames, height, width, channels), or a list of frames of differing sizes.
    """

    path: str
    role: Role
    frames: Array | list[Array]


@functools.lru_cache(4096)
def role_by_name(path: str) -> Role | None:
    """Returns the role that a word in a field's name gives it, if one does."""
    name = path.rpartition("/")[2].lower()
    for role, words in _WORDS.items():
        if re.search(words, name):
            return role
    return None


def as_layer(field: schema.Field, value: object, role: Role | None) -> Layer | None:
    """Returns a value as a layer, if it has an image's form. It keeps `role` if that fits."""
    declared = isinstance(field.leaf, schema.Image)
    if isinstance(value, list):
        return _ragged_layer(field, value, role) if declared else None
    if not isinstance(value, np.ndarray) or value.ndim < 2 or value.dtype.kind not in "biuf":
        return None
    may_be_colour = declared or value.dtype == np.uint8
    if not declared:
        if role is None and (not may_be_colour or value.ndim < 3):
            return None
        value = _with_channels_last(field.path, value, role)
    if value.ndim not in (3, 4) or not value.size:
        return None
    if not declared and min(value.shape[-3:-1]) < _SMALLEST_SIDE:
        return None
    frames = value if value.ndim == 4 else value[None]
    if role is not None and _fits(value, role):
        return Layer(field.path, role, frames)
    if may_be_colour and _fits(value, "colour"):
        return Layer(field.path, "colour", frames)
    return None


def arrays_in(value: object) -> Iterator[Array]:
    """Yields the arrays of a value, which for a ragged one is nested lists."""
    if isinstance(value, list):
        for item in value:
            yield from arrays_in(item)
    elif isinstance(value, str | bytes):
        yield np.asarray(value, object)
    else:
        yield np.asarray(value)


def is_sky(depth: Array) -> Array:
    """Returns where a ray met nothing."""
    if depth.dtype.kind == "f":
        return np.asarray(depth, np.float32) >= _SKY_DEPTH
    return depth < 0


def is_black(frame: Array) -> bool:
    limit = 0 if frame.dtype.kind == "f" else _BRIGHTEST_BLACK
    # Nearly every frame shows in its middle row that it is not.
    middle_row = frame[len(frame) // 2]
    return all(np.abs(part[..., :3]).max() <= limit for part in (middle_row, frame))


def _ragged_layer(field: schema.Field, value: list[object], role: Role | None) -> Layer | None:
    if len(field.lengths) != 1 or not value:
        return None
    frames = list(arrays_in(value))
    first = as_layer(field, frames[0], role)
    return None if first is None else Layer(field.path, first.role, frames)


def _with_channels_last(path: str, value: Array, role: Role | None) -> Array:
    if value.shape[-1] <= 4:
        return value
    channels = _CHANNELS[role or "colour"]
    if value.ndim > 2 and value.shape[-3] == 3 and 3 in channels:
        return np.moveaxis(value, -3, -1)
    if role is not None and 1 in channels and not path.endswith("probabilities"):
        return value[..., None]
    return value


def _fits(value: Array, role: Role) -> bool:
    if role == "mask" and value.dtype.kind == "f":
        return False
    return value.shape[-1] in _CHANNELS[role]
