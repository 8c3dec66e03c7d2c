"""The job that derives one run."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from runsets import schema
from runsets.authoring import inheriting
from runsets.authoring.arguments import without_origin
from runsets.authoring.spool import Spool
from runsets.codecs import encoding
from runsets.codecs.decoding import Decoder
from runsets.codecs.records import Record, WholeRecord
from runsets.errors import DataError
from runsets.executors.jobs import Failure, Job
from runsets.features import exactness, features_json, inference
from runsets.pipeline.results import Status
from runsets.readers.blame import blamed, blaming_the_run
from runsets.shards.scattered_read import Picks
from runsets.shards.shard_reader import ShardReader
from runsets.store import cache, integrity
from runsets.store.receipts import Receipt, RunId
from runsets.views.projection import Projection, Projector

_BATCH_RECORDS = 256


@dataclasses.dataclass(frozen=True)
class Input:
    """Records of one run, and what a function is given of them."""

    picks: Picks
    features: Mapping[str, Any]  # as `features_json.to_json` gives them
    projection: Projection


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
    """

    inputs: tuple[Input, ...]
    function: Callable[[Any], Any] | None
    declared: schema.Features
    run: RunId
    data_dir: str

    def __call__(self) -> Derived | Failure:
        try:
            receipt = integrity.cached(self.run, self.data_dir)
            if receipt:
                return Derived(receipt, "reused")
            # The results wait on disk, because only the last of them settles the features.
            with Spool() as results:
                counts = collections.Counter[str]()
                features = self._apply(results, counts)
                examples = _keyed(results, counts, schema.fields(features))
                form, records = cache.serialize(self.run, examples, features)
                return Derived(cache.write(self.data_dir, self.run, form, blamed(records)), "built")
        except DataError as error:
            return Failure(str(error))

    def counter(self, result: Derived) -> str:
        return result.status

    def _apply(self, results: Spool, counts: collections.Counter[str]) -> schema.Features:
        """Fills `results` and `counts`, the number of results by key. Returns their features."""
        features: Any = None
        origins = Decoder({"origin": schema.ORIGIN})
        for source in self.inputs:
            projector = Projector(features_json.from_json(source.features), source.projection)
            for record in _records(source.picks, whole=projector.whole):
                values = origins.values(record)
                origin = {path.removeprefix("origin/"): text for path, text in values.items()}
                with encoding.naming_the_example(origin["key"]):
                    for example, guess in self._results(projector, record, origin):
                        features = guess if features is None else _widened(features, guess)
                        results.append((origin, example))
                        counts[origin["key"]] += 1
        # Declared features are taken as they are, and guessed ones put in their best form.
        return {**exactness.exact(_settled(features or {}, self.declared)), "origin": schema.ORIGIN}

    def _results(
        self, projector: Projector, record: Record, origin: dict[str, str]
    ) -> Iterator[tuple[Any, Any]]:
        parent = inheriting.Parent(projector, record)
        with blaming_the_run():
            result = self.function(parent.example) if self.function else parent.example
            if result is None:
                return
            if isinstance(result, Mapping | str) or not isinstance(result, Iterable):
                result = [result]
            for example in result:
                if not isinstance(example, Mapping):
                    raise DataError(f"the function gave {example!r:.60}, expected a dict")
                given = example.get("origin", {})
                if not isinstance(given, Mapping) or not given.items() <= origin.items():
                    raise DataError("origin: runsets keeps this field itself, so use another name")
                yield parent.adopt(without_origin(example), self.declared or None)


def _records(picks: Picks, *, whole: bool) -> Iterator[Record]:
    if whole:
        yield from map(WholeRecord, picks.records())
        return
    places = zip(picks.shard_of.tolist(), picks.numbers.tolist(), strict=True)
    for shard, group in itertools.groupby(places, key=lambda place: place[0]):
        reader, numbers = ShardReader(picks.shards[shard]), [number for _, number in group]
        for start in range(0, len(numbers), _BATCH_RECORDS):
            yield from reader.lazy_records(numbers[start : start + _BATCH_RECORDS])


def _widened(features: schema.Feature, guess: schema.Feature) -> schema.Feature:
    try:
        return inference.widen(features, guess)
    except DataError as error:
        raise DataError(f"{error}. Give it one type, or declare it in `features`") from error


def _settled(features: Any, declared: Any) -> Any:
    if isinstance(declared, Mapping):
        return {key: _settled(child, declared.get(key)) for key, child in features.items()}
    return inference.settle(features) if declared is None else declared


def _keyed(
    results: Spool, counts: Mapping[str, int], fields: Mapping[str, schema.Field]
) -> Iterator[cache.Keyed]:
    given = collections.Counter[str]()
    for origin, example in results:
        key = origin["key"]
        if counts[key] > 1:
            given[key] += 1
            key = f"{key}#{given[key] - 1}"
        yield key, {**inheriting.resolved(example, fields), "origin": {**origin, "key": key}}
