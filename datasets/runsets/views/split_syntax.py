"""TFDS's split syntax, such as `train[:10%]+test`, resolved without importing TFDS."""

import enum
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from runsets.errors import NotFoundError, UsageError, suggestion

_PART = re.compile(r"(?P<split>[\w-]+)(?:\[(?P<slice>.+)\])?")
_BOUND = re.compile(r"(?:(?P<number>-?[\d_.]+)(?P<unit>%|shard)?)?")


@runtime_checkable
class TfdsSplit(Protocol):
    """One of TFDS's split objects, as `tfds.even_splits` gives them."""

    def to_absolute(self, split_infos: Any) -> Any: ...


class _Unit(enum.Enum):
    """What a slice counts in. The value is what follows its numbers."""

    EXAMPLES = ""
    PERCENT = "%"
    SHARDS = "shard"


def resolve(
    spec: str | TfdsSplit, shard_starts: Mapping[str, Sequence[int]]
) -> list[tuple[str, range]]:
    """Returns the examples that a split's text, or one of TFDS's split objects, stands for.

    `shard_starts` has, for each split, where its shards begin and then where the last ends.
    """
    if isinstance(spec, TfdsSplit):
        return _from_tfds(spec, shard_starts)
    if not isinstance(spec, str):
        raise UsageError(f"split: found {spec!r}, expected text such as 'train[:10%]+test'.")
    found = []
    for part in spec.replace(" ", "").split("+"):
        if part == "all":
            found += [(name, range(starts[-1])) for name, starts in shard_starts.items()]
            continue
        match = _PART.fullmatch(part)
        if not match or match["split"] == "all":
            raise _malformed(spec)
        split = match["split"]
        if split not in shard_starts:
            raise NotFoundError(f"No split {split}. {suggestion(split, shard_starts)}")
        found.append((split, _slice(part, match["slice"] or ":", shard_starts[split])))
    return found


def _slice(part: str, text: str, starts: Sequence[int]) -> range:
    """Returns the examples that the text in brackets means. `part` stands for it in errors."""
    bounds, unit = _bounds(part, text)
    if unit is _Unit.SHARDS:
        shards = _shards(part, bounds, count=len(starts) - 1)
        return range(starts[shards.start], starts[shards.stop])
    if len(bounds) != 2:
        raise _malformed(part)
    total = starts[-1]
    limit = 100 if unit is _Unit.PERCENT else total
    if any(bound is not None and abs(bound) > limit for bound in bounds):
        raise UsageError(f"The split {part} reaches beyond its {total:,} examples.")
    if unit is _Unit.PERCENT:
        bounds = [None if bound is None else round(bound * total / 100) for bound in bounds]
    start, stop = bounds
    return range(total)[start:stop]


def _shards(part: str, bounds: list[Any], *, count: int) -> range:
    if len(bounds) == 2:
        start, stop = bounds
        return range(count)[start:stop]
    (number,) = bounds
    if not -count <= number < count:
        raise UsageError(f"The split {part} reaches beyond its {count:,} shards.")
    start = number % count
    return range(start, start + 1)


def _bounds(part: str, text: str) -> tuple[list[Any], _Unit]:
    """Returns one or two numbers, or None for each that is left out, and their unit."""
    numbers = []
    units = set()
    for bound in text.split(":"):
        match = _BOUND.fullmatch(bound)
        if not match:
            raise _malformed(part)
        numbers.append(match["number"])
        if match["unit"]:
            units.add(_Unit(match["unit"]))
    if len(units) > 1 or len(numbers) > 2:
        raise _malformed(part)
    unit = units.pop() if units else _Unit.EXAMPLES
    parse = float if unit is _Unit.PERCENT else int
    try:
        return [parse(number) if number else None for number in numbers], unit
    except ValueError as error:
        raise _malformed(part) from error


def _from_tfds(
    spec: TfdsSplit, shard_starts: Mapping[str, Sequence[int]]
) -> list[tuple[str, range]]:
    import tensorflow_datasets as tfds

    infos = {}
    for name, starts in shard_starts.items():
        lengths = [end - start for start, end in itertools.pairwise(starts)]
        infos[name] = tfds.core.SplitInfo(name, shard_lengths=lengths, num_bytes=0)
    try:
        parts = spec.to_absolute(infos)
    except (ValueError, KeyError) as error:
        raise UsageError(f"split: {error}") from error
    found = []
    for part in parts:
        total = shard_starts[part.splitname][-1]
        found.append((part.splitname, range(total)[part.from_ : part.to]))
    return found


def _malformed(spec: str) -> UsageError:
    return UsageError(
        f"split: found {spec!r}, expected a form such as train, train[:10%], train[100:200], "
        "train[2shard], train+test or all."
    )
