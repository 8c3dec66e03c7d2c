"""Shrinking (height, width, channels) pixels by a whole factor, as MOVi does."""

import numpy as np


def nearest(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Returns the pixel nearest the centre of each box; of two, the upper and left."""
    offset = (factor - 1) // 2
    return pixels[offset::factor, offset::factor]


def box_mean(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Returns the rounded mean of each box."""
    if factor == 1:
        return pixels
    largest_sum = factor**2 * 256**pixels.itemsize
    exact_dtype = np.float32 if largest_sum < 2**22 else np.float64
    # Adding whole rows, and then whole columns, is ten times faster than NumPy's mean.
    rows: np.ndarray = pixels[::factor].astype(exact_dtype)
    for offset in range(1, factor):
        rows += pixels[offset::factor]
    planes = rows.transpose(2, 0, 1)
    total = np.ascontiguousarray(planes[..., ::factor])
    for offset in range(1, factor):
        total += planes[..., offset::factor]
    mean: np.ndarray = np.rint(total / factor**2).astype(pixels.dtype.name)
    return mean.transpose(1, 2, 0)
