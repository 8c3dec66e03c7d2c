"""The executor that a caller asks for, and running jobs on it with progress shown."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import TypeVar

from runsets.executors import progress
from runsets.executors.executor import Executor
from runsets.executors.jobs import Failure, Job
from runsets.executors.local import LocalExecutor

_T = TypeVar("_T")


def executor_for(
    workers: int | None, runner: object = None, beam_options: object = None
) -> Executor:
    """Returns Beam's executor if there is a runner or an option for it, else the local one.

    `runner` is a name or a PipelineRunner; `beam_options` are `Pairs`, flags or PipelineOptions.
    """
    if runner or beam_options:
        from runsets.executors.beam.executor import BeamExecutor

        return BeamExecutor(workers, runner, beam_options)
    return LocalExecutor(workers)


@dataclasses.dataclass(frozen=True)
class Workers:
    """An executor, and whether its progress is shown."""

    executor: Executor
    show_progress: bool = False

    def run(
        self, title: str, jobs: Iterable[Job[_T]], total: int, unit: str = "runs"
    ) -> Iterator[tuple[int, _T | Failure]]:
        """Yields each job's number and result. There are `total` jobs, each of one `unit`."""
        if total == 0:
            return
        with progress.track(title, total, unit, show=self.show_progress) as advance:
            for result in self.executor.run(jobs):
                advance()
                yield result
