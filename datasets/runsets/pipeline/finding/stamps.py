"""Remembering what was learnt from a run's files while they are the same, untouched files.

This spares rereading unchanged runs, as git's index does. Losing it costs only time.
"""

import contextlib
import dataclasses
import json
import marshal
import time
from collections.abc import Mapping
from typing import Any, TypeAlias

from runsets import digests
from runsets.errors import StorageError
from runsets.fs import documents, files
from runsets.fs.filesystem import size_of, touched_at, version_of
from runsets.pipeline.finding.found import Found
from runsets.readers.runs import Run
from runsets.store import layout
from runsets.store.dataset import Dataset

FORMAT_VERSION = 2

# [stamp, value] by key. Under a run's name the value is the digest of its content; under
# `pieces_key` it lists the runs inside a file.
Entries: TypeAlias = Mapping[str, list[Any]]

_SECOND = 10**9


def of(run: Run) -> str | None:
    """Returns a digest of a run's path and listing; None if a file changed too lately to trust.

    A filesystem's clock ticks coarsely, so a second edit within one tick leaves no trace.
    """
    newest = max(map(touched_at, run.files.values()), default=0)
    tick = 2 * _SECOND if newest % _SECOND == 0 else _SECOND // 50
    if abs(time.time_ns() - newest) < tick:
        return None
    listed = dict(run.files)
    if files.is_url(run.folder):  # The same bytes, uploaded again, have another generation.
        listed = {name: (size_of(stat), version_of(stat), 0, 0) for name, stat in listed.items()}
    # Version 2 writes no references between objects, so equal values give equal bytes.
    return digests.of_bytes(marshal.dumps((run.path, listed), 2))


def pieces_key(whole: Found) -> str:
    return f"{whole.name}/"


@dataclasses.dataclass(frozen=True)
class Stamps:
    """One dataset's remembered values, which hold for one recipe.

    Attributes:
      stored: What the file held.
      confirmed: What this build has found to hold. Only that is saved.
      trusted: Whether what is stored may be used.
    """

    path: str
    recipe: str
    stored: Entries
    confirmed: Entries
    trusted: bool = True

    def content(self, run: Found) -> str | None:
        """Returns the digest of a run's content, if it was hashed under the stamp it has now."""
        digest: str | None = self._get(run.name, run.stamp)
        return digest

    def pieces(self, whole: Found) -> list[str] | None:
        """Returns the result of a file's `Divide` job, if that ran under the stamp it has now."""
        lines: list[str] | None = self._get(pieces_key(whole), whole.stamp)
        return lines

    def confirming(self, entries: Entries) -> "Stamps":
        """Returns stamps that have these entries confirmed too."""
        return dataclasses.replace(self, confirmed={**self.confirmed, **entries})

    def save(self) -> None:
        if self.confirmed == self.stored:
            return
        body = list(documents.pieces(list(self.confirmed.items())))
        digest = digests.hasher()
        for block in body:
            digest.update(block)
        header = _header(self.recipe, digest.hexdigest()) + b"\n"
        # It must not hide the build's own error.
        with contextlib.suppress(OSError, StorageError):
            files.system(self.path).put(self.path, [header, *body])

    def _get(self, key: str, stamp: str | None) -> Any:
        entry = self.stored.get(key)
        return entry[1] if self.trusted and entry and entry[0] == stamp else None


def load(dataset: Dataset, recipe: str, *, trusted: bool = True) -> Stamps:
    """Returns a dataset's stamps; none if they are absent, damaged or of another recipe."""
    path = f"{layout.private_folder(dataset.data_dir)}/{dataset.name}.stamps"
    stored = {}
    with contextlib.suppress(OSError):
        header, _, body = files.read(path).partition(b"\n")
        if header == _header(recipe, digests.of_bytes(body)):
            stored = dict(json.loads(body))
    return Stamps(path, recipe, stored, confirmed={}, trusted=trusted)


def _header(recipe: str, checksum: str) -> bytes:
    return f"{FORMAT_VERSION} {recipe} {checksum}".encode()
