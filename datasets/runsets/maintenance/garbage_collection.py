"""Finding and removing what no snapshot and no running build needs."""

import contextlib
import re
from collections.abc import Iterator

from runsets.errors import DataError, NotFoundError, UsageError
from runsets.fs import files, locks, markers
from runsets.fs.filesystem import TEMPORARY_PREFIX
from runsets.fs.os_errors import storage_errors
from runsets.maintenance import removal
from runsets.maintenance.removal import Removal
from runsets.store import dataset as datasets
from runsets.store import layout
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

    Args:
      keep: First remove all but this many of each dataset's newest snapshots.
      grace: Spare what was written in this many last hours. By default 24 on buckets and on
        filesystems without locks, else none.
      wait: Wait for running builds to end. Otherwise nothing is removed while there is one.

    Raises:
      DataError: A manifest is damaged, so what it needs is unknown. Nothing was removed.
    """
    removal.check_keep(keep)
    if grace is not None and not grace >= 0:
        raise UsageError(f"--grace: found {grace}, expected 0 or more hours.")
    folder = layout.data_dir(data_dir)
    if not files.system(folder).is_folder(folder):
        raise NotFoundError(f"The data directory {folder} does not exist.")
    with storage_errors(folder), _alone(folder, wait=wait, dry_run=dry_run) as held:
        if held is locks.Held.BY_OTHERS:
            busy = f"A build is running in {folder}, so nothing was removed. --wait waits for it."
            return Removal(warnings=(busy,), dry_run=dry_run)
        for dataset in () if dry_run else datasets.datasets(folder):
            files.system(folder).settle(dataset.folder)  # It may lack only its manifest.
        if grace is None:
            grace = 0 if held is locks.Held.BY_US else GRACE_HOURS
        return _Garbage(folder, keep, grace).collect(dry_run=dry_run)


def _alone(
    data_dir: str, *, wait: bool, dry_run: bool
) -> contextlib.AbstractContextManager[locks.Held]:
    path = f"{layout.private_folder(data_dir)}/lock"
    if files.is_url(path):
        return contextlib.nullcontext(locks.Held.UNKNOWN)
    if dry_run and not files.exists(path):
        return contextlib.nullcontext(locks.Held.BY_US)
    return locks.locked(path, shared=False, wait=wait)


class _Garbage:
    """One survey of a data directory. Making it removes nothing."""

    def __init__(self, data_dir: str, keep: int | None, grace: float) -> None:
        self._data_dir, self._grace = data_dir, grace
        self._system = files.system(data_dir)
        self._warnings: list[str] = []
        self._young = 0
        self._snapshots: list[tuple[Dataset, int]] = []
        self._needed: set[tuple[str, str]] = set()
        self._runs: list[str] = []
        self._temporary: list[str] = []
        for dataset in datasets.datasets(data_dir):
            self._survey_dataset(dataset, keep)
        for builder in self._system.list(data_dir).folders:
            with contextlib.suppress(PermissionError):  # Someone else's dataset.
                self._survey_builder(builder)
        self._survey_statistics()

    def collect(self, *, dry_run: bool) -> Removal:
        runs = [f"{self._data_dir}/{run}" for run in self._runs]
        snapshots = [dataset.path(version) for dataset, version in self._snapshots]
        freed = removal.freed_bytes([*self._temporary, *snapshots, *runs])
        if not dry_run:
            for path in self._temporary:
                self._system.remove(path)
            for dataset, version in self._snapshots:
                removal.remove_snapshot(dataset, version)
            for path in runs:
                self._system.remove(path)
        if self._young:
            self._warnings.append(
                f"Spared {self._young:,} written in the last {self._grace:g} hours, which a "
                "running build may need. If none is running, use --grace 0."
            )
        names = tuple(dataset.reference(version) for dataset, version in self._snapshots)
        parts = (tuple(self._runs), tuple(self._temporary), freed, tuple(self._warnings))
        return Removal(names, *parts, dry_run)

    def _survey_dataset(self, dataset: Dataset, keep: int | None) -> None:
        self._temporary += self._dead(dataset.folder)
        versions = dataset.versions()
        for version in versions:
            path = dataset.path(version)
            if keep and version not in versions[-keep:]:
                if not (problem := removal.obstacle(path)):
                    self._snapshots.append((dataset, version))
                    continue
                self._warnings.append(f"Kept {dataset.reference(version)}: {problem}")
            self._temporary += self._dead(path)
            try:
                runs = dataset.snapshot(version).manifest.runs
            except DataError as error:
                unknown = f"the runs of {dataset.reference(version)} are unknown"
                raise DataError(f"Nothing was removed, since {unknown}. {error}") from error
            self._needed.update((run.builder, run.uuid) for run in runs)
        for version in sorted(set(dataset.claimed_versions()) - set(versions)):
            self._survey_unfinished(dataset, version)

    def _survey_unfinished(self, dataset: Dataset, version: int) -> None:
        path = dataset.path(version)
        # On a bucket a killed build leaves this. On a disk the manifest has been lost.
        if not files.is_url(path) or removal.obstacle(path):
            self._warnings.append(
                f"{path} has no {markers.MANIFEST}, and was left alone. "
                f"`runsets rm {dataset.name}:{version}.0.0` removes it."
            )
        elif self._is_old(path):
            self._snapshots.append((dataset, version))

    def _survey_builder(self, builder: str) -> None:
        folder = f"{self._data_dir}/{builder}"
        if builder == layout.MASTER or not _TEMPORARY.fullmatch(builder):
            self._temporary += self._dead(folder)
        for uuid in () if builder == layout.MASTER else self._system.names(folder):
            path = f"{folder}/{uuid}"
            unneeded = _UUID.fullmatch(uuid) and (builder, uuid) not in self._needed
            if unneeded and self._is_cached_run(path) and self._is_old(path):
                self._runs.append(f"{builder}/{uuid}")

    def _survey_statistics(self) -> None:
        folder = layout.statistics_folder(self._data_dir)
        self._temporary += self._dead(folder)
        needed = {uuid for _, uuid in self._needed}
        for name in self._system.names(folder):
            uuid = name.removesuffix(layout.STATISTICS_SUFFIX)
            if _UUID.fullmatch(uuid) and uuid not in needed:
                self._temporary.append(f"{folder}/{name}")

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
        if problem := removal.obstacle(inside):
            self._warnings.append(f"Kept a cached run: {problem}")
        return not problem

    def _dead(self, folder: str) -> Iterator[str]:
        paths = (f"{folder}/{n}" for n in self._system.names(folder) if _TEMPORARY.fullmatch(n))
        return filter(self._is_old, paths)

    def _is_old(self, path: str) -> bool:
        try:
            old = not self._grace or self._system.age(path) >= 3600 * self._grace
        except FileNotFoundError:
            return False
        self._young += not old
        return old
