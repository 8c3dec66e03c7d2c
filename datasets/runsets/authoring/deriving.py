"""Deriving a dataset from a view with a user's function, one run at a time."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from runsets import digests, schema
from runsets.authoring import writing
from runsets.authoring.derive_job import Derive, Input
from runsets.edits.user_function import UserFunction
from runsets.errors import DataError, UsageError
from runsets.executors.executor import Crash
from runsets.features import exactness, features_json, inference
from runsets.fs import files
from runsets.pipeline import update
from runsets.pipeline.draft import Context, Draft, Outcome
from runsets.pipeline.results import BuildResult
from runsets.pipeline.settings import Request
from runsets.shards import scattered_read
from runsets.store import run_names, tfds_files
from runsets.store.manifest import RunEntry, Settings
from runsets.store.receipts import RunId
from runsets.views import selections
from runsets.views.examples import Part
from runsets.views.projection import Projection
from runsets.views.selections import Positions
from runsets.views.view import View

BUILDER = "derived_run"
# Raise it when the same function would give other records.
_VERSION = 1


def derive(
    view: View,
    function: Callable[[Any], Any],
    *,
    name: str,
    version: str | int | None = None,
    features: Any = None,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    data_dir: files.PathLike | None = None,
    on_error: str | None = None,
    layout: str | None = None,
    file_format: str | None = None,
    workers: int | None = None,
    runner: Any = None,
    beam_options: Any = None,
    yes: bool = False,
    progress: bool = True,
) -> BuildResult:
    """Applies a function to each example of a view, and publishes the results as a dataset.

    Results keep their origin and split. Only runs whose examples or function have changed are
    processed. docs/writing.md has the details; keywords not named here are as for `build`.

    Args:
      function: Takes an example. Returns a dict, None to drop it, or any number of dicts.
      version: Change it to redo all runs when something that the function reads has changed.
      features: For some or all fields of the results. The others are inherited or inferred.
      data_dir: By default the one that holds the view's dataset.

    Raises:
      BuildError: The function failed. The message names each such run and its example.
    """
    if not isinstance(view, View):
        raise UsageError(f"Found {view!r:.60}, expected a view, as `runsets.open` gives.")
    dataset = writing.target(name, data_dir or _data_dir(view))
    request = Request(on_error=on_error, layout=layout, file_format=file_format)
    changes = writing.Changes(request, description, metadata)
    declared = exactness.exact(writing.declared_features(features or {}))
    user_function = UserFunction(function, version)
    here = workers == 0 and not runner and not beam_options
    if not here:
        _ = user_function.pickled  # Refuses now what cannot be sent.
    propose = _Derivation(view, user_function, declared, changes).propose
    executor = update.executor(workers, runner, beam_options)
    with user_function.running_here() if here else contextlib.nullcontext():
        return update.update(dataset, propose, executor, yes=yes, progress=progress)


@dataclasses.dataclass(frozen=True)
class _Parent:
    """The examples of one run that are in the view, as their numbers in it under each part."""

    run: RunEntry
    pieces: list[tuple[Part, Positions]]

    @functools.cached_property
    def digest(self) -> str:
        pieces = [(str(p.projection), digests.of_bytes(n.astype("<i8"))) for p, n in self.pieces]
        return digests.of_json([self.run.uuid, pieces])

    def inputs(self) -> tuple[Input, ...]:
        found = []
        for part, numbers in self.pieces:
            table = part.root.table
            picks = table.picks(np.asarray(table.run_positions(self.run.name))[numbers])
            found.append(Input(picks, part.snapshot.manifest.features, part.projection))
        return tuple(found)


class _Derivation:
    def __init__(
        self,
        view: View,
        function: UserFunction,
        declared: schema.Features,
        changes: writing.Changes,
    ) -> None:
        self._view, self._function, self._declared = view, function, declared
        self._changes = changes
        self._parents = _parents(view)
        self._recipe = digests.of_json([_VERSION, function.digest, features_json.to_json(declared)])

    def propose(self, context: Context) -> Draft:
        settings = self._settings(context)
        excluded = run_names.matcher(settings.exclude)
        outcomes = {
            n: Outcome.carried(r) for n, r in context.published.items() if r.builder != BUILDER
        }
        if taken := outcomes.keys() & self._parents.keys():
            raise UsageError(f"{context.dataset.name} already has a written run {min(taken)}.")
        pending = []
        for name, parent in self._parents.items():
            if excluded(name):
                continue
            if (old := self._published(context, name)) and old.digest == parent.digest:
                outcomes[name] = Outcome.carried(old)
            else:
                pending.append(
                    RunId(BUILDER, name, parent.digest, self._recipe, settings.file_format)
                )
        data_dir = context.dataset.data_dir
        jobs = (
            Derive(self._parents[r.name].inputs(), self._function, self._declared, r, data_dir)
            for r in pending
        )
        for number, result in context.run("Deriving", jobs, len(pending)):
            run = pending[number]
            outcomes[run.name] = new = self._outcome(run, result, _reason(run, context.published))
            if not new.entry and settings.on_error == "skip":
                new.entry = self._published(context, run.name)
        if settings.on_error == "skip" or not any(o.status == "failed" for o in outcomes.values()):
            self._unify(context, settings, outcomes)
        # Published features bind only while some published run stays.
        stays = any(o.entry and not o.receipt for o in outcomes.values())
        removals = dict.fromkeys(
            context.published.keys() - outcomes.keys(), "no longer in the view"
        )
        return Draft(settings, list(outcomes.values()), self._recipe if stays else "", [], removals)

    def _published(self, context: Context, name: str) -> RunEntry | None:
        """Returns a published run if this function made it, in the split of its parent now."""
        old = context.published.get(name)
        if not old or not old.recipe.startswith(self._recipe):
            return None
        return dataclasses.replace(old, source_split=self._parents[name].run.split)

    def _settings(self, context: Context) -> Settings:
        old, parts = context.state.settings, self._view._examples.parts
        own = any(files.parent(part.snapshot.path) == context.dataset.folder for part in parts)
        derived = any(run.builder == BUILDER for run in context.published.values())
        if own or old.sources or (context.previous and not derived):
            raise UsageError(
                f"{context.dataset.name} is {'the parent' if own else 'not a derived dataset'}. "
                "Give the result another name."
            )
        for part in parts:
            context.check_visible("parent dataset", part.snapshot.path)
        if not context.previous:
            parent = parts[0].snapshot.manifest.settings
            old = dataclasses.replace(old, file_format=parent.file_format, layout=parent.layout)
        return self._changes.applied(old)

    def _outcome(self, run: RunId, result: Any, reason: str) -> Outcome:
        parent = self._parents[run.name].run
        if isinstance(result, Crash | str):
            outcome = Outcome(run.name, BUILDER, "built")
            outcome.fail(f"failed: {result.reason if isinstance(result, Crash) else result}")
            return outcome
        receipt, cached = result
        status: Any = "reused" if cached else "built"
        return Outcome.converted(
            receipt, status, reason + ", derived earlier" * cached, split=parent.split
        )

    def _unify(self, context: Context, settings: Settings, outcomes: dict[str, Outcome]) -> None:
        """Stores runs whose guessed features are too narrow again, without the function."""
        forms = _forms(context, [o for o in outcomes.values() if o.builder == BUILDER])
        features: list[Any] = [
            writing.without_origin(features_json.from_json(stored)) for stored, _ in forms
        ]
        if len(forms) < 2:
            return
        try:
            wide = exactness.exact(inference.settle(functools.reduce(inference.widen, features)))
        except DataError:
            return  # The difference is real, and the review names the runs and fields.
        recipe = f"{self._recipe}-{digests.of_json(features_json.to_json(wide))}"
        file_format = settings.file_format
        narrow = [
            (
                stored,
                outcome,
                RunId(BUILDER, outcome.name, outcome.entry.digest, recipe, file_format),
            )
            for (stored, members), own in zip(forms, features, strict=True)
            if schema.differences(own, wide)
            for outcome in members
            if outcome.entry
        ]
        data_dir = context.dataset.data_dir
        jobs = (
            Derive(
                (Input(_picks(context, outcome), stored, Projection()),), None, wide, run, data_dir
            )
            for stored, outcome, run in narrow
        )
        for number, result in context.run("Widening", jobs, len(narrow)):
            _, old, run = narrow[number]
            outcomes[run.name] = new = self._outcome(run, result, "")
            if new.entry:
                new.status = old.status
                carried = old.status == "reused" and not old.receipt
                new.reason = "stored again, with wider features" if carried else old.reason


def _parents(view: View) -> dict[str, _Parent]:
    """Returns the view's runs, by the names that the derived ones get."""
    runs, holders, numbers = view._examples.locate()
    by_uuid: dict[str, _Parent] = {}
    for holder, where, _ in selections.divide(holders, np.arange(len(runs) + 1)):
        part, run = runs[holder]
        # In the run's own order, which no change elsewhere in the parent can alter.
        parent = by_uuid.setdefault(run.uuid, _Parent(run, []))
        parent.pieces.append((part, np.sort(numbers[where])))
    counts = collections.Counter(parent.run.name for parent in by_uuid.values())
    named: dict[str, _Parent] = {}
    for parent in by_uuid.values():
        name = parent.run.name
        name = f"{parent.pieces[0][0].snapshot.manifest.name}/{name}" if counts[name] > 1 else name
        if named.setdefault(name, parent) is not parent:
            raise UsageError(f"The view holds two versions of the run {name}. Leave one out.")
    return named


