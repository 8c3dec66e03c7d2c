"""The layout `pack`: records, undecoded, through a seeded shuffle into even shards.

Large records are fetched one by one from where they lie. Small ones are first dealt into piles,
since that would take a read for each. The order is the same either way.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from runsets.errors import DataError
from runsets.executors.executor import Crash
from runsets.fs import files
from runsets.fs.filesystem import Stage, temporary
from runsets.pipeline.draft import Context
from runsets.shards import external_shuffle, permutation, scattered_read
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.shards.shard_writer import ShardWriter
from runsets.store import layout
from runsets.store.manifest import Settings

Shards = Sequence[tuple[ShardPaths, ShardInfo]]
_T = TypeVar("_T")

_NAMES = ShardPaths("shard", "index", "")
_SMALL_RECORD = 2**15
_PILE_BYTES = 2**27


@dataclasses.dataclass(frozen=True)
class Deal:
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
class Pack:
    """Writes one packed shard into a new folder under `scratch`, and returns both."""

    records: Callable[[], Iterable[bytes]]
    file_format: str
    scratch: str

    def __call__(self) -> tuple[str, ShardInfo]:
        folder = temporary(self.scratch)  # Its own, in case the job is run twice.
        with files.system(folder).stage(folder, scratch=self.scratch) as stage:
            paths = (stage.local_path(_NAMES.data), stage.local_path(_NAMES.index))
            with ShardWriter(*paths, file_format=self.file_format) as writer:
                for record in self.records():
                    writer.write(record)
                info = writer.finish()
            stage.commit(last=())
        return folder, info


def pack(
    context: Context, settings: Settings, runs: Mapping[str, Shards], stage: Stage, scratch: str
) -> dict[str, tuple[ShardInfo, ...]]:
    """Packs each split's shards, adds the results to `stage` and returns them.

    They are written under `scratch`, which must last until the stage is committed.
    """
    plans = {name: _Split(runs[name], settings.seed, f"{scratch}/{name}") for name in runs}
    deals = (job for plan in plans.values() for job in plan.deals())
    for _, dealt in context.run("Shuffling", deals, sum(p.piles for p in plans.values()), "parts"):
        _survived(dealt, "The records could not be shuffled")
    places = [(split, number) for split, plan in plans.items() for number in range(plan.count)]
    jobs = (Pack(plans[split].records(i), settings.file_format, scratch) for split, i in places)
    infos, links = {}, []
    for job, result in context.run("Packing", jobs, len(places), "shards"):
        split, number = places[job]
        failure = f"Shard {number} of {split} could not be packed"
        folder, infos[split, number] = _survived(result, failure)
        old, count = _NAMES.inside(folder), plans[split].count
        new = layout.shard_names(layout.MASTER, split, settings.file_format, number, count)
        links += [(old.data, new.data), (old.index, new.index)]
    stage.link(links)
    return {split: tuple(infos[split, i] for i in range(plans[split].count)) for split in plans}


class _Split:
    """How one split is packed.

    Attributes:
      count: Of packed shards.
      piles: How many are written; none if records are fetched from where they lie.
    """

    def __init__(self, shards: Shards, seed: int, folder: str) -> None:
        self._shards, self._seed, self._folder = shards, seed, folder
        examples = np.array([0, *(info.examples for _, info in shards)])
        sizes = np.array([0, *(info.record_bytes for _, info in shards)])
        self._starts = np.cumsum(examples)
        self._memory = np.cumsum(sizes + examples * scattered_read.RECORD_OVERHEAD)
        self._total, size, memory = int(self._starts[-1]), int(sizes.sum()), int(self._memory[-1])
        self.count = min(self._total, -(-size // layout.SHARD_BYTES))
        self._windows_in_shard = -(-memory // (self.count * scattered_read.WINDOW_BYTES))
        self._windows = self.count * self._windows_in_shard
        needed = -(-memory // _PILE_BYTES)
        # One window reads each shard once anyway; and a block should be worth several records.
        fewer_reads = self._windows > 1 and 2 * needed * self._windows < self._total
        self.piles = needed if fewer_reads and size < _SMALL_RECORD * self._total else 0

    def deals(self) -> Iterator[Deal]:
        marks = np.linspace(0, self._memory[-1], self.piles + 1)[:-1]
        cuts = [*np.interp(marks, self._memory, self._starts).astype(int).tolist(), self._total]
        for number, (start, end) in enumerate(itertools.pairwise(cuts)):
            first = int(np.searchsorted(self._starts, start, "right")) - 1
            held = slice(first, int(np.searchsorted(self._starts, end)))
            stretch = (self._shards[held], self._starts[held], start, end)
            yield Deal(f"{self._folder}/{number}", *stretch, self._total, self._windows, self._seed)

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


def _survived(result: _T | Crash, failure: str) -> _T:
    if isinstance(result, Crash):
        raise DataError(f"{failure}: {result.reason}.")
    return result
