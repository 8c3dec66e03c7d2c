"""How runs are converted: all that shapes a run's output, besides its name and content."""

import dataclasses
import functools
from typing import TYPE_CHECKING, NamedTuple

from runsets import digests
from runsets.edits.misses import Pattern
from runsets.readers import options, registry
from runsets.readers.reader import Reader
from runsets.store.receipts import RunId
from runsets.user_kinds.user_reader import StandIn

if TYPE_CHECKING:
    from runsets.edits.stream import Edit

_PART_DIGITS = 16


class Parts(NamedTuple):
    """A recipe's digest, in parts that tell what has changed. Those not in use are empty."""

    reader: str
    edits: str = ""
    code: str = ""
    row: str = ""

    @classmethod
    def parse(cls, digest: str) -> "Parts":
        return cls(*digest.split("-")[: len(cls._fields)])

    def __str__(self) -> str:
        return "-".join(self).rstrip("-")


def part(content: object) -> str:
    """Returns the digest of a JSON value as one of the `Parts`; empty if the value is."""
    return digests.of_json(content)[:_PART_DIGITS] if content else ""


@dataclasses.dataclass(frozen=True)
class Editing:
    """The edits of one run, in order, and what identifies them.

    Attributes:
      patterns: The paths that they were given.
      settings, code, row: As `part` gives them: of the edits' settings, of the user's functions,
        and of the run's values in the tables.
    """

    steps: tuple["Edit", ...] = ()
    patterns: frozenset[Pattern] = frozenset()
    settings: str = ""
    code: str = ""
    row: str = ""


@dataclasses.dataclass(frozen=True)
class Recipe:
    reader: Reader
    file_format: str
    editing: Editing = dataclasses.field(default_factory=Editing)

    def __reduce__(self) -> tuple[object, ...]:
        # Without the digest, so that a worker with another version of the reader says so.
        return Recipe, (self.reader, self.file_format, self.editing)

    @functools.cached_property
    def builder(self) -> str:
        """The TFDS name under which the runs are cached."""
        if isinstance(self.reader, StandIn):
            return self.reader.cache_name
        return registry.builder_name(type(self.reader))

    @functools.cached_property
    def parts(self) -> Parts:
        reader, editing = self.reader, self.editing
        if isinstance(reader, StandIn):
            code = part([reader.code, editing.code]) if reader.code else editing.code
            return Parts(digests.of_json(reader.identity), editing.settings, code, editing.row)
        reading = digests.of_json([reader.kind, reader._version_in_use(), options.chosen(reader)])
        return Parts(reading, editing.settings, editing.code, editing.row)

    @functools.cached_property
    def digest(self) -> str:
        """Of the reader's kind, version and options, and the edits. Manifests call it `recipe`."""
        return str(self.parts)

    def identify(self, name: str, content: str) -> RunId:
        """Returns the identity of a run, given the digest of its content."""
        return RunId(self.builder, name, content, self.digest, self.file_format)
