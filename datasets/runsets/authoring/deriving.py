"""Deriving a dataset from a view with a user's function, one run at a time."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from runsets import digests, schema
from runsets.authoring import parent_runs
from runsets.authoring.arguments import Changes, declared_features, target, without_origin
from runsets.authoring.derive_job import Derive, Derived, Input
from runsets.authoring.parent_runs import ParentRun
from runsets.edits.code.user_function import UserFunction
from runsets.edits.mapping import nested_datasets
from runsets.errors import DataError, UsageError
from runsets.executors.jobs import Failure
from runsets.executors.workers import Workers, executor_for
from runsets.features import exactness, features_json, inference
from runsets.fs import files
from runsets.pipeline import transaction
from runsets.pipeline.check import check
from runsets.pipeline.checks import feature_groups
from runsets.pipeline.checks.feature_groups import FeatureGroup
from runsets.pipeline.outcomes import Binding, Draft, Outcome
from runsets.pipeline.publish import publish
from runsets.pipeline.request import Request
from runsets.pipeline.results import BuildResult, RunChange
from runsets.pipeline.transaction import Context
from runsets.shards import scattered_read
from runsets.store import run_names
from runsets.store.manifest import RunEntry, Settings
from runsets.store.receipts import Receipt, RunId
from runsets.views import selections
from runsets.views.projection import Projection
from runsets.views.view import View

BUILDER = "derived_run"
# Raise these when the same function would give other records. The second is for nested datasets.
_VERSION = 1
_VERSION_WITH_STEPS = 2


def derive(
    view: View,
    function: Callable[[Any], Any],
    *,
    name: str,
    version: str | int | None = None,
    features: object = None,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    data_dir: files.PathLike | None = None,
    on_error: str | None = None,
    layout: str | None = None,
    file_format: str | None = None,
    workers: int | None = None,
    runner: object = None,
    beam_options: object = None,
    yes: bool = False,
    progress: bool = True,
) -> BuildResult:
    """Applies a function to each example of a view, and publishes the results as a dataset.

    Results keep their origin and split. Only runs whose examples or function have changed are
    processed. docs/writing.md has the details.

    Example:
      view = runsets.open("scenes").select("video")
      runsets.derive(view, lambda example: {"first": example["video"][0]}, name="stills")

    Args:
      view: The examples, as `runsets.open` gives them.
      function: Takes an example. Returns a dict, None to drop it, or any number of dicts.
      name: The new dataset's.
      version: Change it to redo all runs when something that the function reads has changed.
      features: For some or all fields of the results. The others are inherited or inferred.
      description: As for `annotate`.
      metadata: As for `annotate`.
      data_dir: By default the one that holds the view's dataset.
      on_error: As for `build`.
      layout: As for `build`; at first the parent's.
      file_format: As for `build`; at first the parent's.
      workers: As for `build`.
      runner: As for `build`.
      beam_options: As for `build`.
      yes: As for `build`.
      progress: As for `build`.

    Raises:
      BuildError: The function failed. The message names each such run and its example.
    """
    if not isinstance(view, View):
        raise UsageError(f"Found {view!r:.60}, expected a view, as `runsets.open` gives.")
    dataset = target(name, data_dir or _data_dir(view))
    request = Request.of(on_error=on_error, layout=layout, file_format=file_format)
    changes = Changes(request, description, metadata)
    declared = exactness.exact(declared_features(features or {}))
    user_function = UserFunction(function, version)
    here = workers == 0 and not runner and not beam_options
    if not here:
        _ = user_function.pickled  # Refuses now what cannot be sent.
    has_steps = any(nested_datasets.find(view.features)) or any(nested_datasets.find(declared))
    own_version = _VERSION_WITH_STEPS if has_steps else _VERSION
    recipe = digests.of_json([own_version, user_function.digest, features_json.to_json(declared)])
    derivation = _Derivation(parent_runs.runs_of(view), user_function, declared, recipe)
    pool = Workers(executor_for(workers, runner, beam_options), progress)
    running = user_function.running_here() if here else contextlib.nullcontext()
    with running, transaction.begin(dataset, pool, yes=yes) as attempts:
        while True:
            with attempts.next() as context:
                settings = changes.applied(_inherited_settings(context, view))
                return publish(context, check(context, derivation.draft(context, settings)))


@dataclasses.dataclass(frozen=True)
class _Derivation:
    """A function, and the runs that it is applied to.

    Attributes:
      recipe: A digest of the function and the declared features. A run that was stored again
        with wider features has a recipe that begins with it.
    """

    parents: Mapping[str, ParentRun]
    function: UserFunction
    declared: schema.Features
    recipe: str

    def draft(self, context: Context, settings: Settings) -> Draft:
        """Derives the runs that are new or changed, and returns the dataset with them."""
        outcomes = self._written_runs(context) | self._derived_runs(context, settings)
        all_went_well = all(outcome.status != "failed" for outcome in outcomes.values())
        if all_went_well or settings.on_error == "skip":
            outcomes |= self._widened_runs(context, settings, outcomes.values())
        gone = context.published.keys() - outcomes.keys()
        # Published features bind only while some published run stays.
        some_stay = any(outcome.is_carried for outcome in outcomes.values())
        same_recipe = [name for name, run in context.published.items() if run.recipe == self.recipe]
        return Draft(
            settings=settings,
            outcomes=list(outcomes.values()),
            binding=Binding.ALWAYS if some_stay else Binding.WHILE_A_RUN_HAS_THEM,
            may_stay=frozenset(same_recipe if some_stay else ()),
            removals=dict.fromkeys(gone, "no longer in the view"),
        )

    def _written_runs(self, context: Context) -> dict[str, Outcome]:
        written = {name: run for name, run in context.published.items() if run.builder != BUILDER}
        taken = written.keys() & self.parents.keys()
        if taken:
            raise UsageError(f"{context.dataset.name} already has a written run {min(taken)}.")
        return {name: Outcome.carried(run) for name, run in written.items()}

    def _derived_runs(self, context: Context, settings: Settings) -> dict[str, Outcome]:
        is_excluded = run_names.matcher(settings.exclude)
        outcomes = {}
        pending = []
        for name, parent in self.parents.items():
            if is_excluded(name):
                continue
            old = self._published(context, name)
            if old and old.digest == parent.digest:
                outcomes[name] = Outcome.carried(old)
            else:
                run = RunId(BUILDER, name, parent.digest, self.recipe, settings.file_format)
                pending.append(run)
        data_dir = context.dataset.data_dir
        jobs = (
            Derive(self.parents[run.name].inputs(), self.function, self.declared, run, data_dir)
            for run in pending
        )
        for number, result in context.workers.run("Deriving", jobs, len(pending)):
            name = pending[number].name
            if isinstance(result, Failure):
                kept = self._published(context, name) if settings.on_error == "skip" else None
                outcomes[name] = dataclasses.replace(_failed(name, result), entry=kept)
            else:
                outcomes[name] = self._outcome(context, result)
        return outcomes

    def _widened_runs(
        self, context: Context, settings: Settings, outcomes: Iterable[Outcome]
    ) -> dict[str, Outcome]:
        """Stores runs whose inferred features are too narrow again, without the function."""
        derived = [outcome for outcome in outcomes if outcome.builder == BUILDER]
        groups = sorted(feature_groups.group(context, derived), key=lambda g: g.digest or "")
        wide = _widest(groups)
        if wide is None:
            return {}
        recipe = f"{self.recipe}-{digests.of_json(features_json.to_json(wide))}"
        narrow = [
            (group, outcome)
            for group in groups
            if schema.differences(without_origin(group.features), wide)
            for outcome in group.runs
        ]

        def job(group: FeatureGroup, outcome: Outcome) -> Derive:
            assert outcome.entry
            run = RunId(BUILDER, outcome.name, outcome.entry.digest, recipe, settings.file_format)
            records = Input(_picks(context, outcome), group.stored, Projection())
            return Derive((records,), None, wide, run, context.dataset.data_dir)

        widened = {}
        jobs = itertools.starmap(job, narrow)
        for number, result in context.workers.run("Widening", jobs, len(narrow)):
            _, old = narrow[number]
            if isinstance(result, Failure):
                widened[old.name] = _failed(old.name, result)
            else:
                widened[old.name] = self._widened_outcome(old, result.receipt)
        return widened

    def _published(self, context: Context, name: str) -> RunEntry | None:
        """Returns a published run if this function made it, in the split of its parent now."""
        old = context.published.get(name)
        if not old or not old.recipe.startswith(self.recipe):
            return None
        return dataclasses.replace(old, source_split=self.parents[name].run.split)

    def _outcome(self, context: Context, result: Derived) -> Outcome:
        name = result.receipt.run.name
        if name not in context.published:
            change, reason = RunChange.NEW, "new"
        elif self._published(context, name):
            change, reason = RunChange.CHANGED, "its examples changed"
        else:
            change, reason = RunChange.CHANGED, "the function, its version or the features changed"
        if result.status == "reused":
            reason += ", derived earlier"
        split = self.parents[name].run.split
        return Outcome.cached(result.receipt, result.status, change, reason, source_split=split)

    def _widened_outcome(self, old: Outcome, receipt: Receipt) -> Outcome:
        change, reason = old.change, old.reason
        if change is RunChange.UNCHANGED:
            change, reason = RunChange.CHANGED, "stored again, with wider features"
        split = self.parents[old.name].run.split
        return Outcome.cached(receipt, old.status, change, reason, source_split=split)


def _inherited_settings(context: Context, view: View) -> Settings:
    """Returns the dataset's settings or, for a new one, its parent's layout and file format."""
    old, parts = context.state.settings, view._examples.parts
    name = context.dataset.name
    if any(files.parent(part.snapshot.path) == context.dataset.folder for part in parts):
        raise UsageError(f"{name} is the parent. Give the result another name.")
    derived = any(run.builder == BUILDER for run in context.published.values())
    if old.sources or (context.previous and not derived):
        raise UsageError(f"{name} is not a derived dataset. Give the result another name.")
    for part in parts:
        context.workers.executor.check_visible("parent dataset", part.snapshot.path)
    if context.previous:
        return old
    parent = parts[0].snapshot.manifest.settings
    return dataclasses.replace(old, file_format=parent.file_format, layout=parent.layout)


def _widest(groups: Sequence[FeatureGroup]) -> schema.Features | None:
    """Returns features that hold every group's values; None if there are none, or is no need."""
    if len(groups) < 2:
        return None
    features: list[Any] = [without_origin(group.features) for group in groups]
    try:
        wide: schema.Features = inference.settle(functools.reduce(inference.widen, features))
        return exactness.exact(wide)
    except DataError:
        return None  # The difference is real, and `check` names the runs and fields.


def _failed(name: str, failure: Failure) -> Outcome:
    return Outcome.failed(name, BUILDER, None, f"failed: {failure.reason}", failure.raised)


def _data_dir(view: View) -> str | None:
    snapshot = view._examples.parts[0].snapshot
    inside = "/" + snapshot.manifest.dataset.replace(":", "/")
    return snapshot.path.removesuffix(inside) if snapshot.path.endswith(inside) else None


def _picks(context: Context, outcome: Outcome) -> scattered_read.Picks:
    receipt = outcome.receipt
    if not receipt:
        assert context.previous
        return context.previous.picks(outcome.name)
    shards = list(zip(receipt.shard_paths(context.dataset.data_dir), receipt.shards, strict=True))
    starts = selections.starts([info.examples for info in receipt.shards])
    return scattered_read.pick(np.arange(receipt.examples), starts, shards.__getitem__)
