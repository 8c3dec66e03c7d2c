"""Showing several runs to a builder at once, as its own build would."""

import dataclasses
import fnmatch
import glob
import os
import shutil
from collections.abc import Sequence

from runsets.readers.runs import Run


@dataclasses.dataclass(frozen=True)
class Together:
    """Runs for one call. With the same `scratch`, a run has the same path in any company.

    Attributes:
      paths: Of the runs, on this machine's disk.
      reorders: Whether the builder gets its `side_lists` in another order.
    """

    runs: Sequence[Run]
    paths: Sequence[str]
    scratch: str
    reorders: bool

    def folder(self) -> str:
        """Returns a folder that holds only these runs, if they lie in the same one."""
        return self._linked()[0]

    def glob(self, own: str) -> str:
        """Returns a glob for only these runs. What the builder's `own` leaves stays beside them."""
        last = os.path.basename(own.rstrip("/"))
        if not all(fnmatch.fnmatchcase(os.path.basename(path), last) for path in self.paths):
            last = "*"
        folders = self._linked()
        real_folders = dict(zip(folders, map(os.path.dirname, self.paths), strict=True))
        for folder, real in real_folders.items():
            for name in os.listdir(real):
                if not fnmatch.fnmatchcase(name, last):
                    os.symlink(f"{real}/{name}", f"{folder}/{name}")
        levels = zip(*(folder.split("/") for folder in folders), strict=True)
        parts = [glob.escape(names[0]) if len(set(names)) == 1 else "*" for names in levels]
        return "/".join([*parts, last])

    def _linked(self) -> list[str]:
        """Returns each run's folder in a tree of links, which has the real folders' names."""
        root = f"{self.scratch}/runs"
        if os.path.exists(root):
            shutil.rmtree(root)
        folders = [os.path.normpath(f"{root}/{run.folder}") for run in self.runs]
        for run, path, folder in zip(self.runs, self.paths, folders, strict=True):
            for file in run.files:
                os.makedirs(os.path.dirname(f"{folder}/{file}"), exist_ok=True)
                os.symlink(f"{os.path.dirname(path)}/{file}", f"{folder}/{file}")
        return folders
