"""Finding the damaged runs, which stored statistics would otherwise vouch for.

A shard that was found sound is not read again while it and its index keep their sizes and times.
"""

import contextlib
import dataclasses
from collections.abc import Collection, Iterable

from runsets import digests
from runsets.errors import StorageError
from runsets.executors.workers import Workers
from runsets.fs import files
from runsets.fs.filesystem import size_of, version_of
from runsets.maintenance import inspection
from runsets.maintenance.inspection import Shard
from runsets.store import layout
from runsets.store.dataset import Dataset
from runsets.store.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Listed:
    """A snapshot's shards, as they were before anything was read.

    Attributes:
      shards: Each with a digest of its checksum, and of its files' sizes and times.
      sound: The digests that the last report found sound.
    """

    snapshot: Snapshot
    shards: list[tuple[Shard, str]]
    sound: frozenset[str]

    def unvouched(self, read_whole: Collection[str]) -> list[Shard]:
        """Returns those that are new or changed, unless reading these runs covers them."""
        covered = _shards_within(self.snapshot, read_whole)
        return [
            shard
            for shard, digest in self.shards
            if digest not in self.sound and shard.paths.data not in covered
        ]


def listed(home: Dataset, snapshot: Snapshot) -> Listed:
    if snapshot.is_foreign:  # A change to one of its files gives the run another UUID.
        return Listed(snapshot, [], frozenset())
    present = files.system(snapshot.path).list(snapshot.path).files
    shards = []
    for shard in inspection.all_shards(snapshot):
        stats = [present.get(files.base_name(p)) for p in (shard.paths.data, shard.paths.index)]
        # Not the ctime, which changes whenever another snapshot links the file.
        seen = [stat and (size_of(stat), version_of(stat)) for stat in stats]
        shards.append((shard, digests.of_json([shard.info.checksum, seen])))
    sound: frozenset[str] = frozenset()
    with contextlib.suppress(OSError):
        sound = frozenset(files.read(_path(home)).decode(errors="replace").split())
    return Listed(snapshot, shards, sound)


def damaged_runs(workers: Workers, snapshot: Snapshot, shards: list[Shard]) -> dict[str, str]:
    """Reads shards in full, and returns what is wrong by the name of each run that it touches."""
    touched = inspection.DamagedRuns(snapshot)
    found = {}
    for shard in inspection.damaged_shards(workers, snapshot, shards):
        path = shard.paths.data if shard.data_problem else shard.paths.index
        problem = f"{path} {shard.data_problem or shard.index_problem}. {shard.paths.remedy}"
        found.update(dict.fromkeys(touched.names(shard), problem))
    return found


def remember(home: Dataset, before: Listed, unreadable: Collection[str]) -> None:
    """Stores as sound the shards that hold none of these runs. All have been checked by now."""
    doubtful = {paths.data for name in unreadable for paths in before.snapshot.picks(name).shards}
    sound = {digest for shard, digest in before.shards if shard.paths.data not in doubtful}
    system = files.system(home.data_dir)
    if before.shards and sound != before.sound and system.is_folder(home.data_dir):
        # The data directory may be read-only or full, which costs only time.
        with contextlib.suppress(OSError, StorageError):
            system.replace(_path(home), "\n".join(sorted(sound)).encode())


def _shards_within(snapshot: Snapshot, names: Iterable[str]) -> set[str]:
    """Returns the paths of the shards that hold only records of these runs."""
    if snapshot.manifest.settings.layout == "link":
        return {paths.data for name in names for paths, _ in snapshot.linked_shards(name)}
    others = snapshot.runs.keys() - set(names)
    mixed = {snapshot.runs[name].split for name in others if snapshot.runs[name].examples}
    return {
        snapshot.shard_paths(split, number).data
        for split, infos in snapshot.manifest.shards.items()
        if split not in mixed
        for number in range(len(infos))
    }


def _path(home: Dataset) -> str:
    return f"{layout.private_folder(home.data_dir)}/{home.name}.sound"
