"""Deflate at two to three times the usual speed, for more bytes, which may differ by processor.

It suits readers, whose runs are identified by their sources. A run that is written from Python is
identified by its records, so the leaves' codecs must not use it.
"""

import contextlib
import contextvars
import platform
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import isal
from isal import isal_zlib

# It takes a contiguous array, and returns a zlib stream.
Deflate: TypeAlias = Callable[[Any], bytes]

_NAME = "isal"
_BAND_ROWS = 16
_ZLIB_HEADER, _EMPTY_LAST_BLOCK = b"\x78\x01", b"\x03\x00"

_allowed = contextvars.ContextVar("allowed", default=True)


def for_frames(usual: Deflate, *, is_smooth: bool) -> Deflate:
    """Returns a compressor for one layer's frames; `usual` inside `as_in` for a run without it."""
    if not _allowed.get():
        return usual
    if is_smooth:
        return _Banded()
    return lambda rows: isal_zlib.compress(rows, 1)


def libraries() -> list[str]:
    """Returns what a run's receipt is to say of this module."""
    return [f"{_NAME} {isal.__version__} on {platform.machine()}"] if _allowed.get() else []


@contextlib.contextmanager
def as_in(codecs: str) -> Iterator[None]:
    """Compresses as was done for a run whose receipt names these codecs."""
    token = _allowed.set(_NAME in codecs)
    try:
        yield
    finally:
        _allowed.reset(token)


class _Banded:
    """Compresses bands of rows apart, and none again that is as in the frame before.

    Depth and coordinates have no noise, so under a still camera half of the bands stay the same.
    """

    def __init__(self) -> None:
        self._last: dict[int, tuple[bytes, bytes]] = {}

    def __call__(self, rows: Any) -> bytes:
        # Level 0 has fixed codes, so a band costs no table of its own.
        stream = isal_zlib.compressobj(0, wbits=-isal_zlib.MAX_WBITS)
        parts = [_ZLIB_HEADER]
        for start in range(0, len(rows), _BAND_ROWS):
            band = rows[start : start + _BAND_ROWS].tobytes()
            if start not in self._last or self._last[start][0] != band:
                compressed = stream.compress(band) + stream.flush(isal_zlib.Z_FULL_FLUSH)
                self._last[start] = (band, compressed)
            parts.append(self._last[start][1])
        return b"".join([*parts, _EMPTY_LAST_BLOCK, isal_zlib.adler32(rows).to_bytes(4)])