def _data_dir(view: View) -> str | None:
    snapshot = view._examples.parts[0].snapshot
    inside = "/" + snapshot.manifest.dataset.replace(":", "/")
    return snapshot.path.removesuffix(inside) if snapshot.path.endswith(inside) else None


def _reason(run: RunId, published: Mapping[str, RunEntry]) -> str:
    if run.name not in published:
        return "new"
    same = published[run.name].recipe.startswith(run.recipe)
    return "its examples changed" if same else "the function, its version or the features changed"


def _forms(context: Context, outcomes: Sequence[Outcome]) -> list[tuple[Any, list[Outcome]]]:
    """Returns each set of stored features, with the runs that have it, in a stable order."""
    groups = collections.defaultdict(list)
    for outcome in outcomes:
        if outcome.entry and outcome.entry.examples:
            groups[outcome.receipt.features if outcome.receipt else ""].append(outcome)
    forms = []
    for _, members in sorted(groups.items()):
        receipt, previous = members[0].receipt, context.previous
        folder = receipt.run.folder(context.dataset.data_dir) if receipt else None
        stored = (
            tfds_files.read_features(folder) if folder else previous and previous.manifest.features
        )
        forms.append((stored, members))
    return forms


def _picks(context: Context, outcome: Outcome) -> scattered_read.Picks:
    if not (receipt := outcome.receipt):
        assert context.previous
        return context.previous.picks(outcome.name)
    shards = list(zip(receipt.shard_paths(context.dataset.data_dir), receipt.shards, strict=True))
    starts = selections.starts([info.examples for info in receipt.shards])
    return scattered_read.pick(np.arange(receipt.examples), starts, shards.__getitem__)
