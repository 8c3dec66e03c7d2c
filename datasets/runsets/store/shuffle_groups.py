"""The order of a packed split, whose runs are shuffled within groups that share no shard."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runsets.shards import permutation

_Positions: TypeAlias = NDArray[np.int64]


def packed_to_linked(positions: ArrayLike, starts: Sequence[int], seed: int) -> _Positions:
    """Returns, for positions in a packed split, those in its runs laid end to end.

    `starts` has the position of each group's first example, then the total.
    """
    return _within_groups(permutation.packed_to_linked, positions, starts, seed)


def linked_to_packed(positions: ArrayLike, starts: Sequence[int], seed: int) -> _Positions:
    """Returns the inverse of `packed_to_linked`."""
    return _within_groups(permutation.linked_to_packed, positions, starts, seed)


def _within_groups(
    permute: Callable[[ArrayLike, int, int], _Positions],
    positions: ArrayLike,
    starts: Sequence[int],
    seed: int,
) -> _Positions:
    result = np.array(positions, np.int64, ndmin=1)
    groups = np.searchsorted(starts, result, side="right") - 1
    for group in np.unique(groups).tolist():
        start, end = starts[group : group + 2]
        inside = groups == group
        result[inside] = start + permute(result[inside] - start, end - start, seed)
    return result
