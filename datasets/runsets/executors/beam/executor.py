"""Running jobs on an Apache Beam runner. Each call of `run` is one pipeline."""

import contextlib
import logging
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import apache_beam as beam
import loky
from apache_beam.options import pipeline_options

from runsets.errors import OutageError, RunsetsError, StorageError, UsageError, count
from runsets.executors.beam import dataflow, dataflow_watch, runner_options, worker
from runsets.executors.beam.job_files import Answer, JobFiles, Task
from runsets.executors.beam.runner_options import DASK, DATAFLOW, LOCAL, is_a
from runsets.executors.jobs import Failure, Job
from runsets.executors.local import LocalExecutor
from runsets.fs import files

_T = TypeVar("_T")

_POLL_SECONDS = 0.25
_BUCKET_POLL_SECONDS = 3
_STOP_SECONDS = 30


class BeamExecutor:
    """Implements `Executor`. The arguments are those of `runner_options.resolve`.

    Attributes:
      last_result: The PipelineResult of the last pipeline, which has its counters.
    """

    is_local = False

    def __init__(self, workers: int | None, runner: Any, options: Any) -> None:
        self._local = LocalExecutor(workers)
        self._workers = workers
        with runner_options.quiet():
            self._runner, self._options = runner_options.resolve(runner, options)
            self._on_dataflow = is_a(self._runner, DATAFLOW)
            if self._on_dataflow:
                dataflow.check_options(self._options)
            self._dry_run = runner_options.is_dry_run(self._options)
        self._data_dir = ""
        self._running = contextlib.ExitStack()
        self.last_result: Any = None

    def begin(self, data_dir: str, *, dry_run: bool) -> bool:
        self.check_visible("data directory", data_dir)
        self._data_dir = data_dir
        self._dry_run |= dry_run
        return self._dry_run

    def warm_up(self, modules: Sequence[str]) -> None:
        """Beam starts its workers with the pipeline."""

    def check_visible(self, what: str, path: str) -> None:
        if self._on_dataflow:
            dataflow.check_visible(what, path, self._options)

    def run(self, jobs: Iterable[Job[_T]]) -> Iterator[tuple[int, _T | Failure]]:
        if self._dry_run:  # It may write nothing, so nothing could come back from a worker.
            jobs = list(jobs)
            if self._on_dataflow:
                print(dataflow.describe(self.translate(jobs)), file=sys.stderr)
            yield from self._local.run(jobs)
            return
        job_files = job_files_for(self._runner, self._data_dir)
        with self._running.enter_context(contextlib.ExitStack()) as stack:
            stack.callback(job_files.remove)
            tasks = job_files.write(jobs)
            if tasks:
                stack.enter_context(runner_options.quiet())
                running = _RunningPipeline(self._pipeline(job_files, tasks, stack), job_files)
                running.start()
                stack.callback(running.stop)
                yield from running.results(tasks)
                self.last_result = running.result

    def translate(self, jobs: Iterable[Job[Any]]) -> Any:
        """Returns the Dataflow job that would run these jobs. Nothing is written or submitted."""
        job_files = job_files_for(self._runner, self._data_dir)
        with runner_options.quiet(), contextlib.ExitStack() as stack:
            self._options.view_as(pipeline_options.TestOptions).dry_run = True
            pipeline = self._pipeline(job_files, job_files.write(jobs, dry_run=True), stack)
            try:
                return pipeline.run().job
            except (RuntimeError, ValueError) as error:
                raise UsageError(f"Beam cannot translate the job: {error}") from error

    def close(self) -> None:
        self._running.close()
        self._local.close()

    def _pipeline(self, job_files: JobFiles, tasks: list[Task], stack: contextlib.ExitStack) -> Any:
        try:
            pipeline = beam.Pipeline(self._runner, self._options)
        except ValueError as error:
            raise UsageError(f"Beam refuses its options. {error}") from error
        # The pipeline has its own copy of the options.
        options, threads = pipeline.options, min(self._cores(), len(tasks))
        if self._on_dataflow:
            dataflow.ship_package(options)
            limits = options.view_as(pipeline_options.WorkerOptions)
            limits.max_num_workers = limits.max_num_workers or self._workers or None
        elif is_a(self._runner, DASK):
            _set_up_dask(options, threads, stack)
        elif is_a(self._runner, LOCAL):
            _set_up_local(options, threads)
        worker.run_tasks(pipeline, job_files, tasks)
        return pipeline

    def _cores(self) -> int:
        return int(loky.cpu_count() if self._workers is None else max(self._workers, 1))


