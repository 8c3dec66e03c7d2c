"""Overlapping calls that mostly wait, such as requests to a bucket."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")


def each(function: Callable[[_T], _R], items: Iterable[_T], *, at_once: int = 32) -> Iterator[_R]:
    """Yields the results in order, working a bounded way ahead. No thread outlives the call."""
    waiting = iter(items)
    first = list(itertools.islice(waiting, 4 * at_once))
    if len(first) < 2:
        yield from map(function, first)
        return
    from concurrent import futures

    pool = futures.ThreadPoolExecutor(at_once)
    try:
        running = collections.deque(pool.submit(function, item) for item in first)
        while running:
            result = running.popleft().result()
            for item in itertools.islice(waiting, 1):
                running.append(pool.submit(function, item))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def for_each(function: Callable[[_T], object], items: Iterable[_T]) -> None:
    """Calls a function on each item for its effect, and raises the first error."""
    for _ in each(function, items):
        pass
