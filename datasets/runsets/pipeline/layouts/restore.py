"""Putting published runs back into the cache, from a snapshot and without their sources."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from runsets.errors import DataError
from runsets.executors.jobs import Failure, Job
from runsets.features import features_json
from runsets.fs import files
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.transaction import Context
from runsets.store import integrity
from runsets.store.manifest import RunEntry
from runsets.store.receipts import Receipt, RunId
from runsets.store.snapshot import Snapshot

if TYPE_CHECKING:
    from runsets.shards.scattered_read import Picks


def into_cache(
    context: Context, carried: Sequence[Outcome], file_format: str, *, check: bool
) -> dict[str, Outcome]:
    """Returns these published runs by name, each with a receipt in `file_format`.

    With `check`, a cached run is compared with its receipt before it is trusted.
    """
    data_dir, previous = context.dataset.data_dir, context.previous
    assert previous
    entries = [outcome.entry for outcome in carried if outcome.entry]
    find = integrity.cached if check else integrity.receipt_of
    found = files.each(data_dir, lambda e: find(e.identity(file_format), data_dir), entries)
    receipts: dict[str, Receipt] = {}
    missing: list[RunEntry] = []
    for entry, receipt in zip(entries, found, strict=True):
        if receipt:
            receipts[entry.name] = dataclasses.replace(receipt, parts={})  # They take memory.
        else:
            missing.append(entry)
    jobs = (Restore.of(previous, entry, file_format, data_dir) for entry in missing)
    for number, result in context.workers.run("Restoring", jobs, len(missing)):
        name = missing[number].name
        if isinstance(result, Failure):
            raise DataError(f"Run {name} could not be restored: {result.reason}.")
        receipts[name] = result
    return {outcome.name: _with_receipt(outcome, receipts[outcome.name]) for outcome in carried}


@dataclasses.dataclass(frozen=True)
class Restore(Job[Receipt]):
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
        from runsets.codecs import example_parsing
        from runsets.store import cache

        name, uuid = self.run.name, self.run.uuid
        for record in self.picks.records():
            span = example_parsing.scan(record)["origin/key"]
            key = bytes(example_parsing.values(record, span)[0]).decode()
            body = record.removesuffix(cache.origin(name, self.entry.uuid, key))
            # A derived example has its parent's origin, which stays.
            yield record if len(body) == len(record) else body + cache.origin(name, uuid, key)


def _with_receipt(outcome: Outcome, receipt: Receipt) -> Outcome:
    assert outcome.entry
    entry = dataclasses.replace(outcome.entry, uuid=receipt.run.uuid, shards=len(receipt.shards))
    return dataclasses.replace(outcome, entry=entry, receipt=receipt)
