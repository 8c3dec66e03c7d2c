"""Checking a snapshot against its manifest, and having it repaired."""

import contextlib
import dataclasses
import itertools
import os

from runsets.executors.local import LocalExecutor
from runsets.executors.workers import Workers
from runsets.fs import files, markers
from runsets.fs.os_errors import storage_errors
from runsets.maintenance import inspection
from runsets.maintenance.inspection import Shard
from runsets.store import dataset as datasets
from runsets.store import layout
from runsets.store.dataset import Dataset
from runsets.store.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Damage:
    """One damaged file of a snapshot, and the runs whose examples that affects."""

    file: str
    problem: str
    runs: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Verification:
    """The state in which `verify` left a snapshot.

    Attributes:
      ok: Whether it is intact, or has been replaced by `successor`.
      runs: How many runs were checked. `examples` and `bytes` count the same way.
      damage: What is still damaged.
      restored: The paths of the files that a repair restored, also in other snapshots.
      successor: The snapshot that a repair made, because it could not get the same bytes again.
      warnings: Messages for the user, such as why a run could not be repaired.
    """

    dataset: str
    path: str
    ok: bool
    deep: bool
    runs: int
    examples: int
    bytes: int
    damage: tuple[Damage, ...] = ()
    damaged_runs: tuple[str, ...] = ()
    restored: tuple[str, ...] = ()
    successor: str | None = None
    warnings: tuple[str, ...] = ()


def verify(
    dataset: files.PathLike,
    *,
    data_dir: files.PathLike | None = None,
    deep: bool = False,
    repair: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Verification:
    """Checks every file of a snapshot, given as `scenes`, `scenes:2.0.0` or its path.

    Damage is returned, not raised. Without `repair` nothing is written.

    Example:
      if not runsets.verify("scenes").ok:
          runsets.verify("scenes", repair=True)

    Args:
      dataset: The snapshot.
      data_dir: Where datasets live, as for `build`.
      deep: Also decode every example.
      repair: Restore damaged files from sound copies, else by converting their runs again.
      workers: How many processes read; by default one for each core. 0 works in this one.
      progress: Whether to show progress on stderr.

    Raises:
      DataError: The manifest itself is damaged.
    """
    snapshot = datasets.resolve(dataset, data_dir)
    home = datasets.home(snapshot, data_dir)
    shards = inspection.all_shards(snapshot)
    if workers is None and len(list(itertools.islice(inspection.batches(shards), 2))) < 2:
        workers = 0  # One job is done sooner than a worker starts.
    with contextlib.closing(LocalExecutor(workers)) as executor:
        pool = Workers(executor, progress)
        damaged = inspection.damaged_shards(pool, snapshot, shards, deep=deep)
        result = _result(snapshot, damaged, deep)
        if repair and not result.ok:
            result = _repaired(home, snapshot, pool, damaged, deep)
    unpinned = os.fspath(dataset).removeprefix(f"{layout.MASTER}/") == home.name
    strays = _strays(home, snapshot) if unpinned else ()
    if strays:
        return dataclasses.replace(result, ok=False, damage=result.damage + strays)
    return result


def _repaired(
    home: Dataset, snapshot: Snapshot, workers: Workers, damaged: list[Shard], deep: bool
) -> Verification:
    from runsets.maintenance.repair import Repair  # It imports the whole pipeline.

    repair = Repair(home, snapshot, workers)
    with storage_errors(home.data_dir), home.locked():
        left = repair.in_place(damaged, deep=deep)
    successor = repair.supersede(left) if left else None
    result = _result(snapshot, left, deep)
    return dataclasses.replace(
        result,
        ok=result.ok or bool(successor),
        restored=tuple(repair.restored),
        successor=successor,
        warnings=tuple(repair.warnings),
    )


def _result(snapshot: Snapshot, damaged: list[Shard], deep: bool) -> Verification:
    manifest = snapshot.manifest
    touched = inspection.DamagedRuns(snapshot)
    damage = [Damage(name, why) for name, why in inspection.damaged_descriptions(snapshot).items()]
    for shard in damaged:
        runs = tuple(touched.names(shard))
        if shard.data_problem:
            damage.append(Damage(files.base_name(shard.paths.data), shard.data_problem, runs))
        if shard.index_problem:
            damage.append(Damage(files.base_name(shard.paths.index), shard.index_problem, runs))
    names = {name for each in damage for name in each.runs}
    return Verification(
        dataset=manifest.dataset,
        path=snapshot.path,
        ok=not damage,
        deep=deep,
        runs=len(manifest.runs),
        examples=sum(manifest.splits.values()),
        bytes=sum(info.size for infos in manifest.shards.values() for info in infos),
        damage=tuple(damage),
        damaged_runs=tuple(sorted(names, key=layout.sort_key)),
    )


def _strays(dataset: Dataset, snapshot: Snapshot) -> tuple[Damage, ...]:
    """Returns later folders without a manifest: runsets passes over them, and TFDS does not."""
    strays = set(dataset.claimed_versions()) - set(dataset.versions())
    return tuple(
        Damage(
            f"../{version}.0.0/{markers.MANIFEST}",
            "is missing, yet tfds.load picks that folder. Unless a build is writing it, "
            f"remove it with `{dataset.removal_command(version)}`",
        )
        for version in sorted(strays)
        if version > snapshot.manifest.version
    )
