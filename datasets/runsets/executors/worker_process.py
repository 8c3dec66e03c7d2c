"""One worker process on this machine: starting it, what it does, and talking to it."""

import contextlib
import ctypes
import faulthandler
import gc
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import connection
from typing import Any, NamedTuple

import cloudpickle

from runsets.executors.memory_watch import MemoryWatch
from runsets.executors.process_state import ProcessState
from runsets.fs import download_folder

# The workers already fill the cores.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
# By default glibc returns each large buffer to the kernel, and faults the next one in anew.
# These are mallopt's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD.
_HEAP_SETTINGS = {-1: 2**27, -2: 2**23, -3: 2**25}
# After this long without an answer, the workers are checked for life.
_SILENT_SECONDS = 1


class DiedError(Exception):
    """The process has ended. The message says how."""


class _WorkerTraceback(Exception):
    """Where in a worker an exception was raised."""


class _Returned(NamedTuple):
    value: Any
    leaks: bool


class _Raised(NamedTuple):
    error: BaseException
    trace: str


class WorkerProcess:
    """Calls what it is sent, one thing at a time. It ends when its parent does.

    A forked one has all that its parent has imported. Any other is a fresh interpreter, which
    needs no `__main__` guard.
    """

    def __init__(self, *, fork: bool) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._has_worked = False
        self._leaks = False
        self._state = ProcessState.now()
        context = multiprocessing.get_context("fork") if fork else _fresh_interpreters()
        self._process: Any = context.Process(target=_serve, args=(theirs, os.getpid()), daemon=True)
        _allow_children()
        # The worker inherits this, and so stays quiet until it can ignore Ctrl-C for itself.
        with theirs, _ctrl_c_deferred():
            self._process.start()

    def is_usable(self) -> bool:
        return not self._leaks and self._process.is_alive()

    def import_ahead(self, modules: Sequence[str]) -> None:
        self._write(tuple(modules))

    def send(self, work: Callable[[], object], state: ProcessState) -> None:
        """Has the work done as by a process that started in `state`."""
        self._has_worked = True
        change = None if state == self._state else (self._state, state)
        self._write(work, change)
        self._state = state

    def receive(self) -> Any:
        """Returns what the work returned, or raises what it raised, or DiedError."""
        try:
            data = self._pipe.recv_bytes()
        except (EOFError, OSError) as error:
            self._process.join()
            raise DiedError(_ending(self._process.exitcode)) from error
        answer = pickle.loads(data)
        if isinstance(answer, _Raised):
            raise answer.error from _WorkerTraceback(answer.trace)
        self._leaks = answer.leaks
        return answer.value

    def kill(self) -> None:
        """Ends the process, and any that a user's code has started in it."""
        if not self._process.is_alive():
            return
        if self._has_worked or sys.platform == "win32":
            from loky.backend.utils import kill_process_tree

            kill_process_tree(self._process)
        else:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGKILL)  # SIGTERM may be ignored.
            self._process.join()

    def _write(
        self, message: object, change: tuple[ProcessState, ProcessState] | None = None
    ) -> None:
        data = cloudpickle.dumps(message)
        data = pickle.dumps((download_folder.path(), change, data))
        with contextlib.suppress(ConnectionError):  # `receive` tells of its death.
            self._pipe.send_bytes(data)


def finished(workers: Sequence[WorkerProcess]) -> list[WorkerProcess]:
    """Waits until some of the workers have answered or died, and returns those."""
    by_pipe = {worker._pipe: worker for worker in workers}
    while True:
        ready = connection.wait(list(by_pipe), _SILENT_SECONDS)
        if ready:
            return [worker for pipe, worker in by_pipe.items() if pipe in ready]
        for worker in workers:
            if not worker._process.is_alive():  # A child that C code forked holds its pipe open.
                worker._pipe.close()
                return [worker]


def _fresh_interpreters() -> Any:
    from multiprocessing import resource_tracker

    from loky.backend import get_context

    if sys.platform != "win32":
        resource_tracker.ensure_running()  # Now, since starting it lets Ctrl-C through.
    return get_context("loky")


def _allow_children() -> None:
    """Lets a daemon, as a pool's or Dask's worker is, start processes."""
    if multiprocessing.current_process().daemon:
        multiprocessing.current_process().daemon = False


@contextlib.contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _ending(exit_code: int | None) -> str:
    signal_names = {-each.value: each.name for each in signal.Signals}
    return signal_names.get(exit_code or 0, f"exit code {exit_code}")


def _serve(pipe: connection.Connection, parent: int) -> None:
    _prepare(parent)
    _keep_from_children(pipe)
    memory = MemoryWatch()
    with contextlib.suppress(EOFError, OSError):
        while True:
            answer = _answer(pipe.recv_bytes(), memory)
            if answer is not None:
                pipe.send_bytes(answer)


def _keep_from_children(pipe: connection.Connection) -> None:
    """A child with the pipe would hide this process's death, and could answer in its place."""
    if sys.platform != "win32":
        os.set_inheritable(pipe.fileno(), False)
        os.register_at_fork(after_in_child=pipe.close)


def _answer(request: bytes, memory: MemoryWatch) -> bytes | None:
    try:
        downloads, change, data = pickle.loads(request)
        download_folder.inherit(downloads)
        if change:
            before, after = change
            after.follow(before)
        work = pickle.loads(data)  # Only now, since it may import from the new paths.
        if isinstance(work, tuple):
            _import(work)
            return None
        answer: bytes = cloudpickle.dumps(_Returned(work(), memory.tidy()))
    except BaseException as error:
        answer = _pickled_error(error)
    finally:
        # The process is killed in the end, with whatever its buffers hold.
        with contextlib.suppress(OSError, AttributeError, ValueError):
            sys.stdout.flush()
    return answer


def _import(modules: Sequence[str]) -> None:
    for module in modules:
        with contextlib.suppress(Exception):  # The job that needs it will raise it again.
            importlib.import_module(module)


def _pickled_error(error: BaseException) -> bytes:
    trace = "\n" + "".join(traceback.format_exception(error))
    try:
        data: bytes = cloudpickle.dumps(_Raised(error, trace))
        pickle.loads(data)
    except Exception:
        data = pickle.dumps(_Raised(RuntimeError(repr(error)), trace))
    return data


def _prepare(parent: int) -> None:
    _allow_children()
    # Ctrl-C reaches the whole process group; the parent answers it by ending the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What a reader prints must not spoil the parent's JSON.
    os.dup2(2, 1)
    if "PYTHONFAULTHANDLER" not in os.environ:
        faulthandler.enable(2)  # Nothing else tells where a reader crashed.
    for name, value in _ONE_THREAD.items():
        os.environ.setdefault(name, value)
    _keep_freed_memory()
    # Searching inherited objects for cycles would copy their pages.
    gc.freeze()
    # Parsing a run's JSON makes so many lists that the default would scan them again and again.
    gc.set_threshold(100_000)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _keep_freed_memory() -> None:
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt:
        for setting, value in _HEAP_SETTINGS.items():
            mallopt(setting, value)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
