"""A snapshot's survey, from stored statistics and from reading the runs that have none."""

import contextlib
import dataclasses

from runsets import schema
from runsets.display import Display
from runsets.errors import UsageError
from runsets.executors.executor import Executor
from runsets.executors.workers import Workers, executor_for
from runsets.maintenance import inspection
from runsets.reports import flags
from runsets.reports.statistics import cache, shard_checks
from runsets.reports.statistics.survey import Survey
from runsets.store import failing_sources
from runsets.store.dataset import Dataset
from runsets.store.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Execution:
    """Where runs are read, in the arguments of `runsets.report`."""

    workers: int | None
    runner: object
    beam_options: object
    progress: bool

    def executor(self, jobs: int) -> Executor:
        workers = self.workers
        if workers is None and jobs == 1 and not (self.runner or self.beam_options):
            workers = 0  # One job is done sooner than a worker starts.
        return executor_for(workers, self.runner, self.beam_options)


def gather(
    home: Dataset, snapshot: Snapshot, sizes: dict[str, int], display: Display, how: Execution
) -> tuple[Survey, int]:
    """Returns the finished survey, and how many runs had to be measured for it."""
    survey = Survey(schema.fields(snapshot.features), display, snapshot.runs)
    listed = shard_checks.listed(home, snapshot)
    waiting = {name: size for name, size in sizes.items() if snapshot.runs[name].examples}
    for run, found in cache.stored(home.data_dir, snapshot.manifest.runs, display):
        survey.add(run, found)
        waiting.pop(run.name, None)
    batches = cache.batches(snapshot, waiting, display)
    read_whole = [run.name for batch in batches if not batch.from_columns for run in batch.runs]
    shards = listed.unvouched(read_whole)
    jobs = max(len(batches), sum(1 for _ in inspection.batches(shards)))
    if jobs:
        with contextlib.closing(how.executor(jobs)) as executor:
            workers = _begun(Workers(executor, how.progress), home, snapshot)
            for run, result in cache.measured(workers, home.data_dir, snapshot, batches, display):
                survey.add(run, result)
            for name, problem in shard_checks.damaged_runs(workers, snapshot, shards).items():
                survey.unreadable.setdefault(name, problem)
    shard_checks.remember(home, listed, survey.unreadable)
    survey.flags += _source_flags(home, snapshot)
    survey.finish()
    return survey, len(waiting)


def _source_flags(home: Dataset, snapshot: Snapshot) -> list[flags.Flag]:
    failing = failing_sources.load(home)
    runs = [run for run in snapshot.manifest.runs if run.uuid in failing]
    return [flags.source_fails(run.name, failing[run.uuid]) for run in runs]


def _begun(workers: Workers, home: Dataset, snapshot: Snapshot) -> Workers:
    if workers.executor.begin(home.data_dir, dry_run=False):
        raise UsageError("A report has no dry run. Leave that Beam option out.")
    workers.executor.check_visible("The snapshot", snapshot.path)
    return workers
