"""What an executor is: something that runs jobs, wherever it likes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from runsets.executors.jobs import Failure, Job

_T = TypeVar("_T")


class Executor(Protocol):
    """Its workers may be other machines, which are reached through the data directory.

    Attributes:
      is_local: Whether they are sure to be on this machine.
    """

    is_local: bool

    def begin(self, data_dir: str, *, dry_run: bool) -> bool:
        """Prepares for a command. Returns whether it is a dry run, which options too may ask."""

    def check_visible(self, what: str, path: str) -> None:
        """Raises UsageError if the workers cannot reach a path. `what` names its role."""

    def warm_up(self, modules: Sequence[str]) -> None:
        """Says that jobs which import these modules are sure to come. It may do nothing."""

    def run(self, jobs: Iterable[Job[_T]]) -> Iterator[tuple[int, _T | Failure]]:
        """Yields each job's number and result, once and in any order.

        An exception that a job raises is raised here.
        """

    def close(self) -> None:
        """Stops all work, and lets go of the workers."""
