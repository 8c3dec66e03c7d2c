"""What a build reports, whether it succeeds or not."""

import dataclasses
import enum
from typing import Any, Literal, TypeAlias

from runsets import quoting
from runsets.errors import RunsetsError, abridged, plural

Status: TypeAlias = Literal["built", "reused", "failed", "removed", "waiting"]

_MOST_REPEATS, _MOST_NAMES = 3, 50
_RUN_KEYS = ("name", "builder", "uuid", "split", "examples", "status", "reason", "warnings")


class RunChange(enum.StrEnum):
    """How a run compares with the previous snapshot. A failure, move or removal is a change."""

    NEW = enum.auto()
    UNCHANGED = enum.auto()
    CHANGED = enum.auto()


@dataclasses.dataclass(frozen=True, slots=True)
class RunResult:
    """What became of one run.

    A failed or waiting run has a `uuid`, `split` and `examples` only if it stays as published.
    In a dry run, `examples` is None for a run that is yet to be converted.

    Attributes:
      builder: With `uuid`, its name in the cache, as in `kubric_run/<uuid>`.
      status: `built`, `reused`, `failed`, `waiting` or `removed`.
      reason: Why it was converted, moved or removed, why it waits, or what is wrong with it.
      change: Whether it is new, unchanged or changed, for programs.
      problem: For a run that failed and is left out, the reason without the run's name.
      was_skipped: Whether the last snapshot left it out for the same reason.
    """

    name: str
    builder: str
    uuid: str | None
    split: str | None
    examples: int | None
    status: Status
    reason: str
    warnings: tuple[str, ...] = ()
    change: RunChange = dataclasses.field(default=RunChange.CHANGED, repr=False, compare=False)
    problem: str = dataclasses.field(default="", repr=False, compare=False)
    was_skipped: bool = dataclasses.field(default=False, repr=False, compare=False)


@dataclasses.dataclass(frozen=True)
class BuildResult:
    """The outcome of a build.

    Attributes:
      dataset: What to give `tfds.load`, such as `runset/scenes:2.0.0`; None after a failure.
      path: The snapshot's folder; None after a failure.
      splits: Examples by split. In a dry run, a run yet to be converted counts as one.
      errors: The errors that belong to no single run.
      warnings: The warnings that belong to no single run.
      runs: A `RunResult` for each run.
      published: Whether this build made a new snapshot or, in a dry run, would.
      tracebacks: The exceptions in the user's own code, one for each line that raised any.
      notes: What a preset changed in the runs that this build converted.
      trainer: With a preset, the lines to paste into the trainer's configuration.
      remarks: What the kind `files` took for a run in each source, and what `keep` removed.
      behind: For a derived dataset, a message for each parent that has changed or is gone.
    """

    dataset: str | None = None
    path: str | None = None
    splits: dict[str, int] = dataclasses.field(default_factory=dict)
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    runs: tuple[RunResult, ...] = dataclasses.field(default=(), repr=False)
    published: bool = False
    dry_run: bool = False
    file_format: str | None = None
    tracebacks: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    notes: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    trainer: str | None = dataclasses.field(default=None, repr=False)
    remarks: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    behind: tuple[str, ...] = dataclasses.field(default=(), repr=False)

    def to_json(self) -> dict[str, Any]:
        """Returns what `runsets build --json` prints.

        Example:
          json.dumps(runsets.build("renders").to_json())
        """
        runs = [{key: getattr(run, key) for key in _RUN_KEYS} for run in self.runs]
        return {**vars(self), "runs": runs}


class BuildError(RunsetsError):
    """A build published nothing. `result` says what became of every run."""

    def __init__(self, result: BuildResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return quoting.printable("\n".join(failures(self.result)), keep="\n\t")


class ConfirmationError(BuildError):
    """A build would drop or move published runs, and was not confirmed with `yes`."""


def failures(result: BuildResult) -> list[str]:
    """Returns a message for each way in which runs failed, the tracebacks, and other errors."""
    alike: dict[str, list[RunResult]] = {}
    for run in result.runs:
        if run.status == "failed":
            alike.setdefault(run.problem or run.reason, []).append(run)
    failed = []
    for first, *others in alike.values():
        is_long = "\n" in first.reason
        if not others or (len(others) < _MOST_REPEATS and not is_long):
            failed += [run.reason for run in (first, *others)]
        else:
            names = abridged((run.name for run in others), _MOST_NAMES)
            runs = plural(len(others), "run")
            failed.append(f"{first.reason}\nThe same goes for the {runs} {names}.")
    is_old_news = all(run.was_skipped for runs in alike.values() for run in runs)
    tracebacks = () if result.dataset and is_old_news else result.tracebacks
    return [*failed, *tracebacks, *result.errors]


def waits(result: BuildResult) -> list[str]:
    """Returns a message that names the waiting runs, if there are any."""
    waiting = [f"{run.name} ({run.reason})" for run in result.runs if run.status == "waiting"]
    return [f"Waiting for {abridged(waiting, 3)}."] if waiting else []


def cautions(result: BuildResult) -> list[str]:
    """Returns the warnings to show. Runs that have the same warning share one."""
    runs: dict[str, list[str]] = {}
    for run in result.runs:
        if run.change is not RunChange.UNCHANGED:
            for warning in run.warnings:
                runs.setdefault(warning, []).append(run.name)
    shared = [
        f"{plural(len(names), 'Run')} {abridged(names)}: {text}" for text, names in runs.items()
    ]
    return [*shared, *result.warnings]
