"""Choosing the groups that `--hold` pins to a split, evenly over their values."""

import collections
from collections.abc import Iterable, Mapping

from runsets.store.run_names import position


def still_held(
    held: Mapping[str, str], wanted: Mapping[str, int], wanted_before: Mapping[str, int]
) -> dict[str, str]:
    """Returns the held groups, without the latest of each split whose number was lowered."""
    kept = {}
    sizes = collections.Counter[str]()
    for group, split in held.items():
        number = wanted.get(split, 0)
        is_lowered = number < wanted_before.get(split, 0)
        if number and (sizes[split] < number or not is_lowered):
            kept[group] = split
            sizes[split] += 1
    return kept


def choose(
    wanted: Mapping[str, int],
    held: Mapping[str, str],
    candidates: Iterable[str],
    values: Mapping[str, str],
) -> dict[str, str]:
    """Returns a split for as many candidates as each split lacks, in the order of choosing.

    The splits take turns, so that the first does not use up a rare value. Each takes a group of
    the value that it has fewest of. A group that `values` lacks has the empty one.
    """
    waiting: dict[str, list[str]] = {}
    for group in sorted(candidates, key=_rank, reverse=True):
        waiting.setdefault(values.get(group, ""), []).append(group)
    waiting = {value: waiting[value] for value in sorted(waiting, key=_rank)}
    counts = {split: collections.Counter[str]() for split in wanted}
    for group, split in held.items():
        counts[split][values.get(group, "")] += 1
    lacking = {split: wanted[split] - counts[split].total() for split in sorted(wanted)}
    turns = collections.deque(split for split, number in lacking.items() if number > 0)
    chosen = {}
    while turns and waiting:
        split = turns.popleft()
        value = min(waiting, key=counts[split].__getitem__)
        chosen[waiting[value].pop()] = split
        if not waiting[value]:
            del waiting[value]
        counts[split][value] += 1
        lacking[split] -= 1
        if lacking[split]:
            turns.append(split)
    return chosen


def _rank(text: str) -> tuple[float, str]:
    return position(text, purpose="hold"), text
