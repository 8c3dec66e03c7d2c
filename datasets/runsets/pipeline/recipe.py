"""How runs are converted: all that shapes a run's output, besides its name and content."""

import dataclasses
import functools

from runsets import digests
from runsets.readers import options, registry
from runsets.readers.reader import Reader
from runsets.store.receipts import RunId


@dataclasses.dataclass(frozen=True)
class Recipe:
    reader: Reader
    file_format: str

    def __reduce__(self) -> tuple[object, ...]:
        # Without the digest, so that a worker with another version of the reader says so.
        return Recipe, (self.reader, self.file_format)

    @functools.cached_property
    def builder(self) -> str:
        """The TFDS name under which the runs are cached."""
        return registry.builder_name(type(self.reader))

    @functools.cached_property
    def digest(self) -> str:
        """Of the reader's kind, version and options. Receipts and manifests call it `recipe`."""
        reader = self.reader
        return digests.of_json([reader.kind, reader.version, options.chosen(reader)])

    def identify(self, name: str, content: str) -> RunId:
        """Returns the identity of a run, given the digest of its content."""
        return RunId(self.builder, name, content, self.digest, self.file_format)
