"""The layout `link`: each run's own shards, under the names that TFDS expects."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from runsets.errors import DataError, StorageError, abridged
from runsets.executors.executor import Executor
from runsets.executors.jobs import Failure, Job
from runsets.executors.local import LocalExecutor
from runsets.fs import files
from runsets.fs.filesystem import Stage, size_of
from runsets.fs.os_errors import missing_as_damage
from runsets.pipeline.layouts.run_shards import shards_of
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.transaction import Context
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.store import integrity, layout

# A shard's path, that of its index and, if these are to be checked, its size.
_Shard: TypeAlias = tuple[str, str, int | None]

# From this many runs on a disk, the workers link them.
_MANY_RUNS = 5000
_SHARDS_A_JOB = 500


def link(
    context: Context, by_split: Mapping[str, Sequence[Outcome]], stage: Stage
) -> dict[str, tuple[ShardInfo, ...]]:
    """Adds each split's shards to `stage`, and returns them.

    Raises:
      DataError: A file that comes from the latest snapshot is cut or missing.
    """
    shards = {split: list(shards_of(context, runs)) for split, runs in by_split.items()}
    if files.is_url(context.dataset.data_dir):  # There, one listing is cheaper than a stat each.
        check_sizes(context, itertools.chain(*shards.values()))
    jobs = (job for split, each in shards.items() for job in _jobs(context, stage, split, each))
    damaged = []
    with missing_as_damage():
        for _, result in _executor(context, sum(map(len, by_split.values()))).run(jobs):
            if isinstance(result, Failure):
                raise StorageError(f"The snapshot could not be put together: {result.reason}.")
            damaged += result
    _refuse(context, sorted(damaged))
    return {split: tuple(info for _, info in each) for split, each in shards.items()}


def check_sizes(context: Context, shards: Iterable[tuple[ShardPaths, ShardInfo]]) -> None:
    """Refuses those of the shards that lie in the latest snapshot, if they are cut or missing."""
    if not context.previous:
        return
    folder = context.previous.path
    carried = [(paths, info) for paths, info in shards if paths.data.startswith(f"{folder}/")]
    if carried:
        present = files.system(folder).list(folder).files
        _refuse(context, list(integrity.cut_or_missing(carried, present)))


@dataclasses.dataclass(frozen=True)
class _Link(Job[list[str]]):
    """Links some of a split's `count` shards, or returns the files that are cut or missing.

    A folder takes one link at a time, so the checks are here, where workers can overlap them.
    """

    stage: Stage
    split: str
    file_format: str
    first: int
    count: int
    shards: Sequence[_Shard]

    def __call__(self) -> list[str]:
        checked = [shard for shard in self.shards if shard[2] is not None]
        damaged = [data for data, _, size in checked if _size(data) != size]
        damaged += [index for _, index, _ in checked if not _size(index)]
        if not damaged:
            self.stage.link(self._pairs())
        return damaged

    def _pairs(self) -> Iterator[tuple[str, str]]:
        """Yields each file's path, and its name in the snapshot."""
        for place, (data, index, _) in enumerate(self.shards, self.first):
            new = layout.shard_names(layout.MASTER, self.split, self.file_format, place, self.count)
            yield data, new.data
            yield index, new.index


def _jobs(
    context: Context, stage: Stage, split: str, shards: Sequence[tuple[ShardPaths, ShardInfo]]
) -> Iterator[_Link]:
    previous = context.previous
    checked = (f"{previous.path}/",) if previous and not files.is_url(previous.path) else ()
    for first in range(0, len(shards), _SHARDS_A_JOB):
        part = [
            (paths.data, paths.index, info.size if paths.data.startswith(checked) else None)
            for paths, info in shards[first : first + _SHARDS_A_JOB]
        ]
        yield _Link(stage, split, shards[first][0].file_format, first, len(shards), part)


def _size(path: str) -> int | None:
    try:
        return size_of(files.system(path).stat(path))
    except FileNotFoundError:
        return None


def _executor(context: Context, runs: int) -> Executor:
    executor = context.workers.executor
    is_worth_it = runs >= _MANY_RUNS and not files.is_url(context.dataset.data_dir)
    return executor if is_worth_it and executor.is_local else LocalExecutor(0)


def _refuse(context: Context, damaged: Sequence[str]) -> None:
    if damaged:
        dataset = context.dataset
        repair = layout.command(dataset.data_dir, "verify", dataset.name, "--repair")
        raise DataError(
            f"The latest snapshot is damaged: {abridged(damaged, 3)} is cut or missing. "
            f"Run `{repair}`, then build again."
        )
