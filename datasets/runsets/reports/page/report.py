"""The report: one page about a snapshot. docs/report.md is its manual."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from runsets import schema
from runsets.errors import UsageError
from runsets.fs import files
from runsets.reports import displays, history, outline, output_file
from runsets.reports.flags import Flag
from runsets.reports.page import gallery, outlying_examples, rendering, samples
from runsets.reports.statistics import gathering
from runsets.store import dataset as datasets
from runsets.store.snapshot import Snapshot
from runsets.views import opening
from runsets.views import view as views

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
      warnings: The faults that most runs have, and the splits that lie far from the largest.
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
    run: str | Iterable[str] | None = None,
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
      runsets.report("scenes", run="0412")  # Opens on that run's pictures.

    Args:
      dataset: A name such as `scenes` or `scenes:2.0.0`, or the path of a snapshot or of any
        dataset that TFDS built.
      output: The page to write, as a path or a bucket's URL.
      examples: How many to draw, at most 32. Some of suspect runs are added.
      run: The name of a run, or up to 32, to draw in place of a sample of each split. At least
        one example of each is drawn. The rest of the page still covers every run.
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
    named = _runs_to_draw(snapshot, run)
    home = datasets.home(snapshot, data_dir)
    sizes = outline.run_sizes(snapshot)
    display = displays.find(schema.fields(snapshot.features), snapshot.manifest.settings.kind)
    execution = gathering.Execution(workers, runner, beam_options, progress)
    survey, measured = gathering.gather(home, snapshot, sizes, display, execution)
    survey.flags = outlying_examples.located(snapshot, survey.flags, named)
    drawn = gallery.draw(snapshot, samples.choose(snapshot, survey.flags, examples, named), display)
    survey.flags += drawn.flags
    releases = history.releases(home, snapshot)
    page = rendering.render(snapshot, survey, drawn.exhibits, sizes, releases)
    page_bytes = output_file.write(path, page)
    return Report(
        dataset=snapshot.manifest.dataset,
        path=path,
        bytes=page_bytes,
        runs=len(sizes),
        measured=measured,
        flags=tuple(survey.flags),
        warnings=tuple(survey.warnings),
    )


def _runs_to_draw(snapshot: Snapshot, run: str | Iterable[str] | None) -> list[str]:
    """Returns the names, or raises for one that cannot be drawn, before any run is read."""
    if run is None:
        return []
    names = list(dict.fromkeys([run] if isinstance(run, str) else run))
    if len(names) > _MOST_EXAMPLES:
        raise UsageError(f"--run: found {len(names)} runs, expected at most {_MOST_EXAMPLES}.")
    for name in names:
        if not len(views.open(snapshot.path, run=name)):
            raise UsageError(f"--run: the run {name} has no examples to draw.")
    return names
