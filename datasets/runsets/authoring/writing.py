"""Changing a dataset from Python: adding a run of examples, a description or metadata."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from runsets import digests, schema
from runsets.authoring import written_steps
from runsets.authoring.arguments import (
    ORIGIN_IS_TAKEN,
    Changes,
    declared_features,
    target,
    without_origin,
)
from runsets.authoring.written_features import Chosen, Given
from runsets.codecs import image_checks, notes
from runsets.codecs.encoding import Encoder, naming_the_example
from runsets.edits.mapping.spool import Spool
from runsets.errors import DataError, UsageError
from runsets.executors.local import LocalExecutor
from runsets.executors.workers import Workers
from runsets.features import rewriting
from runsets.fs import files
from runsets.pipeline import carrying, transaction
from runsets.pipeline.check import check
from runsets.pipeline.outcomes import Binding, Draft, Outcome
from runsets.pipeline.publish import publish
from runsets.pipeline.request import Request
from runsets.pipeline.results import BuildResult, RunChange
from runsets.pipeline.transaction import Context
from runsets.store import cache, integrity, run_names
from runsets.store.layout import check_split_name
from runsets.store.manifest import Settings
from runsets.store.receipts import Receipt, RunId
from runsets.views.view import View

BUILDER = "written_run"


def write(
    name: str,
    examples: Iterable[Mapping[str, Any] | tuple[str | int, Mapping[str, Any]]],
    *,
    run: str | None = None,
    split: str | None = "train",
    features: object = None,
    replace: bool = False,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    data_dir: files.PathLike | None = None,
    layout: str | None = None,
    file_format: str | None = None,
    yes: bool = False,
) -> BuildResult:
    """Adds a run of examples to a dataset, new or existing, and publishes a snapshot.

    The run has no source, so the snapshots own it. docs/writing.md has the details.

    Example:
      runsets.write("squares", ({"x": x, "y": x * x} for x in range(100)), run="first")

    Args:
      name: The dataset's.
      examples: Nested dicts, or (key, dict) pairs. They need not fit in memory.
      run: The run's name; by default one made from its content.
      split: The run's. None leaves the choice to the dataset's ratios.
      features: By default the dataset's, or for a new one inferred from the examples. For RLDS
        episodes they may list only some fields.
      replace: Whether other content may take the place of a written run of this name.
      description: The dataset's, as for `annotate`.
      metadata: The dataset's, as for `annotate`.
      data_dir: Where datasets live, as for `build`.
      layout: As for `build`.
      file_format: As for `build`.
      yes: Confirms moving a published run to another split.
    """
    dataset = target(name, data_dir)
    changes = Changes(Request.of(layout=layout, file_format=file_format), description, metadata)
    if run is not None and not _is_run_name(run):
        raise UsageError(f"run: found {run!r}, expected a name on one line.")
    split = None if split is None else check_split_name(split)
    declared = {} if features is None else declared_features(features)
    of_view = examples.features if isinstance(examples, View) else {}
    with Spool() as spool:
        for keyed in _keyed(examples):
            spool.append(keyed)
        if not len(spool):
            raise UsageError("There are no examples to write.")
        written = _Write(
            Given(spool, declared, of_view if isinstance(of_view, Mapping) else {}),
            run,
            split,
            replace,
        )
        with transaction.begin(dataset, Workers(LocalExecutor(0)), yes=yes) as attempts:
            while True:
                with attempts.next() as context:
                    settings = changes.applied(carrying.settings(context))
                    return publish(context, check(context, written.draft(context, settings)))


def annotate(
    name: str,
    *,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    data_dir: files.PathLike | None = None,
) -> BuildResult:
    """Replaces a dataset's description or JSON metadata, in a new snapshot of the same runs.

    Later snapshots inherit both. TFDS shows them as `info.description` and `info.metadata`.

    Example:
      runsets.annotate("scenes", description="Falling toys.", metadata={"fps": 12})

    Args:
      name: The dataset's.
      description: Text. None keeps the present one.
      metadata: A dict of JSON values. None keeps the present one.
      data_dir: Where datasets live, as for `build`.
    """
    dataset = target(name, data_dir)
    changes = Changes(Request.of(), description, metadata)
    dataset.snapshot()  # Raises unless there is one.
    with transaction.begin(dataset, Workers(LocalExecutor())) as attempts:
        while True:
            with attempts.next() as context:
                settings = changes.applied(carrying.settings(context))
                draft = Draft(settings, carrying.all_runs(context, settings))
                return publish(context, check(context, draft))


@dataclasses.dataclass(frozen=True)
class _Write:
    given: Given
    run: str | None
    split: str | None
    replace: bool

    def draft(self, context: Context, settings: Settings) -> Draft:
        """Puts the run into the cache, and returns the dataset with it."""
        others = [each for each in carrying.all_runs(context, settings) if each.name != self.run]
        # The published features bind unless this run is all that will be left.
        bound = any(outcome.entry and outcome.entry.examples for outcome in others)
        outcome = self._outcome(context, self._cached(context, settings, bound=bound))
        outcomes = [*(each for each in others if each.name != outcome.name), outcome]
        return Draft(settings, outcomes, Binding.ALWAYS if bound else Binding.WHILE_A_RUN_HAS_THEM)

    def _cached(self, context: Context, settings: Settings, *, bound: bool) -> Receipt:
        data_dir = context.dataset.data_dir
        features, advice = self._features(context, bound=bound)
        with Spool() as records, image_checks.collecting_warnings() as warnings:
            digest = self._encode(features, records, context.dataset.name if bound else None)
            name = self.run or f"written-{digest[:12]}"
            run = RunId(BUILDER, name, digest, recipe="", file_format=settings.file_format)
            self._check_name(context, settings, run)
            receipt = integrity.cached(run, data_dir)
            if receipt:
                return receipt
            form, serialized = cache.serialize(run, records, features, checked=True)
            return cache.write(data_dir, run, form, serialized, warnings=[*advice, *warnings])

    def _outcome(self, context: Context, receipt: Receipt) -> Outcome:
        outcome = functools.partial(Outcome.cached, receipt, source_split=self.split)
        old = context.published.get(receipt.run.name)
        if old is None:
            return outcome("built", RunChange.NEW, "new")
        if old.digest != receipt.run.digest:
            return outcome("built", RunChange.CHANGED, "replaced")
        return outcome("reused", RunChange.UNCHANGED, "unchanged")

    def _features(self, context: Context, *, bound: bool) -> Chosen:
        previous = context.previous
        if bound and previous:
            return self.given.published(previous)
        chosen = self.given.own(previous)
        if previous and not self.replace:
            # Features that differ only in their notes must not make the same run another.
            published = without_origin(previous.features)
            if self.given.declared and published == chosen.features:
                return Chosen(published, chosen.warnings)
        return chosen

    def _encode(self, features: schema.Features, records: Spool, owner: str | None) -> str:
        """Fills `records`, and returns their digest."""
        encode, digest = Encoder(rewriting.with_stored_dtypes(features)), digests.hasher()
        digest.update(repr(schema.fields(features)).encode())
        binary = [
            path
            for path, field in schema.fields(features).items()
            if isinstance(field.leaf, schema.Text) and notes.is_binary(field.leaf)
        ]
        digest.update("".join(binary).encode())
        steps = written_steps.paths_in(features)
        for key, example in self.given.examples:
            try:
                with naming_the_example(key):
                    record = encode(written_steps.with_repeats(example, steps))
            except DataError as error:
                why = f"the features that {owner} already has" if owner else "the features"
                raise DataError(
                    f"{error}. Nothing was written: each example must fit {why}. An axis that "
                    "varies must be declared as None when the dataset is first written."
                ) from error
            digest.update(json.dumps([key, digests.of_bytes(record)]).encode())
            records.append((key, record))
        return digest.hexdigest()

    def _check_name(self, context: Context, settings: Settings, run: RunId) -> None:
        old, dataset = context.published.get(run.name), context.dataset.name
        if run_names.matcher(settings.exclude)(run.name):
            raise UsageError(f"{dataset} excludes the run {run.name}. Choose another name.")
        if old and old.builder != BUILDER:
            raise UsageError(
                f"{dataset} has a run {run.name} that was not written from Python. "
                "Choose another name."
            )
        if old and old.digest != run.digest and not self.replace:
            raise UsageError(
                f"{dataset} already has a run {run.name}, with other content. "
                "Choose another name, or pass replace=True."
            )


def _is_run_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip("/")) and name.isprintable()


def _keyed(examples: Iterable[Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if isinstance(examples, Mapping | str) or not isinstance(examples, Iterable):
        raise UsageError(f"Found {examples!r:.60}, expected a list of examples, each a dict.")
    for number, item in enumerate(examples):
        key, example = item if isinstance(item, tuple) and len(item) == 2 else (number, item)
        if not isinstance(example, Mapping):
            raise DataError(f"example {number}: found {item!r:.60}, expected a dict.")
        origin = example.get("origin", schema.ORIGIN)
        if not isinstance(origin, Mapping) or origin.keys() != schema.ORIGIN.keys():
            raise DataError(ORIGIN_IS_TAKEN)
        yield str(key), without_origin(example)
