"""Selections: sequences of example positions that are computed on demand and pickle small."""

import abc
import dataclasses
import functools
import itertools
import zlib
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from runsets import digests
from runsets.shards import permutation

Positions: TypeAlias = NDArray[np.int64]

_SHOWN = 8


class Selection(abc.ABC):
    """Its `str` tells it from any other selection, and is the same in every process."""

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def take(self, places: Positions) -> Positions:
        """Returns the positions at these places, which must be in bounds."""

    def all(self) -> Positions:
        return self.take(np.arange(len(self)))

    def pick(self, places: "Selection") -> "Selection":
        """Returns a selection of the positions at these places."""
        if isinstance(places, Listed):
            return Listed(self.take(places.all()))
        return _Picked(self, places)


@dataclasses.dataclass(frozen=True)
class Span(Selection):
    """Evenly spaced positions."""

    positions: range

    def __len__(self) -> int:
        return len(self.positions)

    def __str__(self) -> str:
        bounds = f"{self.positions.start}:{self.positions.stop}"
        return bounds if self.positions.step == 1 else f"{bounds}:{self.positions.step}"

    def take(self, places: Positions) -> Positions:
        return self.positions.start + places * self.positions.step

    def pick(self, places: Selection) -> Selection:
        if not isinstance(places, Span):
            return super().pick(places)
        outer = self.positions
        inner = places.positions
        start = outer.start + inner.start * outer.step
        step = outer.step * inner.step if len(inner) > 1 else 1
        return Span(range(start, start + len(inner) * step, step))


class Listed(Selection):
    """Any positions, held in an array."""

    def __init__(self, positions: Positions) -> None:
        self._positions = positions

    def __len__(self) -> int:
        return len(self._positions)

    def __str__(self) -> str:
        if len(self) <= _SHOWN:
            return str(self._positions.tolist())
        return f"{len(self)} listed #{digests.of_bytes(self._positions.astype('<i8'))[:16]}"

    def __reduce__(self) -> tuple[object, ...]:
        # The steps between filtered positions are small, so most planes of their bytes are zero.
        steps = np.diff(self._positions, prepend=0).astype("<i8")
        planes = steps.view(np.uint8).reshape(-1, 8).T
        return _unpacked, (zlib.compress(planes.tobytes(), level=1),)

    def take(self, places: Positions) -> Positions:
        return self._positions[places]

    def pick(self, places: Selection) -> Selection:
        return Listed(self.take(places.all()))


@dataclasses.dataclass(frozen=True)
class Chain(Selection):
    """Selections laid end to end."""

    parts: tuple[Selection, ...]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __str__(self) -> str:
        return f"({abbreviated(self.parts)})"

    def take(self, places: Positions) -> Positions:
        found = np.empty_like(places)
        for number, where, inner in divide(places, self._starts):
            found[where] = self.parts[number].take(inner)
        return found

    @functools.cached_property
    def _starts(self) -> Positions:
        return starts([len(part) for part in self.parts])


@dataclasses.dataclass(frozen=True)
class _Picked(Selection):
    """The positions that one selection has at the places that another gives."""

    outer: Selection
    places: Selection

    def __len__(self) -> int:
        return len(self.places)

    def __str__(self) -> str:
        return f"{self.outer}[{self.places}]"

    def take(self, places: Positions) -> Positions:
        return self.outer.take(self.places.take(places))

    def pick(self, places: Selection) -> Selection:
        if isinstance(places, Listed):
            return super().pick(places)
        return _Picked(self.outer, self.places.pick(places))


@dataclasses.dataclass(frozen=True)
class Mixture(Selection):
    """A set number of draws from each part, in a seeded order.

    A part's examples are drawn equally often, give or take one. Repeats may come at any place.
    """

    parts: tuple[Selection, ...]
    draws: tuple[int, ...]
    seed: int

    def __len__(self) -> int:
        return sum(self.draws)

    def __str__(self) -> str:
        shares = [f"{n} of {part}" for n, part in zip(self.draws, self.parts, strict=True)]
        return f"mix({abbreviated(shares)}, seed {self.seed})"

    def take(self, places: Positions) -> Positions:
        found = np.empty_like(places)
        slots = permutation.packed_to_linked(places, len(self), self.seed)
        for number, where, draws in divide(slots, starts(self.draws)):
            part = self.parts[number]
            passes, inner = np.divmod(draws, len(part))
            # The last pass is cut short, so it must not favour the start of the part.
            last = passes == self.draws[number] // len(part)
            seed = self.seed * len(self.parts) + number + 2**64
            inner[last] = permutation.packed_to_linked(inner[last], len(part), seed)
            found[where] = part.take(inner)
        return found


def through(outer: Selection, places: Selection) -> Selection:
    """Returns `outer` at `places`, without listing either."""
    return outer.pick(places) if isinstance(places, Span) else _Picked(outer, places)


def abbreviated(parts: Sequence[object]) -> str:
    """Returns the first few parts as a sum, then a digest that stands for them all."""
    words = [str(part) for part in parts]
    if len(words) > _SHOWN:
        words[_SHOWN:] = [f"{len(words) - _SHOWN} more #{digests.of_json(words)[:16]}"]
    return " + ".join(words)


def starts(lengths: Sequence[int]) -> Positions:
    """Returns where each of several things laid end to end begins, then where the last ends."""
    return np.array([0, *itertools.accumulate(lengths)], np.int64)


def are_rising(places: Positions) -> bool:
    return bool((places[1:] > places[:-1]).all())


def divide(places: Positions, begins: Positions) -> list[tuple[int, Positions, Positions]]:
    """Sorts places by the part that holds them, given where the parts begin.

    Returns for each such part its number, which of the places it holds, and where in it they lie.
    """
    if len(begins) == 2 and len(places):
        return [(0, np.arange(len(places)), places - begins[0])]
    holders = begins.searchsorted(places, side="right") - 1
    if len(places) == 1:
        return [(int(holders[0]), np.zeros(1, np.int64), places - begins[holders])]
    if not len(places):
        return []
    order = np.argsort(holders, kind="stable")
    cuts = np.flatnonzero(np.diff(holders[order])) + 1
    groups = []
    for where in np.split(order, cuts):
        number = int(holders[where[0]])
        groups.append((number, where, places[where] - begins[number]))
    return groups


def _unpacked(data: bytes) -> Listed:
    """Undoes `Listed.__reduce__`. Pickled views refer to it by this name."""
    planes = np.frombuffer(zlib.decompress(data), np.uint8).reshape(8, -1)
    steps = planes.T.copy().view("<i8")
    return Listed(np.cumsum(steps))
