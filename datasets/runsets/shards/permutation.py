"""The order of a packed split: a seeded permutation that can be computed for any part alone.

A Feistel network needs no table, so packing holds only one shard's positions in memory, and a
reader finds a run's examples from the manifest. Published snapshots depend on these exact values.
"""

import hashlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ROUNDS = 8


def packed_to_linked(positions: ArrayLike, count: int, seed: int) -> NDArray[np.int64]:
    """Returns, for positions in a packed split, those in its runs laid end to end."""
    return _permute(positions, count, _keys(seed))


def linked_to_packed(positions: ArrayLike, count: int, seed: int) -> NDArray[np.int64]:
    """Returns the inverse of `packed_to_linked`."""
    return _permute(positions, count, _keys(seed)[::-1])


def _keys(seed: int) -> NDArray[np.uint64]:
    return np.frombuffer(hashlib.shake_128(str(seed).encode()).digest(8 * _ROUNDS), "<u8")


def _permute(positions: ArrayLike, count: int, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
    values = np.array(positions, np.uint64, ndmin=1)
    bits = (count - 1).bit_length()
    half = max(2, (bits + 1) // 2)
    # The network permutes a power of four; what lands beyond `count` goes through it again.
    pending = np.arange(len(values))
    while len(pending):
        values[pending] = _feistel(values[pending], half, keys)
        pending = pending[values[pending] >= count]
    return values.astype(np.int64)


def _feistel(values: NDArray[np.uint64], half: int, keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Permutes the numbers of twice `half` bits."""
    mask = np.uint64(2**half - 1)
    left = values >> np.uint64(half)
    right = values & mask
    for key in keys:
        mixed = (right ^ key) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
        left, right = right, left ^ ((mixed >> np.uint64(32)) & mask)
    return np.asarray((right << np.uint64(half)) | left)
