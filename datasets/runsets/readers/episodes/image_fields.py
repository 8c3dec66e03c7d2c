"""Columns of camera frames as image features: raw pixels, or a JPEG or PNG file in each row."""

from collections.abc import Callable, Iterator

import numpy as np

from runsets import schema
from runsets.codecs import image_checks, image_files, png
from runsets.codecs.checked import Checked
from runsets.codecs.image_header import ImageHeader
from runsets.codecs.lazy_items import LazyItems
from runsets.errors import DataError
from runsets.readers import advice
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.fields import Field, Rows

DTYPES = (np.dtype("uint8"), np.dtype("uint16"))
CHANNELS = (1, 3, 4)
_FILE_STARTS = (b"\xff\xd8\xff", png.SIGNATURE)
_FILE_ENDS = (b"\xff\xd9", b"IEND\xaeB`\x82")


def holds_pixels(column: Column) -> bool:
    """Whether each row is a (height, width, channels) picture."""
    if column.dtype not in DTYPES or len(column.shape) != 4:
        return False
    _, height, width, channels = column.shape
    return height > 0 and width > 0 and channels in CHANNELS


def holds_files(column: Column) -> bool:
    """Whether the first row is a JPEG or PNG file, which may be padded with zeros."""
    padded = column.dtype == np.uint8 and len(column.shape) == 2
    listed = column.dtype == object and len(column.shape) == 1
    if not (padded or listed) or not column.length:
        return False
    first = next(files(column, 0, 1))
    # The end marker tells a JPEG from numbers that start like one.
    return first.startswith(_FILE_STARTS) and first.endswith(_FILE_ENDS)


def files(column: Column, start: int, stop: int) -> Iterator[bytes]:
    """Yields image files without their padding. Neither JPEG nor PNG ends in a zero."""
    for row in column.each_row(start, stop):
        yield bytes(row).rstrip(b"\0")


def of_pixels(column: Column, *, vary: bool) -> Field:
    """Returns the field of a column whose rows are pictures."""
    return of_frames(column.shape, column.each_row, vary=vary, dtype=column.dtype.name)


def of_frames(
    shape: tuple[int, ...],
    frames: Callable[[int, int], Iterator[object]],
    *,
    vary: bool,
    dtype: str = "uint8",
) -> Field:
    """Returns the field of frames that are made as they are taken, so edits see their pixels.

    Args:
      shape: Their number, height, width and channels.
      frames: Yields those from a start to a stop: arrays, which become PNG, or image files.
      vary: Whether the feature leaves the size open.
      dtype: That of their pixels.
    """

    def rows(start: int, stop: int) -> LazyItems:
        return LazyItems(stop - start, lambda: frames(start, stop))

    feature = _image(shape[1:], dtype, vary=vary)
    return Field(shape[0], schema.Sequence(feature), feature, rows)


def of_files(
    path: str, column: Column, *, vary: bool, vary_by_row: bool, swap_red_blue: bool
) -> Field:
    """Returns the field that stores each row's image file.

    Args:
      path: The column's name in errors.
      column: A JPEG or PNG file in each row.
      vary: Whether the feature leaves the size open.
      vary_by_row: Whether the rows of this column may differ in size.
      swap_red_blue: Whether to exchange those channels. The frames are then handed on as pixels.
    """
    if not column.length:
        raise DataError(f"{path}: found no frames, so their size is unknown")
    first = _header(path, 0, next(files(column, 0, 1)))
    expected = first.shape

    def rows(start: int, stop: int) -> Rows:
        frames = []
        for index, data in enumerate(files(column, start, stop), start):
            header = _header(path, index, data)
            if header.bits != first.bits:
                raise DataError(
                    f"{path}, row {index}: found an image of {header.bits} bits, "
                    f"expected {first.bits}"
                )
            shape = header.shape
            fits = shape[2] == expected[2] if vary_by_row else shape == expected
            if not fits:
                raise DataError(
                    f"{path}, row {index}: found an image of shape {shape}, expected {expected}. "
                    f"With `rows` or `steps`, `{advice.adding('vary', path)}` allows any size."
                )
            frames.append(Checked(data))
        if swap_red_blue and expected[2] == 3:
            return LazyItems(len(frames), lambda: map(_swapped, frames))
        return frames

    feature = _image(expected, first.dtype, vary=vary)
    return Field(column.length, schema.Sequence(feature), feature, rows)


def _swapped(frame: Checked) -> np.ndarray:
    return image_files.decode(frame.data)[..., ::-1]


def _image(shape: tuple[int, ...], dtype: str, *, vary: bool) -> schema.Image:
    # No format is declared, so that recordings with and without JPEG fit one dataset.
    return schema.Image((None, None, shape[2]) if vary else shape, dtype, format=None)


def _header(path: str, index: int, data: bytes) -> ImageHeader:
    try:
        header = image_checks.check(data)
    except DataError as error:
        raise DataError(f"{path}, row {index}: {error}") from error
    channels, bits = ((1, 3), (8,)) if header.format == "jpeg" else (CHANNELS, (8, 16))
    if not header.plain or header.bits not in bits or header.shape[2] not in channels:
        raise DataError(
            f"{path}, row {index}: found an image that is not grey or colour of 8 or 16 bits. "
            "`--option images=false` keeps the rows as bytes."
        )
    return header
