"""What a source holds beside its runs, and which of that looks like data that was meant."""

import dataclasses
import re
from collections.abc import Collection, Sequence

from runsets.fs import files
from runsets.readers.runs import Folder, Run

_PARTIAL = re.compile(r"(.+)\.(part|partial|filepart|tmp|crdownload)", re.IGNORECASE)


@dataclasses.dataclass
class Leftovers:
    """What a walk passed over.

    Attributes:
      without_runs: The folders that hold no run at any depth, and whether each is empty.
      dead_links: The paths of symlinks that lead nowhere.
      partial: Partial copies beside runs, each with its path without that ending.
    """

    without_runs: dict[str, bool] = dataclasses.field(default_factory=dict)
    dead_links: list[str] = dataclasses.field(default_factory=list)
    partial: dict[str, str] = dataclasses.field(default_factory=dict)

    def note(self, folder: Folder, runs: Sequence[Run]) -> None:
        """Records what a reader left of a folder."""
        if folder.dead_links:
            self.dead_links += dict.fromkeys(folder.dead_links)
        if any(run.path == folder.path for run in runs):
            return
        used = {name for run in runs for name in run.files}
        for name in folder.files:
            match = None if name in used else _PARTIAL.fullmatch(name)
            if match:
                self.partial[f"{folder.path}/{name}"] = f"{folder.path}/{match[1]}"

    def add(self, later: "Leftovers") -> None:
        self.without_runs |= later.without_runs
        self.dead_links += later.dead_links
        self.partial |= later.partial

    def like_data(self, root: str, runs: Collection[str]) -> dict[str, list[str]]:
        """Returns the names of those that look like data, by the words for their sort.

        Args:
          root: The folder that names are relative to.
          runs: The paths of the runs that were found.
        """
        sorts = {
            f"These links in {root} lead nowhere": self.dead_links,
            f"These folders in {root} hold no run": self._like_run_folders(runs),
            f"These files in {root} look like partly copied runs": self._like_partial_runs(runs),
        }
        return {what: [relative(path, root) for path in paths] for what, paths in sorts.items()}

    def _like_run_folders(self, runs: Collection[str]) -> list[str]:
        """Returns the folders that stand beside runs, and are empty or named as those are."""
        if not self.without_runs:
            return []
        parents = set(map(files.parent, runs))
        shapes = set(map(_shape, runs))
        return [
            path
            for path, empty in self.without_runs.items()
            if files.parent(path) in parents
            and (empty or files.base_name(path).isdigit() or _shape(path) in shapes)
        ]

    def _like_partial_runs(self, runs: Collection[str]) -> list[str]:
        """Returns files such as `ep_7.hdf5.part`, where that run itself is absent."""
        if not self.partial:
            return []
        present = {*runs, *(path.rpartition(".")[0] for path in runs)}
        shapes = set(map(_shape, present))
        absent = {path: inner for path, inner in self.partial.items() if inner not in present}
        return [path for path, inner in absent.items() if _shape(inner) in shapes]


def relative(path: str, root: str) -> str:
    """Returns the name of what lies at a path in a source."""
    return path[len(root) :].lstrip("/") or files.base_name(path)


def _shape(path: str) -> str:
    """Returns what a path shares with those that differ only in their last part's numbers."""
    return f"{files.parent(path)}/{re.sub('[0-9]+', '0', files.base_name(path))}"
