"""`--resize`: pictures at another size. Colour is antialiased, masks and depth are not."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import cykooz_resizer as resizer
import numpy as np

from runsets import schema
from runsets.codecs.arrays import Array
from runsets.display.layers import role_by_name
from runsets.edits import columns
from runsets.edits.arguments import parse_size
from runsets.edits.slots import Slot
from runsets.edits.stream import Rewrite, Stream
from runsets.errors import DataError

_MOST_CHANNELS = 4
# Below this, only a path in full takes an array for a picture: a camera's matrix is 4x4.
_SMALLEST_SIDE = 8
_PIXEL_TYPES = {
    "uint8": ("U8", "U8x2", "U8x3", "U8x4"),
    "uint16": ("U16", "U16x2", "U16x3", "U16x4"),
    "float32": ("F32", "F32x2", "F32x3", "F32x4"),
}


class _Size(NamedTuple):
    height: int
    width: int


@dataclasses.dataclass(frozen=True)
class Resize:
    sizes: Mapping[str, str]

    def apply(self, stream: Stream) -> Stream:
        expected = "pictures, or arrays that end in height and width, then perhaps channels"
        stream, chosen = stream.choose("--resize", self.sizes, self._fits, expected)
        rewrites = {}
        for path, text in chosen.items():
            slot, size = stream.slots[path], _Size(*parse_size(text))
            if slot.leaf.shape != _resized_shape(slot.leaf, size):
                rewrites[path] = _rewrite(slot, size)
        return stream.rewritten(rewrites)

    def _fits(self, slot: Slot) -> bool:
        leaf = slot.leaf
        if isinstance(leaf, schema.Image):
            return True
        if leaf.dtype == "string" or len(leaf.shape) < 2:
            return False
        if slot.path in self.sizes:
            return True
        start = _height_axis(leaf)
        sides = leaf.shape[start : start + 2]
        is_large = all(side is not None and side >= _SMALLEST_SIDE for side in sides)
        has_channels = start + 2 < len(leaf.shape)
        return is_large and (has_channels or role_by_name(slot.path) is not None)


def _rewrite(slot: Slot, size: _Size) -> Rewrite:
    leaf = slot.leaf
    shape = _resized_shape(leaf, size)
    new = slot.holding(slot.codec.cut(shape))
    has_channels = _height_axis(leaf) + 2 < len(leaf.shape)
    resize = functools.partial(_antialiased if _is_colour(slot) else _nearest, size=size)

    def resized(item: object) -> Array:
        array = columns.as_array(slot, item)
        if not has_channels:
            array = array[..., None]
        if 0 in array.shape[-3:]:
            raise DataError(f"found shape {array.shape}, expected at least one pixel")
        result = resize(array)
        return result if has_channels else result[..., 0]

    return new, lambda column: columns.each(columns.items(slot, column), len(slot.axes), resized)


def _height_axis(leaf: schema.Leaf) -> int:
    channels = leaf.shape[-1]
    has_channels = len(leaf.shape) > 2 and channels is not None and channels <= _MOST_CHANNELS
    return len(leaf.shape) - (3 if has_channels or isinstance(leaf, schema.Image) else 2)


def _resized_shape(leaf: schema.Leaf, size: _Size) -> schema.Shape:
    start = _height_axis(leaf)
    return (*leaf.shape[:start], *size, *leaf.shape[start + 2 :])


def _is_colour(slot: Slot) -> bool:
    """Goes by the words in the field's name, then by those of its groups, then by its form."""
    if slot.leaf.dtype not in _PIXEL_TYPES or slot.leaf._label_names():
        return False
    for key in reversed(slot.keys):
        role = role_by_name(key)
        if role is not None:
            return role == "colour"
    return slot.leaf.dtype == "uint8" and slot.leaf.shape[-1] in (3, 4)


def _nearest(array: Array, size: _Size) -> Array:
    """Takes the pixel under each new pixel's centre."""
    for axis, side in zip((-3, -2), size, strict=True):
        array = array.take((2 * np.arange(side) + 1) * array.shape[axis] // (2 * side), axis)
    return array


def _antialiased(array: Array, size: _Size) -> Array:
    """Filters with Lanczos 3, as the trainers' own loaders do."""
    height, width, channels = array.shape[-3:]
    if array.ndim > 3:
        result = np.empty((*array.shape[:-3], *size, channels), array.dtype)
        for index in np.ndindex(array.shape[:-3]):
            result[index] = _antialiased(array[index], size)
        return result
    pixel = resizer.PixelType[_PIXEL_TYPES[array.dtype.name][channels - 1]]
    source = resizer.ImageData(width, height, pixel, array.tobytes())
    target = resizer.ImageData(size.width, size.height, pixel)
    lanczos = resizer.ResizeAlg.convolution(resizer.FilterType.lanczos3)
    # A fourth channel need not be opacity, so each is filtered by itself.
    resizer.Resizer().resize(source, target, resizer.ResizeOptions(lanczos, use_alpha=False))
    return np.frombuffer(target.get_buffer(), array.dtype).reshape(*size, channels)
