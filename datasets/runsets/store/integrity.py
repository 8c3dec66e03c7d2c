"""Whether stored files still hold the bytes that were written to them."""

import os
from collections.abc import Iterable, Iterator, Mapping

from runsets import digests, json_text
from runsets.errors import DataError
from runsets.fs import disk_writes, files, markers
from runsets.fs.filesystem import Stat, size_of
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.store import receipts, tfds_files
from runsets.store.receipts import Receipt, RunId


def problem(path: str, checksum: str, size: int | None = None) -> str | None:
    """Returns what is wrong with a file, as the rest of a sentence about it, or None."""
    system = files.system(path)
    try:
        if size is not None:
            found = size_of(system.stat(path))
            if found != size:
                return f"has {found:,} bytes, expected {size:,}"
        with system.open(path) as file:
            return None if digests.of_file(file) == checksum else "has the wrong checksum"
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        return f"cannot be read ({error.strerror or error})"


def overwrite(source: str, target: str) -> None:
    """Puts a sound file in the place of a damaged one, in one step."""
    if files.is_url(source) or files.is_url(target):
        with files.system(source).open(source) as file:
            files.system(target).put(target, digests.blocks(file), same_as=source)
    else:
        disk_writes.relink(source, target)


def receipt_of(run: RunId, data_dir: str) -> Receipt | None:
    """Returns a cached run's receipt; None if that is absent, damaged or another run's."""
    try:
        receipt = receipts.find(run.folder(data_dir))
    except (DataError, NotADirectoryError):
        return None
    return receipt if receipt and receipt.run == run else None


def cached(run: RunId, data_dir: str, *, checksums: bool = True) -> Receipt | None:
    """Returns a cached run's receipt, or None if the run is absent or in any way damaged.

    On a bucket, where checksums would cost a download, and without `checksums`, the shards'
    sizes stand for their content.
    """
    folder = run.folder(data_dir)
    is_new = not files.is_url(folder) and not os.access(folder, os.F_OK)  # It raises nothing.
    receipt = None if is_new else receipt_of(run, data_dir)
    if not receipt:
        return None
    try:
        present = files.system(folder).list(folder).files
        features = digests.of_json(tfds_files.read_features(folder))
        if not files.is_url(folder):  # A loss of power may have emptied it.
            json_text.parse(files.read(f"{folder}/{markers.DATASET_INFO}"), markers.DATASET_INFO)
    except (DataError, UnicodeDecodeError, FileNotFoundError):
        return None
    shards = list(zip(receipt.shard_paths(data_dir), receipt.shards, strict=True))
    if features != receipt.features or markers.DATASET_INFO not in present:
        return None
    if any(cut_or_missing(shards, present)):
        return None
    if checksums and not files.is_url(folder):
        for paths, info in shards:
            if problem(paths.data, info.checksum) or problem(paths.index, info.index_checksum):
                return None
    return receipt


def cut_or_missing(
    shards: Iterable[tuple[ShardPaths, ShardInfo]], present: Mapping[str, Stat]
) -> Iterator[str]:
    """Yields the paths of the shards' files that a listing of their folder shows to be damaged."""
    for paths, info in shards:
        data = present.get(files.base_name(paths.data))
        if data is None or size_of(data) != info.size:
            yield paths.data
        index = present.get(files.base_name(paths.index))
        if index is None or size_of(index) == 0:
            yield paths.index
