"""A run as the driver holds it: its listing packed small, since there may be 100,000."""

import pickle
import zlib
from typing import NamedTuple

from runsets.executors.jobs import Failure
from runsets.readers.runs import Run

# Compressing fewer bytes saves little, and takes as long as listing the run did.
_LEAST_COMPRESSED = 1000


class Found(NamedTuple):
    """A run that was found or, with `failure`, something that should have been one.

    Attributes:
      name: Relative to its source at first; after naming, its name in the dataset.
      stamp: A digest of its path and its files' stats; None if that cannot be trusted yet.
      split: The one that its source gives it, if any.
      packed: The `Run`, pickled and, if `compressed`, deflated.
      source: The number of its source among the dataset's.
      patient: Whether it waits, instead of failing, if it changes while it is read.
      members: As `Reader.members` gives them.
    """

    name: str
    path: str
    stamp: str | None = None
    split: str | None = None
    packed: bytes = b""
    compressed: bool = False
    failure: Failure | None = None
    source: int = 0
    patient: bool = False
    members: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, name: str, run: Run, stamp: str | None, *, source: int = 0, compress: bool = False
    ) -> "Found":
        values = (run.folder, run.files, run.part, run.detail)
        packed = pickle.dumps(values, pickle.HIGHEST_PROTOCOL)
        compress = compress and len(packed) > _LEAST_COMPRESSED
        if compress:
            packed = zlib.compress(packed, 1)
        return cls(name, run.path, stamp, run.split, packed, compress, source=source)

    def unpack(self) -> Run:
        pickled = zlib.decompress(self.packed) if self.compressed else self.packed
        folder, listed, part, detail = pickle.loads(pickled)
        return Run(self.path, folder, listed, part, self.split, detail, self.name)
