"""What the formats' writers return."""

import dataclasses
from collections.abc import Mapping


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


def literal(text: str) -> str:
    """Returns text as a string of Python, in double quotes."""
    escaped = "".join(repr(character)[1:-1] for character in text)
    return '"' + escaped.replace('"', '\\"') + '"'
