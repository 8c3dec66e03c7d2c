"""What a process inherits when it starts, for workers that started before a user's file ran."""

import contextlib
import os
import sys
from typing import NamedTuple


class ProcessState(NamedTuple):
    """The import paths, the environment, and the working directory unless that is deleted."""

    import_paths: list[str]
    variables: dict[str, str]
    folder: str | None

    @classmethod
    def now(cls) -> "ProcessState":
        folder = None
        with contextlib.suppress(OSError):
            folder = os.getcwd()
        return cls(list(sys.path), dict(os.environ), folder)

    def follow(self, before: "ProcessState") -> None:
        """Makes here the changes that led from `before` to this. The process's own changes stay."""
        known = [*before.import_paths, *self.import_paths]
        sys.path[:] = [*self.import_paths, *(path for path in sys.path if path not in known)]
        os.environ.update(self.variables.items() - before.variables.items())
        for name in before.variables.keys() - self.variables.keys():
            os.environ.pop(name, None)
        if self.folder and self.folder != before.folder:
            os.chdir(self.folder)
