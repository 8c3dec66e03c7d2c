"""Google Cloud Storage, S3 and Azure Blob Storage as a filesystem. A folder is a key's prefix."""

import contextlib
import io
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import IO

from runsets.fs import files, markers, parallel_io
from runsets.fs.bucket import listings, reading, requests
from runsets.fs.bucket.stage import BucketStage
from runsets.fs.bucket.version_claims import Claims
from runsets.fs.filesystem import Listing, Stat

_read_ahead: ContextVar[listings.ReadAhead | None] = ContextVar("read_ahead", default=None)


class Bucket:
    """Implements `FileSystem` for URLs. It holds no state, so it survives pickling and forks."""

    def list(self, path: str) -> Listing:
        ahead = _read_ahead.get()
        if found := ahead.listing(path) if ahead else listings.one(path):
            return found
        raise requests.missing(path)

    def names(self, path: str) -> Sequence[str]:
        try:
            listing = self.list(path)
        except FileNotFoundError:
            return []
        return sorted({*listing.files, *listing.folders})

    def stat(self, path: str) -> Stat:
        if not requests.split(path)[1]:
            raise requests.missing(path)
        return listings.stat(requests.head(path))

    def is_folder(self, path: str) -> bool:
        try:
            pages = requests.pages(f"{path}/", flat=True, most=1)
            return any(page.objects for page in pages) or not requests.split(path)[1]
        except FileNotFoundError:
            return False

    def identity(self, path: str) -> str:
        return path

    def age(self, path: str) -> float:
        times = (item.modified for _, item in listings.below(path))
        return time.time() - (max(times, default=None) or requests.head(path).modified)

    def read(self, path: str) -> bytes:
        return requests.get(path)

    def read_many(self, paths: Sequence[str]) -> Iterable[bytes]:
        return parallel_io.each(requests.get, paths)

    def read_ranges(self, path: str, ranges: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        return reading.read_ranges(path, ranges)

    def open(self, path: str) -> IO[bytes]:
        return io.BufferedReader(reading.ObjectFile(path))

    def replace(self, path: str, data: bytes) -> None:
        requests.put(path, data)

    def put(self, path: str, blocks: Iterable[bytes], *, same_as: str | None = None) -> None:
        if same_as and same_as.partition("://")[0] == path.partition("://")[0]:
            for _ in blocks:
                pass
            requests.copy(path, same_as)
            return
        with tempfile.TemporaryDirectory(prefix="runsets-") as folder:
            with open(local := f"{folder}/file", "wb") as file:
                file.writelines(blocks)
            requests.upload(path, local)

    def remove(self, path: str) -> None:
        try:
            names = [name for name, _ in listings.below(path)]
        except FileNotFoundError:
            return
        # What marks a folder complete goes first, so that what is left never passes for whole.
        rounds: dict[int, list[str]] = {}
        for name in names:
            rounds.setdefault(_removal_round(name), []).append(f"{path}/{name}")
        for number in sorted(rounds):
            parallel_io.for_each(requests.delete, rounds[number])
        if not names:
            requests.delete(path)

    @contextlib.contextmanager
    def stage(self, target: str, *, scratch: str) -> Iterator[BucketStage]:
        with tempfile.TemporaryDirectory(prefix="runsets-") as local:
            yield BucketStage(local, target)

    def lock(self, path: str, *, shared: bool = False) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def settle(self, folder: str) -> None:
        Claims(folder).settle()

    def abandoned(self, folder: str) -> Sequence[str]:
        return Claims(folder).abandoned()

    @contextlib.contextmanager
    def walking(self) -> Iterator[None]:
        with contextlib.closing(listings.ReadAhead()) as ahead:
            token = _read_ahead.set(ahead)
            try:
                yield
            finally:
                _read_ahead.reset(token)


def _removal_round(name: str) -> int:
    if name.endswith("/") or not name:  # Azure's real folders must be empty: the deepest first.
        return 10_000 - name.count("/")
    return {markers.MANIFEST: 0, markers.RECEIPT: 0, markers.DATASET_INFO: 1}.get(
        files.base_name(name), 2
    )
