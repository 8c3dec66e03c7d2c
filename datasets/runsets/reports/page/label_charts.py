"""The shares of a field's classes in each split."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Mapping

from runsets.display import wording
from runsets.errors import abridged, count

_FIRST_CLASSES, _MOST_CLASSES = 8, 24
_LONGEST_NAME, _LONGEST_IN_NOTE = 200, 60


@dataclasses.dataclass(frozen=True)
class Row:
    """One class, or all the rest, by split. It is held out if the largest split lacks it."""

    name: str
    short_name: str
    shares: dict[str, float]
    counts: dict[str, int]
    is_held_out: bool = False


@dataclasses.dataclass(frozen=True)
class LabelChart:
    """`rows` show at once, and `more` on request. It `differs` if any class is held out."""

    path: str
    note: str
    rows: list[Row]
    more: list[Row]
    differs: bool


def chart(
    path: str,
    counts: Mapping[str, collections.Counter[str]],
    splits: list[str],
    name_of: Callable[[str], str],
) -> LabelChart:
    """Returns the chart of classes that are counted by split. `splits` has the largest first."""
    counts = {split: counts[split] for split in splits if counts.get(split)}
    total = sum(counts.values(), collections.Counter[str]())
    largest = next(iter(counts))
    held_out = [word for word in _commonest_first(total) if word not in counts[largest]]
    # Each split gets its turn, or the largest would decide alone what is seen.
    turns = itertools.zip_longest(held_out, *map(_commonest_first, counts.values()))
    order = list(dict.fromkeys(word for turn in turns for word in turn if word is not None))
    first = sorted(order[:_FIRST_CLASSES], key=lambda word: (-total[word], word))
    shown = first + order[_FIRST_CLASSES:_MOST_CLASSES]
    names = [_shown(name_of(word), _LONGEST_NAME) for word in shown]
    rows = [
        _row(name, short_name, [word], counts, is_held_out=word not in counts[largest])
        for word, name, short_name in zip(shown, names, wording.told_apart(names), strict=True)
    ]
    rest = order[_MOST_CLASSES:]
    if rest:
        name = count(len(rest), "other value")
        rows.append(_row(name, name, rest, counts, is_held_out=False))
    note = ""
    if held_out:
        listed = abridged(_shown(name_of(word), _LONGEST_IN_NOTE) for word in held_out)
        note = f"not in {largest}: {listed}"
    return LabelChart(path, note, rows[:_FIRST_CLASSES], rows[_FIRST_CLASSES:], bool(held_out))


def _shown(name: str, most: int) -> str:
    return wording.clipped_inside(name, most) or "(empty)"


def _commonest_first(counts: collections.Counter[str]) -> list[str]:
    return sorted(counts, key=lambda word: (-counts[word], word))


def _row(
    name: str,
    short_name: str,
    words: list[str],
    counts: Mapping[str, collections.Counter[str]],
    *,
    is_held_out: bool,
) -> Row:
    times = {split: sum(each[word] for word in words) for split, each in counts.items()}
    shares = {split: times[split] / each.total() for split, each in counts.items()}
    return Row(name, short_name, shares, times, is_held_out)
