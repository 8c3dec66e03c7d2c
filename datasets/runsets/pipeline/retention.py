"""How many snapshots a dataset keeps."""

from runsets.store import snapshot_removal
from runsets.store.dataset import Dataset


def apply(dataset: Dataset, keep: int | None) -> list[str]:
    """Removes all but the newest snapshots. Returns a warning for each that has to stay."""
    if not keep:
        return []
    warnings = []
    for version in dataset.versions()[:-keep]:
        obstacle = snapshot_removal.obstacle(dataset.path(version))
        if obstacle:
            warnings.append(f"--keep leaves {dataset.reference(version)}: {obstacle}")
        else:
            snapshot_removal.remove_snapshot(dataset, version)
    return warnings
