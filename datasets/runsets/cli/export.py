"""`runsets export`."""

from typing import Any

import click

import runsets
from runsets.cli import output
from runsets.errors import byte_size, count


@click.command(epilog=output.DATASET_HELP)
@output.dataset
@click.argument("folder")
@click.option(
    "--format",
    required=True,
    metavar="FORMAT",
    help="parquet (for Hugging Face datasets), webdataset or tfds.",
)
@click.option(
    "--as",
    "name",
    metavar="NAME",
    help="With tfds: the name that a script loads, such as movi_e/256x256. Default: the dataset's.",
)
@click.option(
    "--split",
    multiple=True,
    metavar="SPLIT[=NEW]",
    help="Export this split, perhaps under a new name. Repeatable. Default: all.",
)
@click.option(
    "--jpeg-as-png",
    is_flag=True,
    help="With parquet or webdataset: store JPEG as larger PNG, which every decoder reads alike.",
)
@click.option(
    "--shard-bytes",
    type=int,
    metavar="N",
    help="With parquet or webdataset: close a shard at this size. Default: 256 MiB.",
)
@click.option(
    "--file-format",
    metavar="FORMAT",
    help="With tfds: tfrecord (the default), or array_record for tfds.data_source.",
)
@output.common
def export(as_json: bool, **arguments: Any) -> None:
    """Write a snapshot as Parquet, WebDataset or a renamed TFDS dataset.

    FOLDER is a folder or a bucket URL that is new, is empty or holds an earlier export. With tfds
    it is a data directory, and may hold other datasets.
    """
    result = runsets.export(**arguments)
    for message in result.notes:
        output.note(f"note: {message}")
    if as_json:
        output.print_json(result)
        return
    size = f"{count(result.shards, 'shard')}, {byte_size(result.bytes)}"
    output.show(f"Exported {result.dataset} (examples: {output.splits(result.splits)}; {size}).")
    output.show(f"Load it with:\n{result.load}")
