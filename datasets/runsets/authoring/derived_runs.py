"""The runs of a derived dataset: which stay, which are derived, and which are widened."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from runsets import digests, schema
from runsets.authoring import derive_inputs
from runsets.authoring.derive_inputs import Inputs
from runsets.authoring.derive_job import Derive, Derived, GivenRecords
from runsets.authoring.parent_runs import ParentRun
from runsets.edits.code.user_function import UserFunction
from runsets.errors import DataError, UsageError, abridged
from runsets.executors.jobs import Failure
from runsets.features import exactness, features_json, inference
from runsets.pipeline import run_records
from runsets.pipeline.checks import feature_groups
from runsets.pipeline.checks.feature_groups import FeatureGroup
from runsets.pipeline.outcomes import Binding, Draft, Outcome
from runsets.pipeline.results import RunChange
from runsets.pipeline.transaction import Context
from runsets.store import run_names
from runsets.store.manifest import Derivation, Parent, RunEntry, Settings
from runsets.store.receipts import Receipt, RunId
from runsets.views.projection import Projection

BUILDER = "derived_run"
_NO_INPUTS = Inputs({}, unseen=False, covered=None, call="")


@dataclasses.dataclass(frozen=True)
class DerivedRuns:
    """A function, and the runs that it is applied to.

    Attributes:
      recipe: A digest of the function and the declared features. A run that was stored again
        with wider features, or derived again from other inputs, has a recipe that begins with it.
      inputs: The packages and files that the function uses.
      changed: Those that have changed since the published runs were derived; None if those hold.
      mark: What follows the recipe for that reason.
    """

    parents: Mapping[str, ParentRun]
    function: UserFunction
    declared: schema.Features
    recipe: str
    inputs: Inputs
    changed: Sequence[str] | None = None
    mark: str = ""

    def draft(self, context: Context, settings: Settings, parents: tuple[Parent, ...]) -> Draft:
        """Derives the runs that are new or changed, and returns the dataset with them."""
        recorded = self._recorded_inputs(context)
        now = self.inputs.now(recorded)
        runs = self
        if now != recorded:
            changed = derive_inputs.changes(recorded, now)
            runs = dataclasses.replace(self, changed=changed, mark=derive_inputs.mark(now))
        draft, seen = runs._draft(context, settings)
        # A file stays on record though no run read it now: a cache may have held its content.
        kept = {name: value for name, value in now.items() if value != self.inputs.call}
        if now != recorded and any(record != self.inputs.known() for record in seen):
            kept = {}
        derivation = Derivation(parents, self.inputs.joined([kept, *seen]))
        settings = dataclasses.replace(settings, derivation=derivation)
        return dataclasses.replace(draft, settings=settings)

    def _recorded_inputs(self, context: Context) -> dict[str, str]:
        """Returns what the published runs of this function were derived from."""
        is_same_function = any(
            run.recipe.startswith(self.recipe) for run in context.published.values()
        )
        if not context.previous or not is_same_function:
            return self.inputs.known()
        derivation = (
            context.previous.manifest.settings.derivation or context.state.settings.derivation
        )
        if derivation:
            return derivation.inputs
        # An earlier release kept no record. Its runs stay, unless they may rest on more.
        may_read = (
            self.inputs.covered is not None and self.function.identity.surroundings.may_read_files
        )
        if may_read or self.inputs.unseen:
            return {derive_inputs.UNSEEN: ""}
        return self.inputs.known()

    def _draft(self, context: Context, settings: Settings) -> tuple[Draft, list[dict[str, str]]]:
        """Returns the draft, and a record of the inputs of each run that was not carried over."""
        outcomes = self._written_runs(context) | self._derived_runs(context, settings)
        seen = [outcome.receipt.parts for outcome in outcomes.values() if outcome.receipt]
        all_went_well = all(outcome.status != "failed" for outcome in outcomes.values())
        if all_went_well or settings.on_error == "skip":
            outcomes |= self._widened_runs(context, settings, outcomes.values())
        gone = context.published.keys() - outcomes.keys()
        # Published features bind only while some published run stays.
        some_stay = any(outcome.is_carried for outcome in outcomes.values())
        same_recipe = [
            name
            for name, run in context.published.items()
            if derive_inputs.unmarked(run.recipe) == self.recipe and self.changed is None
        ]
        draft = Draft(
            settings=settings,
            outcomes=list(outcomes.values()),
            binding=Binding.ALWAYS if some_stay else Binding.WHILE_A_RUN_HAS_THEM,
            may_stay=frozenset(same_recipe if some_stay else ()),
            removals=dict.fromkeys(gone, "no longer in the view"),
        )
        return draft, seen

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
                run = RunId(
                    BUILDER, name, parent.digest, self.recipe + self.mark, settings.file_format
                )
                pending.append(run)
        data_dir = context.dataset.data_dir
        jobs = (
            Derive(
                self.parents[run.name].records(),
                self.function,
                self.declared,
                run,
                data_dir,
                self.inputs,
            )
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
            if schema.differences(schema.without_origin(group.features), wide)
            for outcome in group.runs
        ]

        def job(group: FeatureGroup, outcome: Outcome) -> Derive:
            assert outcome.entry
            marked = recipe + derive_inputs.mark_in(outcome.entry.recipe)
            run = RunId(BUILDER, outcome.name, outcome.entry.digest, marked, settings.file_format)
            records = GivenRecords(run_records.picks(context, outcome), group.stored, Projection())
            return Derive((records,), None, wide, run, context.dataset.data_dir, _NO_INPUTS)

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
        if not old or not old.recipe.startswith(self.recipe) or self.changed is not None:
            return None
        return dataclasses.replace(old, source_split=self.parents[name].run.split)

    def _outcome(self, context: Context, result: Derived) -> Outcome:
        name = result.receipt.run.name
        if name not in context.published:
            change, reason = RunChange.NEW, "new"
        elif self._published(context, name):
            change, reason = RunChange.CHANGED, "its examples changed"
        elif self.changed:
            change, reason = RunChange.CHANGED, f"{abridged(self.changed, 3)} changed"
        elif self.changed is not None:
            change, reason = RunChange.CHANGED, "the function cannot be shown unchanged"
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


def _widest(groups: Sequence[FeatureGroup]) -> schema.Features | None:
    """Returns features that hold every group's values; None if there are none, or is no need."""
    if len(groups) < 2:
        return None
    features: list[Any] = [schema.without_origin(group.features) for group in groups]
    try:
        wide: schema.Features = inference.settle(functools.reduce(inference.widen, features))
        return exactness.exact(wide)
    except DataError:
        return None  # The difference is real, and `check` names the runs and fields.


def _failed(name: str, failure: Failure) -> Outcome:
    return Outcome.failed(name, BUILDER, None, f"failed: {failure.reason}", failure.raised)
