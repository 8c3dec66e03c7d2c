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


def apply(dataset: Dataset, keep: int | None) -> Pruning:
    """Removes all but the newest snapshots."""
    if not keep:
        return Pruning()
    removed, warnings = [], []
    for version in dataset.versions()[:-keep]:
        obstacle = snapshot_removal.obstacle(dataset.path(version))
        if obstacle:
            warnings.append(f"--keep leaves {dataset.reference(version)}: {obstacle}")
        else:
            snapshot_removal.remove_snapshot(dataset, version)
            removed.append(dataset.reference(version))
    remarks = (f"--keep {keep} removed {abridged(removed)}.",) if removed else ()
    return Pruning(remarks, tuple(warnings))
