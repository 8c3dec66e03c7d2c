"""Having workers list thousands of sibling folders, while the driver looks for runs in them."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runsets.executors.executor import Executor
from runsets.executors.jobs import Failure, Job
from runsets.fs import files
from runsets.fs.filesystem import Listing

# The driver lists folders itself for this long, which shows what the rest would take.
_TRIAL_SECONDS = 0.1
# Starting the workers takes about half of this.
_WORTH_SECONDS = 1.0
_FOLDERS_A_JOB = 200


class Listed(NamedTuple):
    """A folder's listing, and what `FileSystem.identity` gives for it."""

    identity: str
    listing: Listing


@dataclasses.dataclass(frozen=True)
class ListFolders(Job[list[Listed | None]]):
    """Lists folders. One that cannot be listed gives None, and the driver then learns why."""

    paths: Sequence[str]

    def __call__(self) -> list[Listed | None]:
        return [_listed(path) for path in self.paths]


class ListAhead:
    """Lists for one walk, and at one level of it at a time."""

    def __init__(self, executor: Executor | None) -> None:
        self._idle = executor if executor and executor.is_local else None

    def each(self, paths: Sequence[str]) -> Iterator[Listed | None]:
        """Yields each folder's listing in order, or None if the caller is to list it."""
        began = time.monotonic()
        for done, path in enumerate(paths):
            spent = time.monotonic() - began
            left = len(paths) - done
            is_worth_it = spent > _TRIAL_SECONDS and spent * left > _WORTH_SECONDS * done
            if is_worth_it and left > _FOLDERS_A_JOB and self._idle and not files.is_url(path):
                yield from self._by_workers(self._idle, paths[done:])
                return
            yield None

    def _by_workers(self, executor: Executor, paths: Sequence[str]) -> Iterator[Listed | None]:
        starts = range(0, len(paths), _FOLDERS_A_JOB)
        jobs = [ListFolders(paths[start : start + _FOLDERS_A_JOB]) for start in starts]
        finished: dict[int, Sequence[Listed | None]] = {}
        due = 0
        self._idle = None
        for number, result in executor.run(jobs):
            unlisted = [None] * len(jobs[number].paths)
            finished[number] = unlisted if isinstance(result, Failure) else result
            while due in finished:
                yield from finished.pop(due)
                due += 1
        self._idle = executor


def _listed(path: str) -> Listed | None:
    system = files.system(path)
    with contextlib.suppress(OSError):
        return Listed(system.identity(path), system.list(path))
    return None
