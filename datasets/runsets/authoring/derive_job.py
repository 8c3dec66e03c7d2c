"""The job that derives one run."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from runsets import schema
from runsets.authoring import derive_inputs
from runsets.authoring.derive_inputs import Inputs
from runsets.codecs import encoding
from runsets.codecs.decoding import Decoder
from runsets.codecs.records import Record, WholeRecord
from runsets.edits.mapping.inheriting import Parent
from runsets.edits.mapping.results import Results, call
from runsets.errors import DataError
from runsets.executors.jobs import Failure, Job
from runsets.features import features_json
from runsets.pipeline.results import Status
from runsets.readers.blame import blamed, blaming_the_run
from runsets.shards.scattered_read import Picks
from runsets.shards.shard_reader import ShardReader
from runsets.store import cache, integrity
from runsets.store.receipts import Receipt, RunId
from runsets.views.projection import Projection, Projector
from runsets.views.selections import Positions

_BATCH_RECORDS = 256


@dataclasses.dataclass(frozen=True)
class GivenRecords:
    """Records of one run, and what a function is given of them."""

    picks: Picks
    features: Mapping[str, Any]  # as `features_json.to_json` gives them
    projection: Projection
    steps: Positions | None = None  # of each record's window


@dataclasses.dataclass(frozen=True)
class Derived:
    """A derived run in the cache, and whether this job put it there or found it."""

    receipt: Receipt
    status: Status


@dataclasses.dataclass(frozen=True)
class Derive(Job[Derived]):
    """Applies a function to one run's examples, unless the result is cached.

    Attributes:
      function: None copies the examples, to store them under other features.
      declared: Features for some or all of the result's fields.
      inputs: The packages and files that it uses. A cached result must rest on the same.
    """

    given: tuple[GivenRecords, ...]
    function: Callable[[Any], Any] | None
    declared: schema.Features
    run: RunId
    data_dir: str
    inputs: Inputs

    def __call__(self) -> Derived | Failure:
        try:
            run, receipt = self._look_up()
            if receipt:
                return Derived(receipt, "reused")
            remedy = "Give it one type, or declare it in `features`"
            with Results(self.declared, remedy) as found:
                self._apply(found)
                features = {**found.features(), "origin": schema.ORIGIN}
                examples = (
                    (key, {**example, "origin": {**origin, "key": key}})
                    for key, example, origin in found.examples(features)
                )
                form, records = cache.serialize(run, examples, features)
                receipt = cache.write(
                    self.data_dir,
                    run,
                    form,
                    blamed(records),
                    parts=self.inputs.seen(),
                    warnings=found.warnings,
                )
                return Derived(receipt, "built")
        except DataError as error:
            return Failure.of(error)

    def counter(self, result: Derived) -> str:
        return result.status

    def _look_up(self) -> tuple[RunId, Receipt | None]:
        """Returns the first identity that is free in the cache, or has a result that holds."""
        run = self.run
        while True:
            receipt = integrity.cached(run, self.data_dir)
            if not receipt:
                return run, None
            now = self.inputs.now(receipt.parts)
            if now == receipt.parts:
                return run, receipt
            run = dataclasses.replace(run, recipe=run.recipe + derive_inputs.mark(now))

    def _apply(self, found: Results) -> None:
        origins = Decoder({"origin": schema.ORIGIN})
        for source in self.given:
            projector = Projector(features_json.from_json(source.features), source.projection)
            steps = itertools.repeat(0) if source.steps is None else source.steps.tolist()
            records = _records(source.picks, whole=projector.whole)
            for record, step in zip(records, steps, strict=False):
                values = origins.values(record)
                origin = {path.removeprefix("origin/"): text for path, text in values.items()}
                with encoding.naming_the_example(origin["key"]):
                    self._add(found, Parent.of_record(projector, record, step), origin)

    def _add(self, found: Results, parent: Parent, origin: dict[str, str]) -> None:
        with blaming_the_run():
            for example in call(self.function or _unchanged, parent.example, self.inputs.watch()):
                returned = example.get("origin", {})
                if not isinstance(returned, Mapping) or not returned.items() <= origin.items():
                    raise DataError("origin: runsets keeps this field itself, so use another name")
                found.add(origin["key"], schema.without_origin(example), parent, origin)


def _unchanged(example: object) -> object:
    return example


def _records(picks: Picks, *, whole: bool) -> Iterator[Record]:
    if whole:
        yield from map(WholeRecord, picks.records())
        return
    places = zip(picks.shard_of.tolist(), picks.numbers.tolist(), strict=True)
    for shard, group in itertools.groupby(places, key=lambda place: place[0]):
        reader, numbers = ShardReader(picks.shards[shard]), [number for _, number in group]
        for start in range(0, len(numbers), _BATCH_RECORDS):
            yield from reader.lazy_records(numbers[start : start + _BATCH_RECORDS])
