"""The layout `pack`: records, undecoded, through a seeded shuffle into even shards.

Large records are fetched one by one from where they lie. Small ones are first dealt into piles,
since that would take a read for each. The order is the same either way.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from runsets.errors import DataError
from runsets.executors.jobs import Failure, Job
from runsets.executors.workers import Workers
from runsets.fs.filesystem import Stage
from runsets.shards import external_shuffle, permutation, scattered_read, scratch
from runsets.shards.scratch import ScratchShard
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.store import layout
from runsets.store.manifest import Settings

Shards = Sequence[tuple[ShardPaths, ShardInfo]]

_SMALL_RECORD = 2**15
_PILE_BYTES = 2**27


@dataclasses.dataclass(frozen=True)
class Deal(Job[None]):
    """Writes one pile: the records from `start` to `end` of a split's runs laid end to end.

    Attributes:
      shards: Those that hold these records; `starts` has the position of each one's first.
    """

    path: str
    shards: Shards
    starts: NDArray[np.int64]
    start: int
    end: int
    total: int
    windows: int
    seed: int

    def __call__(self) -> None:
        linked = np.arange(self.start, self.end)
        records = list(scattered_read.pick(linked, self.starts, self.shards.__getitem__).records())
        packed = permutation.linked_to_packed(linked, self.total, self.seed)
        external_shuffle.write(
            self.path, records, packed, np.array(_edges(self.total, self.windows))
        )


@dataclasses.dataclass(frozen=True)
class Pack(Job[ScratchShard]):
    """Writes one packed shard into a new folder under `scratch`."""

    records: Callable[[], Iterable[bytes]]
    file_format: str
    scratch: str

    def __call__(self) -> ScratchShard:
        return scratch.write(self.records(), file_format=self.file_format, scratch=self.scratch)


def pack(
    workers: Workers, settings: Settings, runs: Mapping[str, Shards], stage: Stage, folder: str
) -> dict[str, tuple[ShardInfo, ...]]:
    """Packs each split's shards, adds the results to `stage` and returns them.

    They are written under `folder`, which must last until the stage is committed.
    """
    plans = {name: _Split(runs[name], settings.seed, f"{folder}/{name}") for name in runs}
    deals = (job for plan in plans.values() for job in plan.deals())
    piles = sum(plan.piles for plan in plans.values())
    for _, dealt in workers.run("Shuffling", deals, piles, "parts"):
        if isinstance(dealt, Failure):
            raise DataError(f"The records could not be shuffled: {dealt.reason}.")

    places = [(split, number) for split, plan in plans.items() for number in range(plan.count)]
    jobs = (Pack(plans[split].records(i), settings.file_format, folder) for split, i in places)
    infos = {}
    for job, shard in workers.run("Packing", jobs, len(places), "shards"):
        split, number = places[job]
        if isinstance(shard, Failure):
            raise DataError(f"Shard {number} of {split} could not be packed: {shard.reason}.")
        infos[split, number] = shard.info
        count = plans[split].count
        new = layout.shard_names(layout.MASTER, split, settings.file_format, number, count)
        stage.link([(shard.paths.data, new.data), (shard.paths.index, new.index)])
    return {split: tuple(infos[split, i] for i in range(plans[split].count)) for split in plans}


class _Split:
    """How one split is packed.

    Attributes:
      count: Of packed shards.
      piles: How many are written; none if records are fetched from where they lie.
    """

    def __init__(self, shards: Shards, seed: int, folder: str) -> None:
        self._shards = shards
        self._seed = seed
        self._folder = folder
        examples = np.array([0, *(info.examples for _, info in shards)])
        sizes = np.array([0, *(info.record_bytes for _, info in shards)])
        # Both have a value for the start of each shard, then one for the end of the last.
        self._starts = np.cumsum(examples)
        self._memory = np.cumsum(sizes + examples * scattered_read.RECORD_OVERHEAD)
        self._total = int(self._starts[-1])
        size = int(sizes.sum())
        memory = int(self._memory[-1])
        self.count = min(self._total, math.ceil(size / layout.SHARD_BYTES))
        self._windows_in_shard = math.ceil(memory / (self.count * scattered_read.WINDOW_BYTES))
        self._windows = self.count * self._windows_in_shard
        needed = math.ceil(memory / _PILE_BYTES)
        # One window reads each shard once anyway; and a block should be worth several records.
        fewer_reads = self._windows > 1 and 2 * needed * self._windows < self._total
        small_records = size < _SMALL_RECORD * self._total
        self.piles = needed if fewer_reads and small_records else 0

    def deals(self) -> Iterator[Deal]:
        marks = np.linspace(0, self._memory[-1], self.piles + 1)[:-1]
        cuts = [*np.interp(marks, self._memory, self._starts).astype(int).tolist(), self._total]
        for number, (start, end) in enumerate(itertools.pairwise(cuts)):
            first = int(np.searchsorted(self._starts, start, "right")) - 1
            held = slice(first, int(np.searchsorted(self._starts, end)))
            yield Deal(
                path=f"{self._folder}/{number}",
                shards=self._shards[held],
                starts=self._starts[held],
                start=start,
                end=end,
                total=self._total,
                windows=self._windows,
                seed=self._seed,
            )

    def records(self, number: int) -> Callable[[], Iterable[bytes]]:
        """Returns something small that yields one packed shard's records on any worker."""
        first = number * self._windows_in_shard
        edges = self._window_edges[first : first + self._windows_in_shard + 1]
        if self.piles:
            return functools.partial(_from_piles, self._folder, self.piles, first, edges)
        linked = permutation.packed_to_linked(
            np.arange(edges[0], edges[-1]), self._total, self._seed
        )
        return scattered_read.pick(linked, self._starts, self._shards.__getitem__).records

    @functools.cached_property
    def _window_edges(self) -> list[int]:
        return _edges(self._total, self._windows)


def _edges(total: int, parts: int) -> list[int]:
    return [total * i // parts for i in range(parts + 1)]


def _from_piles(folder: str, count: int, first: int, edges: Sequence[int]) -> Iterator[bytes]:
    return external_shuffle.read([f"{folder}/{number}" for number in range(count)], first, edges)
