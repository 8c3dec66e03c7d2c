"""What an executor is: something that runs picklable jobs, wherever it likes."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar, runtime_checkable

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Crash:
    """Stands for the result of a job whose process died."""

    reason: str


class Executor(Protocol):
    def run(self, jobs: Iterable[Callable[[], _T]]) -> Iterator[tuple[int, _T | Crash]]:
        """Yields each job's number and result, once and in any order.

        A job may be run more than once. An exception that it raises is raised here.
        """

    def close(self) -> None:
        """Stops all work, and lets go of the workers."""


@runtime_checkable
class RemoteExecutor(Executor, Protocol):
    """An executor whose workers may be other machines, reached through the data directory."""

    def begin(self, data_dir: str, *, dry_run: bool) -> bool:
        """Prepares for a build. Returns whether it is a dry run, which options too may ask for."""

    def check_visible(self, what: str, path: str) -> None:
        """Raises UsageError if the workers cannot reach a path. `what` names its role."""
