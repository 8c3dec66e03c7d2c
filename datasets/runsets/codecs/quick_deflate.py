"""Deflate at twice the usual speed, for a tenth more bytes, which may differ between processors.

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

# It takes bytes or a contiguous array.
Deflate: TypeAlias = Callable[[Any], bytes]

_NAME = "isal"

_allowed = contextvars.ContextVar("allowed", default=True)


def instead_of(usual: Deflate) -> Deflate:
    """Returns the quick compressor, or `usual` where a run must be written as it was without it."""
    return _compress if _allowed.get() else usual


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


def _compress(data: Any) -> bytes:
    return isal_zlib.compress(data, 1)
