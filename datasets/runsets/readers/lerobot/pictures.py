"""Cameras whose frames lie in the table: colour as PNG or JPEG, depth as 16-bit PNG or TIFF."""

from collections.abc import Iterator

import numpy as np

from runsets import schema
from runsets.codecs import image_checks, image_files
from runsets.codecs.checked import Checked
from runsets.codecs.lazy_items import LazyItems
from runsets.errors import DataError
from runsets.readers.episodes import contents, fields
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.fields import Field
from runsets.readers.episodes.options import EpisodeOptions
from runsets.readers.episodes.path_patterns import matches

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_IMAGE_CHANNELS = {"uint8": (1, 3, 4), "uint16": (1, 3, 4), "float32": (1,)}


def field(path: str, column: Column, options: EpisodeOptions) -> Field:
    """Returns the field of a column of picture files. PNG and JPEG are stored as they are."""
    files = column.read_all()
    first = _pixels(path, files, 0)
    is_tiff = files[0].startswith(_TIFF_STARTS)
    if not is_tiff and first.dtype == np.uint8:
        return contents.field_of(path, column, options, holds_files=True)

    def frame(row: int) -> np.ndarray:
        pixels = _pixels(path, files, row)
        if (pixels.shape, pixels.dtype) != (first.shape, first.dtype):
            raise DataError(
                f"{path}, row {row}: found {pixels.dtype}{list(pixels.shape)}, "
                f"expected {first.dtype}{list(first.shape)}"
            )
        return pixels

    vary = matches(path, options.vary)
    if first.shape[2] not in _IMAGE_CHANNELS.get(first.dtype.name, ()):

        def fetch(start: int, stop: int) -> np.ndarray:
            return np.stack([frame(row) for row in range(start, stop)])

        return fields.of_array(Column((len(files), *first.shape), first.dtype, fetch), vary=vary)

    def frames(start: int, stop: int) -> Iterator[object]:
        for row in range(start, stop):
            pixels = frame(row)
            yield pixels if files[row].startswith(_TIFF_STARTS) else Checked(files[row])

    def rows(start: int, stop: int) -> LazyItems:
        return LazyItems(stop - start, lambda: frames(start, stop))

    image = schema.Image((None, None, first.shape[2]) if vary else first.shape, first.dtype)
    return Field(len(files), schema.Sequence(image), image, rows)


def _pixels(path: str, files: np.ndarray, row: int) -> np.ndarray:
    data = files[row]
    try:
        if data.startswith(_TIFF_STARTS):
            from runsets.readers.tiffs import TiffReader

            pixels = TiffReader().read(data)
            return pixels.astype(pixels.dtype.name, copy=False)
        if not image_checks.check(data).plain:
            raise DataError("found a picture with a palette, a colour key or under 8 bits")
        return image_files.decode(data)
    except DataError as error:
        raise DataError(
            f"{path}, row {row}: {error}. `--option images=false` keeps the rows as bytes"
        ) from error
