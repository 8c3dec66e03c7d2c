"""A whole build as one step of the user's own Beam pipeline."""

import contextlib
import dataclasses
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import cloudpickle

from runsets import digests
from runsets.errors import UsageError, suggestion
from runsets.executors.beam import dataflow, runner_options, worker
from runsets.executors.beam.executor import spool_for, spread_over_dask
from runsets.executors.beam.job_files import Spool, Task
from runsets.executors.local import LocalExecutor
from runsets.fs import files
from runsets.fs.os_errors import storage_errors
from runsets.pipeline import build, jobs, sources
from runsets.pipeline.draft import Context
from runsets.pipeline.plan import Plan
from runsets.pipeline.results import BuildResult
from runsets.pipeline.settings import Request, Sources, merge
from runsets.readers import registry
from runsets.readers.reader import Reader
from runsets.store import layout
from runsets.store.dataset import Dataset


class BuildRunset(beam.PTransform):  # type: ignore[misc]
    """Builds or refreshes a dataset, and gives a PCollection of its one `BuildResult`.

    Apply it to a pipeline. The runs are listed at that moment; the workers convert them, and
    the last step publishes the snapshot, or fails the pipeline where `runsets.build` would raise.
    The keywords are those of `runsets.build` that shape the data, and `yes`.
    """

    def __init__(
        self,
        source: Sources | None = None,
        *,
        name: str | None = None,
        data_dir: files.PathLike | None = None,
        yes: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__()
        known = [field.name for field in dataclasses.fields(Request)]
        if unknown := sorted(settings.keys() - known):
            raise UsageError(f"BuildRunset takes no {unknown[0]}. {suggestion(unknown[0], known)}")
        given = sources.parse(source)
        # Absolute, since the worker that publishes may have another working directory.
        absolute = [f"{each.label}={each.path}" if each.label else each.path for each in given]
        self._request = Request(source=absolute, **settings)
        self._data_dir = layout.data_dir(data_dir)
        self._name = layout.check_dataset_name(name or sources.default_name(given))
        self._yes = yes

    def default_label(self) -> str:
        return f"BuildRunset({self._name})"

    def expand(self, start: Any) -> Any:
        if not isinstance(start, beam.pvalue.PBegin):
            raise UsageError("BuildRunset takes no input. Apply it to the pipeline itself.")
        runner, options = start.pipeline.runner, start.pipeline.options
        runner_options.refuse_download(runner, options)
        remote = runner_options.is_a(runner, runner_options.DATAFLOW)
        if remote:
            dataflow.check_visible("data directory", self._data_dir)
            dataflow.ship_package(options)
        elif runner_options.is_a(runner, runner_options.DASK):
            spread_over_dask(options)
        spool = spool_for(runner, self._data_dir)
        with storage_errors(self._data_dir):
            reader, pending = self._plan(on_dataflow=remote)
            tasks = spool.write(pending, dry_run=remote and runner_options.is_dry_run(options))
        publish = _Publish(
            self._data_dir,
            self._name,
            self._request,
            self._yes,
            cloudpickle.dumps(reader),
            spool,
            tasks,
        )
        return (
            worker.run_tasks(start, spool, tasks)
            | "Key" >> beam.Map(lambda _: (0, 0))
            | "Wait" >> beam.GroupByKey()
            | "Publish" >> beam.Map(publish.run)
        )

    def _plan(self, *, on_dataflow: bool) -> tuple[type[Reader], list[jobs.Convert]]:
        dataset = Dataset(self._data_dir, self._name)
        previous = dataset.latest()
        state = dataset.state(previous)
        settings = merge(self._request, state.settings)
        if not settings.sources:
            raise UsageError(f"{self._name} has no sources to refresh it from. Give a source.")
        for source in settings.sources if on_dataflow else ():
            dataflow.check_visible("source", source.path)
        with contextlib.closing(LocalExecutor()) as executor:
            plan = Plan(Context(dataset, previous, state, executor), settings)
        return registry.reader_class(str(plan.settings.kind)), plan.pending()


@dataclasses.dataclass(frozen=True)
class _Publish:
    """An ordinary build that finds its runs converted. `reader` is their pickled reader class."""

    data_dir: str
    name: str
    request: Request
    yes: bool
    reader: bytes
    spool: Spool
    tasks: Sequence[Task]

    def run(self, _: object) -> BuildResult:
        worker.end_children(self.spool)
        self.spool.extend_import_path()
        reader = pickle.loads(self.reader)
        if not reader.__module__.startswith("runsets."):
            registry.register_reader(reader)
        dataset = Dataset(self.data_dir, self.name)
        try:
            return build.run(dataset, self.request, _Replay(dict(self._results())), yes=self.yes)
        finally:
            self.spool.remove()

    def _results(self) -> Iterator[tuple[str, Any]]:
        for task in self.spool.answered(self.tasks):
            answers = self.spool.answers(task) or ()
            for job, answer in zip(self.spool.pickled_jobs(task), answers, strict=False):
                yield _key(pickle.loads(job)), answer.result()


class _Replay(LocalExecutor):
    """Answers the jobs that the pipeline ran. It runs the rest, such as a run changed since."""

    def __init__(self, results: dict[str, Any]) -> None:
        worker.allow_children()
        super().__init__()
        self._results = results

    def run(self, jobs: Iterable[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
        rest = []
        for number, job in enumerate(jobs):
            if (key := _key(job)) in self._results:
                yield number, self._results[key]
            else:
                rest.append((number, job))
        for i, result in super().run(job for _, job in rest):
            yield rest[i][0], result


def _key(job: object) -> str:
    """Returns what two Convert jobs have in common if one's result holds for the other."""
    if not isinstance(job, jobs.Convert):
        return ""
    run, published = job.found.unpack(), job.published and job.published.uuid
    listing = [run.path, dict(run.files), run.detail]
    return digests.of_json([run.name, listing, jobs.recipe(job.reader), job.file_format, published])
