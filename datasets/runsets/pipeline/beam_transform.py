"""A whole build as one step of the user's own Beam pipeline."""

import contextlib
import dataclasses
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar, Unpack

from runsets import digests
from runsets.edits.code import shipping
from runsets.errors import UsageError, suggestion
from runsets.executors.beam import dataflow, runner_options, worker
from runsets.executors.beam.executor import job_files_for, spread_over_dask
from runsets.executors.beam.job_files import JobFiles, Task
from runsets.executors.jobs import Failure, Job
from runsets.executors.local import LocalExecutor
from runsets.executors.workers import Workers
from runsets.fs import files
from runsets.fs.os_errors import storage_errors
from runsets.pipeline import build
from runsets.pipeline.convert_job import Convert
from runsets.pipeline.discover import discover
from runsets.pipeline.finding.sources import Sources
from runsets.pipeline.plan import make_plan
from runsets.pipeline.request import Request
from runsets.pipeline.results import BuildResult
from runsets.pipeline.settings import SETTINGS, Keywords
from runsets.pipeline.settings_help import lists_the_settings
from runsets.pipeline.transaction import Context
from runsets.readers import registry
from runsets.readers.reader import Reader
from runsets.store.dataset import Dataset
from runsets.store.manifest import names_code
from runsets.user_kinds import loading

# isort: split
# Last, so that `executors.beam` has said what to install if it is absent.
import apache_beam as beam

_T = TypeVar("_T")


class BuildRunset(beam.PTransform):  # type: ignore[misc]
    """Builds or refreshes a dataset, and gives a PCollection of its one `BuildResult`.

    Apply it to a pipeline. The runs are listed at that moment; the workers convert them, and
    the last step publishes the snapshot, or fails the pipeline where `runsets.build` would raise.
    """

    @lists_the_settings
    def __init__(
        self,
        source: Sources | None = None,
        *,
        name: str | None = None,
        data_dir: files.PathLike | None = None,
        yes: bool = False,
        **settings: Unpack[Keywords],
    ) -> None:
        """Takes the keywords of `runsets.build` that shape the data.

        Example:
          with beam.Pipeline("FnApiRunner") as pipeline:
              results = pipeline | runsets.BuildRunset("renders", name="scenes")

        Args:
          source: As for `runsets.build`.
          name: The dataset's name. By default the first source's folder name.
          data_dir: Where datasets live. The workers must be able to reach it.
          yes: Confirms dropping or moving published runs.
          **settings
        """
        super().__init__()
        unknown = sorted(settings.keys() - SETTINGS.keys())
        if unknown:
            hint = suggestion(unknown[0], ["source", *SETTINGS])
            raise UsageError(f"BuildRunset takes no {unknown[0]}. {hint}")
        self._request = Request.of(source, **settings)
        self._dataset = self._request.dataset(name or None, data_dir)
        self._yes = self._request.argument("yes", yes, False)

    def default_label(self) -> str:
        """Returns the step's name in a pipeline that gives it no other.

        Example:
          runsets.BuildRunset("renders", name="scenes").default_label()  # "BuildRunset(scenes)"
        """
        return f"BuildRunset({self._dataset.name})"

    def expand(self, start: Any) -> Any:
        """Lists the runs, and returns the PCollection of the one `BuildResult`.

        Example:
          results = pipeline | runsets.BuildRunset("renders")  # Beam calls this method.

        Args:
          start: The pipeline's beginning. The transform takes no other input.
        """
        if not isinstance(start, beam.pvalue.PBegin):
            raise UsageError("BuildRunset takes no input. Apply it to the pipeline itself.")
        runner, options = start.pipeline.runner, start.pipeline.options
        data_dir = self._dataset.data_dir
        runner_options.refuse_download(runner, options)
        on_dataflow = runner_options.is_a(runner, runner_options.DATAFLOW)
        if on_dataflow:
            dataflow.check_visible("data directory", data_dir, options)
            dataflow.ship_package(options)
        elif runner_options.is_a(runner, runner_options.DASK):
            spread_over_dask(options)
        job_files = job_files_for(runner, data_dir)
        with storage_errors(data_dir):
            readers, jobs = self._plan(options if on_dataflow else None)
            dry_run = on_dataflow and runner_options.is_dry_run(options)
            tasks = job_files.write(jobs, dry_run=dry_run)
            if not dry_run:
                job_files.mark_unlocked()
        request = dataclasses.replace(self._request, code=loading.for_workers(self._request.code))
        publish = _Publish(
            self._dataset, request, self._yes, shipping.dumps(readers), job_files, tasks
        )
        return (
            worker.run_tasks(start, job_files, tasks)
            | "Key" >> beam.Map(lambda _: (0, 0))
            | "Wait" >> beam.GroupByKey()
            | "Publish" >> beam.Map(publish.run)
        )

    def _plan(self, dataflow_options: Any) -> tuple[list[type[Reader]], Sequence[Convert]]:
        dataset = self._dataset
        previous = dataset.latest()
        state = dataset.state(previous)
        settings = self._request.settings_after(state)
        if not settings.sources:
            raise UsageError(f"{dataset.name} has no sources to refresh it from. Give a source.")
        if dataflow_options is not None:
            for source in settings.sources:
                dataflow.check_visible("source", source.path, dataflow_options)
        with contextlib.closing(LocalExecutor()) as executor:
            context = Context(dataset, previous, state, Workers(executor))
            found = discover(context, settings, self._request.code, rehash=self._request.rehashes)
        plan = make_plan(context, found, reset=self._request.resets_features)
        registered = [kind for kind in self._request.code.kinds if not names_code(kind)]
        return [registry.reader_class(kind) for kind in registered], plan.jobs


@dataclasses.dataclass(frozen=True)
class _Publish:
    """An ordinary build that finds its runs converted. `readers` are pickled classes."""

    dataset: Dataset
    request: Request
    yes: bool
    readers: bytes
    job_files: JobFiles
    tasks: Sequence[Task]

    def run(self, _: object) -> BuildResult:
        worker.end_children(self.job_files)
        self.job_files.extend_import_path()
        for reader in pickle.loads(self.readers):
            registry.register_reader(reader)
        try:
            workers = Workers(_Replay(dict(self._results())))
            return build.run(self.dataset, self.request, workers, yes=self.yes)
        finally:
            self.job_files.remove()

    def _results(self) -> Iterator[tuple[str, Any]]:
        for task in self.job_files.answered(self.tasks):
            answers = self.job_files.answers(task) or ()
            for job, answer in zip(self.job_files.pickled_jobs(task), answers, strict=False):
                yield _key(pickle.loads(job)), answer.result()


class _Replay(LocalExecutor):
    """Answers the jobs that the pipeline ran. It runs the rest, such as a run changed since."""

    def __init__(self, results: dict[str, Any]) -> None:
        super().__init__()
        self._results = results

    def run(self, jobs: Iterable[Job[_T]]) -> Iterator[tuple[int, _T | Failure]]:
        numbers, rest = [], []
        for number, job in enumerate(jobs):
            key = _key(job) if isinstance(job, Convert) else None
            if key in self._results:
                yield number, self._results[key]
            else:
                numbers.append(number)
                rest.append(job)
        for place, result in super().run(rest):
            yield numbers[place], result


def _key(job: Convert) -> str:
    """Returns what two jobs have in common if one's result holds for the other."""
    run, recipe = job.found.unpack(), job.recipe
    listing = [run.path, dict(run.files), run.detail, run.split]
    published = job.published.uuid if job.published else None
    how = [recipe.digest, recipe.file_format, job.allow_misses]
    return digests.of_json([run.name, listing, how, published])
