"""Handing quick jobs to workers several at a time.

That spares messages, and neighbouring runs, which often share a file, open it once.
"""

import collections
import dataclasses
import itertools
import math
import time
from collections.abc import Iterator
from typing import Generic, TypeVar

from runsets.executors.jobs import Failure, Job
from runsets.readers import open_files

_T = TypeVar("_T")

# A worker gives back the jobs that it has not begun by then, so none waits behind a slow one.
_SECONDS = 0.4
_MOST_JOBS = 256
# A batch is at most this share of the jobs done so far, so a small build has none.
_SHARE = 4


@dataclasses.dataclass(frozen=True)
class Batch(Generic[_T]):
    """Numbered jobs. Calling it returns the results of the first few, at least one."""

    jobs: list[tuple[int, Job[_T]]]

    def __call__(self) -> list[_T | Failure]:
        deadline = time.monotonic() + _SECONDS
        results = []
        with open_files.between_runs():
            for _, job in self.jobs:
                results.append(job())
                if time.monotonic() > deadline:
                    break
        return results


class Batches(Generic[_T]):
    """The jobs that are waiting, in batches as large as workers have been able to finish."""

    def __init__(self, jobs: Iterator[tuple[int, Job[_T]]]) -> None:
        self._jobs = jobs
        self._again: collections.deque[Batch[_T]] = collections.deque()
        self._ahead: collections.deque[tuple[int, Job[_T]]] = collections.deque()
        self._size = 1
        self._done = 0

    def take(self, workers: int) -> Batch[_T] | None:
        """Returns the next batch. The last ones shrink, so that all workers end together."""
        if self._again:
            return self._again.popleft()
        # A slow job may hold much data, so none of those is made before it is needed.
        shares = 1 if self._size == 1 else workers + 1
        missing = max(0, shares * self._size - len(self._ahead))
        self._ahead.extend(itertools.islice(self._jobs, missing))
        size = min(self._size, math.ceil(len(self._ahead) / shares))
        return Batch([self._ahead.popleft() for _ in range(size)]) if size else None

    def finish(
        self, batch: Batch[_T], results: list[_T | Failure]
    ) -> list[tuple[int, _T | Failure]]:
        """Returns the results by number, and queues the jobs that were not reached."""
        done = len(results)
        rest = batch.jobs[done:]
        self._again.extend(Batch(rest[i : i + done]) for i in range(0, len(rest), done))
        self._done += done
        size = done if rest else done + 1 + done // 4
        self._size = max(1, min(size, self._done // _SHARE, _MOST_JOBS))
        return [(number, result) for (number, _), result in zip(batch.jobs, results, strict=False)]

    def blame(self, batch: Batch[_T]) -> list[int]:
        """Returns the job that killed its worker, or queues each of several to find it."""
        if len(batch.jobs) == 1:
            return [batch.jobs[0][0]]
        self._again.extend(Batch([job]) for job in batch.jobs)
        return []
