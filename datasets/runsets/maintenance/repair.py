"""Giving a damaged snapshot back the bytes that its manifest records, or else a successor."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence

from runsets.errors import DataError, RunsetsError
from runsets.fs import files
from runsets.fs.filesystem import temporary
from runsets.maintenance import inspection, reconversion
from runsets.maintenance.inspection import Shard
from runsets.pipeline import carrying, publish, update
from runsets.pipeline.draft import Context, Draft, Outcome
from runsets.shards import array_records, tfrecord
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.shards.shard_reader import ShardReader
from runsets.shards.shard_writer import ShardWriter
from runsets.store import dataset as datasets
from runsets.store import integrity, layout
from runsets.store.receipts import Receipt
from runsets.store.snapshot import Snapshot


class Repair:
    """One repair. A file is only ever replaced by one that has the manifest's checksum.

    Attributes:
      restored: The paths of the files replaced so far.
      warnings: Why something could not be.
    """

    def __init__(self, context: Context, snapshot: Snapshot) -> None:
        self._context, self._snapshot = context, snapshot
        self._data_dir = context.dataset.data_dir
        self._owners = inspection.Owners(snapshot)
        self._receipts: dict[str, Receipt | str] = {}
        self._holders: dict[ShardInfo, list[ShardPaths]] = {}
        self.restored: list[str] = []
        self.warnings: list[str] = []

    def in_place(self, damaged: Sequence[Shard], *, deep: bool) -> list[Shard]:
        """Restores what can be, the cheapest way first. Returns the shards still damaged."""
        expected = publish.descriptions(self._snapshot.manifest)
        for name in inspection.damaged_descriptions(self._snapshot):
            path = f"{self._snapshot.path}/{name}"
            files.system(path).replace(path, expected[name])
            self.restored.append(path)
        self._find_holders(damaged)
        left = [shard for shard in damaged if not self._from_copies(shard.info)]
        # Records that are all readable need only new framing, or a new index.
        left = [s for s in left if s.records or not self._rewrite(s, _own_records(s))]
        names = sorted({name for shard in left for name in self._owners.runs(shard)})
        self._receipts = reconversion.receipts(self._context, self._snapshot, names)
        self._find_holders(left)  # The cache may hold other bytes now.
        for shard in left:
            usable = all(isinstance(self._receipts[n], Receipt) for n in self._owners.runs(shard))
            if not self._from_copies(shard.info) and usable:
                self._rewrite(shard, self._mended_records(shard))
        return inspection.damaged_shards(self._context, self._snapshot, damaged, deep=deep)

    def supersede(self, left: Sequence[Shard]) -> str | None:
        """Publishes the snapshot again with its runs' new conversions, if all of them have one."""
        names = sorted({name for shard in left for name in self._owners.runs(shard)})
        found = {
            name: self._receipts.get(name, "its bytes are as they were written") for name in names
        }
        fresh = {name: each for name, each in found.items() if isinstance(each, Receipt)}
        self.warnings += [
            f"Run {name} cannot be repaired: {why}."
            for name, why in found.items()
            if name not in fresh
        ]
        if len(fresh) < len(names):
            return None
        context, propose = self._context, functools.partial(self._successor, fresh)
        try:
            result = update.update(
                context.dataset, propose, context.executor, progress=context.progress
            )
        except RunsetsError as error:
            self.warnings.append(f"Converting again gave other bytes. {error}")
            return None
        manifest = self._snapshot.manifest
        self.warnings.append(
            f"Converting again gave other bytes, as another codec does, so {manifest.dataset} "
            f"stays damaged. `runsets rm {manifest.name}:{manifest.version}.0.0` removes it."
        )
        return result.dataset

    def _successor(self, fresh: Mapping[str, Receipt], context: Context) -> Draft:
        if not context.previous or context.previous.path != self._snapshot.path:
            raise DataError(
                "Only a dataset's latest snapshot is published anew. Install the codecs that "
                "this one's manifest names, and repair it again."
            )
        outcomes = [
            Outcome.converted(
                fresh[name], "built", "repaired", source=e.source, split=e.source_split
            )
            if name in fresh
            else Outcome.carried(e)
            for name, e in context.published.items()
        ]
        settings = carrying.settings(context)
        return Draft(settings, outcomes + carrying.left_out(context, settings), force=True)

    def _find_holders(self, damaged: Sequence[Shard]) -> None:
        """Lists every place of each damaged shard: hard links share damage, and copies cure it."""
        self._holders = {shard.info: [] for shard in damaged}
        others = [self._snapshot]
        for dataset in datasets.datasets(self._data_dir) if damaged else ():
            for version in dataset.versions():
                with contextlib.suppress(RunsetsError):
                    if dataset.path(version) != self._snapshot.path:
                        others.append(dataset.snapshot(version))
        for snapshot in others:
            for shard in inspection.all_shards(snapshot):
                self._holders.get(shard.info, []).append(shard.paths)
        file_format = self._snapshot.manifest.settings.file_format
        for name in {name for shard in damaged for name in self._owners.runs(shard)}:
            run = self._snapshot.runs[name].identity(file_format)
            if receipt := integrity.receipt_of(run, self._data_dir):
                paths = receipt.shard_paths(self._data_dir)
                for each, info in zip(paths, receipt.shards, strict=True):
                    self._holders.get(info, []).append(each)

    def _from_copies(self, info: ShardInfo, *more: ShardPaths) -> bool:
        """Spreads a sound copy of a shard and of its index. Returns whether both have one."""
        holders = list(dict.fromkeys([*more, *self._holders[info]]))
        data = self._spread([paths.data for paths in holders], info.checksum)
        index = self._spread([paths.index for paths in holders], info.index_checksum)
        return data and index

    def _spread(self, paths: Sequence[str], checksum: str) -> bool:
        damaged = [path for path in paths if integrity.problem(path, checksum)]
        sound = next((path for path in paths if path not in damaged), None)
        for path in damaged if sound else ():
            try:
                integrity.overwrite(sound or "", path)
                self.restored.append(path)
            except OSError as error:
                if path.startswith(f"{self._snapshot.path}/"):
                    raise
                self.warnings.append(f"{path} has the same damage, and stays so: {error}.")
        return bool(sound)

    def _rewrite(self, shard: Shard, records: Iterator[bytes]) -> bool:
        """Writes a shard anew, and uses it if that gives its old bytes."""
        file_format, scratch = shard.paths.file_format, f"{self._data_dir}/{layout.MASTER}"
        system, folder = files.system(scratch), temporary(scratch)
        names = ShardPaths("shard", "index", file_format)
        try:
            with system.stage(folder, scratch=scratch) as stage:
                paths = (stage.local_path(names.data), stage.local_path(names.index))
                with ShardWriter(*paths, file_format=file_format) as writer:
                    for record in records:
                        writer.write(record)
                    if writer.finish() != shard.info:
                        return False
                stage.commit(last=())
            return self._from_copies(shard.info, names.inside(folder))
        except DataError:
            return False
        finally:
            system.remove(folder)

    def _mended_records(self, shard: Shard) -> Iterator[bytes]:
        """Yields a shard's records: its own where they are sound, the others from the cache."""
        lost = self._owners.records(shard)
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


def _own_records(shard: Shard) -> Iterator[bytes]:
    """Yields a shard's records through its index, or without it if that is what is damaged."""
    path = shard.paths.data
    try:
        if not shard.index:
            yield from ShardReader(shard.paths).records()
        elif shard.paths.file_format == "array_record":
            yield from array_records.read_records(path, shard.info.examples)
        else:
            with files.system(path).open(path) as file:
                yield from tfrecord.read_records(file, path)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error}.") from error
