"""The report: one page about a snapshot. docs/report.md is its manual."""

import contextlib
import dataclasses
from typing import Any

from runsets import schema
from runsets.display import Display
from runsets.errors import UsageError
from runsets.executors.workers import Workers, executor_for
from runsets.fs import files
from runsets.reports import displays, outline, output_file
from runsets.reports.page import gallery, rendering
from runsets.reports.statistics import cache as statistics
from runsets.reports.statistics.flags import Flag
from runsets.reports.statistics.survey import Survey
from runsets.store import dataset as datasets
from runsets.store.manifest import RunEntry
from runsets.store.snapshot import Snapshot
from runsets.views import opening

_MOST_EXAMPLES = 32


@dataclasses.dataclass(frozen=True)
class Report:
    """A report that was written.

    Attributes:
      dataset: The snapshot, such as `runset/scenes:2.0.0`.
      path: The page's full path.
      bytes: The page's size.
      runs: How many runs the snapshot has.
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
    """Writes a self-contained HTML page about a snapshot.

    A run is read in full once. Its statistics are then kept in the data directory.

    Example:
      done = runsets.report("scenes", output="report.html")
      suspects = {flag.run for flag in done.flags}

    Args:
      dataset: A name such as `scenes` or `scenes:2.0.0`, or the path of a snapshot or of any
        dataset that TFDS built.
      output: The page to write, as a path or a bucket's URL.
      examples: How many to draw, at most 32. A few of suspect runs are added.
      data_dir: Where a name is looked up. By default TFDS's data directory.
      workers: How many processes read new runs, as for `runsets.build`.
      runner: An Apache Beam runner to read them on instead, as for `runsets.build`.
      beam_options: That runner's pipeline options, as for `runsets.build`.
      progress: Whether to show progress while runs are read.
    """
    if not 0 <= examples <= _MOST_EXAMPLES:
        raise UsageError(f"--examples: found {examples}, expected 0 to {_MOST_EXAMPLES}.")
    path = output_file.target(output)
    snapshot = opening.resolve(dataset, data_dir)
    home = datasets.home(snapshot, data_dir)
    sizes = outline.run_sizes(snapshot)
    fields = schema.fields(snapshot.features)
    display = displays.find(fields, snapshot.manifest.settings.kind)
    survey = Survey(fields, display)
    waiting = {name: size for name, size in sizes.items() if snapshot.runs[name].examples}
    for run, found in statistics.stored(home.data_dir, snapshot.manifest.runs, display):
        survey.add(run, found)
        waiting.pop(run.name, None)
    groups = statistics.batches(snapshot, waiting)
    if groups:
        if workers is None and len(groups) == 1 and not (runner or beam_options):
            workers = 0  # One job is done sooner than a worker starts.
        with contextlib.closing(executor_for(workers, runner, beam_options)) as executor:
            _measure(Workers(executor, progress), home.data_dir, snapshot, groups, display, survey)
    survey.finish()
    drawn = gallery.draw(snapshot, gallery.choose(snapshot, survey.flags, examples), display)
    survey.flags += drawn.flags
    history = outline.history(home, snapshot)
    page = rendering.render(snapshot, survey, drawn.exhibits, sizes, history)
    page_bytes = output_file.write(path, page)
    return Report(
        dataset=snapshot.manifest.dataset,
        path=path,
        bytes=page_bytes,
        runs=len(sizes),
        measured=len(waiting),
        flags=tuple(survey.flags),
        warnings=tuple(survey.common),
    )


def _measure(
    workers: Workers,
    data_dir: str,
    snapshot: Snapshot,
    groups: list[list[RunEntry]],
    display: Display,
    survey: Survey,
) -> None:
    if workers.executor.begin(data_dir, dry_run=False):
        raise UsageError("A report has no dry run. Leave that Beam option out.")
    workers.executor.check_visible("The snapshot", snapshot.path)
    for run, found in statistics.measured(workers, data_dir, snapshot, groups, display):
        survey.add(run, found)
