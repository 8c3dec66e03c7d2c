"""Writing one shard into a temporary folder, from where it can be linked into a snapshot."""

import dataclasses
from collections.abc import Iterable

from runsets.fs import files
from runsets.fs.filesystem import temporary
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.shards.shard_writer import ShardWriter


@dataclasses.dataclass(frozen=True)
class ScratchShard:
    """A shard and its index, alone in a temporary folder. `paths` are whole paths."""

    folder: str
    paths: ShardPaths
    info: ShardInfo


def write(records: Iterable[bytes], *, file_format: str, scratch: str) -> ScratchShard:
    """Commits one shard into a new folder under `scratch`, which the caller is to remove.

    Each call has a folder of its own, so a job that calls this may safely be run twice.
    """
    folder = temporary(scratch)
    names = ShardPaths(data="shard", index="index", file_format=file_format)
    with files.system(folder).stage(folder, scratch=scratch) as stage:
        data_path = stage.local_path(names.data)
        index_path = stage.local_path(names.index)
        with ShardWriter(data_path, index_path, file_format=file_format) as writer:
            for record in records:
                writer.write(record)
            info = writer.finish()
        stage.commit(last=())
    return ScratchShard(folder, names.inside(folder), info)
