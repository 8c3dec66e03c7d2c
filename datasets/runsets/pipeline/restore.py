"""Putting published runs back into the cache, from a snapshot and without their sources."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from runsets.errors import DataError
from runsets.executors.executor import Crash
from runsets.features import features_json
from runsets.fs import files
from runsets.pipeline.draft import Context, Outcome
from runsets.store import integrity
from runsets.store.manifest import RunEntry
from runsets.store.receipts import Receipt, RunId
from runsets.store.snapshot import Snapshot

if TYPE_CHECKING:
    from runsets.shards.scattered_read import Picks


def into_cache(
    context: Context, outcomes: Sequence[Outcome], file_format: str, *, check: bool = False
) -> None:
    """Gives each of these published runs a receipt in `file_format`, restoring it if need be.

    With `check`, a cached run is compared with its receipt before it is trusted.
    """
    data_dir, previous = context.dataset.data_dir, context.previous
    missing: list[tuple[Outcome, RunEntry]] = []
    find = integrity.cached if check else integrity.receipt_of
    runs = (outcome.entry.identity(file_format) for outcome in outcomes if outcome.entry)
    found = files.each(data_dir, lambda run: find(run, data_dir), runs)
    for outcome, receipt in zip(outcomes, found, strict=True):
        assert outcome.entry and previous
        if receipt:
            _attach(outcome, outcome.entry, dataclasses.replace(receipt, parts={}))
        else:
            missing.append((outcome, outcome.entry))
    jobs = (Restore.of(previous, e, file_format, data_dir) for _, e in missing if previous)
    for number, result in context.run("Restoring", jobs, len(missing)):
        outcome, entry = missing[number]
        if isinstance(result, Crash):
            raise DataError(f"Run {entry.name} could not be restored: {result.reason}.")
        _attach(outcome, entry, result)


@dataclasses.dataclass(frozen=True)
class Restore:
    """Copies one run's records from a snapshot into the cache."""

    data_dir: str
    run: RunId
    entry: RunEntry
    features: dict[str, Any]
    picks: "Picks"

    @classmethod
    def of(cls, snapshot: Snapshot, entry: RunEntry, file_format: str, data_dir: str) -> "Restore":
        run, features = entry.identity(file_format), snapshot.manifest.features
        return cls(data_dir, run, entry, features, snapshot.picks(entry.name))

    def __call__(self) -> Receipt:
        from runsets.store import cache, forms

        form = forms.of(features_json.from_json(self.features), raw=True)
        records = self.picks.records() if self.run.uuid == self.entry.uuid else self._relabelled()
        return cache.write(self.data_dir, self.run, form, records, warnings=self.entry.warnings)

    def _relabelled(self) -> Iterator[bytes]:
        """Another file format is another UUID, and each record names its run's."""
        from runsets.codecs import tf_example
        from runsets.store import cache

        name, uuid = self.run.name, self.run.uuid
        for record in self.picks.records():
            key = bytes(
                tf_example.values(record, tf_example.scan(record)["origin/key"])[0]
            ).decode()
            body = record.removesuffix(cache.origin(name, self.entry.uuid, key))
            # A derived example has its parent's origin, which stays.
            yield record if len(body) == len(record) else body + cache.origin(name, uuid, key)


def _attach(outcome: Outcome, entry: RunEntry, receipt: Receipt) -> None:
    outcome.receipt = receipt
    outcome.entry = dataclasses.replace(entry, uuid=receipt.run.uuid, shards=len(receipt.shards))
