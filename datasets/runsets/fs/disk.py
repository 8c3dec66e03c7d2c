"""The local disk as a filesystem."""

import contextlib
import errno
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from stat import S_ISDIR
from typing import IO

from runsets.fs import disk_writes, locks
from runsets.fs.disk_stage import DiskStage
from runsets.fs.filesystem import Listing, Stat, temporary

# Within these, a range is read without first asking for the file's size.
_SMALL_READ = 2**20
_FAR_OFFSET = 2**40


class Disk:
    """Implements `FileSystem` for local paths."""

    def list(self, path: str) -> Listing:
        files: dict[str, Stat] = {}
        folders, dead_links = [], []
        with _entries(path) as entries:
            for entry in entries:
                try:
                    if entry.is_dir():
                        folders.append(entry.name)
                    elif entry.is_file():
                        files[entry.name] = _stat(entry.stat())
                    elif entry.is_symlink() and not os.path.exists(f"{path}/{entry.name}"):
                        dead_links.append(entry.name)
                except OSError as error:
                    if entry.is_symlink():  # To itself, or into a folder that may not be read.
                        dead_links.append(entry.name)
                    elif error.errno != errno.ENOENT:  # Else it was deleted since it was listed.
                        raise
        return Listing(dict(sorted(files.items())), sorted(folders), sorted(dead_links))

    def names(self, path: str) -> Sequence[str]:
        try:
            return sorted(os.listdir(path))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def stat(self, path: str) -> Stat:
        return _stat(os.stat(path))

    def age(self, path: str) -> float:
        # By ctime, so that a new hard link counts too.
        newest = os.lstat(path).st_ctime
        for folder, _, names in os.walk(path):
            for name in names:
                newest = max(newest, os.lstat(f"{folder}/{name}").st_ctime)
        return time.time() - newest

    def is_file(self, path: str) -> bool:
        # Not `os.path.isfile`, which would take a file that may not be reached for absent.
        try:
            return not S_ISDIR(os.stat(path).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return False

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def identity(self, path: str) -> str:
        status = os.stat(path)
        return f"{status.st_dev}:{status.st_ino}" if status.st_ino else os.path.realpath(path)

    def read(self, path: str) -> bytes:
        with open(path, "rb", buffering=0) as file:
            return file.readall()

    def read_many(self, paths: Sequence[str]) -> Iterable[bytes]:
        return map(self.read, paths)

    def read_listed(self, listed: Mapping[str, Stat], *, keep: bool = True) -> Iterable[bytes]:
        return map(self.read, listed)

    def open_listed(self, path: str, stat: Stat) -> IO[bytes]:
        return self.open(path)

    def read_ranges(self, path: str, ranges: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            return [
                _read_at(descriptor, length, offset)
                if length < _SMALL_READ and offset < _FAR_OFFSET
                else _read_clamped(descriptor, length, offset)
                for offset, length in ranges
            ]
        except OSError as error:
            error.filename = path
            raise
        finally:
            os.close(descriptor)

    def open(self, path: str) -> IO[bytes]:
        return open(path, "rb")

    def replace(self, path: str, data: bytes) -> None:
        self.put(path, [data])

    def put(self, path: str, blocks: Iterable[bytes], *, same_as: str | None = None) -> None:
        folder = os.path.dirname(path)
        os.makedirs(folder, exist_ok=True)
        draft = temporary(folder)
        try:
            with open(draft, "xb") as file:
                file.writelines(blocks)
            disk_writes.flush(draft)
            os.replace(draft, path)
            disk_writes.flush(folder)
        finally:
            self.remove(draft)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            if os.path.isdir(path) and not os.path.islink(path):
                disk_writes.remove_folder(path)
            else:
                os.remove(path)

    def settle(self, folder: str) -> None:
        """A rename leaves nothing half done."""

    def abandoned(self, folder: str) -> Sequence[str]:
        return ()

    def walking(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def stage(self, target: str, *, scratch: str) -> Iterator[DiskStage]:
        folder = temporary(scratch)
        disk_writes.make_folder(folder)
        stage = DiskStage(folder, target)
        try:
            yield stage
        finally:
            if not stage.committed:
                shutil.rmtree(folder, ignore_errors=True)

    @contextlib.contextmanager
    def lock(self, path: str, *, shared: bool = False) -> Iterator[None]:
        with locks.locked(path, shared=shared, wait=True):
            yield


def _stat(status: os.stat_result) -> Stat:
    # Not the device, whose number differs from one mount of a network disk to the next.
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def _read_clamped(descriptor: int, length: int, offset: int) -> bytes:
    """Asks for no more than the file holds, so that a damaged length cannot reserve memory."""
    size = os.lseek(descriptor, 0, os.SEEK_END)
    return _read_at(descriptor, min(length, size - offset), offset) if offset < size else b""


def _seek_and_read(descriptor: int, length: int, offset: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, length)


_read_at = getattr(os, "pread", _seek_and_read)  # Windows has no pread.


@contextlib.contextmanager
def _entries(path: str) -> Iterator[Iterable[os.DirEntry[str]]]:
    if os.scandir not in os.supports_fd:
        with os.scandir(path) as entries:
            yield entries
        return
    # Through a descriptor, each stat resolves one name instead of the whole path.
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with os.scandir(descriptor) as entries:
            yield entries
    finally:
        os.close(descriptor)
