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
from runsets.pipeline.layouts.regrouping import Fresh, Kept, Shards
from runsets.shards import external_shuffle, permutation, scattered_read, scratch
from runsets.shards.scratch import ScratchShard
from runsets.shards.shard import ShardInfo
from runsets.store import layout
from runsets.store.manifest import Settings

_SMALL_RECORD = 2**15
_PILE_BYTES = 2**27


@dataclasses.dataclass(frozen=True)
class Deal(Job[None]):
    """Writes one pile: the records from `start` to `end` of a group's runs laid end to end.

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


@dataclasses.dataclass(frozen=True)
class Packed:
    """A snapshot's shards and shuffle groups, as its manifest has them, and its runs' order."""

    shards: dict[str, tuple[ShardInfo, ...]]
    shuffle_groups: dict[str, tuple[int, ...]]
    names: list[str]


def pack(
    workers: Workers,
    settings: Settings,
    groups: Mapping[str, Sequence[Kept | Fresh]],
    stage: Stage,
    folder: str,
) -> Packed:
    """Packs each split's fresh groups, and adds their shards and the kept ones to `stage`.

    They are written under `folder`, which must last until the stage is committed.
    """
    fresh = [group for each in groups.values() for group in each if isinstance(group, Fresh)]
    written = iter(_write(workers, settings, fresh, folder))
    packed = Packed({}, {}, [])
    for split, in_split in groups.items():
        by_group = [each.shards if isinstance(each, Kept) else next(written) for each in in_split]
        shards = list(itertools.chain.from_iterable(by_group))
        for number, (old, _) in enumerate(shards):
            new = layout.shard_names(layout.MASTER, split, old.file_format, number, len(shards))
            stage.link([(old.data, new.data), (old.index, new.index)])
        packed.shards[split] = tuple(info for _, info in shards)
        if len(in_split) > 1:
            packed.shuffle_groups[split] = tuple(map(len, by_group))
        packed.names.extend(name for group in in_split for name in group.names)
    return packed


def _write(
    workers: Workers, settings: Settings, groups: Sequence[Fresh], folder: str
) -> list[Shards]:
    """Returns each group's packed shards."""
    plans = [_Plan(group, settings.seed, f"{folder}/{n}") for n, group in enumerate(groups)]
    deals = (job for plan in plans for job in plan.deals())
    for _, dealt in workers.run("Shuffling", deals, sum(plan.piles for plan in plans), "parts"):
        if isinstance(dealt, Failure):
            raise DataError(f"The records could not be shuffled: {dealt.reason}.")

    places = [(plan, number) for plan in plans for number in range(plan.count)]
    jobs = (Pack(plan.records(number), settings.file_format, folder) for plan, number in places)
    done = {}
    for job, shard in workers.run("Packing", jobs, len(places), "shards"):
        if isinstance(shard, Failure):
            raise DataError(f"A shard could not be packed: {shard.reason}.")
        done[places[job]] = (shard.paths, shard.info)
    return [[done[plan, number] for number in range(plan.count)] for plan in plans]


class _Plan:
    """How one group is packed.

    Attributes:
      count: Of packed shards.
      piles: How many are written; none if records are fetched from where they lie.
    """

    def __init__(self, group: Fresh, seed: int, folder: str) -> None:
        shards = self._shards = group.given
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
        self.count = group.count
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
