"""Holds what a reader loaded for a run's fingerprint, so that `read` need not load it again."""

import dataclasses
import threading
from collections.abc import Callable
from typing import TypeVar, cast

from runsets.readers.runs import Run

_Value = TypeVar("_Value")
_Options = TypeVar("_Options")


@dataclasses.dataclass(frozen=True)
class _Entry:
    key: object
    value: object


class _PerThread(threading.local):
    entry: _Entry | None = None


_held = _PerThread()


def keep(load: Callable[[Run, _Options], _Value], run: Run, options: _Options) -> _Value:
    """Returns what `load` gives, and holds on to it until the next call in this thread."""
    _held.entry = None  # So that two runs are never in memory at once.
    value = load(run, options)
    _held.entry = _Entry(_key(run, options), value)
    return value


def take(load: Callable[[Run, _Options], _Value], run: Run, options: _Options) -> _Value:
    """Returns what was kept for this run, or else loads it."""
    entry = _held.entry
    _held.entry = None
    if entry is not None and entry.key == _key(run, options):
        return cast(_Value, entry.value)
    del entry
    return load(run, options)


def _key(run: Run, options: object) -> object:
    return (run.path, run.part, run.files, run.detail, options)
