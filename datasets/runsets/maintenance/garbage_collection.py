"""Finding and removing what no snapshot and no running build needs."""

import contextlib
import dataclasses
import re

from runsets.errors import DataError, NotFoundError, UsageError
from runsets.fs import files, locks, markers
from runsets.fs.filesystem import TEMPORARY_PREFIX
from runsets.fs.os_errors import AccessError, storage_errors
from runsets.maintenance import removal
from runsets.maintenance.removal import Removal
from runsets.store import column_files, layout, snapshot_removal
from runsets.store import dataset as datasets
from runsets.store.dataset import Dataset

# Without locks, only its age tells that no running build has just written something.
GRACE_HOURS = 24.0

_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-5[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
_TEMPORARY = re.compile(rf"{re.escape(TEMPORARY_PREFIX)}[0-9a-f]{{16}}")


def gc(
    *,
    data_dir: files.PathLike | None = None,
    keep: int | None = None,
    grace: float | None = None,
    wait: bool = False,
    dry_run: bool = False,
) -> Removal:
    """Removes the cached runs that no snapshot lists, and dead temporary files.

    Example:
        removal = runsets.gc(keep=3, dry_run=True)
        print(removal.snapshots, removal.freed_bytes)

    Args:
      data_dir: Where datasets live. By default $TFDS_DATA_DIR, else ~/tensorflow_datasets.
      keep: First remove all but this many of each dataset's newest snapshots.
      grace: Spare what was written in this many last hours. By default 24 on buckets, on
        filesystems without locks and beside an unfinished `BuildRunset`; else none.
      wait: Wait for running builds to end. Otherwise nothing is removed while there is one.
      dry_run: Only report what would be removed.

    Raises:
      DataError: A manifest is damaged, so what it needs is unknown. Nothing was removed.
    """
    removal.check_keep(keep)
    if grace is not None and not grace >= 0:
        raise UsageError(f"--grace: found {grace}, expected 0 or more hours.")
    folder = layout.data_dir(data_dir)
    if not files.system(folder).is_folder(folder):
        raise NotFoundError(f"The data directory {folder} does not exist.")
    with storage_errors(folder), _exclusive_lock(folder, wait=wait, dry_run=dry_run) as held:
        if held is locks.Held.BY_OTHERS:
            busy = f"A build is running in {folder}, so nothing was removed. --wait waits for it."
            return Removal(warnings=(busy,), dry_run=dry_run)
        if not dry_run:
            for dataset in datasets.datasets(folder):
                files.system(folder).settle(dataset.folder)  # It may lack only its manifest.
        if grace is None:
            sees_all_builds = held is locks.Held.BY_US and not _has_unlocked_build(folder)
            grace = 0 if sees_all_builds else GRACE_HOURS
        garbage = _Survey(folder, keep=keep, grace=grace).find_garbage()
        return _collect(folder, garbage, dry_run=dry_run)


def _has_unlocked_build(data_dir: str) -> bool:
    """Returns whether a `BuildRunset` was made, or gave a result, lately and has not ended."""
    system, master = files.system(data_dir), f"{data_dir}/{layout.MASTER}"
    for name in filter(_TEMPORARY.fullmatch, system.names(master)):
        with contextlib.suppress(FileNotFoundError):
            is_marked = files.is_file(f"{master}/{name}/{markers.UNLOCKED}")
            if is_marked and system.age(f"{master}/{name}") < GRACE_HOURS * 3600:
                return True
    return False


def _exclusive_lock(
    data_dir: str, *, wait: bool, dry_run: bool
) -> contextlib.AbstractContextManager[locks.Held]:
    path = f"{layout.private_folder(data_dir)}/lock"
    if files.is_url(path):
        return contextlib.nullcontext(locks.Held.UNKNOWN)
    if dry_run and not files.exists(path):
        return contextlib.nullcontext(locks.Held.BY_US)
    return locks.locked(path, shared=False, wait=wait)


@dataclasses.dataclass
class _Garbage:
    """What can be removed from a data directory. `Removal` describes the parts."""

    snapshots: list[tuple[Dataset, int]] = dataclasses.field(default_factory=list)
    runs: list[str] = dataclasses.field(default_factory=list)
    temporary: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)


def _collect(data_dir: str, garbage: _Garbage, *, dry_run: bool) -> Removal:
    system = files.system(data_dir)
    runs = [f"{data_dir}/{run}" for run in garbage.runs]
    snapshots = [dataset.path(version) for dataset, version in garbage.snapshots]
    freed = removal.freed_bytes([*garbage.temporary, *snapshots, *runs])
    if not dry_run:
        for path in garbage.temporary:
            system.remove(path)
        for dataset, version in garbage.snapshots:
            snapshot_removal.remove_snapshot(dataset, version)
        for path in runs:
            system.remove(path)
    return Removal(
        snapshots=tuple(dataset.reference(version) for dataset, version in garbage.snapshots),
        runs=tuple(garbage.runs),
        temporary=tuple(garbage.temporary),
        freed_bytes=freed,
        warnings=tuple(garbage.warnings),
        dry_run=dry_run,
    )


