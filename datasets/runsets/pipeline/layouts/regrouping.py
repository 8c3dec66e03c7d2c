"""Which runs of a packed split are shuffled together, and which such groups stay as they are.

A group fills about one shard, so a change to a run rewrites about that much.
"""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from runsets.fs import files
from runsets.pipeline.outcomes import Outcome
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.store import integrity, layout, run_names
from runsets.store.manifest import Settings
from runsets.store.snapshot import Snapshot

Shards = Sequence[tuple[ShardPaths, ShardInfo]]

# A group is small below half a shard. A split keeps at most so many, besides its newest.
_MOST_SMALL = 3
# A small group joins the runs that are packed now if it is at most so many times their size.
# As in a binary counter, a record is then written again only a few times before it settles.
_JOINS_UP_TO = 1.5
# A group below this share of a shard always joins them.
_TRIFLE = 1 / 32


@dataclasses.dataclass(frozen=True)
class Kept:
    """A group of the previous snapshot: its runs' names, in order, and its shards."""

    names: tuple[str, ...]
    shards: Shards

    @property
    def size(self) -> int:
        return sum(info.record_bytes for _, info in self.shards)


@dataclasses.dataclass(frozen=True)
class Fresh:
    """A group that is to be packed, from the shards of its runs, into `count` shards."""

    names: tuple[str, ...]
    given: Shards
    count: int


def kept(
    previous: Snapshot, outcomes: Sequence[Outcome], settings: Settings
) -> dict[str, list[Kept]]:
    """Returns the groups of each split that the next snapshot takes over."""
    old = previous.manifest.settings
    same = (old.file_format, old.seed) == (settings.file_format, settings.seed)
    if not (same and old.layout == settings.layout == "pack"):
        return {}
    by_split = collections.defaultdict(list)
    for outcome in outcomes:
        if outcome.entry and outcome.entry.examples:
            by_split[outcome.entry.split].append(outcome)
    present = files.system(previous.path).list(previous.path).files
    found = {}
    for split in by_split.keys() & previous.manifest.shards.keys():
        staying = {outcome.name for outcome in by_split[split] if outcome.is_carried}
        whole = [
            group
            for group in _groups_of(previous, split)
            if staying.issuperset(group.names)
            and not any(integrity.cut_or_missing(group.shards, present))
        ]
        placed = {name for group in whole for name in group.names}
        loose = [outcome for outcome in by_split[split] if outcome.name not in placed]
        found[split] = _without_small(whole, _size(previous, loose)) if loose else whole
    return found


def fresh(runs: Mapping[str, Shards], seed: int, *, as_one: bool) -> list[Fresh]:
    """Returns groups of about a shard each, or a single one. Their runs keep their order."""
    sizes = {name: sum(info.record_bytes for _, info in shards) for name, shards in runs.items()}
    total = sum(sizes.values())
    count = math.ceil(total / layout.SHARD_BYTES)
    examples = {name: sum(info.examples for _, info in shards) for name, shards in runs.items()}
    # Runs of one example each are wholly shuffled by being dealt into groups.
    if count <= 1 or (as_one and max(examples.values()) > 1):
        return [_fresh(list(runs), runs, min(count, sum(examples.values())))] if runs else []
    number_of = {}
    before = 0
    for name in sorted(runs, key=lambda name: run_names.position(name, purpose=f"pack {seed}")):
        number_of[name] = (2 * before + sizes[name]) * count // (2 * total)  # By its middle.
        before += sizes[name]
    members = collections.defaultdict(list)
    for name in runs:
        members[number_of[name]].append(name)
    groups = []
    for names in members.values():
        shards = round(sum(sizes[name] for name in names) / layout.SHARD_BYTES)
        most = sum(examples[name] for name in names)
        groups.append(_fresh(names, runs, min(max(shards, 1), most)))
    return groups


def in_order(groups: Sequence[Kept | Fresh]) -> list[Kept | Fresh]:
    """Orders a split's groups by a hash, so that new runs are as likely as old to come first."""
    return sorted(groups, key=lambda group: run_names.position(group.names[0], purpose="group"))


def _fresh(names: Sequence[str], runs: Mapping[str, Shards], count: int) -> Fresh:
    return Fresh(tuple(names), [shard for name in names for shard in runs[name]], count)


def _groups_of(snapshot: Snapshot, split: str) -> Iterator[Kept]:
    manifest = snapshot.manifest
    runs = (run for run in manifest.runs if run.split == split and run.examples)
    for first, end in itertools.pairwise(manifest.group_firsts(split)):
        shards = [snapshot.shard(split, number) for number in range(first, end)]
        left = sum(info.examples for _, info in shards)
        names = []
        while left > 0:
            run = next(runs)
            names.append(run.name)
            left -= run.examples
        yield Kept(tuple(names), shards)


def _size(previous: Snapshot, outcomes: Sequence[Outcome]) -> float:
    """Returns the runs' bytes. Those of published ones are estimated."""
    infos = [info for shards in previous.manifest.shards.values() for info in shards]
    typical = sum(info.record_bytes for info in infos) / sum(info.examples for info in infos)
    size = 0.0
    for outcome in outcomes:
        if outcome.receipt:
            size += sum(info.record_bytes for info in outcome.receipt.shards)
        elif outcome.entry:
            size += typical * outcome.entry.examples
    return size


def _without_small(groups: Sequence[Kept], loose_size: float) -> list[Kept]:
    """Returns the groups, less the small ones that are better packed again with the loose runs."""
    large = [group for group in groups if 2 * group.size >= layout.SHARD_BYTES]
    small = [group for group in groups if 2 * group.size < layout.SHARD_BYTES]
    small.sort(key=lambda group: -group.size)
    while small:
        limit = max(_JOINS_UP_TO * loose_size, _TRIFLE * layout.SHARD_BYTES)
        if len(small) <= _MOST_SMALL and small[-1].size > limit:
            break
        loose_size += small.pop().size
    return large + small
