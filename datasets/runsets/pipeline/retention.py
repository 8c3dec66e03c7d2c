"""How many snapshots a dataset keeps."""

import dataclasses

from runsets.errors import abridged
from runsets.store import snapshot_removal
from runsets.store.dataset import Dataset


@dataclasses.dataclass(frozen=True)
class Pruning:
    """A remark on the snapshots that were removed, and a warning for each that has to stay."""

    remarks: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def apply(dataset: Dataset, keep: int | None, *, newest: int, dry_run: bool) -> Pruning:
    """Removes all but the newest snapshots. In a dry run, `newest` may be yet to come."""
    if not keep:
        return Pruning()
    removed, warnings = [], []
    for version in sorted({*dataset.versions(), newest})[:-keep]:
        obstacle = snapshot_removal.obstacle(dataset.path(version))
        if obstacle:
            warnings.append(f"--keep leaves {dataset.reference(version)}: {obstacle}")
            continue
        if not dry_run:
            snapshot_removal.remove_snapshot(dataset, version)
        removed.append(dataset.reference(version))
    verb = "would remove" if dry_run else "removed"
    remarks = (f"--keep {keep} {verb} {abridged(removed)}.",) if removed else ()
    return Pruning(remarks, tuple(warnings))
