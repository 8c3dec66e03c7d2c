"""Running jobs on this machine's cores."""

import contextlib
import dataclasses
import gc
import importlib
import itertools
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from runsets.errors import UsageError
from runsets.executors.batches import Batch, Batches
from runsets.executors.jobs import Failure, Job
from runsets.fs import download_folder

_T = TypeVar("_T")

# More might never get a job.
_MOST_WARMED_UP = 2
_WORKER_ENVIRONMENT = {
    # The workers already fill the cores.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # By default glibc returns each large buffer to the kernel, and faults the next one in anew.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    # A heap in huge pages spares page faults, which cost most on a virtual machine.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "MALLOC_TOP_PAD_": str(2**23),
}


class LocalExecutor:
    """Runs jobs in fresh processes, which need no `__main__` guard and share no TensorFlow state.

    Each process has a pool to itself, so a crash is blamed on one job and costs no other.
    With no workers, jobs run in the calling process.
    """

    is_local = True

    def __init__(self, workers: int | None = None) -> None:
        if workers is not None and workers < 0:
            raise UsageError(f"--workers: found {workers}, expected 0 or more.")
        self._workers = workers
        self._pools: list[Any] = []

    def begin(self, data_dir: str, *, dry_run: bool) -> bool:
        return dry_run

    def check_visible(self, what: str, path: str) -> None:
        """The workers see all that this process does."""

    def warm_up(self, modules: Sequence[str]) -> None:
        if self._workers == 0 or self._pools:
            return
        import loky

        for _ in range(min(self._workers or loky.cpu_count(), _MOST_WARMED_UP)):
            self._submit(Batch([(0, _Import(tuple(modules)))]), [])

    def run(self, jobs: Iterable[Job[_T]]) -> Iterator[tuple[int, _T | Failure]]:
        waiting = enumerate(jobs)
        if self._workers == 0:
            yield from ((number, job()) for number, job in waiting)
            return
        first = next(waiting, None)
        if first:  # Else loky need not be imported.
            yield from self._in_processes(Batches(itertools.chain([first], waiting)))

    def close(self) -> None:
        while self._pools:
            self._retire(self._pools[-1])

    def _in_processes(self, queue: Batches[_T]) -> Iterator[tuple[int, _T | Failure]]:
        from concurrent import futures

        import loky
        from loky.process_executor import TerminatedWorkerError

        workers = self._workers or loky.cpu_count()
        idle = list(self._pools)
        running: dict[futures.Future[list[_T | Failure]], tuple[Batch[_T], Any]] = {}
        finished: list[tuple[int, _T | Failure]] = []
        while True:
            while len(running) < workers:
                batch = queue.take()
                if batch is None:
                    break
                future, pool = self._submit(batch, idle)
                running[future] = (batch, pool)
            yield from finished
            if not running:
                return
            finished = []
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                batch, pool = running.pop(future)
                try:
                    finished += queue.finish(batch, future.result())
                    idle.append(pool)
                except TerminatedWorkerError as error:
                    finished += [(number, _crash(error)) for number in queue.blame(batch)]
                    self._retire(pool)

    def _submit(self, batch: Batch[_T], idle: list[Any]) -> tuple[Any, Any]:
        """Gives a batch to an idle pool or else a new one. Returns its future and that pool."""
        from loky.process_executor import TerminatedWorkerError

        while idle:
            pool = idle.pop()
            try:
                return pool.submit(batch), pool
            except TerminatedWorkerError:  # It died while it had no job.
                self._retire(pool)
        pool = self._start()
        # The worker inherits this, and so stays quiet until it can ignore Ctrl-C for itself.
        with _ctrl_c_deferred():
            return pool.submit(batch), pool

    def _retire(self, pool: Any) -> None:
        self._pools.remove(pool)
        # loky does not wait for this daemon thread, which frees the pool's semaphores. If the
        # interpreter ends first, loky's tracker warns of a leak.
        feeder = getattr(getattr(pool, "_call_queue", None), "_thread", None)
        pool.shutdown(wait=True, kill_workers=True)
        if feeder:
            feeder.join(timeout=2)

    def _start(self) -> Any:
        import loky

        _allow_children()
        pool = loky.ProcessPoolExecutor(
            max_workers=1,
            initializer=_prepare_worker,
            initargs=(os.getpid(), download_folder.path()),
            env={k: v for k, v in _WORKER_ENVIRONMENT.items() if k not in os.environ},
        )
        self._pools.append(pool)
        return pool


@dataclasses.dataclass(frozen=True)
class _Import(Job[None]):
    modules: tuple[str, ...]

    def __call__(self) -> None:
        for module in self.modules:
            importlib.import_module(module)


def _allow_children() -> None:
    """Lets a daemon, as a pool's or Dask's worker is, start processes. Ours end when it does."""
    import multiprocessing

    if multiprocessing.current_process().daemon:
        multiprocessing.current_process().daemon = False


@contextlib.contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Now, since starting it lifts the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _crash(error: Exception) -> Failure:
    # loky has joined the process by now, and gives its exit code in words alone.
    code = re.search(r"exit codes of the workers are \{(.*?)\}", str(error))
    how = f" with {code[1]}" if code else ""
    return Failure(
        f"its worker process died{how}. If memory ran out, use fewer --workers or smaller examples"
    )


def _prepare_worker(parent: int, downloads: str | None) -> None:
    download_folder.inherit(downloads)
    # Ctrl-C reaches the whole process group; the parent answers it by ending the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What a reader prints must not spoil the parent's JSON.
    os.dup2(2, 1)
    # Parsing a run's JSON makes so many lists that the default would scan them again and again.
    gc.set_threshold(100_000)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
