"""Removing snapshots, so that none is ever seen in part and no version is used twice."""

import collections
import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence

from runsets.errors import DataError, NotFoundError, UsageError, count
from runsets.fs import files
from runsets.fs.filesystem import size_of
from runsets.fs.os_errors import storage_errors
from runsets.store import dataset as datasets
from runsets.store.dataset import Dataset
from runsets.store.snapshot_removal import obstacle, remove_snapshot


@dataclasses.dataclass(frozen=True)
class Removal:
    """What `rm` or `gc` removed or, in a dry run, would.

    Attributes:
      snapshots: Their names, such as `runset/scenes:1.0.0`.
      runs: Cached runs, named like `kubric_run/<uuid>`.
      temporary: The paths of what interrupted commands left, and of statistics of absent runs.
      freed_bytes: The size of the removed files to which no other hard link remains.
      warnings: Why something was left.
    """

    snapshots: tuple[str, ...] = ()
    runs: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    temporary: tuple[str, ...] = ()
    freed_bytes: int = 0
    warnings: tuple[str, ...] = ()
    dry_run: bool = False


def rm(
    *names: str,
    data_dir: files.PathLike | None = None,
    keep: int | None = None,
    dry_run: bool = False,
    yes: bool = False,
) -> Removal:
    """Removes snapshots. Their cached runs stay until `gc`, and their numbers stay used.

    Example:
        runsets.rm("scenes:1.0.0")
        runsets.rm("scenes", keep=2)

    Args:
      names: `scenes:1.0.0` for one snapshot, or `scenes` for all of a dataset's.
      data_dir: Where datasets live. By default $TFDS_DATA_DIR, else ~/tensorflow_datasets.
      keep: With a name that has no version, spare this many of its newest snapshots.
      dry_run: Only report what would be removed.
      yes: Confirms the removal of a whole dataset.
    """
    check_keep(keep)
    if not names:
        raise UsageError("Name a snapshot to remove, as scenes:1.0.0.")
    asked = [datasets.parse(name, data_dir) for name in names]
    confirmed = yes or dry_run
    _choose(asked, keep, confirmed=confirmed)  # Refuses a mistake before waiting for any lock.
    affected = sorted({dataset for dataset, _ in asked}, key=lambda dataset: dataset.name)
    with storage_errors(affected[0].data_dir), contextlib.ExitStack() as locks:
        if not dry_run:
            for dataset in affected:
                locks.enter_context(dataset.locked())
        # Again, since a build may have published while this waited for it.
        chosen = _choose(asked, keep, confirmed=confirmed)
        for dataset, version in chosen:
            problem = obstacle(dataset.path(version))
            if problem:
                raise DataError(f"Nothing was removed: {problem}")
        freed = freed_bytes(dataset.path(version) for dataset, version in chosen)
        if not dry_run:
            for dataset, version in chosen:
                remove_snapshot(dataset, version)
    removed = tuple(dataset.reference(version) for dataset, version in chosen)
    return Removal(snapshots=removed, freed_bytes=freed, dry_run=dry_run)


def check_keep(keep: int | None) -> None:
    if keep is not None and keep < 1:
        raise UsageError(
            f"--keep: found {keep}, expected 1 or more. `runsets rm NAME --yes` keeps none."
        )


def freed_bytes(paths: Iterable[str]) -> int:
    """Returns how many bytes removing these files and folders gives back."""
    total = 0
    links_removed: collections.Counter[tuple[int, int]] = collections.Counter()
    for path in paths:
        if files.is_url(path):
            total += sum(_object_sizes(path))
            continue
        for stat in _stats(path):
            inode = (stat.st_dev, stat.st_ino)
            links_removed[inode] += 1
            if stat.st_nlink < 2 or links_removed[inode] == stat.st_nlink:
                total += stat.st_size
    return total


def _choose(
    asked: Sequence[tuple[Dataset, int | None]], keep: int | None, *, confirmed: bool
) -> list[tuple[Dataset, int]]:
    """Returns the snapshots to remove, each once."""
    chosen = [
        (dataset, number)
        for dataset, version in asked
        for number in _versions(dataset, version, keep, confirmed=confirmed)
    ]
    return list(dict.fromkeys(chosen))


def _versions(
    dataset: Dataset, version: int | None, keep: int | None, *, confirmed: bool
) -> Sequence[int]:
    # Also folders without a manifest, which stock TFDS would still try to load.
    claimed = dataset.claimed_versions()
    if not claimed or version not in (None, *claimed):
        dataset.snapshot(version)  # Raises the error that says what there is instead.
        raise NotFoundError(f"{dataset.name} changed while it was being read. Try again.")
    if version is not None:
        if keep is not None:
            raise UsageError(f"--keep needs a name without a version, such as {dataset.name}.")
        return [version]
    if keep is not None:
        return dataset.versions()[:-keep]
    if not confirmed:
        raise UsageError(
            f"This would remove all of {dataset.name} ({count(len(claimed), 'snapshot')}). Confirm "
            f"it with --yes, spare some with --keep, or name one: {dataset.name}:{claimed[0]}.0.0."
        )
    return claimed


def _stats(path: str) -> Iterator[os.stat_result]:
    with contextlib.suppress(FileNotFoundError):
        if os.path.isdir(path) and not os.path.islink(path):
            for name in os.listdir(path):
                yield from _stats(f"{path}/{name}")
        else:
            yield os.lstat(path)


def _object_sizes(path: str) -> Iterator[int]:
    system = files.system(path)
    with contextlib.suppress(FileNotFoundError):
        if not system.is_folder(path):
            yield size_of(system.stat(path))
            return
        listing = system.list(path)
        yield from (size_of(stat) for stat in listing.files.values())
        for name in listing.folders:
            yield from _object_sizes(f"{path}/{name}")
