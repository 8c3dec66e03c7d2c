"""What identifies a converted run, and the receipt that marks it complete in the cache."""

import dataclasses
import functools
import json
import uuid
from typing import Any

from runsets import pickling
from runsets.fs import documents, markers
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.store import layout

FORMAT_VERSION = 2

_NAMESPACE = uuid.UUID("6f1d3c0e-5b7a-4d52-9a38-7c2e8b41f0d6")


@pickling.by_fields
@dataclasses.dataclass(frozen=True, slots=True)
class RunId:
    """All that shapes a run's output. Paths, clocks and worker counts play no part.

    Attributes:
      builder: The TFDS name under which the run is cached.
      name: The run's name.
      digest: Of the run's content, whatever its name.
      recipe: A digest of how the content is read: the kind, its version, its options and
        the edits.
    """

    # For speed, `plan._is_as_published` compares these fields itself. A new one belongs there too.
    builder: str
    name: str
    digest: str
    recipe: str
    file_format: str

    @property
    def uuid(self) -> str:
        return _uuid(self.builder, self.name, self.digest, self.recipe, self.file_format)

    def folder(self, data_dir: str) -> str:
        return layout.run_folder(data_dir, self.builder, self.uuid)


@pickling.by_fields
@dataclasses.dataclass(frozen=True, slots=True)
class Receipt:
    """A cached run's account of itself.

    Attributes:
      features: A digest of its features.
      codecs: The libraries that compressed it, with their versions.
      parts: The digest of each of its source's files or parts, which tells what changed later.
      notes: What a preset changed in it.
    """

    run: RunId
    shards: tuple[ShardInfo, ...]
    features: str
    codecs: str
    warnings: tuple[str, ...]
    parts: dict[str, Any]
    notes: tuple[str, ...] = dataclasses.field(default=(), metadata=documents.since(2))

    @property
    def format_version(self) -> int:
        """The earliest format that holds it."""
        return 2 if self.notes else 1

    @property
    def examples(self) -> int:
        return sum(shard.examples for shard in self.shards)

    def shard_paths(self, data_dir: str) -> list[ShardPaths]:
        run = self.run
        count = len(self.shards)
        folder = run.folder(data_dir)
        return [
            layout.shard_names(
                run.builder, layout.RUN_SPLIT, run.file_format, number, count, folder
            )
            for number in range(count)
        ]


def find(folder: str) -> Receipt | None:
    """Returns the receipt in a cached run's folder; None if the run is not wholly there."""
    try:
        return documents.read(Receipt, f"{folder}/{markers.RECEIPT}", version=FORMAT_VERSION)
    except FileNotFoundError:
        return None


# The driver asks for the UUID of each new run several times.
@functools.lru_cache(maxsize=2**13)
def _uuid(*parts: str) -> str:
    return str(uuid.uuid5(_NAMESPACE, json.dumps(parts)))
