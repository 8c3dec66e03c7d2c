"""Finding the run that a record of a snapshot belongs to."""

import numpy as np
from numpy.typing import NDArray

from runsets.store import shuffle_groups
from runsets.store.manifest import RunEntry
from runsets.store.snapshot import Snapshot


class RecordOwners:
    """Tells which run each record of a snapshot belongs to, from the manifest alone."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._manifest = snapshot.manifest
        self._by_split: dict[str, tuple[list[RunEntry], NDArray[np.int64]]] = {}

    def locate(
        self, split: str, positions: NDArray[np.int64]
    ) -> tuple[list[RunEntry], NDArray[np.int64], NDArray[np.int64]]:
        """Returns the runs of the records at these positions in a split.

        Returns:
          The split's runs that have examples, in the manifest's order; for each position, the
          index of its run in that list; and for each position, its number within that run.
        """
        runs, starts = self._runs_and_starts(split)
        settings = self._manifest.settings
        linked = positions
        if settings.layout == "pack":
            groups = self._snapshot.group_starts[split]
            linked = shuffle_groups.packed_to_linked(positions, groups, settings.seed)
        owners = np.searchsorted(starts, linked, side="right") - 1
        return runs, owners, linked - starts[owners]

    def _runs_and_starts(self, split: str) -> tuple[list[RunEntry], NDArray[np.int64]]:
        """Returns a split's runs, and where each begins if they are laid end to end."""
        if split not in self._by_split:
            runs = [run for run in self._manifest.runs if run.split == split and run.examples]
            starts = np.cumsum([0, *(run.examples for run in runs)], dtype=np.int64)
            self._by_split[split] = (runs, starts)
        return self._by_split[split]
