"""From sources to a draft: which runs there are, and converting those that are new or changed."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from runsets import digests
from runsets.errors import DataError, UsageError, abridged
from runsets.executors.executor import Crash
from runsets.pipeline import discovery, jobs, naming
from runsets.pipeline.discovery import Found
from runsets.pipeline.draft import Context, Draft, Outcome
from runsets.pipeline.stamps import Stamps
from runsets.readers import options, registry
from runsets.readers.reader import Reader
from runsets.store import layout, run_names
from runsets.store.manifest import RunEntry, Settings
from runsets.store.receipts import RunId


class Plan:
    """The runs that a dataset's sources hold now."""

    def __init__(self, context: Context, settings: Settings) -> None:
        self._context = context
        self._warnings: list[str] = []
        data_dir = context.dataset.data_dir
        for source in settings.sources:
            context.check_visible("source", source.path)
        kind = settings.kind or discovery.detect(settings.sources, data_dir)
        self._reader = reader = options.configure(registry.reader_class(kind), settings.options)
        self._builder = registry.builder_name(type(reader))
        self._recipe = jobs.recipe(reader)
        self._stamps = Stamps(context.dataset, self._recipe)
        found = [discovery.discover(s, reader, data_dir, self._warnings) for s in settings.sources]
        published = [run for run in context.published.values() if run.source is not None]
        self._excludes = run_names.matcher(settings.exclude)
        sources, runs = naming.name_runs(settings.sources, found, published, self._excludes)
        self.settings = dataclasses.replace(
            settings, sources=sources, kind=kind, options=options.chosen(reader)
        )
        self._excluded: set[str] = set()
        runs = self._without_excluded(runs)
        if type(reader).divide is not Reader.divide:
            runs = self._without_excluded(self._divide(runs))
        self.runs = runs
        self._check_globs()

    def draft(self, *, dry_run: bool) -> Draft:
        """Converts what is new or changed, or in a dry run only fingerprints it.

        Unless it is a dry run, `runs` is emptied, so that results take the memory of listings.
        """
        outcomes: list[Outcome] = []
        pending: dict[int, jobs.Convert] = {}
        for found in self.runs:
            if isinstance(step := self._step(found, dry_run), Outcome):
                outcomes.append(step)
            else:
                pending[len(pending)] = step
        self.runs = self.runs if dry_run else []
        waiting = map(pending.__getitem__, range(len(pending)))
        try:
            title = "Checking" if dry_run else "Converting"
            for number, result in self._context.run(title, waiting, len(pending)):
                outcomes.append(self._outcome(pending.pop(number).found, result))
        finally:
            if not self._context.dry_run:
                self._stamps.save()
        removals = {
            name: "excluded"
            for name in (self._context.published if self.settings.exclude else ())
            if self._excludes(name) or self._excluded.intersection(run_names.containers(name))
        }
        return Draft(self.settings, outcomes, self._recipe, list(self._warnings), removals)

    def pending(self) -> list[jobs.Convert]:
        """Returns the jobs that `draft` would run."""
        steps = (self._step(found, dry_run=False) for found in self.runs)
        return [step for step in steps if isinstance(step, jobs.Convert)]

    def _without_excluded(self, runs: list[Found]) -> list[Found]:
        self._excluded.update(run.name for run in runs if self._excludes(run.name))
        return [run for run in runs if run.name not in self._excluded]

    def _check_globs(self) -> None:
        """Warns of a glob that is new in this build and matches nothing, as a typo would."""
        old = self._context.state.settings
        names = [*self._excluded, *(run.name for run in self.runs), *self._context.published]
        for flag in ("exclude", "assign"):
            for glob in getattr(self.settings, flag):
                if glob not in getattr(old, flag) and not any(
                    map(run_names.matcher([glob]), names)
                ):
                    self._warnings.append(
                        f"--{flag} {glob} matches no run. Names look like: {abridged(names, 3)}."
                    )

    def _divide(self, wholes: Sequence[Found]) -> list[Found]:
        pieces: dict[str, Any] = {
            whole.name: whole.error or self._stamps.get(f"{whole.name}/", whole.stamp)
            for whole in wholes
        }
        pending = [jobs.Divide(self._reader, w) for w in wholes if pieces[w.name] is None]
        for number, result in self._context.run("Listing", pending, len(pending), "sources"):
            whole = pending[number].found
            pieces[whole.name] = result.reason if isinstance(result, Crash) else result
            if isinstance(result, list):
                self._stamps.put(f"{whole.name}/", whole.stamp, result)
        return [run for whole in wholes for run in divided(whole, pieces[whole.name])]

    def _step(self, found: Found, dry_run: bool) -> Outcome | jobs.Convert:
        """Returns a run's outcome if that is known without reading it, else the job to run."""
        entry = self._context.published.get(found.name)
        if entry and entry.source is None:
            raise UsageError(
                f"The run {found.path} has the name of one that was written from Python, "
                f"{found.name}. Give its source a label, as LABEL=PATH."
            )
        if problem := found.error or _split_problem(found.split):
            return self._outcome(found, jobs.Converted(None, "failed", error=problem))
        digest = self._stamps.get(found.name, found.stamp)
        file_format, published = self.settings.file_format, self._published_identity(found.name)
        identity = RunId(self._builder, found.name, digest or "", self._recipe, file_format)
        if identity == published:
            return self._outcome(found, jobs.Converted(identity, "reused"))
        data_dir = self._context.dataset.data_dir
        return jobs.Convert(self._reader, found, data_dir, file_format, digest, published, dry_run)

    def _published_identity(self, name: str) -> RunId | None:
        previous, entry = self._context.previous, self._context.published.get(name)
        return (
            entry.identity(previous.manifest.settings.file_format) if previous and entry else None
        )

    def _outcome(self, found: Found, result: jobs.Converted | Crash) -> Outcome:
        outcome = Outcome(found.name, self._builder, "built", source=found.path)
        if isinstance(result, Crash) or result.run is None:
            outcome.fail(f"failed: {result.reason if isinstance(result, Crash) else result.error}")
            return outcome
        run, published = result.run, self._published_identity(found.name)
        self._stamps.put(found.name, found.stamp, run.digest)
        if run == published:
            entry = self._context.published[found.name]
            if (entry.source, entry.source_split) != (found.path, found.split):
                entry = dataclasses.replace(entry, source=found.path, source_split=found.split)
            return Outcome.carried(entry)
        outcome.reason = self._reason(run, published, result.changes)
        if result.status == "reused":
            outcome.status, outcome.reason = "reused", f"{outcome.reason}, converted earlier"
        if result.receipt:
            status, reason = outcome.status, outcome.reason
            return Outcome.converted(
                result.receipt, status, reason, source=found.path, split=found.split
            )
        facts = (run.digest, run.recipe, found.path, found.split)
        outcome.entry = RunEntry(run.name, run.builder, run.uuid, "", 1, 1, *facts)
        return outcome

    def _reason(self, run: RunId, published: RunId | None, changes: str) -> str:
        if not published or not self._context.previous:
            return "new"
        old, new = self._context.previous.manifest.settings, self.settings
        names = sorted(old.options.keys() | new.options.keys())
        if old.kind != new.kind:
            return f"kind changed from {old.kind} to {new.kind}"
        if changed := [key for key in names if old.options.get(key) != new.options.get(key)]:
            return f"option {', '.join(changed)} changed"
        if run.recipe != published.recipe:
            return "the reader's version changed"
        return changes or "file format changed"


def divided(whole: Found, pieces: list[str] | str) -> list[Found]:
    """Returns the runs inside `whole`, given the result of its `Divide` job."""
    if isinstance(pieces, str) or not pieces:
        return [dataclasses.replace(whole, error=str(pieces or "it holds no runs"))]
    run, found = whole.unpack(), []
    for part, names, split, detail in map(json.loads, pieces):
        piece = run.piece(part, files=names, split=split, detail=detail)
        # Only its own files count, so that a change elsewhere in a store costs it nothing.
        stamp = whole.stamp and digests.of_json([dict(piece.files), detail])
        found.append(Found.of(f"{whole.name}/{part}" if part else whole.name, piece, stamp))
    if len({each.name for each in found}) != len(found):
        raise DataError(f"{whole.path}: the reader gave two runs inside it the same name.")
    return found


def _split_problem(split: str | None) -> str | None:
    if split is None or layout.SPLIT_NAME.fullmatch(split):
        return None
    return f"its source puts it in the split {split!r}, which is not a name that TFDS allows"
