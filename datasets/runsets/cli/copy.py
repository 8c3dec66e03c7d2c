"""`runsets copy`."""

import click

import runsets
from runsets.cli import output
from runsets.errors import byte_size, count


@click.command(epilog=output.DATASET_HELP)
@output.dataset
@click.argument("destination")
@output.common
def copy(dataset: str, destination: str, data_dir: str | None, as_json: bool) -> None:
    """Copy a snapshot to another data directory.

    DESTINATION is a folder or a bucket URL. Only the shards that it lacks are sent.
    """
    result = runsets.copy(dataset, destination, data_dir=data_dir)
    if as_json:
        output.print_json(result)
    elif result.published:
        sent = f"{result.sent_shards:,} of {count(result.shards, 'shard')}"
        output.show(f"Copied {result.dataset} to {result.path}")
        output.show(f"  sent {sent}, {byte_size(result.sent_bytes)}")
    else:
        output.show(f"{result.dataset} is already at {result.path}")