def job_files_for(runner: Any, data_dir: str) -> JobFiles:
    """Returns a new place for jobs. Workers on this machine can import all that the driver can."""
    assert data_dir, "`begin` comes first"
    return JobFiles.inside(data_dir, sys.path if is_a(runner, LOCAL) else ())


def spread_over_dask(options: Any) -> Any:
    """Returns Dask's view of the options, changed so that 128 tasks do not go to one thread."""
    from apache_beam.runners.dask.dask_runner import DaskOptions

    dask = options.view_as(DaskOptions)
    if not dask.npartitions and not dask.partition_size:
        dask.partition_size = 1
    return dask


class _RunningPipeline:
    """A pipeline under way in a thread, since some runners return only when it has ended."""

    def __init__(self, pipeline: Any, job_files: JobFiles) -> None:
        self._pipeline, self._job_files = pipeline, job_files
        self._error: BaseException | None = None
        self.result: Any = None
        self._ended = threading.Event()
        self._unwanted = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def results(self, tasks: list[Task]) -> Iterator[tuple[int, Any]]:
        """Yields the jobs' numbers and results as they arrive, until the pipeline ends."""
        pause = _BUCKET_POLL_SECONDS if files.is_url(self._job_files.folder) else _POLL_SECONDS
        waiting, ended = set(tasks), False
        while not ended:
            ended = self._ended.wait(pause)
            for task in sorted(self._job_files.answered(waiting)):
                answers = self._job_files.answers(task)
                if answers is not None:
                    waiting.remove(task)
                    yield from enumerate(map(self._result, answers), task.first)
            if not waiting:
                self._unwanted.set()
        if waiting:
            raise self._failure(len(waiting)) from self._error

    def stop(self) -> None:
        """Ends the pipeline if it still runs, and lets go of its processes."""
        self._unwanted.set()
        if not self._ended.is_set():
            # A failing data directory may be the reason for stopping.
            with contextlib.suppress(StorageError, OSError):
                self._job_files.withdraw()
            worker.end_children(self._job_files)
            if self.result:
                with contextlib.suppress(Exception):  # Without its jobs it soon ends by itself.
                    self.result.cancel()
            self._ended.wait(_STOP_SECONDS)
        worker.end_children(self._job_files)
        if self.result and is_a(self._pipeline.runner, DASK):
            self.result.client.close()

    def _result(self, answer: Answer) -> Any:
        try:
            return answer.result()
        except StorageError as error:
            if not is_a(self._pipeline.runner, DATAFLOW):
                raise
            raise StorageError(
                f"{error}\n{dataflow.whose_access(self._pipeline.options)}"
            ) from None

    def _run(self) -> None:
        try:
            self.result = self._pipeline.run()
            if is_a(self._pipeline.runner, DATAFLOW):
                url = dataflow.console_url(self._pipeline.options, self.result.job_id())
                print(f"Dataflow: {url}", file=sys.stderr, flush=True)
                with dataflow_watch.relaying_messages():
                    dataflow_watch.wait(self.result, self._unwanted)
            else:
                self.result.wait_until_finish()
        except BaseException as error:
            self._error = error
        finally:
            self._ended.set()

    def _failure(self, missing: int) -> RunsetsError:
        if self._error:
            reason = str(self._error).strip().rpartition("\n")[2]
            is_outage = OutageError.__name__ in f"{type(self._error)} {reason}"
            return (StorageError if is_outage else RunsetsError)(
                f"The Beam job failed: {type(self._error).__name__}: {reason}\n"
                "Nothing was published. Finished runs are cached, so building again goes on."
            )
        return StorageError(
            f"The Beam job ended without results for {count(missing, 'task')}. Its workers "
            f"must see {self._job_files.folder}: use a bucket or a shared disk as --data-dir."
        )


def _set_up_local(options: Any, threads: int) -> None:
    """Makes FnApiRunner use the cores. Threads suffice, since each has a child process."""
    direct = options.view_as(pipeline_options.DirectOptions)
    if direct.direct_num_workers == 1:
        direct.direct_num_workers = threads
    if direct.direct_running_mode == "in_memory" and direct.direct_num_workers != 1:
        direct.direct_running_mode = "multi_threading"


def _set_up_dask(options: Any, threads: int, stack: contextlib.ExitStack) -> None:
    import distributed

    dask = spread_over_dask(options)
    if not dask.address and not dask.scheduler_file:
        # Dask's default cluster would run the user's script again in each of its processes.
        make: Any = distributed.LocalCluster
        cluster = make(
            n_workers=1,
            threads_per_worker=threads,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        )
        dask.address = stack.enter_context(cluster).scheduler_address
