"""A snapshot as one table: its splits laid end to end, and a position for each example."""

import contextlib
import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from runsets import digests
from runsets.codecs.records import Record, WholeRecord
from runsets.errors import DataError, NotFoundError, suggestion
from runsets.fs import files
from runsets.shards import scattered_read
from runsets.shards.block_read import BlockReader
from runsets.shards.index import LARGE_RECORD
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.shards.shard_reader import ShardReader, has_index, open_shard
from runsets.store.manifest import RunEntry
from runsets.store.record_owners import RecordOwners
from runsets.store.snapshot import Snapshot
from runsets.views import opening, selections
from runsets.views.field_values import FieldValues
from runsets.views.projection import Projection, Projector
from runsets.views.selections import Positions

# Each holds the start of its index, at most 64 KiB, and no open file.
_CACHED_READERS = 512
_CACHED_PROJECTORS = 256
_CACHED_PATHS = 2048
# For fewer records, NumPy's calls cost more than they save.
_FEWEST_IN_BLOCK = 12
_BLOCK_BYTES = 2**23

_loaded: "weakref.WeakValueDictionary[Address, Table]" = weakref.WeakValueDictionary()


@dataclasses.dataclass(frozen=True)
class Address:
    """All that another process needs to find a table, and to know it for the same."""

    path: str
    dataset: str
    digest: str

    def load(self) -> "Table":
        table = _loaded.get(self)
        if table is None:
            table = load_table(opening.resolve(self.path))
        if table.address != self:
            raise DataError(f"{self.path} no longer holds the data that this view was made from.")
        return table


def load_table(snapshot: Snapshot) -> "Table":
    """Returns a snapshot's table. While it is in use, `Address.load` reads no manifest for it."""
    table = Table(snapshot)
    _loaded[table.address] = table
    return table


