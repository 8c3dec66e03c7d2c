"""Pictures in other forms than frames of height, width and channels: single, grey, channels first.

Each keeps its shape and only takes less room, unless the option `pictures` names it.
"""

import dataclasses

import numpy as np

from runsets import schema
from runsets.codecs.lazy_items import LazyItems
from runsets.errors import DataError
from runsets.readers.episodes import image_fields
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.fields import Field

# An array with a shorter side is more likely a table.
_SMALLEST_SIDE = 16


def holds_one(column: Column) -> bool:
    """Whether the column as a whole has the shape of one picture, grey or with channels last."""
    if column.dtype not in image_fields.DTYPES:
        return False
    if len(column.shape) == 2:
        is_wide = column.length > 0 and column.shape[1] >= _SMALLEST_SIDE
        return is_wide and not image_fields.holds_files(column)
    if len(column.shape) != 3 or column.shape[2] not in image_fields.CHANNELS:
        return False
    return column.length > 0 and column.shape[1] >= _SMALLEST_SIDE


def of_one(column: Column, *, vary: bool) -> Field:
    """Returns the field of one picture. Like any first axis, its height may differ between runs."""
    shape = (None, None if vary else column.shape[1], *column.shape[2:])
    dtype = column.dtype.name
    # TFDS has no Image without an axis of channels.
    is_image = len(shape) == 3 and is_read_by_pillow(column)
    leaf = schema.Image(shape, dtype, None) if is_image else schema.Tensor(shape, dtype, "zlib")
    return Field(1, leaf, leaf, lambda start, stop: column.read_all())


def is_read_by_pillow(column: Column) -> bool:
    """Whether `tfds.data_source` could read its pictures as PNG. For 16 bits it needs OpenCV."""
    return bool(column.dtype == np.uint8)


def holds_planes(column: Column) -> bool:
    """Whether each row is a picture in any form, or several."""
    if column.dtype not in image_fields.DTYPES or 0 in column.shape[1:]:
        return False
    row = column.shape[1:]
    if len(row) > 2 and row[-1] in image_fields.CHANNELS:
        row = row[:-1]
    return len(row) >= 2 and min(row[-2:]) >= _SMALLEST_SIDE


def of_planes(column: Column) -> Field:
    """Returns the field that compresses each row by itself."""

    def rows(start: int, stop: int) -> LazyItems:
        return LazyItems(stop - start, lambda: column.each_row(start, stop))

    leaf = schema.Tensor(column.shape[1:], column.dtype.name, "zlib")
    return Field(column.length, schema.Sequence(leaf), leaf, rows)


def is_one(column: Column) -> bool:
    """Whether a column that is known to hold pictures can hold only one."""
    rank = len(column.shape)
    if column.dtype == object:
        return rank == 0
    if rank == 2:
        return not image_fields.holds_files(column)
    return rank == 1 or (rank == 3 and column.shape[2] in image_fields.CHANNELS)


def as_frames(path: str, column: Column, *, is_single: bool) -> Column:
    """Returns a column of pictures as rows: of files, or of pixels with channels last."""
    frames = Column.of(column.read_all()[None]) if is_single else column
    rank, channels = len(frames.shape), image_fields.CHANNELS
    if frames.dtype in image_fields.DTYPES and rank == 3:
        frames = frames.map(lambda rows: rows[..., None])
    elif rank == 4 and frames.shape[3] not in channels and frames.shape[1] in channels:
        frames = frames.map(lambda rows: np.moveaxis(rows, 1, 3))
    if image_fields.holds_pixels(frames) or image_fields.holds_files(frames):
        return frames
    raise DataError(
        f"{path}: found {schema.dtype_name(column.dtype)}{list(column.shape)}, expected pictures "
        "of uint8 or uint16 with 1, 3 or 4 channels, or JPEG or PNG files. "
        "Narrow `--option pictures`."
    )


def first_of(field: Field) -> Field:
    """Returns the field of the only picture in another."""
    leaf = field.row_feature
    return dataclasses.replace(field, feature=leaf, join=lambda rows: next(iter(rows)))
