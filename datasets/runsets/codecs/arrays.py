"""Values as NumPy arrays of a declared dtype and shape. Nothing is rounded."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from runsets import schema
from runsets.errors import DataError

Array: TypeAlias = NDArray[Any]


def numpy_dtype(leaf: schema.Leaf) -> np.dtype[Any]:
    return np.dtype(object if leaf.dtype == "string" else leaf.dtype)


def as_dtype(value: object, dtype: str) -> Array:
    """Returns the value as an array of `dtype`, or raises if that would change any number."""
    if dtype == "string":
        return np.asarray(value, object)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise DataError(f"found lists of uneven length, expected a {dtype} array") from error
    if isinstance(value, list | tuple) and array.dtype == "f8" and (np.abs(array) >= 2**53).any():
        # NumPy rounds Python's large integers when they stand beside floats or negatives.
        array = np.asarray(value, object)
    elif array.dtype == dtype or not array.size:
        return array.astype(dtype, copy=False)
    elif array.dtype.kind not in "biuf":
        raise DataError(f"found {value!r:.60}, expected {dtype}")
    try:
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
            same = (cast.astype(array.dtype) == array) & ((cast < 0) == (array < 0))
    except (OverflowError, ValueError) as error:
        raise DataError(f"found {value!r:.60}, which {dtype} cannot hold") from error
    both_nan = (cast != cast) & (array != array)
    same |= both_nan
    if not same.all():
        raise DataError(f"found {array[~same].flat[0]}, which {dtype} cannot hold exactly")
    return cast


def as_declared(value: object, leaf: schema.Leaf) -> Array:
    """Returns the value as an array of a leaf's dtype and shape, or raises."""
    array = as_dtype(value, leaf.dtype)
    if array.shape == (0,) and len(leaf.shape) > 1 and leaf.shape[0] is None:
        array = array.reshape([size or 0 for size in leaf.shape])  # An empty Python list.
    check_shape(array.shape, leaf.shape)
    return array


def check_shape(found: tuple[int, ...], expected: schema.Shape) -> None:
    if found == expected:
        return
    if len(found) != len(expected) or any(
        wanted not in (None, size) for size, wanted in zip(found, expected, strict=True)
    ):
        raise DataError(f"found shape {found}, expected {expected}")


def reshape(array: Array, shape: schema.Shape) -> Array:
    """Returns the array in a shape of which one axis may be unknown."""
    unknown = -1 if array.size else 0
    return array.reshape([unknown if size is None else size for size in shape])


def contiguous_image(pixels: Array, dtype: DTypeLike) -> Array:
    """Returns a contiguous copy of (height, width, channels) pixels."""
    pixel_bytes = pixels.shape[2] * pixels.itemsize
    if pixel_bytes in (2, 4, 8) and pixels.strides[2] == pixels.itemsize:
        whole_pixels = np.ascontiguousarray(pixels.view(f"u{pixel_bytes}"))
        return whole_pixels.view(pixels.dtype).astype(dtype)
    result = np.empty(pixels.shape, dtype)
    # Several times faster than one copy, whose inner loop would cover a single pixel.
    for channel in range(pixels.shape[2]):
        result[..., channel] = pixels[..., channel]
    return result
