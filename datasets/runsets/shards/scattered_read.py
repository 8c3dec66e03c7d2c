"""Reading scattered records from many shards, in a given order and in bounded memory."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runsets.fs import files
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.shards.shard_reader import open_shard

WINDOW_BYTES = 2**26
# What Python spends on each record beside its bytes.
RECORD_OVERHEAD = 256


@dataclasses.dataclass(frozen=True)
class Picks:
    """Records to read.

    Attributes:
      shards: Those that hold any of them.
      shard_of: For each record, the index of its shard in `shards`.
      numbers: For each record, its number in that shard.
      typical_bytes: For each shard, the mean size of its records.
    """

    shards: list[ShardPaths]
    shard_of: NDArray[np.int64]
    numbers: NDArray[np.int64]
    typical_bytes: NDArray[np.int64]

    def records(self) -> Iterator[bytes]:
        """Yields the records in order. Each shard is visited once for a window of them."""
        if not len(self.numbers):
            return
        ends = np.cumsum(self.typical_bytes[self.shard_of] + RECORD_OVERHEAD)
        cuts = np.flatnonzero(np.diff(ends // WINDOW_BYTES)) + 1
        for start, end in itertools.pairwise([0, *cuts, len(ends)]):
            yield from self._read_window(slice(start, end))

    def _read_window(self, window: slice) -> list[bytes]:
        shard_of = self.shard_of[window]
        numbers = self.numbers[window]
        order = np.lexsort((numbers, shard_of))
        records = [b""] * len(order)

        def read(group: NDArray[np.intp]) -> list[bytes]:
            reader = open_shard(self.shards[shard_of[group[0]]])
            return list(reader.records(numbers[group].tolist()))

        groups = np.split(order, np.flatnonzero(np.diff(shard_of[order])) + 1)
        for group, found in zip(groups, files.each(self.shards[0].data, read, groups), strict=True):
            for place, record in zip(group.tolist(), found, strict=True):
                records[place] = record
        return records


def pick(
    positions: ArrayLike,
    starts: Sequence[int] | NDArray[np.int64],
    shard: Callable[[int], tuple[ShardPaths, ShardInfo]],
) -> Picks:
    """Returns the records at these positions in shards laid end to end, which begin at `starts`."""
    wanted = np.asarray(positions, np.int64)
    begins = np.asarray(starts, np.int64)
    holder = np.searchsorted(begins, wanted, side="right") - 1
    used, shard_of = np.unique(holder, return_inverse=True)
    shards = [shard(number) for number in used.tolist()]
    typical = [info.record_bytes // info.examples for _, info in shards]
    return Picks(
        shards=[paths for paths, _ in shards],
        shard_of=shard_of,
        numbers=wanted - begins[holder],
        typical_bytes=np.array(typical, np.int64),
    )
