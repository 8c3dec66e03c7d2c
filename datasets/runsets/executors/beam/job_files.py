"""Jobs on their way to Beam's workers, and results on their way back, as files.

A pipeline then holds only a bounded list of small tasks, whatever the number of jobs.
Nothing here imports Beam, so that the processes that run the jobs need not.
"""

import dataclasses
import hmac
import itertools
import math
import os
import pickle
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cloudpickle

from runsets.errors import OutageError, RunsetsError, StorageError, UsageError
from runsets.executors.jobs import Failure, Job
from runsets.fs import files, markers
from runsets.fs.filesystem import FileSystem, temporary
from runsets.store import layout

MOST_TASKS = 4096
# The counter of an answer that another attempt may better.
OUTAGE = "outage"

_FILE_BYTES = 2**24
_SIGNATURE_BYTES = 32
_LENGTH_BYTES = 8


class Task(NamedTuple):
    """Consecutive jobs: the number of the first, and where they lie in the files."""

    first: int
    file: int
    offset: int
    length: int


class Answer(NamedTuple):
    """What came of one job.

    Attributes:
      counter: The Beam counter that it adds to.
      pickled: The job's result or, if it `raised` one, its exception.
    """

    counter: str
    pickled: bytes
    raised: bool = False

    @classmethod
    def of_failure(cls, failure: Failure) -> "Answer":
        return cls("failed", pickle.dumps(failure))

    def result(self) -> Any:
        """Returns what the job returned, or raises what it raised."""
        value = pickle.loads(self.pickled)
        if self.raised:
            raise value
        return value


@dataclasses.dataclass(frozen=True)
class JobFiles:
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
    def inside(cls, data_dir: str, import_paths: Iterable[str] = ()) -> "JobFiles":
        return cls(temporary(f"{data_dir}/{layout.MASTER}"), os.urandom(32), tuple(import_paths))

    def write(self, jobs: Iterable[Job[Any]], *, dry_run: bool = False) -> list[Task]:
        """Stores the jobs, unless this is a dry run, and returns the tasks that cover them."""
        bounds: list[list[int]] = []  # For each file, where its jobs begin and the last ends.
        for number, frames in enumerate(self._frames_by_file(jobs)):
            bounds.append([0, *itertools.accumulate(map(len, frames))])
            if not dry_run:
                self._system.replace(self._jobs_path(number), b"".join(frames))
        total = sum(len(edges) - 1 for edges in bounds)
        jobs_in_task = math.ceil(total / MOST_TASKS)
        tasks = []
        before = 0
        for number, edges in enumerate(bounds):
            count = len(edges) - 1
            for first in range(0, count, jobs_in_task):
                end = edges[min(first + jobs_in_task, count)]
                tasks.append(Task(before + first, number, edges[first], end - edges[first]))
            before += count
        return tasks

    def mark_unlocked(self) -> None:
        """Tells `gc` of a build that no lock shows."""
        self._system.replace(f"{self.folder}/{markers.UNLOCKED}", b"")

    def jobs(self, task: Task) -> Iterator["PickledJob"]:
        """Yields a task's jobs, still pickled, for as long as they are not withdrawn."""
        try:
            for job in self.pickled_jobs(task):
                yield PickledJob(self, job)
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

    def _frames_by_file(self, jobs: Iterable[Job[Any]]) -> Iterator[list[bytes]]:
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


@dataclasses.dataclass(frozen=True)
class PickledJob(Job[Answer]):
    """Unpickles a job and runs it. Whatever that raises is its answer too."""

    job_files: JobFiles
    pickled: bytes

    def __call__(self) -> Answer:
        self.job_files.extend_import_path()
        try:
            job = _load(self.pickled)
            result = job()
            if isinstance(result, Failure):
                return Answer.of_failure(result)
            return Answer(job.counter(result), cloudpickle.dumps(result))
        except Exception as error:
            counter = OUTAGE if isinstance(error, OutageError) else "raised"
            return Answer(counter, _pickled_error(error), raised=True)


def _pickled_error(error: Exception) -> bytes:
    trace = "".join(traceback.format_exception(error))
    if not isinstance(error, RunsetsError):
        error.add_note(f"Raised on a Beam worker:\n{trace}")
    try:
        pickled: bytes = cloudpickle.dumps(error)
        pickle.loads(pickled)
    except Exception:  # Not every exception survives pickling.
        return pickle.dumps(RuntimeError(trace))
    return pickled


def _load(pickled: bytes) -> Job[Any]:
    try:
        job: Job[Any] = pickle.loads(pickled)
    except ImportError as error:
        raise UsageError(
            f"Beam's workers lack code that this build needs: {error}. Install it there, or on "
            "Dataflow send it with `--beam-option extra_package=WHEEL`."
        ) from error
    return job
