"""Episodes in which an arm never moves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runsets.display.layers import Array

# A sensor's noise stays below this share of the usual motion.
_NOISE = 0.02
# A gripper or a button spends this share of an episode within this share of its range's ends.
_TIME_AT_ENDS, _END = 0.8, 0.1


class Reach(NamedTuple):
    """How far each dimension ranges in one episode."""

    example: int
    widths: list[float]


def switches(table: Array) -> Array:
    """Returns which dimensions only switch between two values in an episode, but for noise."""
    low, high = table.min(axis=0), table.max(axis=0)
    at_ends = np.minimum(table - low, high - table) <= _END * (high - low)
    return np.asarray((high > low) & (at_ends.mean(axis=0) >= _TIME_AT_ENDS))


def of_the_arm(usual_widths: Array, switching_share: Array) -> Array:
    """Returns which dimensions are no grippers. If most switch, as keys do, all count."""
    is_gripper = switching_share >= 0.5
    if 2 * is_gripper.sum() > np.count_nonzero(usual_widths):
        return np.ones_like(is_gripper)
    return ~is_gripper


def usual(widths: Sequence[Array]) -> Array:
    """Returns each dimension's width in an episode that moves, from those of many."""
    if len(widths) == 1:  # As in most runs, and quantiles are slow.
        return widths[0]
    return np.asarray(np.quantile(widths, 0.75, axis=0, method="higher"))


def is_still(widths: Array, usual_widths: Array) -> bool:
    """Returns whether dimensions range over no more than noise in an episode."""
    if widths.max() > _NOISE * usual_widths.max():
        return False
    # Otherwise one dimension in large units, such as a gripper's percent, would decide alone.
    moving = usual_widths > 0
    resting = np.count_nonzero(widths[moving] <= 2 * _NOISE * usual_widths[moving])
    return bool(resting >= min(3, moving.sum() / 3))
