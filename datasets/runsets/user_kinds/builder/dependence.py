"""Finding values that depend on other runs: one call for two runs, against a call for each."""

import collections
import contextlib
import hashlib
import os
import pickle
import random
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from runsets.errors import abridged
from runsets.readers.runs import Run
from runsets.user_kinds.builder.together import Together

# Chance may repeat itself once. A slow builder gets the other repeats only if it is seen to draw.
_MOST_REPEATS = 8
_SECONDS_FOR_REPEATS = 1.0
_COUNT = "the number of examples"

# By field, its digest in each example.
_Digests: TypeAlias = dict[str, list[bytes]]


def warnings(runs: Sequence[Run], generate: Callable[[Together], Iterable[Any]]) -> list[str]:
    """Returns a warning if the examples of two runs together are not those of each alone."""
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="runsets-"))
        paths = [stack.enter_context(run.local_path()) for run in runs]
        companies = [(runs[:1], paths[:1]), (runs[1:], paths[1:]), (runs, paths)]

        def make_calls(reorders: bool) -> list[_Digests]:
            return [_digests(generate(Together(*each, scratch, reorders))) for each in companies]

        try:
            fields = _dependent(lambda: make_calls(reorders=True))
        except Exception:  # The builder may check its lists against each other.
            fields = _dependent(lambda: make_calls(reorders=False))
    if not fields:
        return []
    return [
        f"The builder's examples depend on other runs. Given {runs[0].name} and {runs[1].name} "
        f"together, it makes other values than for each alone: {abridged(fields)}. runsets gives "
        "it one run at a time, so the dataset differs from its own build; a number from "
        "enumerate(files) is 0 in every run, and zip(files, labels) gives each the first label. "
        "Derive such a value from the run's own name or content, or look it up by the run's path."
    ]


def _dependent(make_calls: Callable[[], list[_Digests]]) -> list[str]:
    """Returns the fields that differ in company, and not when the same calls are made again."""
    deadline = time.monotonic() + _SECONDS_FOR_REPEATS
    state = _random_state()
    first = make_calls()
    draws = _random_state() != state
    suspects = _differing(*first)
    for repeat in range(_MOST_REPEATS):
        if not suspects or (repeat and not draws and time.monotonic() > deadline):
            break
        for before, now in zip(first, make_calls(), strict=True):
            suspects = [field for field in suspects if before[field] == now[field]]
    return suspects


def _differing(one: _Digests, other: _Digests, both: _Digests) -> list[str]:
    fields = sorted({*one, *other, *both})
    found = [each for each in fields if sorted(one[each] + other[each]) != sorted(both[each])]
    return [_COUNT] if _COUNT in found else found


def _random_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def _digests(examples: Iterable[Any]) -> _Digests:
    found: _Digests = collections.defaultdict(list)
    for example in examples:
        hashes: dict[str, Any] = collections.defaultdict(hashlib.sha256)
        for field, data in _leaves(example, ""):
            hashes[field].update(data)
        for field, each in hashes.items():
            found[field].append(each.digest())
        found[_COUNT].append(b"")
    return found


def _leaves(value: Any, field: str) -> Iterator[tuple[str, bytes]]:
    """Yields the content of an example, without the cost of encoding it."""
    if isinstance(value, bytes):
        yield field, value
    elif isinstance(value, str | int | float | os.PathLike):
        yield field, f"{value!r},".encode()
    elif isinstance(value, Mapping):
        for key, each in value.items():
            yield from _leaves(each, f"{field}/{key}".lstrip("/"))
    elif hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        array = np.asarray(value)
        yield from _leaves(array.tolist() if array.dtype.hasobject else array.tobytes(), field)
    elif hasattr(value, "read"):
        yield from _leaves(value.read(), field)
    elif isinstance(value, Iterable):
        for each in value:
            yield from _leaves(each, field)
