"""The local filesystem, where publishing is a flush followed by one rename."""

import contextlib
import enum
import errno
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO

from runsets.fs.filesystem import ConflictError, Listing, Stat, temporary

_NO_LINKS = (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.ENOTSUP, errno.ENOSYS, errno.EACCES)
# NFS answers EBADF to an exclusive lock on a file that is open only for reading.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EBADF)
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class Disk:
    """Implements `FileSystem` for local paths."""

    def list(self, path: str) -> Listing:
        files: dict[str, Stat] = {}
        folders = []
        with _entries(path) as entries:
            for entry in entries:
                try:
                    if entry.is_dir():
                        folders.append(entry.name)
                    elif entry.is_file():
                        s = entry.stat()
                        files[entry.name] = (s.st_size, s.st_mtime_ns, s.st_ctime_ns)
                except OSError as error:
                    # Deleted since it was listed, or a symlink that leads to itself.
                    if error.errno not in (errno.ENOENT, errno.ELOOP):
                        raise
        return Listing(dict(sorted(files.items())), sorted(folders))

    def names(self, path: str) -> Sequence[str]:
        try:
            return sorted(os.listdir(path))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def stat(self, path: str) -> Stat:
        s = os.stat(path)
        return (s.st_size, s.st_mtime_ns, s.st_ctime_ns)

    def age(self, path: str) -> float:
        below = (f"{top}/{name}" for top, _, names in os.walk(path) for name in names)
        # A new hard link counts too, since it changes a file's ctime.
        return time.time() - max(os.lstat(each).st_ctime for each in (path, *below))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def identity(self, path: str) -> str:
        s = os.stat(path)
        return f"{s.st_dev}:{s.st_ino}" if s.st_ino else os.path.realpath(path)

    def read(self, path: str) -> bytes:
        with open(path, "rb", buffering=0) as file:
            return file.readall()

    def read_many(self, paths: Sequence[str]) -> Iterable[bytes]:
        return map(self.read, paths)

    def read_ranges(self, path: str, ranges: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            parts = []
            for offset, length in ranges:
                # Clamped, so that a damaged length cannot reserve memory.
                start = file.seek(min(offset, size))
                parts.append(file.read(min(length, size - start)))
            return parts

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
            _flush(draft)
            os.replace(draft, path)
            _flush(folder)
        finally:
            self.remove(draft)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            if os.path.isdir(path) and not os.path.islink(path):
                _remove_folder(path)
            else:
                os.remove(path)

    def settle(self, folder: str) -> None:
        """A rename leaves nothing half done."""

    def abandoned(self, folder: str) -> Sequence[str]:
        return ()

    def walking(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def stage(self, target: str, *, scratch: str) -> Iterator["DiskStage"]:
        folder = temporary(scratch)
        _make_folder(folder)
        stage = DiskStage(folder, target)
        try:
            yield stage
        finally:
            if not stage.committed:
                shutil.rmtree(folder, ignore_errors=True)

    @contextlib.contextmanager
    def lock(self, path: str, *, shared: bool = False) -> Iterator[None]:
        with locked(path, shared=shared, wait=True):
            yield


class Held(enum.Enum):
    """Who has a lock. That is unknown on a filesystem without locks."""

    BY_US = enum.auto()
    BY_OTHERS = enum.auto()
    UNKNOWN = enum.auto()


@contextlib.contextmanager
def locked(path: str, *, shared: bool, wait: bool) -> Iterator[Held]:
    """Takes an advisory lock, which the system lets go of if this process dies."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        if not os.path.exists(path):
            raise
        descriptor = os.open(path, os.O_RDONLY)  # Another user made it.
    try:
        yield _take(descriptor, path, shared, wait)
    finally:
        os.close(descriptor)


def relink(source: str, target: str) -> None:
    """Replaces a file, in one step, by a hard link to another or by a copy of it."""
    folder = os.path.dirname(target)
    draft = temporary(folder)
    try:
        if not _link(source, draft):
            _flush(draft)
        os.replace(draft, target)
        _flush(folder)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


class DiskStage:
    """Implements `Stage` as a temporary folder beside the target.

    Attributes:
      flushes: False if the caller flushes the whole filesystem before and after the commit.
    """

    def __init__(self, folder: str, target: str) -> None:
        self._folder = folder
        self._target = target
        self._written: set[str] = set()
        self.flushes = True
        self.committed = False

    def local_path(self, name: str) -> str:
        self._written.add(name)
        return f"{self._folder}/{name}"

    def write(self, name: str, data: bytes) -> None:
        _write(self.local_path(name), data)

    def link(self, pairs: Iterable[tuple[str, str]]) -> None:
        for source, name in pairs:
            # A linked file was flushed when it was first published.
            if not _link(source, f"{self._folder}/{name}"):
                self._written.add(name)

    def commit(self, *, last: Sequence[str], check: Callable[[], None] | None = None) -> None:
        if check:
            check()
        if self.flushes:
            for name in sorted(self._written):
                with contextlib.suppress(FileNotFoundError):  # Renamed to another of these.
                    _flush(f"{self._folder}/{name}")
            _flush(self._folder)
        parent = os.path.dirname(self._target)
        _make_folder(parent)
        try:
            os.rename(self._folder, self._target)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
                raise ConflictError(f"{self._target} already exists.") from error
            raise
        self.committed = True
        if self.flushes:
            _flush(parent)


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


def _write(path: str, data: bytes) -> None:
    """Writes a file that does not exist yet, in half the system calls that `open` would make."""
    descriptor = os.open(path, _CREATE, 0o666)
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
    finally:
        os.close(descriptor)


def _make_folder(path: str) -> None:
    try:
        os.mkdir(path)
    except (FileNotFoundError, FileExistsError):
        os.makedirs(path, exist_ok=True)


def _remove_folder(path: str) -> None:
    # Renamed first: a reader never sees a part of it, and a late writer cannot publish that part.
    doomed = temporary(os.path.dirname(path))
    try:
        os.rename(path, doomed)
        _flush(os.path.dirname(path))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        doomed = doomed if os.path.exists(doomed) else path  # Too full even for a new name.
    shutil.rmtree(doomed, ignore_errors=True)
    if os.path.exists(doomed):
        shutil.rmtree(doomed)


def _take(descriptor: int, path: str, shared: bool, wait: bool) -> Held:
    if sys.platform == "win32":
        return Held.UNKNOWN
    import fcntl

    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        if not wait:
            return Held.BY_OTHERS
        print(f"Waiting for another runsets command, which holds {path}.", file=sys.stderr)
        fcntl.flock(descriptor, kind)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return Held.UNKNOWN
    return Held.BY_US


def _link(source: str, target: str) -> bool:
    """Makes a hard link or else a copy, and returns whether it is a link."""
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in _NO_LINKS:
            raise
        _copy(source, target)
        return False
    return True


def _copy(source: str, target: str) -> None:
    if hasattr(os, "copy_file_range"):
        # This makes a reflink, or a copy on the server, where the filesystem can.
        with open(source, "rb") as old, open(target, "wb") as new, contextlib.suppress(OSError):
            while os.copy_file_range(old.fileno(), new.fileno(), 2**30):
                pass
            if os.fstat(new.fileno()).st_size == os.fstat(old.fileno()).st_size:
                return
    shutil.copyfile(source, target)


def _flush(path: str) -> None:
    if sys.platform == "win32" and os.path.isdir(path):
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some mounts cannot flush folders.
            raise
    finally:
        os.close(descriptor)
