"""Running jobs on this machine's cores."""

import functools
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from runsets.errors import UsageError
from runsets.executors.batches import Batch, Batches
from runsets.executors.jobs import Failure, Job
from runsets.executors.process_state import ProcessState

if TYPE_CHECKING:
    from runsets.executors.worker_process import WorkerProcess

_T = TypeVar("_T")

# More might never get a job.
_MOST_WARMED_UP = 2
_MOST_FORKED = 8


class ClosedError(Exception):
    """Another thread has closed the executor while it ran jobs."""


class LocalExecutor:
    """Runs jobs in worker processes. With no workers, they run in the calling process.

    Each process has a pipe to itself, so a crash is blamed on one job and costs no other.

    Attributes:
      may_fork: Whether this program is our own command, which holds nothing of a user's.
    """

    is_local = True
    may_fork = False

    def __init__(self, workers: int | None = None) -> None:
        if workers is not None and workers < 0:
            raise UsageError(f"--workers: found {workers}, expected 0 or more.")
        self._workers = workers
        self._started: list[WorkerProcess] = []
        self._idle: list[WorkerProcess] = []

    def begin(self, data_dir: str, *, dry_run: bool) -> bool:
        """Forks workers if it may, which spares them starting Python and importing runsets."""
        if self._workers != 0 and self.may_fork and not self._started and _is_untouched():
            wanted = self._workers or len(os.sched_getaffinity(0))
            self._idle = [self._start(fork=True) for _ in range(min(wanted, _MOST_FORKED))]
        return dry_run

    def check_visible(self, what: str, path: str) -> None:
        """The workers see all that this process does."""

    def warm_up(self, modules: Sequence[str]) -> None:
        if self._workers == 0:
            return
        if not self._started:
            self._idle = [self._start() for _ in range(min(self._count, _MOST_WARMED_UP))]
        for worker in self._idle[-_MOST_WARMED_UP:]:
            worker.import_ahead(modules)

    def run(self, jobs: Iterable[Job[_T]]) -> Iterator[tuple[int, _T | Failure]]:
        waiting = enumerate(jobs)
        if self._workers == 0:
            yield from ((number, job()) for number, job in waiting)
            return
        first = next(waiting, None)
        if not first:
            return
        running: dict[WorkerProcess, Batch[_T]] = {}
        try:
            yield from self._in_processes(Batches(itertools.chain([first], waiting)), running)
        finally:
            for worker in running:  # Its answer would be taken for that of a later job.
                self._retire(worker)

    def close(self) -> None:
        self._idle = []
        while self._started:
            self._retire(self._started[-1])

    @functools.cached_property
    def _count(self) -> int:
        import loky

        return self._workers or loky.cpu_count()

    def _in_processes(
        self, queue: Batches[_T], running: dict["WorkerProcess", Batch[_T]]
    ) -> Iterator[tuple[int, _T | Failure]]:
        from runsets.executors import worker_process

        state = ProcessState.now()
        results: list[tuple[int, _T | Failure]] = []
        while True:
            while not running or len(running) < self._count:
                batch = queue.take(len(self._started))
                if batch is None:
                    break
                worker = self._free_worker()
                running[worker] = batch
                worker.send(batch, state)
            yield from results
            if not running:
                return
            results = []
            for worker in worker_process.finished(list(running)):
                try:
                    results += queue.finish(running[worker], worker.receive())
                    self._idle.append(worker)
                except worker_process.DiedError as ending:
                    if worker not in self._started:
                        raise ClosedError from ending
                    results += [(job, _crash(ending)) for job in queue.blame(running[worker])]
                    self._retire(worker)
                del running[worker]

    def _free_worker(self) -> "WorkerProcess":
        while self._idle:
            worker = self._idle.pop()
            if worker.is_usable():
                return worker
            self._retire(worker)
        return self._start()

    def _start(self, *, fork: bool = False) -> "WorkerProcess":
        from runsets.executors.worker_process import WorkerProcess

        worker = WorkerProcess(fork=fork)
        self._started.append(worker)
        return worker

    def _retire(self, worker: "WorkerProcess") -> None:
        if worker in self._started:
            self._started.remove(worker)
            worker.kill()


def _is_untouched() -> bool:
    """Returns whether a fork would inherit no other thread's locks, and no library's state."""
    if sys.platform != "linux" or "numpy" in sys.modules:
        return False
    return os.path.isdir("/proc/self/task") and len(os.listdir("/proc/self/task")) == 1


def _crash(ending: Exception) -> Failure:
    return Failure(
        f"its worker process died with {ending}. If memory ran out, use fewer --workers or "
        "smaller examples"
    )
