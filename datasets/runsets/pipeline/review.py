"""Judging a draft: which runs go in, in which splits, and whether it may be published."""

import dataclasses
from typing import Any

from runsets.errors import count
from runsets.pipeline import agreement, safeguards, splits
from runsets.pipeline.draft import Context, Draft, Outcome
from runsets.pipeline.results import BuildResult, RunResult
from runsets.store import layout, run_names
from runsets.store.manifest import RunEntry


class Review:
    """A draft with its features settled and its splits chosen. Making one writes nothing.

    Attributes:
      errors: Why it cannot be published.
      concerns: Why it needs confirming.
      included: The outcomes that have an entry.
    """

    def __init__(self, context: Context, draft: Draft) -> None:
        self._context, self._draft = context, draft
        self.errors: list[str] = []
        self.warnings = list(draft.warnings)
        self.features: dict[str, Any] = {}
        self._outcomes = sorted(draft.outcomes, key=lambda outcome: layout.sort_key(outcome.name))
        try:
            self.features = agreement.settle(context, self._outcomes, draft.recipe)
        except agreement.Disagreement as error:
            self.errors.append(str(error))
        failed = [outcome for outcome in self._outcomes if outcome.status == "failed"]
        if failed and draft.settings.on_error == "skip":
            self._keep_last_good(failed)
        elif failed:
            self.errors.append(_advice(failed))
        self.left_out = {outcome.name: outcome.reason for outcome in failed if not outcome.entry}
        self.included = [outcome for outcome in self._outcomes if outcome.entry]
        self.entries = self._place()
        if not self.errors and not any(run.examples for run in self.entries.values()):
            self.errors.append("No run gave any example, and a dataset cannot be empty.")
        self.concerns = safeguards.concerns(context.published, self.entries)
        self.warnings += safeguards.copies(list(self.entries.values()))

    @property
    def changes_anything(self) -> bool:
        """Whether a new snapshot would differ from the latest in more than its settings."""
        if not self._context.previous:
            return True
        old, new = self._context.previous.manifest, self.settings
        shaping = ["layout", "file_format", "description", "metadata"]
        shaping += ["seed"] * (new.layout == "pack")
        before, after = (
            {run.name: (run.uuid, run.split) for run in runs}
            for runs in (old.runs, self.entries.values())
        )
        # A file or store that failed as a whole keeps its runs, so nothing of it is left out.
        kept = (
            {name for run in after for name in run_names.containers(run)} if self.left_out else ()
        )
        return (
            self._draft.force
            or before != after
            or any(getattr(old.settings, key) != getattr(new, key) for key in shaping)
            or bool(self.left_out.keys() - old.left_out.keys() - set(kept))
        )

    def result(self, **values: Any) -> BuildResult:
        """Returns the build's result, with `values` for what only its end can tell."""
        sizes: dict[str, int] = {}
        for run in self.entries.values():
            sizes[run.split] = sizes.get(run.split, 0) + run.examples
        named = {outcome.name for outcome in self._outcomes}
        removed = [run for name, run in self._context.published.items() if name not in named]
        removed.sort(key=lambda run: layout.sort_key(run.name))
        result = BuildResult(
            splits={s: sizes[s] for s in splits.in_order(sizes, self.settings) if sizes[s]},
            errors=tuple(self.errors),
            warnings=tuple(self.warnings),
            runs=(*map(self._run_result, self._outcomes), *map(self._removal, removed)),
            dry_run=self._context.dry_run,
            file_format=self.settings.file_format,
        )
        return dataclasses.replace(result, **values)

    def _keep_last_good(self, failed: list[Outcome]) -> None:
        """Carries on with the published conversion of each failed run, where that still fits."""
        previous = self._context.previous
        if not previous or self.features not in ({}, previous.manifest.features):
            return
        by_name = {outcome.name: outcome for outcome in failed}
        named = {outcome.name for outcome in self._outcomes} | self._draft.removals.keys()
        for name, entry in previous.runs.items():
            if entry.recipe != self._draft.recipe:
                continue
            self.features = previous.manifest.features
            if name in by_name:
                by_name[name].entry = by_name[name].entry or entry
            elif name not in named and by_name.keys() & run_names.containers(name):
                self._outcomes.append(Outcome.carried(entry))
                self._outcomes[-1].reason = "kept, since its source cannot be read"

    def _place(self) -> dict[str, RunEntry]:
        runs = [outcome.entry for outcome in self.included if outcome.entry]
        chosen = splits.assign(runs, self._draft.settings, self._context.published)
        self.settings = dataclasses.replace(self._draft.settings, pins=chosen.pins)
        self.warnings += [] if self.errors else chosen.warnings
        entries = {}
        for outcome, entry in zip(self.included, runs, strict=True):
            if entry.split != chosen.splits[entry.name]:
                entry = dataclasses.replace(entry, split=chosen.splits[entry.name])
            entries[entry.name] = outcome.entry = entry
        return entries

    def _run_result(self, outcome: Outcome) -> RunResult:
        name, builder, status, entry = outcome.name, outcome.builder, outcome.status, outcome.entry
        if not entry:
            return RunResult(name, builder, None, None, None, status, outcome.reason)
        reason, old = outcome.reason, self._context.published.get(name)
        if status == "failed":
            reason += "\nIts last good conversion is kept."
        elif old and old.split != entry.split:
            reason = f"{reason}; moves from {old.split}".removeprefix("unchanged; ")
        examples = None if status == "built" and not outcome.receipt else entry.examples
        return RunResult(
            name, builder, entry.uuid, entry.split, examples, status, reason, entry.warnings
        )

    def _removal(self, run: RunEntry) -> RunResult:
        reason = self._draft.removals.get(run.name, "no longer in the sources")
        return RunResult(
            run.name, run.builder, run.uuid, run.split, run.examples, "removed", reason
        )


def _advice(failed: list[Outcome]) -> str:
    import shlex

    them = "it" if len(failed) == 1 else "them"
    globs = [shlex.quote(run.name) for run in failed] if len(failed) <= 3 else ["GLOB"]
    return (
        f"{count(len(failed), 'run')} failed, so nothing was published. Fix {them} and build "
        f"again (the good runs are cached), or leave {them} out with `--on-error skip` or "
        f"`--exclude {' --exclude '.join(globs)}`."
    )
