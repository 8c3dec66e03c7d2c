"""What is known of a shard without opening it."""

import dataclasses

from runsets import pickling


@pickling.by_fields
@dataclasses.dataclass(frozen=True, slots=True)
class ShardInfo:
    """What a manifest or a receipt records of one shard. `size` is the file's, in bytes."""

    examples: int
    record_bytes: int
    size: int
    checksum: str
    index_checksum: str


@dataclasses.dataclass(frozen=True, slots=True)
class ShardPaths:
    """Where a shard and its index lie: whole paths, or names to be put `inside` a folder."""

    data: str
    index: str
    file_format: str

    @property
    def remedy(self) -> str:
        """What to do if the shard or its index is damaged."""
        return "Run `runsets verify` on the dataset."

    def inside(self, folder: str) -> "ShardPaths":
        return ShardPaths(f"{folder}/{self.data}", f"{folder}/{self.index}", self.file_format)
