"""Where the shards of a build's runs lie: in the cache, or in the previous snapshot."""

from collections.abc import Iterable, Iterator

from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.transaction import Context
from runsets.shards.shard import ShardInfo, ShardPaths


def shards_of(
    context: Context, outcomes: Iterable[Outcome]
) -> Iterator[tuple[ShardPaths, ShardInfo]]:
    """Yields the runs' shards in order. One without a receipt must be in a linked snapshot."""
    for outcome in outcomes:
        receipt = outcome.receipt
        if receipt:
            paths = receipt.shard_paths(context.dataset.data_dir)
            yield from zip(paths, receipt.shards, strict=True)
        else:
            assert context.previous
            yield from context.previous.linked_shards(outcome.name)
