"""Google Cloud Storage, S3 and Azure Blob Storage as a filesystem. A folder is a key's prefix."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import IO

from runsets.fs import parallel_io
from runsets.fs.bucket import folders, listings, reading, requests
from runsets.fs.bucket.listed_objects import ListedObject
from runsets.fs.bucket.stage import BucketStage
from runsets.fs.bucket.version_claims import Claims
from runsets.fs.filesystem import Listing, Stat, temporary
from runsets.fs.os_errors import temporary_folder

_read_ahead: ContextVar[listings.ReadAhead | None] = ContextVar("read_ahead", default=None)


class Bucket:
    """Implements `FileSystem` for URLs. It holds no state, so it survives pickling and forks."""

    def list(self, path: str) -> Listing:
        ahead = _read_ahead.get()
        listing = ahead.listing(path) if ahead else listings.of_folder(path)
        if listing is None:
            raise requests.missing(path)
        return listing

    def names(self, path: str) -> Sequence[str]:
        try:
            listing = self.list(path)
        except FileNotFoundError:
            return []
        return sorted({*listing.files, *listing.folders})

    def stat(self, path: str) -> Stat:
        if not requests.key_of(path):
            raise requests.missing(path)
        return listings.stat(requests.head(path))

    def is_file(self, path: str) -> bool:
        return folders.is_file(path)

    def is_folder(self, path: str) -> bool:
        return folders.is_folder(path)

    def identity(self, path: str) -> str:
        return path

    def age(self, path: str) -> float:
        newest = max((item.modified for _, item in listings.below(path)), default=None)
        if newest is None:  # It is no folder.
            newest = requests.head(path).modified
        return time.time() - newest

    def read(self, path: str) -> bytes:
        return requests.get(path)

    def read_many(self, paths: Sequence[str]) -> Iterable[bytes]:
        return parallel_io.each(requests.get, paths)

    def read_listed(self, listed: Mapping[str, Stat], *, keep: bool = True) -> Iterable[bytes]:
        return parallel_io.each(lambda item: ListedObject(*item).read(keep=keep), listed.items())

    def open_listed(self, path: str, stat: Stat) -> IO[bytes]:
        return ListedObject(path, stat).open()

    def read_ranges(self, path: str, ranges: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        return reading.read_ranges(path, ranges)

    def open(self, path: str) -> IO[bytes]:
        return reading.open_object(path)

    def replace(self, path: str, data: bytes) -> None:
        requests.put(path, data)

    def put(self, path: str, blocks: Iterable[bytes], *, same_as: str | None = None) -> None:
        if same_as and requests.scheme_of(same_as) == requests.scheme_of(path):
            for _ in blocks:  # They may raise, as when a checksum is wrong.
                pass
            requests.copy(path, same_as)
            return
        with temporary_folder() as folder:
            local = f"{folder}/file"
            with open(local, "wb") as file:
                file.writelines(blocks)
            requests.upload(path, local)

    def remove(self, path: str) -> None:
        folders.remove(path)

    @contextlib.contextmanager
    def stage(self, target: str, *, scratch: str) -> Iterator[BucketStage]:
        with (
            temporary_folder() as local,
            contextlib.closing(BucketStage(local, target, temporary(scratch))) as stage,
        ):
            yield stage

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
