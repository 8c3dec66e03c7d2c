"""What the formats' writers return."""

import dataclasses
from collections.abc import Mapping

# What a load line has in the place of a folder that is not known.
ANY_FOLDER = "FOLDER"


@dataclasses.dataclass(frozen=True)
class Written:
    """An export that has been published.

    Attributes:
      shards: For each split, the size of each shard by its file's name.
      load: The line of Python that opens it.
      name: Its name in TFDS, if it has one.
      notes: What the user may not expect.
    """

    shards: Mapping[str, Mapping[str, int]]
    load: str
    name: str | None = None
    notes: tuple[str, ...] = ()


def download_note(url: str) -> str:
    """Returns the note on an export in a bucket, whose load line has ANY_FOLDER in its place."""
    return f"To load it, download {url} to a folder, and put that for {ANY_FOLDER}."
