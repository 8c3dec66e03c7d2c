"""Leaves a file open from one run to the next, where many small runs lie in one file."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar, cast

_Value = TypeVar("_Value")


class _OpenFile:
    """At most one entered context manager, with the key that it was opened under."""

    def __init__(self) -> None:
        self.stack = contextlib.ExitStack()
        self.key: object = None
        self.value: object = None

    def close(self) -> None:
        self.key = None
        self.value = None
        self.stack.close()


class _PerThread(threading.local):
    file: _OpenFile | None = None


_held = _PerThread()


@contextlib.contextmanager
def between_runs() -> Iterator[None]:
    """Lets `opened` leave its latest file open in this thread, until exit."""
    file = _OpenFile()
    _held.file = file
    try:
        with file.stack:
            yield
    finally:
        _held.file = None


@contextlib.contextmanager
def opened(
    key: object, open_file: Callable[[], contextlib.AbstractContextManager[_Value]]
) -> Iterator[_Value]:
    """Enters `open_file()`, unless the run before did so under an equal key and met no error.

    An error closes it, since HDF5 reports some damage only once, and afterwards finds nothing.
    """
    file = _held.file
    if file is None:
        with open_file() as value:
            yield value
        return
    try:
        if file.key != key:
            file.close()
            file.value = file.stack.enter_context(open_file())
            file.key = key
        yield cast(_Value, file.value)
    except BaseException:
        file.close()
        raise
