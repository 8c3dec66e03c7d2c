"""Jobs on their way to Beam's workers, and results on their way back, as files.

A pipeline then holds only a bounded list of small tasks, whatever the number of jobs.
Nothing here imports Beam, so that the processes that run the jobs need not.
"""

import dataclasses
import functools
import hmac
import itertools
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cloudpickle

from runsets.errors import RunsetsError, StorageError, UsageError
from runsets.executors.executor import Crash
from runsets.fs import files
from runsets.fs.filesystem import FileSystem, temporary
from runsets.store import layout

MOST_TASKS = 4096

_FILE_BYTES = 2**24
_SIGNATURE_BYTES = 32
_LENGTH_BYTES = 8


class Task(NamedTuple):
    """Consecutive jobs: the number of the first, and where they lie in the spool."""

    first: int
    file: int
    offset: int
    length: int


class Answer(NamedTuple):
    """What came of one job.

    Attributes:
      status: The counter that it adds to, or `raised`.
      pickled: The job's result or, if it raised one, its exception.
    """

    status: str
    pickled: bytes

    @classmethod
    def of(cls, result: Any, job: object = None) -> "Answer":
        """Wraps a result. A job names the counter for it by having a `status` method."""
        status = job.status(result) if hasattr(job, "status") else "finished"
        return cls("failed" if isinstance(result, Crash) else status, cloudpickle.dumps(result))

    def result(self) -> Any:
        """Returns what the job returned, or raises what it raised."""
        value = pickle.loads(self.pickled)
        if self.status == "raised":
            raise value
        return value


@dataclasses.dataclass(frozen=True)
class Spool:
    """One pipeline's folder in the data directory.

    Attributes:
      key: Signs the pickles. It travels in the pipeline alone, so that being allowed to write
        to the data directory is not being allowed to run code.
      import_paths: Further folders in which the jobs' modules are looked for.
    """

    folder: str
    key: bytes = dataclasses.field(repr=False)
    import_paths: tuple[str, ...] = ()

    @classmethod
    def inside(cls, data_dir: str, import_paths: Iterable[str] = ()) -> "Spool":
        return cls(temporary(f"{data_dir}/{layout.MASTER}"), os.urandom(32), tuple(import_paths))

    def write(self, jobs: Iterable[Callable[[], Any]], *, dry_run: bool = False) -> list[Task]:
        """Stores the jobs, unless this is a dry run, and returns the tasks that cover them."""
        bounds: list[list[int]] = []
        for number, frames in enumerate(self._frames_by_file(jobs)):
            bounds.append([0, *itertools.accumulate(map(len, frames))])
            if not dry_run:
                self._system.replace(self._jobs_path(number), b"".join(frames))
        size = -(-sum(len(each) - 1 for each in bounds) // MOST_TASKS)
        tasks, before = [], 0
        for number, each in enumerate(bounds):
            last = len(each) - 1
            for i in range(0, last, size):
                tasks.append(Task(before + i, number, each[i], each[min(i + size, last)] - each[i]))
            before += last
        return tasks

    def jobs(self, task: Task) -> Iterator[Callable[[], Answer]]:
        """Yields a task's jobs, still pickled, for as long as the spool is not withdrawn."""
        try:
            for job in self.pickled_jobs(task):
                yield functools.partial(_answer, self, job)
                self._system.stat(self._jobs_path(task.file))
        except FileNotFoundError as error:
            raise Withdrawn from error

    def pickled_jobs(self, task: Task) -> Iterator[bytes]:
        path = self._jobs_path(task.file)
        (data,) = self._system.read_ranges(path, [(task.offset, task.length)])
        at = 0
        while at < task.length:
            start = at + _LENGTH_BYTES
            at = start + int.from_bytes(data[at:start])
            yield self._verified(data[start:at], path)

    def extend_import_path(self) -> None:
        sys.path += [path for path in self.import_paths if path not in sys.path]

    def put_answers(self, task: Task, answers: Sequence[Answer]) -> None:
        self._system.replace(self._answers_path(task), self._signed(pickle.dumps(answers)))

    def answers(self, task: Task) -> Sequence[Answer] | None:
        """Returns the answers to a task's jobs, up to the first that raised; None if it is open."""
        path = self._answers_path(task)
        try:
            found: Sequence[Answer] = pickle.loads(self._verified(files.read(path), path))
        except FileNotFoundError:
            return None
        return found

    def answered(self, tasks: Iterable[Task]) -> list[Task]:
        """Returns those of the tasks that have answers."""
        names = set(self._system.names(f"{self.folder}/answers"))
        return [task for task in tasks if str(task.first) in names]

    def withdraw(self) -> None:
        """Makes the workers stop after their present jobs."""
        self._system.remove(f"{self.folder}/jobs")

    def remove(self) -> None:
        self._system.remove(self.folder)

    @property
    def _system(self) -> FileSystem:
        return files.system(self.folder)

    def _jobs_path(self, number: int) -> str:
        return f"{self.folder}/jobs/{number}"

    def _answers_path(self, task: Task) -> str:
        return f"{self.folder}/answers/{task.first}"

    def _frames_by_file(self, jobs: Iterable[Callable[[], Any]]) -> Iterator[list[bytes]]:
        frames, size = [], 0
        for job in jobs:
            signed = self._signed(cloudpickle.dumps(job))
            frames.append(len(signed).to_bytes(_LENGTH_BYTES) + signed)
            size += len(signed)
            if size >= _FILE_BYTES:
                yield frames
                frames, size = [], 0
        if frames:
            yield frames

    def _signed(self, data: bytes) -> bytes:
        return hmac.digest(self.key, data, "sha256") + data

    def _verified(self, signed: bytes, path: str) -> bytes:
        signature, data = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, hmac.digest(self.key, data, "sha256")):
            raise StorageError(f"{path} is not as this build wrote it. Build again.")
        return data


class Withdrawn(Exception):
    """A task's jobs are not there: the build is over, or this machine cannot see them."""


def _answer(spool: Spool, pickled: bytes) -> Answer:
    spool.extend_import_path()
    try:
        job = _load(pickled)
        return Answer.of(job(), job)
    except Exception as error:
        trace = "".join(traceback.format_exception(error))
        if not isinstance(error, RunsetsError):
            error.add_note(f"Raised on a Beam worker:\n{trace}")
        try:
            pickle.loads(raised := cloudpickle.dumps(error))
        except Exception:  # Not every exception survives pickling.
            raised = pickle.dumps(RuntimeError(trace))
        return Answer("raised", raised)


def _load(pickled: bytes) -> Any:
    try:
        return pickle.loads(pickled)
    except ImportError as error:
        raise UsageError(
            f"Beam's workers lack code that this build needs: {error}. Install it there, or on "
            "Dataflow send it with `--beam-option extra_package=WHEEL`."
        ) from error
