"""Reading a layer's TIFF files, where any damage that can be seen is an error."""

import dataclasses
import io
import logging
import math
from typing import Any

import numpy as np
import tifffile

from runsets import limits, schema
from runsets.errors import DataError

# No codec in use packs more bytes into one.
_BEST_COMPRESSION = 2**15


@dataclasses.dataclass(frozen=True)
class _Envelope:
    """All of an uncompressed file but its samples."""

    before: bytes
    after: bytes
    shape: tuple[int, ...]
    dtype: np.dtype

    def unwrap(self, data: bytes) -> np.ndarray | None:
        count = math.prod(self.shape)
        size = len(self.before) + count * self.dtype.itemsize + len(self.after)
        if len(data) == size and data.startswith(self.before) and data.endswith(self.after):
            return np.frombuffer(data, self.dtype, count, len(self.before)).reshape(self.shape)
        return None


class TiffReader:
    """Reads files one after another.

    One that differs from the last only in its samples is not parsed again.
    """

    def __init__(self) -> None:
        self._last: _Envelope | None = None

    def read(self, data: bytes) -> np.ndarray:
        """Returns the (height, width, channels) samples of a file that holds one image."""
        if self._last:
            samples = self._last.unwrap(data)
            if samples is not None:
                return samples
        if not data:
            raise DataError("found an empty file, expected a TIFF")
        logger = logging.getLogger("tifffile")
        complaints = _Complaints()
        logger.addFilter(complaints)
        try:
            with tifffile.TiffFile(io.BytesIO(data)) as file:
                return self._parse(file, data)
        except DataError:
            raise
        except Exception as error:  # Damaged tags make tifffile fail in every conceivable way.
            raise DataError(f"the TIFF is cut off or corrupt ({error!s:.120})") from error
        finally:
            logger.removeFilter(complaints)

    def _parse(self, file: tifffile.TiffFile, data: bytes) -> np.ndarray:
        page: Any = file.pages.first  # Damage can leave any of its attributes None.
        _check_page(page, len(data))
        planes, depth, height, width, _ = page.shaped
        if len(file.pages) > 1 or depth > 1:
            return _row_by_row(file, len(data))
        stored: np.ndarray = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = stored.transpose(1, 2, 0, 3).reshape(height, width, -1)
        if page.is_final and planes == 1:
            start = page.dataoffsets[0]
            self._last = _Envelope(
                before=data[:start],
                after=data[start + samples.nbytes :],
                shape=samples.shape,
                dtype=page.dtype.newbyteorder(file.byteorder),
            )
        return samples


class _Complaints(logging.Filter):
    """Turns into errors what tifffile would only log, before guessing or filling with zeros."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            raise DataError(f"the TIFF is cut off or corrupt ({record.getMessage():.120})")
        return True


def _check_page(page: Any, size: int) -> None:
    _check_size(math.prod(page.shaped) * page.dtype.itemsize, size)
    strips = zip(page.dataoffsets, page.databytecounts, strict=True)
    end = max(offset + length for offset, length in strips)
    if end > size:
        raise DataError(f"the TIFF is cut off: found {size} bytes, expected {end}")
    if 0 in page.databytecounts or 0 in page.dataoffsets or 0 in page.shaped:
        raise DataError("the TIFF is corrupt: some of its pixels are missing")
    if page.dtype.name not in schema.DTYPES:
        raise DataError(f"found {page.dtype.name} samples, expected integers or floats")


def _check_size(declared: int, size: int) -> None:
    limits.check("bytes in an image", declared, min(limits.ARRAY_BYTES, size * _BEST_COMPRESSION))


def _row_by_row(file: tifffile.TiffFile, size: int) -> np.ndarray:
    # tifffile saves an array with an unusual count of channels as one page for each row.
    series = file.series[0]
    if series.kind != "shaped" or series.ndim != 3 or len(file.series) > 1:
        raise DataError(f"found {len(file.pages)} pages, expected a TIFF of one image")
    _check_size(series.nbytes, size)
    samples: np.ndarray = series.asarray()
    return samples
