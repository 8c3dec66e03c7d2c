"""What a Beam worker does with a task.

It hands the jobs to a child process, as a local build does. So a run that crashes its process
is one failed run, where a runner would retry it and then fail the whole job, and threads of one
worker do not wait for each other's interpreter.
"""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam

from runsets.executors.beam.job_files import OUTAGE, Answer, JobFiles, Task, Withdrawn
from runsets.executors.jobs import Failure
from runsets.executors.local import ClosedError, LocalExecutor
from runsets.fs import download_folder

COUNTER_NAMESPACE = "runsets"

_IDLE_SECONDS = 10


def run_tasks(start: Any, job_files: JobFiles, tasks: Sequence[Task]) -> Any:
    """Adds the tasks to a pipeline. Returns a PCollection with a None for each that is over."""
    # Plain tuples keep the graph small. A Create of several is spread over the workers.
    elements = start | "Tasks" >> beam.Create([tuple(task) for task in tasks] or [()])
    return elements | "Run" >> beam.Map(_run_task, job_files)


def end_children(job_files: JobFiles) -> None:
    """Ends this process's children that work on these jobs, whatever they are doing."""
    _CHILDREN.end(job_files.folder)


def _run_task(element: tuple[int, ...], job_files: JobFiles) -> None:
    if not element:
        return
    task = Task(*element)
    # Either the driver has stopped the build, or it will report that the task has no answers.
    with contextlib.suppress(Withdrawn, ClosedError):
        answers = job_files.answers(task)
        if answers is None:
            answers = list(_answers(job_files, task))
            if answers[-1].counter == OUTAGE:
                answers[-1].result()  # It raises, so that the runner tries the task again.
            job_files.put_answers(task, answers)
        # Also for a repeated task, since a runner forgets the counts of an attempt that failed.
        for answer in answers:
            beam.metrics.Metrics.counter(COUNTER_NAMESPACE, answer.counter).inc()


def _answers(job_files: JobFiles, task: Task) -> Iterator[Answer]:
    with _CHILDREN.borrow(job_files.folder) as child:
        for job in job_files.jobs(task):
            ((_, result),) = child.run([job])
            answer = Answer.of_failure(result) if isinstance(result, Failure) else result
            yield answer
            if answer.raised:
                return


class _Children:
    """Child processes that outlive a task, since Dask sets a transform up anew for each."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._folders: dict[LocalExecutor, str] = {}
        self._idle: dict[LocalExecutor, threading.Timer] = {}
        self._downloads = contextlib.ExitStack()

    @contextlib.contextmanager
    def borrow(self, folder: str) -> Iterator[LocalExecutor]:
        with self._lock:
            if not self._folders:
                self._downloads.enter_context(download_folder.keeping())
            child = next((c for c in self._idle if self._folders[c] == folder), LocalExecutor(1))
            self._folders[child] = folder
            self._cancel_timer(child)
        try:
            yield child
        finally:
            with self._lock:
                self._folders[child] = folder
                timer = threading.Timer(_IDLE_SECONDS, self._retire, [child])
                self._idle[child] = timer
                timer.daemon = True
                timer.start()

    def end(self, folder: str) -> None:
        with self._lock:
            for child in [each for each, own in self._folders.items() if own == folder]:
                self._close(child)

    def _retire(self, child: LocalExecutor) -> None:
        with self._lock:
            if self._idle.get(child) is threading.current_thread():
                self._close(child)

    def _close(self, child: LocalExecutor) -> None:
        del self._folders[child]
        self._cancel_timer(child)
        child.close()
        if not self._folders:
            self._downloads.close()

    def _cancel_timer(self, child: LocalExecutor) -> None:
        if child in self._idle:
            self._idle.pop(child).cancel()


_CHILDREN = _Children()
