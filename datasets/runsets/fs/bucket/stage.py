"""A folder on its way into a bucket: assembled locally, and sent with its markers last."""

import contextlib
import os
import pathlib
import time
from collections.abc import Callable, Iterable, Sequence
from typing import IO

from runsets import digests
from runsets.errors import StorageError
from runsets.fs import parallel_io, paths
from runsets.fs.bucket import folders, reading, requests, version_claims
from runsets.fs.filesystem import ConflictError


class BucketStage:
    """Implements `Stage`. Links are made in `commit`, so linked files must last until then.

    Files that are set aside wait in the bucket's temporary folder `aside`, until `close`.
    """

    def __init__(self, local: str, target: str, aside: str) -> None:
        self._aside = aside
        self._waiting: dict[str, str] = {}
        self._local = local
        self._target = target
        self._links: list[tuple[str, str]] = []

    def local_path(self, name: str) -> str:
        return f"{self._local}/{name}"

    def write(self, name: str, data: bytes) -> None:
        with open(self.local_path(name), "xb") as file:
            file.write(data)

    def set_aside(self, name: str) -> None:
        self._waiting[name] = f"{self._aside}/{len(self._waiting)}"
        requests.upload(self._waiting[name], self.local_path(name))
        os.remove(self.local_path(name))

    def rename(self, name: str, new_name: str) -> None:
        if name in self._waiting:
            self._waiting[new_name] = self._waiting.pop(name)
        else:
            os.rename(self.local_path(name), self.local_path(new_name))

    def close(self) -> None:
        if self._waiting:
            with contextlib.suppress(StorageError):  # `gc` will clear it.
                folders.remove(self._aside)

    def link(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._links += pairs

    def commit(
        self, *, last: Sequence[str], check: Callable[[], None] | None = None, flush: bool = True
    ) -> None:
        if check:
            self._commit_version(last, check)
        elif last:
            self._commit_unclaimed(last)
        else:
            self._fill(last, self._upload)

    def _commit_version(self, last: Sequence[str], check: Callable[[], None]) -> None:
        version_claims.Claims(paths.parent(self._target)).publish(
            version=paths.base_name(self._target),
            last={name: pathlib.Path(self.local_path(name)).read_bytes() for name in last},
            check=check,
            fill=lambda: self._fill(last, self._upload),
        )

    def _commit_unclaimed(self, last: Sequence[str]) -> None:
        """Others may write the same values in other bytes. Only the marker's maker overwrites."""
        *late, marker = last
        if self._has(marker):
            raise self._conflict(may_be_overwriting=not all(map(self._has, late)))
        foreign: list[str] = []

        def add(name: str) -> None:
            if not self._add(name):
                foreign.append(name)

        self._fill(last, add)
        if not foreign:
            for name in late:
                add(name)
        if foreign:
            self._take_over(foreign, late, marker)
        elif not self._add(marker):
            raise self._conflict(may_be_overwriting=True)

    def _take_over(self, foreign: Sequence[str], late: Sequence[str], marker: str) -> None:
        """Replaces another writer's files, unless that writer lives and finishes."""
        deadline = time.monotonic() + version_claims.PATIENCE
        while time.monotonic() < deadline and not self._has(marker):
            time.sleep(version_claims.PATIENCE / 20)
        if not self._add(marker):
            raise self._conflict(may_be_overwriting=True)
        for name in late:  # Without these, no reader takes the folder for whole.
            requests.delete(f"{self._target}/{name}")
        parallel_io.for_each(self._upload, sorted(set(foreign) - set(late)))
        for name in late:
            self._upload(name)

    def _conflict(self, *, may_be_overwriting: bool) -> ConflictError:
        """Returns the error of a lost race, once the winner has had time to finish."""
        if may_be_overwriting:
            time.sleep(version_claims.PATIENCE)
        return ConflictError(f"{self._target} already exists.")

    def _fill(self, last: Sequence[str], send: Callable[[str], None]) -> None:
        """Sends all files but the `last`."""
        parallel_io.for_each(send, sorted({*os.listdir(self._local), *self._waiting} - set(last)))
        parallel_io.for_each(self._copy, self._links)

    def _copy(self, link: tuple[str, str]) -> None:
        source, name = link
        requests.copy(f"{self._target}/{name}", source)

    def _upload(self, name: str, *, create: bool = False) -> None:
        url = f"{self._target}/{name}"
        if name not in self._waiting:
            requests.upload(url, self.local_path(name), create=create)
        elif create and folders.is_object(url):  # Not every service has a create-only copy.
            raise FileExistsError(url)
        else:
            requests.copy(url, self._waiting[name])

    def _add(self, name: str) -> bool:
        """Sends a file unless one is there. Returns whether the bucket now has our bytes."""
        try:
            self._upload(name, create=True)
        except FileExistsError:
            return self._is_same_there(name)
        return True

    def _has(self, name: str) -> bool:
        return folders.is_object(f"{self._target}/{name}")

    def _is_same_there(self, name: str) -> bool:
        with reading.open_object(f"{self._target}/{name}") as theirs, self._open(name) as ours:
            return digests.of_file(theirs) == digests.of_file(ours)

    def _open(self, name: str) -> IO[bytes]:
        if name in self._waiting:
            return reading.open_object(self._waiting[name])
        return open(self.local_path(name), "rb")
