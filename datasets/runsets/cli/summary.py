"""A build's result as text: the plan, the messages and the line that loads the dataset."""

import collections
import importlib.util

from runsets.cli import output
from runsets.errors import count
from runsets.fs import files
from runsets.pipeline.results import BuildResult, RunChange
from runsets.reports import load_lines
from runsets.store import layout

_MOST_ROWS = 20
_VERBS = {
    "built": "convert",
    "reused": "reuse",
    "removed": "remove",
    "failed": "fail",
    "waiting": "wait for",
}


def plan(result: BuildResult) -> str:
    """Returns the runs that changed, with why, and the totals. A dry run lists them all."""
    changed = [
        run
        for run in result.runs
        if run.status == "waiting"
        or (run.change is not RunChange.UNCHANGED and run.status != "failed")
    ]
    # What happens to published runs matters more than the many new ones.
    changed.sort(key=lambda run: run.change is RunChange.NEW)
    shown = changed if result.dry_run else changed[:_MOST_ROWS]
    rows = [
        (
            _VERBS[run.status] if result.dry_run else run.status,
            run.name,
            run.split or "",
            run.reason,
        )
        for run in shown
    ]
    lines = [output.table(rows, indent="  ")] if rows else []
    if len(changed) > len(shown):
        lines.append(f"  and {len(changed) - len(shown):,} more; --json lists them all")
    return "\n".join([*lines, _totals(result)])


def closing(result: BuildResult) -> str:
    """Returns what a successful build ends with."""
    if result.dry_run:
        outcome = "Would publish" if result.published else "Nothing to change in"
        return f"{outcome} {result.dataset}. This was a dry run; nothing was written."
    state = f"Published {result.dataset}" if result.published else f"{result.dataset} is up to date"
    if result.behind and not result.published:
        state = f"{result.dataset} is behind its parent"
    examples = output.splits(result.splits)
    return f"{state} (examples: {examples}). Load it with:\n{_load_line(result)}"


def _load_line(result: BuildResult) -> str:
    folder = files.parent(files.parent(files.parent(str(result.path))))
    # Not this shell's TFDS_DATA_DIR, which a notebook may lack.
    is_default = folder == layout.data_dir(layout.DEFAULT_DATA_DIR)
    return load_lines.by_name(
        str(result.dataset),
        next(iter(result.splits)),
        file_format=result.file_format,
        data_dir=None if is_default else folder,
        has_tfds=importlib.util.find_spec("tensorflow_datasets") is not None,
    )


def _totals(result: BuildResult) -> str:
    counts = collections.Counter[str](run.status for run in result.runs)
    totals = {status: counts[status] for status in _VERBS if counts[status]}
    runs = count(len(result.runs), "run")
    if result.dry_run:
        parts = [f"{_VERBS[status]} {total:,}" for status, total in totals.items()]
        return f"Plan for {runs}: {', '.join(parts)}"
    parts = [f"{total:,} {status}" for status, total in totals.items()]
    return f"{runs}: {', '.join(parts)}"
