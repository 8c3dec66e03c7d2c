"""The part of a snapshot that is exported, and its records."""

import dataclasses
from collections.abc import Iterator, Mapping

from runsets import arguments
from runsets.errors import NotFoundError, UsageError, suggestion
from runsets.shards.shard_reader import ShardReader
from runsets.store import layout
from runsets.store.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Source:
    """Some splits of a snapshot.

    Attributes:
      splits: The snapshot's name of each split, by its name in the export.
      data_dir: Where the snapshot was looked up.
    """

    snapshot: Snapshot
    splits: Mapping[str, str]
    data_dir: str

    @property
    def sizes(self) -> dict[str, int]:
        """The number of examples in each split of the export."""
        stored = self.snapshot.manifest.splits
        return {name: stored[split] for name, split in self.splits.items()}

    def shards(self, name: str) -> Iterator[ShardReader]:
        """Yields the shards of one of the export's splits. What they read is checked."""
        split = self.splits[name]
        for number in range(len(self.snapshot.manifest.shards[split])):
            paths, info = self.snapshot.shard(split, number)
            yield ShardReader(paths, index_checksum=info.index_checksum)


def choose_splits(snapshot: Snapshot, given: arguments.Pairs | None) -> dict[str, str]:
    """Returns `Source.splits` for names and `OLD=NEW` pairs. The default is all, largest first."""
    sizes = {split: size for split, size in snapshot.manifest.splits.items() if size}
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = [_old_and_new(text) for text in arguments.strings(given)]
    if not pairs:
        pairs = [(split, split) for split in sorted(sizes, key=lambda split: -sizes[split])]
    if not pairs:
        raise NotFoundError(f"{snapshot.manifest.dataset} has no examples to export.")
    chosen: dict[str, str] = {}
    for old, new in pairs:
        if old not in sizes:
            raise NotFoundError(
                f"{snapshot.manifest.dataset} has no split {old!r}. {suggestion(old, sizes)}"
            )
        if chosen.setdefault(layout.check_split_name(new), old) != old:
            raise UsageError(f"--split: both {chosen[new]} and {old} would be called {new}.")
    return chosen


def _old_and_new(text: str) -> tuple[str, str]:
    old, equals, new = text.partition("=")
    return old, new if equals else old
