"""What the step `check` decides, and the result that the user is given for it."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from runsets.pipeline.checks import splits
from runsets.pipeline.checks.moves import Moves
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.results import BuildResult, ConfirmationError, RunChange, RunResult
from runsets.pipeline.transaction import Context
from runsets.store import layout
from runsets.store.manifest import RunEntry, Settings


@dataclasses.dataclass(frozen=True)
class Verdict:
    """A checked draft.

    Attributes:
      features: The dataset's, as the manifest stores them.
      outcomes: Every run's. Those that have an entry go into the snapshot, in its split.
      removals: As in `Draft`.
      left_out: Why each failed run without an entry has none, by name.
      changes_anything: Whether the snapshot would differ from the latest beyond its settings.
      errors: Why it cannot be published.
      concerns: Why it needs confirming.
      is_provisional: Whether rules may choose other splits once all runs are converted.
      is_forced: As `force` in `Draft`. No packed shard is then taken over.
    """

    settings: Settings
    features: dict[str, Any]
    outcomes: Sequence[Outcome]
    removals: Mapping[str, str]
    left_out: dict[str, str]
    changes_anything: bool
    errors: Sequence[str]
    concerns: Sequence[str]
    moves: Moves
    warnings: Sequence[str]
    remarks: Sequence[str] = ()
    is_provisional: bool = False
    is_forced: bool = False

    def require_confirmation(self, context: Context) -> None:
        """Raises ConfirmationError for concerns that the user has not waved through."""
        if not self.concerns or context.confirmed or context.dry_run:
            return
        errors = [f"This build would {concern}." for concern in self.concerns]
        errors.append("Nothing was published. If that is meant, confirm it with --yes.")
        result = dataclasses.replace(self.result(context), errors=tuple(errors), dry_run=True)
        raise ConfirmationError(result)

    def result(self, context: Context) -> BuildResult:
        """Returns the build's result, without the snapshot that only `publish` can name."""
        sizes = collections.Counter[str]()
        for outcome in self.outcomes:
            if outcome.entry and outcome.entry.examples:
                sizes[outcome.entry.split] += outcome.entry.examples
        published = context.published
        runs = [_run_result(outcome, published.get(outcome.name)) for outcome in self.outcomes]
        skipped = context.previous.manifest.left_out if context.previous else {}
        for number, run in enumerate(runs):
            if skipped.get(run.name) == run.reason:
                runs[number] = dataclasses.replace(run, was_skipped=True)
        removed = published.keys() - {outcome.name for outcome in self.outcomes}
        runs += [self._removal(published[name]) for name in sorted(removed, key=layout.sort_key)]
        return BuildResult(
            splits={split: sizes[split] for split in splits.in_order(sizes, self.settings)},
            errors=tuple(self.errors),
            warnings=tuple(self.warnings),
            runs=tuple(runs),
            dry_run=context.dry_run,
            file_format=self.settings.file_format,
            tracebacks=self._tracebacks(),
            notes=self._notes(),
            remarks=tuple(self.remarks),
        )

    def _tracebacks(self) -> tuple[str, ...]:
        by_place: dict[str, str] = {}
        for outcome in self.outcomes:
            if outcome.raised:
                trace = f"In run {outcome.name}:\n{outcome.raised.trace}"
                by_place.setdefault(outcome.raised.place, trace)
        return tuple(by_place.values())

    def _notes(self) -> tuple[str, ...]:
        receipts = [outcome.receipt for outcome in self.outcomes if outcome.receipt]
        return tuple(dict.fromkeys(note for receipt in receipts for note in receipt.notes))

    def _removal(self, run: RunEntry) -> RunResult:
        reason = self.removals.get(run.name, "no longer in the sources")
        return RunResult(
            run.name, run.builder, run.uuid, run.split, run.examples, "removed", reason
        )


def _run_result(outcome: Outcome, published: RunEntry | None) -> RunResult:
    entry, change, reason = outcome.entry, outcome.change, outcome.reason
    if not entry:
        if published or outcome.status != "waiting":
            change = RunChange.CHANGED
        return RunResult(
            outcome.name,
            outcome.builder,
            None,
            None,
            None,
            outcome.status,
            reason,
            change=change,
            problem=outcome.problem,
        )
    if outcome.status == "waiting":
        reason += "; its last conversion is kept"
    if outcome.status == "failed":
        reason += "\nIts last good conversion is kept."
    elif published and published.split != entry.split:
        move = f"moves from {published.split}"
        reason = move if change is RunChange.UNCHANGED else f"{reason}; {move}"
        change = RunChange.CHANGED
    return RunResult(
        name=outcome.name,
        builder=outcome.builder,
        uuid=entry.uuid,
        split=entry.split,
        examples=None if outcome.awaits_conversion else entry.examples,
        status=outcome.status,
        reason=reason,
        warnings=entry.warnings,
        change=change,
    )
