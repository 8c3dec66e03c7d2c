"""The layout `link`: each run's own shards, under the names that TFDS expects."""

from collections.abc import Mapping, Sequence

from runsets.errors import DataError, abridged
from runsets.fs import files
from runsets.fs.filesystem import Stage
from runsets.fs.os_errors import missing_as_damage
from runsets.pipeline.layouts.run_shards import shards_of
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.transaction import Context
from runsets.shards.shard import ShardInfo
from runsets.store import integrity, layout


def link(
    context: Context, by_split: Mapping[str, Sequence[Outcome]], stage: Stage
) -> dict[str, tuple[ShardInfo, ...]]:
    """Adds each split's shards to `stage`, and returns them."""
    with missing_as_damage():
        return {split: _link(context, split, runs, stage) for split, runs in by_split.items()}


def check_sizes(context: Context, carried: Sequence[Outcome]) -> None:
    """Keeps a cut or missing file out of the next snapshot, at the cost of one listing."""
    previous = context.previous
    if not previous or not carried:
        return
    present = files.system(previous.path).list(previous.path).files
    damaged = list(integrity.cut_or_missing(shards_of(context, carried), present))
    if damaged:
        repair = layout.command(
            context.dataset.data_dir, "verify", context.dataset.name, "--repair"
        )
        raise DataError(
            f"The latest snapshot is damaged: {abridged(damaged, 3)} is cut or missing. "
            f"Run `{repair}`, then build again."
        )


def _link(
    context: Context, split: str, outcomes: Sequence[Outcome], stage: Stage
) -> tuple[ShardInfo, ...]:
    count = sum(outcome.entry.shards for outcome in outcomes if outcome.entry)
    infos = []
    for number, (old, info) in enumerate(shards_of(context, outcomes)):
        new = layout.shard_names(layout.MASTER, split, old.file_format, number, count)
        stage.link([(old.data, new.data), (old.index, new.index)])
        infos.append(info)
    return tuple(infos)
