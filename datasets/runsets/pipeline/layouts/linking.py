"""The layout `link`: each run's own shards, under the names that TFDS expects."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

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

_T = TypeVar("_T")

# From this many runs on a disk, the workers look at their files and link them.
_MANY_RUNS = 5000
_ITEMS_A_JOB = 2000


def link(
    context: Context, by_split: Mapping[str, Sequence[Outcome]], stage: Stage
) -> dict[str, tuple[ShardInfo, ...]]:
    """Adds each split's shards to `stage`, and returns them."""
    shards = {split: list(shards_of(context, runs)) for split, runs in by_split.items()}
    pairs = (pair for split, each in shards.items() for pair in _pairs(split, each))
    executor = _executor(context, sum(map(len, by_split.values())))
    with missing_as_damage():
        _results(executor, (_Link(stage, part) for part in _parts(pairs)))
    return {split: tuple(info for _, info in each) for split, each in shards.items()}


def check_sizes(context: Context, carried: Sequence[Outcome]) -> None:
    """Keeps a cut or missing file out of the next snapshot."""
    previous = context.previous
    if not previous or not carried:
        return
    shards = shards_of(context, carried)
    if files.is_url(previous.path):  # One listing spares a request for each file.
        present = files.system(previous.path).list(previous.path).files
        damaged = list(integrity.cut_or_missing(shards, present))
    else:
        expected = ((paths.data, paths.index, info.size) for paths, info in shards)
        found = _results(_executor(context, len(carried)), map(_FindCut, _parts(expected)))
        damaged = sorted(itertools.chain(*found))
    if damaged:
        repair = layout.command(
            context.dataset.data_dir, "verify", context.dataset.name, "--repair"
        )
        raise DataError(
            f"The latest snapshot is damaged: {abridged(damaged, 3)} is cut or missing. "
            f"Run `{repair}`, then build again."
        )


@dataclasses.dataclass(frozen=True)
class _Link(Job[None]):
    stage: Stage
    pairs: Sequence[tuple[str, str]]

    def __call__(self) -> None:
        self.stage.link(self.pairs)


@dataclasses.dataclass(frozen=True)
class _FindCut(Job[list[str]]):
    """Returns the files that are cut or missing, given each shard's path, index and size."""

    shards: Sequence[tuple[str, str, int]]

    def __call__(self) -> list[str]:
        cut = [data for data, _, size in self.shards if _size(data) != size]
        return cut + [index for _, index, _ in self.shards if not _size(index)]


def _size(path: str) -> int | None:
    try:
        return size_of(files.system(path).stat(path))
    except FileNotFoundError:
        return None


def _pairs(split: str, shards: Sequence[tuple[ShardPaths, ShardInfo]]) -> Iterator[tuple[str, str]]:
    """Yields each file's path, and its name in the snapshot."""
    for number, (old, _) in enumerate(shards):
        new = layout.shard_names(layout.MASTER, split, old.file_format, number, len(shards))
        yield old.data, new.data
        yield old.index, new.index


def _executor(context: Context, runs: int) -> Executor:
    executor = context.workers.executor
    is_worth_it = runs >= _MANY_RUNS and not files.is_url(context.dataset.data_dir)
    return executor if is_worth_it and executor.is_local else LocalExecutor(0)


def _parts(items: Iterator[_T]) -> Iterator[list[_T]]:
    while part := list(itertools.islice(items, _ITEMS_A_JOB)):
        yield part


def _results(executor: Executor, jobs: Iterable[Job[_T]]) -> list[_T]:
    results = []
    for _, result in executor.run(jobs):
        if isinstance(result, Failure):
            raise StorageError(f"The snapshot could not be put together: {result.reason}.")
        results.append(result)
    return results
