"""The report: one page about a snapshot. docs/report.md is its manual."""

import contextlib
import dataclasses
from typing import Any

from runsets import schema
from runsets.errors import UsageError
from runsets.executors.executor import RemoteExecutor
from runsets.fs import files
from runsets.pipeline import update
from runsets.pipeline.draft import Context
from runsets.reports import outline, output_file
from runsets.reports.page import gallery, rendering
from runsets.reports.statistics import cache as statistics
from runsets.reports.statistics.survey import Flag, Survey
from runsets.store import dataset as datasets
from runsets.store.dataset import State
from runsets.store.manifest import RunEntry
from runsets.store.snapshot import Snapshot

_MOST_EXAMPLES = 32


@dataclasses.dataclass(frozen=True)
class Report:
    """A report that was written.

    Attributes:
      measured: How many of the runs were read. The others' statistics were stored already.
      flags: Each reason to look at a run, with its `run`, `kind`, `field` and `message`.
      warnings: The faults that every run has.
    """

    dataset: str
    path: str
    bytes: int
    runs: int
    measured: int
    flags: tuple[Flag, ...]
    warnings: tuple[str, ...]


def report(
    dataset: files.PathLike,
    *,
    output: files.PathLike = "report.html",
    examples: int = 6,
    data_dir: files.PathLike | None = None,
    workers: int | None = None,
    runner: Any = None,
    beam_options: Any = None,
    progress: bool = True,
) -> Report:
    """Writes a self-contained HTML page about a snapshot, given as `scenes` or its path.

    A run is read in full once. Its statistics are then kept in the data directory.

    Args:
      examples: How many to draw, at most 32. A few of suspect runs are added.
      workers: Like `runner` and `beam_options`, as for `runsets.build`.
    """
    if not 0 <= examples <= _MOST_EXAMPLES:
        raise UsageError(f"--examples: found {examples}, expected 0 to {_MOST_EXAMPLES}.")
    path, snapshot = output_file.target(output), datasets.resolve(dataset, data_dir)
    home, sizes = datasets.home(snapshot, data_dir), outline.run_sizes(snapshot)
    survey = Survey(schema.fields(snapshot.features))
    waiting = {name: size for name, size in sizes.items() if snapshot.runs[name].examples}
    for run, found in statistics.stored(home.data_dir, snapshot.manifest.runs):
        survey.add(run, found)
        waiting.pop(run.name, None)
    if groups := statistics.batches(snapshot, waiting):
        if workers is None and len(groups) == 1 and not (runner or beam_options):
            workers = 0  # One job is done sooner than a worker starts.
        with contextlib.closing(update.executor(workers, runner, beam_options)) as executor:
            context = Context(home, snapshot, State(), executor, progress=progress)
            _measure(context, snapshot, groups, survey)
    survey.finish()
    drawn = list(gallery.exhibits(snapshot, gallery.choose(snapshot, survey.flags, examples)))
    survey.flags += [each for each in drawn if isinstance(each, Flag)]
    shown = [each for each in drawn if not isinstance(each, Flag)]
    text = rendering.render(snapshot, survey, shown, sizes, outline.history(home, snapshot))
    counts = (output_file.write(path, text), len(sizes), len(waiting))
    return Report(snapshot.manifest.dataset, path, *counts, (*survey.flags,), (*survey.common,))


def _measure(
    context: Context, snapshot: Snapshot, groups: list[list[RunEntry]], survey: Survey
) -> None:
    if isinstance(context.executor, RemoteExecutor):
        if context.executor.begin(context.dataset.data_dir, dry_run=False):
            raise UsageError("A report has no dry run. Leave that Beam option out.")
        context.check_visible("The snapshot", snapshot.path)
    for run, found in statistics.measured(context, snapshot, groups):
        survey.add(run, found)