class _Survey:
    """One look through a data directory. It removes nothing."""

    def __init__(self, data_dir: str, *, keep: int | None, grace: float) -> None:
        self._data_dir = data_dir
        self._keep = keep
        self._grace = grace
        self._system = files.system(data_dir)
        self._garbage = _Garbage()
        self._spared = 0
        # The builder and the UUID of each run in a snapshot that stays.
        self._needed: set[tuple[str, str]] = set()

    def find_garbage(self) -> _Garbage:
        # The snapshots come first, since they tell which runs are needed.
        for dataset in datasets.datasets(self._data_dir):
            try:
                self._survey_dataset(dataset)
            except PermissionError as error:
                raise AccessError(
                    f"Nothing was removed, since {dataset.folder} cannot be read, and so the runs "
                    "that it needs are unknown. Ask its owner for access."
                ) from error
        for builder in self._system.list(self._data_dir).folders:
            with contextlib.suppress(PermissionError):  # Someone else's dataset.
                self._survey_builder(builder)
        self._survey_kept_for_runs(
            layout.statistics_folder(self._data_dir), layout.STATISTICS_SUFFIX
        )
        self._survey_kept_for_runs(column_files.folder_in(self._data_dir), column_files.SUFFIX)
        if self._spared:
            self._garbage.warnings.append(
                f"Spared {self._spared:,} written in the last {self._grace:g} hours, which a "
                "running build may need. If none is running, use --grace 0."
            )
        return self._garbage

    def _survey_dataset(self, dataset: Dataset) -> None:
        self._survey_temporary(dataset.folder)
        versions = dataset.versions()
        outdated = versions[: -self._keep] if self._keep else []
        for version in versions:
            if version in outdated:
                self._survey_outdated(dataset, version)
            else:
                self._survey_kept(dataset, version)
        for version in sorted(set(dataset.claimed_versions()) - set(versions)):
            self._survey_unfinished(dataset, version)
        if versions:
            # These come back without converting if their rule is dropped.
            with contextlib.suppress(DataError):
                ruled_out = dataset.state(dataset.snapshot(versions[-1])).settings.ruled_out
                self._needed.update((run.builder, run.uuid) for run in ruled_out.values())

    def _survey_outdated(self, dataset: Dataset, version: int) -> None:
        obstacle = snapshot_removal.obstacle(dataset.path(version))
        if obstacle:
            self._garbage.warnings.append(f"Kept {dataset.reference(version)}: {obstacle}")
            self._survey_kept(dataset, version)
        else:
            self._garbage.snapshots.append((dataset, version))

    def _survey_kept(self, dataset: Dataset, version: int) -> None:
        self._survey_temporary(dataset.path(version))
        try:
            runs = dataset.snapshot(version).manifest.runs
        except DataError as error:
            unknown = f"the runs of {dataset.reference(version)} are unknown"
            raise DataError(f"Nothing was removed, since {unknown}. {error}") from error
        self._needed.update((run.builder, run.uuid) for run in runs)

    def _survey_unfinished(self, dataset: Dataset, version: int) -> None:
        path = dataset.path(version)
        # On a bucket a killed build leaves this. On a disk the manifest has been lost.
        if not files.is_url(path) or snapshot_removal.obstacle(path):
            self._garbage.warnings.append(
                f"{path} has no {markers.MANIFEST}, and was left alone. "
                f"`{dataset.removal_command(version)}` removes it."
            )
        elif self._is_old(path):
            self._garbage.snapshots.append((dataset, version))

    def _survey_builder(self, builder: str) -> None:
        folder = f"{self._data_dir}/{builder}"
        if not _TEMPORARY.fullmatch(builder):
            self._survey_temporary(folder)
        if builder == layout.MASTER:
            return
        for uuid in self._system.names(folder):
            path = f"{folder}/{uuid}"
            unneeded = _UUID.fullmatch(uuid) and (builder, uuid) not in self._needed
            if unneeded and self._is_cached_run(path) and self._is_old(path):
                self._garbage.runs.append(f"{builder}/{uuid}")

    def _survey_kept_for_runs(self, folder: str, suffix: str) -> None:
        """Looks through a folder of files that are named by their runs' UUIDs."""
        self._survey_temporary(folder)
        needed = {uuid for _, uuid in self._needed}
        for name in self._system.names(folder):
            uuid = name.removesuffix(suffix)
            if _UUID.fullmatch(uuid) and uuid not in needed:
                self._garbage.temporary.append(f"{folder}/{name}")

    def _is_cached_run(self, path: str) -> bool:
        """Whether runsets wrote all that is in a folder, be the run whole or not."""
        inside = f"{path}/{layout.RUN_VERSION}"
        versions = [name for name in self._system.names(path) if not _TEMPORARY.fullmatch(name)]
        if not versions:
            return files.parent(path).endswith("_run") and self._system.is_folder(path)
        names = self._system.names(inside)
        marked = markers.RECEIPT in names or f"{layout.RUN_SPLIT}-00000.index" in names
        if not marked or versions != [layout.RUN_VERSION]:
            return False
        obstacle = snapshot_removal.obstacle(inside)
        if obstacle:
            self._garbage.warnings.append(f"Kept a cached run: {obstacle}")
        return not obstacle

    def _survey_temporary(self, folder: str) -> None:
        for name in self._system.names(folder):
            path = f"{folder}/{name}"
            if _TEMPORARY.fullmatch(name) and self._is_old(path):
                self._garbage.temporary.append(path)

    def _is_old(self, path: str) -> bool:
        """Whether something has outlived the grace. What has not is counted as spared."""
        if not self._grace:
            return True
        try:
            hours = self._system.age(path) / 3600
        except FileNotFoundError:
            return False
        if hours < self._grace:
            self._spared += 1
            return False
        return True