class Table:
    """Reads a snapshot's examples by their positions.

    Attributes:
      split_starts: The position of each split's first example.
      typical_bytes: The mean size of a record, in the shard where that is largest.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        manifest = snapshot.manifest
        infos = [info for shards in manifest.shards.values() for info in shards]
        content = [manifest.features, manifest.splits, [info.checksum for info in infos]]
        self.snapshot = snapshot
        self.address = Address(snapshot.path, manifest.dataset, digests.of_json(content)[:16])
        self.typical_bytes = max(info.record_bytes // info.examples for info in infos)
        self._split_starts = selections.starts(list(manifest.splits.values()))
        self.split_starts = dict(
            zip(manifest.shards, self._split_starts[:-1].tolist(), strict=True)
        )
        self._shard_starts = selections.starts([info.examples for info in infos])
        self._splits_and_numbers = [
            (split, number)
            for split, shards in manifest.shards.items()
            for number in range(len(shards))
        ]
        self._projectors: dict[str, Projector] = {}
        self._owners = RecordOwners(snapshot)
        self._blocks = BlockReader(snapshot.path, self._shard_starts)
        self._shards: dict[int, tuple[ShardPaths, ShardInfo]] = {}
        self._has_indexes = has_index(self._paths(0))

    def projector(self, projection: Projection) -> Projector:
        """Returns a projection applied to these features. Recent ones are kept."""
        key = repr(projection)  # Slices have no hash, and a mask would equal a list of 0 and 1.
        projector = self._projectors.get(key)
        if projector is None:
            if len(self._projectors) >= _CACHED_PROJECTORS:
                self._projectors.clear()
            projector = Projector(self.snapshot.features, projection)
            self._projectors[key] = projector
        return projector

    @functools.cached_property
    def time_axes(self) -> dict[str, int]:
        """The time axis of each stored field that has one."""
        from runsets.readers import time_axes  # Here, so that plain reading loads no kind.

        return time_axes.of_dataset(self.snapshot.features, self.snapshot.manifest.settings)

    def read(self, positions: Positions, projector: Projector) -> list[Any]:
        """Returns the examples at these positions."""
        if self._reads_blocks(positions):
            return self.read_fields(positions, projector).examples()
        return self._read_each(positions, projector)

    def read_fields(self, positions: Positions, projector: Projector) -> FieldValues:
        """Returns the same examples field by field. Small records are decoded together."""
        step = max(1, _BLOCK_BYTES // max(self.typical_bytes, 1))
        if len(positions) <= step:
            return self._read_block(positions, projector)
        groups = []
        for start in range(0, len(positions), step):
            places = np.arange(start, min(start + step, len(positions)))
            groups.append((places, self._read_block(positions[places], projector)))
        return FieldValues.merged(groups)

    def _reads_blocks(self, positions: Positions) -> bool:
        are_small = self.typical_bytes < LARGE_RECORD
        return len(positions) >= _FEWEST_IN_BLOCK and are_small and self._has_indexes

    def _read_block(self, positions: Positions, projector: Projector) -> FieldValues:
        if self._reads_blocks(positions):
            # Reading one by one meets the same fault, and can say which example has it.
            with contextlib.suppress(DataError):
                block = self._blocks.read(positions, self._paths, self._reader)
                if block is not None:
                    return projector.read_block(block)
        return FieldValues.of(self._read_each(positions, projector), projector.fields.values())

    def _read_each(self, positions: Positions, projector: Projector) -> list[Any]:
        return self.each_record(
            positions, lambda record, _: projector.read(record), whole=projector.whole
        )

    def each_record(
        self, positions: Positions, read: Callable[[Record, int], Any], *, whole: bool
    ) -> list[Any]:
        """Returns what `read` makes of each record and its place among the positions."""
        examples: list[Any] = [None] * len(positions)

        def read_shard(group: tuple[int, Positions, Positions]) -> None:
            shard, places, numbers = group
            records = self._records(shard, numbers.tolist(), whole=whole)
            for place, record in zip(places.tolist(), records, strict=True):
                try:
                    examples[place] = read(record, place)
                except DataError as error:
                    (run,), _, (number,) = self.locate(positions[[place]])
                    where = f"{self.address.dataset}, run {run.name}, example {number}"
                    raise DataError(f"{where}: {error}") from error

        groups = selections.divide(positions, self._shard_starts)
        if len(groups) == 1:
            read_shard(groups[0])
        else:
            list(files.each(self.snapshot.path, read_shard, groups))
        return examples

    def run_positions(self, name: str) -> Sequence[int]:
        """Returns the positions of a run's examples, in the run's own order."""
        if name not in self.snapshot.runs:
            left_out = self.snapshot.manifest.left_out.get(name)
            if left_out:
                hint = f"It was left out: {left_out}"
            else:
                hint = suggestion(name, self.snapshot.runs)
            raise NotFoundError(f"{self.address.dataset} has no run {name}. {hint}")
        start = self.split_starts.get(self.snapshot.runs[name].split, 0)
        inside = self.snapshot.positions(name)
        if isinstance(inside, range):
            return range(start + inside.start, start + inside.stop)
        return [start + position for position in inside]

    def locate(self, positions: Positions) -> tuple[list[RunEntry], Positions, Positions]:
        """Is `RecordOwners.locate` across splits, and lists only the runs that are present."""
        splits = list(self.split_starts)
        present: list[RunEntry] = []
        owners = np.empty_like(positions)
        numbers = np.empty_like(positions)
        for split, places, in_split in selections.divide(positions, self._split_starts):
            runs, among_all, numbers[places] = self._owners.locate(splits[split], in_split)
            used, among_used = np.unique(among_all, return_inverse=True)
            owners[places] = len(present) + among_used
            present += [runs[index] for index in used]
        return present, owners, numbers

    def picks(self, positions: Positions) -> scattered_read.Picks:
        """Returns these examples' records as something that needs no manifest to read them."""
        return scattered_read.pick(positions, self._shard_starts, self._shard)

    def _shard(self, shard: int) -> tuple[ShardPaths, ShardInfo]:
        found = self._shards.get(shard)
        if found is None:
            if len(self._shards) >= _CACHED_PATHS:
                self._shards.clear()
            found = self._shards[shard] = self.snapshot.shard(*self._splits_and_numbers[shard])
        return found

    def _paths(self, shard: int) -> ShardPaths:
        return self._shard(shard)[0]

    def _reader(self, shard: int) -> ShardReader:
        paths, info = self._shard(shard)
        return _reader(paths, info.index_checksum)

    def _records(self, shard: int, numbers: list[int], *, whole: bool) -> Iterator[Record]:
        reader = self._reader(shard) if self._has_indexes else open_shard(self._paths(shard))
        if whole:
            return map(WholeRecord, reader.records(numbers))
        return reader.lazy_records(numbers)


@functools.lru_cache(_CACHED_READERS)
def _reader(paths: ShardPaths, index_checksum: str) -> ShardReader:
    return ShardReader(paths, index_checksum=index_checksum)
