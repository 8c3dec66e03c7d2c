"""Putting examples from Python into the cache as runs, and into the draft of a snapshot."""

import contextlib
import dataclasses
import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from runsets import digests, schema
from runsets.authoring import written_steps
from runsets.authoring.written_features import Chosen, Given
from runsets.codecs import image_checks, notes
from runsets.codecs.encoding import Encoder, naming_the_example
from runsets.edits.mapping.spool import Spool
from runsets.errors import DataError, UsageError
from runsets.features import rewriting
from runsets.pipeline import carrying
from runsets.pipeline.outcomes import Binding, Draft, Outcome
from runsets.pipeline.results import RunChange
from runsets.pipeline.transaction import Context
from runsets.store import cache, integrity, run_names
from runsets.store.manifest import Settings
from runsets.store.receipts import Receipt, RunId

BUILDER = "written_run"

# Each snapshot links every run, so from about here on that costs more than writing one.
_MANY_SNAPSHOTS = 32


class Part(NamedTuple):
    """One run among the examples: its name, if it was given one, and how many it has."""

    name: str | None
    examples: int
    split: str | None


@contextlib.contextmanager
def naming_the_run(name: str | None) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        if name is None:
            raise
        raise DataError(f"Run {name}, {error}") from error


@dataclasses.dataclass(frozen=True)
class Write:
    """Runs whose examples lie end to end in `given`."""

    given: Given
    parts: Sequence[Part]
    replace: bool

    def draft(self, context: Context, settings: Settings) -> Draft:
        """Puts the runs into the cache, and returns the dataset with them."""
        names = {part.name for part in self.parts}
        others = [each for each in carrying.all_runs(context, settings) if each.name not in names]
        # The published features bind unless these runs are all that will be left.
        bound = any(outcome.entry and outcome.entry.examples for outcome in others)
        chosen = self._features(context, bound=bound)
        owner = context.dataset.name if bound else None
        examples = iter(self.given.examples)
        outcomes = {outcome.name: outcome for outcome in others}
        for part in self.parts:
            own = itertools.islice(examples, part.examples)
            with naming_the_run(part.name):
                receipt = self._cached(context, settings, part.name, own, chosen, owner)
            outcomes.pop(receipt.run.name, None)
            outcomes[receipt.run.name] = self._outcome(context, receipt, part.split)
        binding = Binding.ALWAYS if bound else Binding.WHILE_A_RUN_HAS_THEM
        advice = _advice(context, settings)
        return Draft(settings, list(outcomes.values()), binding, warnings=advice)

    def _cached(
        self,
        context: Context,
        settings: Settings,
        name: str | None,
        examples: Iterable[tuple[str, Any]],
        chosen: Chosen,
        owner: str | None,
    ) -> Receipt:
        data_dir = context.dataset.data_dir
        features, advice = chosen
        with Spool() as records, image_checks.collecting_warnings() as warnings:
            digest = self._encode(examples, features, records, owner)
            name = name or f"written-{digest[:12]}"
            run = RunId(BUILDER, name, digest, recipe="", file_format=settings.file_format)
            self._check_name(context, settings, run)
            receipt = integrity.cached(run, data_dir)
            if receipt:
                return receipt
            form, serialized = cache.serialize(run, records, features, checked=True)
            return cache.write(data_dir, run, form, serialized, warnings=[*advice, *warnings])

    def _outcome(self, context: Context, receipt: Receipt, split: str | None) -> Outcome:
        outcome = functools.partial(Outcome.cached, receipt, source_split=split)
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
            published = schema.without_origin(previous.features)
            if self.given.declared and published == chosen.features:
                return Chosen(published, chosen.warnings)
        return chosen

    def _encode(
        self,
        examples: Iterable[tuple[str, Any]],
        features: schema.Features,
        records: Spool,
        owner: str | None,
    ) -> str:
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
        for key, example in examples:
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


def _advice(context: Context, settings: Settings) -> list[str]:
    """Speaks up once in so many snapshots, since a loop would otherwise repeat it each time."""
    snapshots = len(context.dataset.claimed_versions()) + 1
    if settings.keep or snapshots % _MANY_SNAPSHOTS:
        return []
    return [
        f"{context.dataset.name} now has {snapshots} snapshots, and each lists every run, so each "
        "call of `write` costs more than the last. `runsets.write_runs` adds many runs in one "
        "snapshot, and `keep=N` removes older ones."
    ]
