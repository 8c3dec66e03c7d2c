"""Giving a damaged snapshot back the bytes that its manifest records, or else a successor."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from runsets.errors import DataError, RunsetsError
from runsets.executors.jobs import Failure
from runsets.executors.workers import Workers
from runsets.fs import files
from runsets.maintenance import inspection, reconversion
from runsets.maintenance.inspection import Shard
from runsets.pipeline import carrying, transaction
from runsets.pipeline.check import check
from runsets.pipeline.outcomes import Draft, Outcome
from runsets.pipeline.publish import publish
from runsets.pipeline.results import BuildResult, RunChange
from runsets.pipeline.transaction import Context
from runsets.shards import array_records, scratch, tfrecord
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.shards.shard_reader import ShardReader
from runsets.store import dataset as datasets
from runsets.store import integrity, layout, snapshot_files
from runsets.store.dataset import Dataset
from runsets.store.manifest import RunEntry
from runsets.store.receipts import Receipt
from runsets.store.snapshot import Snapshot


class Repair:
    """One repair. A file is only ever replaced by one that has the manifest's checksum.

    Attributes:
      restored: The paths of the files replaced so far.
      warnings: Why something could not be.
    """

    def __init__(self, dataset: Dataset, snapshot: Snapshot, workers: Workers) -> None:
        self._dataset = dataset
        self._snapshot = snapshot
        self._workers = workers
        self._data_dir = dataset.data_dir
        self._touched = inspection.DamagedRuns(snapshot)
        self._receipts: dict[str, Receipt | Failure] = {}
        self._holders: dict[ShardInfo, list[ShardPaths]] = {}
        self.restored: list[str] = []
        self.warnings: list[str] = []

    def in_place(self, damaged: Sequence[Shard], *, deep: bool) -> list[Shard]:
        """Restores what can be, the cheapest way first. Returns the shards still damaged."""
        expected = snapshot_files.descriptions(self._snapshot.manifest)
        for name in inspection.damaged_descriptions(self._snapshot):
            path = f"{self._snapshot.path}/{name}"
            files.system(path).replace(path, expected[name])
            self.restored.append(path)
        self._find_holders(damaged)
        without_copies = []
        for shard in damaged:
            if not self._restore_from_copies(shard.info):
                without_copies.append(shard)
        left = []
        for shard in without_copies:
            # Records that are all readable need only new framing, or a new index.
            if shard.bad_records or not self._rewrite(shard, _own_records(shard)):
                left.append(shard)
        names = self._touched.names(*left)
        self._receipts = reconversion.receipts(self._dataset, self._snapshot, self._workers, names)
        self._find_holders(left)  # The cache may hold other bytes now.
        for shard in left:
            if self._restore_from_copies(shard.info):
                continue
            receipts = [self._receipts[name] for name in self._touched.names(shard)]
            if all(isinstance(receipt, Receipt) for receipt in receipts):
                self._rewrite(shard, self._mended_records(shard))
        return inspection.damaged_shards(self._workers, self._snapshot, damaged, deep=deep)

    def supersede(self, left: Sequence[Shard]) -> str | None:
        """Publishes the snapshot again with its runs' new conversions, if all of them have one."""
        names = sorted(self._touched.names(*left))
        fresh = {}
        for name in names:
            found = self._receipts.get(name, Failure("its bytes are as they were written"))
            if isinstance(found, Failure):
                self.warnings.append(f"Run {name} cannot be repaired: {found.reason}.")
            else:
                fresh[name] = found
        if len(fresh) < len(names):
            return None
        try:
            result = self._publish_successor(fresh)
        except RunsetsError as error:
            self.warnings.append(f"Converting again gave other bytes. {error}")
            return None
        manifest = self._snapshot.manifest
        self.warnings.append(
            f"Converting again gave other bytes, as another codec does, so {manifest.dataset} "
            f"stays damaged. `{self._dataset.removal_command(manifest.version)}` removes it."
        )
        return result.dataset

    def _publish_successor(self, fresh: Mapping[str, Receipt]) -> BuildResult:
        with transaction.begin(self._dataset, self._workers) as attempts:
            while True:
                with attempts.next() as context:
                    return publish(context, check(context, self._successor(fresh, context)))

    def _successor(self, fresh: Mapping[str, Receipt], context: Context) -> Draft:
        if not context.previous or context.previous.path != self._snapshot.path:
            raise DataError(
                "Only a dataset's latest snapshot is published anew. Install the codecs that "
                "this one's manifest names, and repair it again."
            )
        outcomes = [
            _repaired(entry, fresh[name]) if name in fresh else Outcome.carried(entry)
            for name, entry in context.published.items()
        ]
        settings = carrying.settings(context)
        return Draft(settings, outcomes + carrying.left_out(context, settings), force=True)

    def _find_holders(self, damaged: Sequence[Shard]) -> None:
        """Lists every place of each damaged shard: hard links share damage, and copies cure it."""
        self._holders = {shard.info: [] for shard in damaged}
        if not damaged:
            return
        snapshots = [self._snapshot]
        for dataset in datasets.datasets(self._data_dir):
            for version in dataset.versions():
                with contextlib.suppress(RunsetsError):
                    if dataset.path(version) != self._snapshot.path:
                        snapshots.append(dataset.snapshot(version))
        for snapshot in snapshots:
            for shard in inspection.all_shards(snapshot):
                if shard.info in self._holders:
                    self._holders[shard.info].append(shard.paths)
        file_format = self._snapshot.manifest.settings.file_format
        for name in self._touched.names(*damaged):
            run = self._snapshot.runs[name].identity(file_format)
            receipt = integrity.receipt_of(run, self._data_dir)
            if receipt:
                paths = receipt.shard_paths(self._data_dir)
                for each, info in zip(paths, receipt.shards, strict=True):
                    if info in self._holders:
                        self._holders[info].append(each)

    def _restore_from_copies(self, info: ShardInfo, *more: ShardPaths) -> bool:
        """Spreads a sound copy of a shard and of its index. Returns whether both have one."""
        holders = list(dict.fromkeys([*more, *self._holders[info]]))
        data = self._spread([paths.data for paths in holders], info.checksum)
        index = self._spread([paths.index for paths in holders], info.index_checksum)
        return data and index

    def _spread(self, paths: Sequence[str], checksum: str) -> bool:
        damaged = [path for path in paths if integrity.problem(path, checksum)]
        sound = next((path for path in paths if path not in damaged), None)
        if sound is None:
            return False
        for path in damaged:
            try:
                integrity.overwrite(sound, path)
                self.restored.append(path)
            except OSError as error:
                if path.startswith(f"{self._snapshot.path}/"):
                    raise
                self.warnings.append(f"{path} has the same damage, and stays so: {error}.")
        return True

    def _rewrite(self, shard: Shard, records: Iterator[bytes]) -> bool:
        """Writes a shard anew, and uses it if that gives its old bytes."""
        folder = f"{self._data_dir}/{layout.MASTER}"
        try:
            new = scratch.write(records, file_format=shard.paths.file_format, scratch=folder)
        except DataError:
            return False
        try:
            return new.info == shard.info and self._restore_from_copies(shard.info, new.paths)
        finally:
            files.system(folder).remove(new.folder)

    def _mended_records(self, shard: Shard) -> Iterator[bytes]:
        """Yields a shard's records: its own where they are sound, the others from the cache."""
        lost = self._touched.records(shard)
        kept = [number for number in range(shard.info.examples) if number not in lost]
        own = ShardReader(shard.paths).records(kept) if kept else iter(())
        for number in range(shard.info.examples):
            yield self._cached_record(*lost[number]) if number in lost else next(own)

    def _cached_record(self, name: str, number: int) -> bytes:
        receipt = self._receipts[name]
        assert isinstance(receipt, Receipt)
        for paths, info in zip(receipt.shard_paths(self._data_dir), receipt.shards, strict=True):
            if number < info.examples:
                return next(ShardReader(paths).records([number]))
            number -= info.examples
        raise DataError(f"Run {name} has fewer examples than it had.")


def _repaired(old: RunEntry, receipt: Receipt) -> Outcome:
    return Outcome.cached(
        receipt,
        "built",
        RunChange.CHANGED,
        "repaired",
        source=old.source,
        source_split=old.source_split,
    )


def _own_records(shard: Shard) -> Iterator[bytes]:
    """Yields a shard's records through its index, or without it if that is what is damaged."""
    path = shard.paths.data
    try:
        if not shard.index_problem:
            yield from ShardReader(shard.paths).records()
        elif shard.paths.file_format == "array_record":
            yield from array_records.read_records(path, shard.info.examples)
        else:
            with files.system(path).open(path) as file:
                yield from tfrecord.read_records(file, path)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error}.") from error
