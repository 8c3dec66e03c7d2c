"""Remembers what was learnt from a run's files while their sizes and times stay the same.

This spares rereading unchanged runs, as git's index does. Losing it costs only time.
"""

import contextlib
import json
import marshal
import time
from typing import Any

from runsets import digests
from runsets.errors import StorageError
from runsets.fs import documents, files
from runsets.readers.runs import Run
from runsets.store import layout
from runsets.store.dataset import Dataset

FORMAT_VERSION = 2

_SECOND = 10**9


def of(run: Run) -> str | None:
    """Returns a digest of a run's listing; None if a file changed too recently to trust it.

    A filesystem's clock ticks coarsely, so a second edit within one tick leaves no trace.
    """
    newest = max((stat[2] for stat in run.files.values()), default=0)
    tick = 2 * _SECOND if newest % _SECOND == 0 else _SECOND // 50
    if abs(time.time_ns() - newest) < tick:
        return None
    # Version 2 writes no references between objects, so equal values give equal bytes.
    return digests.of_bytes(marshal.dumps(dict(run.files), 2))


class Stamps:
    """One dataset's remembered values, valid for one reader and its options."""

    def __init__(self, dataset: Dataset, recipe: str) -> None:
        self._path = f"{layout.private_folder(dataset.data_dir)}/{dataset.name}.stamps"
        self._header = f"{FORMAT_VERSION} {recipe} "
        self._old: dict[str, list[Any]] = {}
        self._new: dict[str, list[Any]] = {}
        with contextlib.suppress(OSError):
            header, _, body = files.read(self._path).partition(b"\n")
            if header == (self._header + digests.of_bytes(body)).encode():
                self._old = dict(json.loads(body))

    def get(self, key: str, stamp: str | None) -> Any:
        """Returns the value put under this key and stamp, or None."""
        entry = self._old.get(key)
        if entry is None or entry[0] != stamp:
            return None
        self._new[key] = entry
        return entry[1]

    def put(self, key: str, stamp: str | None, value: Any) -> None:
        if stamp is not None:
            self._new[key] = [stamp, value]

    def save(self) -> None:
        """Stores what this build got or put, and forgets the rest."""
        if self._new != self._old:
            body, digest = list(documents.pieces(list(self._new.items()))), digests.hasher()
            for block in body:
                digest.update(block)
            header = f"{self._header}{digest.hexdigest()}\n".encode()
            # It must not hide the build's own error.
            with contextlib.suppress(OSError, StorageError):
                files.system(self._path).put(self._path, [header, *body])
