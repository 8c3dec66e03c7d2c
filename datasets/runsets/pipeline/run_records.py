"""Reading the records of a run in a draft, from the cache or else from the latest snapshot."""

import numpy as np

from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.transaction import Context
from runsets.shards import scattered_read
from runsets.views import selections


def picks(context: Context, outcome: Outcome) -> scattered_read.Picks:
    receipt = outcome.receipt
    if not receipt:
        assert context.previous
        return context.previous.picks(outcome.name)
    shards = list(zip(receipt.shard_paths(context.dataset.data_dir), receipt.shards, strict=True))
    starts = selections.starts([info.examples for info in receipt.shards])
    return scattered_read.pick(np.arange(receipt.examples), starts, shards.__getitem__)
