"""A few threads for work that releases the GIL, such as decoding frames. Safe across a fork."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from concurrent import futures

_MOST_THREADS = 8


def run(tasks: Sequence[Callable[[], object]]) -> None:
    """Runs every task, in this thread and in whichever helpers are free."""
    waiting = iter(tasks)

    def work() -> None:
        for task in waiting:
            task()

    helpers: list[futures.Future[None]] = []
    with contextlib.suppress(RuntimeError):  # No thread can start while Python is exiting.
        for _ in range(min(count(), len(tasks)) - 1):
            helpers.append(_pool().submit(work))
    try:
        work()
    finally:
        # A helper that is still busy for another caller is not waited for.
        started = [helper for helper in helpers if not helper.cancel()]
    for helper in started:
        helper.result()


@functools.cache
def count() -> int:
    """Returns how many threads may work at once: `OMP_NUM_THREADS`, else the usable cores."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    threads = int(asked) if asked.isdecimal() else _usable_cores()
    return max(1, min(threads, _MOST_THREADS))


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def _pool() -> futures.ThreadPoolExecutor:
    return futures.ThreadPoolExecutor(count() - 1, "runsets")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of the threads.
