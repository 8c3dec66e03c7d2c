"""Flushing new folders to disk while the workers go on, and many of them with one call."""

import contextlib
import ctypes
import functools
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures

from runsets.fs import disk_writes, files

_SECONDS_BETWEEN = 0.25
_FEWEST_FOR_SYNCFS = 8
# ext4, XFS, Btrfs and overlayfs. On others, such as FUSE, syncfs may return with nothing stored.
_TRUSTED = (0xEF53, 0x58465342, 0x9123683E, 0x794C7630)
# syncfs also waits for what other programs wrote, so beyond this files are flushed one by one.
_UNWRITTEN_KIB_A_CORE = 2**16


@contextlib.contextmanager
def flushing(root: str) -> Iterator[Callable[[str], None]]:
    """Gives a function that takes folders of files below `root`. On exit, all are flushed.

    Folders whose flush fails are removed, since memory may hold what the disk does not.
    """
    if files.is_url(root):
        yield lambda folder: None
        return
    with contextlib.closing(_Flusher(root)) as flusher:
        yield flusher.add


class _Flusher:
    def __init__(self, root: str) -> None:
        self._root = root
        # Opened before the writes, since syncfs reports the errors from then on.
        self._descriptor = os.open(root, os.O_RDONLY) if _has_sure_syncfs(root) else None
        self._thread = futures.ThreadPoolExecutor(1)
        self._round: futures.Future[None] | None = None
        self._round_began = time.monotonic()
        self._waiting: list[str] = []

    def add(self, folder: str) -> None:
        self._waiting.append(folder)
        is_due = time.monotonic() - self._round_began > _SECONDS_BETWEEN
        if is_due and (self._round is None or self._round.done()):
            self._finish_round()
            self._round = self._thread.submit(self._flush, self._waiting)
            self._round_began = time.monotonic()
            self._waiting = []

    def close(self) -> None:
        try:
            self._finish_round()
            self._flush(self._waiting)
        finally:
            self._thread.shutdown()
            if self._descriptor is not None:
                os.close(self._descriptor)

    def _finish_round(self) -> None:
        if self._round:
            self._round.result()

    def _flush(self, folders: Sequence[str]) -> None:
        try:
            if self._descriptor is not None and self._suit_syncfs(folders):
                _flush_filesystem(self._descriptor, self._root)
            else:
                _flush_each(folders, self._root)
        except OSError:
            for folder in folders:
                with contextlib.suppress(OSError):
                    files.system(folder).remove(folder)
            raise

    def _suit_syncfs(self, folders: Sequence[str]) -> bool:
        if len(folders) < _FEWEST_FOR_SYNCFS:
            return False
        tops = {each.removeprefix(f"{self._root}/").partition("/")[0] for each in folders}
        devices = {os.stat(f"{self._root}/{top}").st_dev for top in ("", *tops)}
        return len(devices) == 1 and _little_is_unwritten()


def _flush_filesystem(descriptor: int, path: str) -> None:
    if _libc().syncfs(descriptor):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    # Without a journal, ext4 writes its last blocks after syncfs has emptied the drive's cache.
    os.fsync(descriptor)


def _flush_each(folders: Sequence[str], root: str) -> None:
    """Flushes the folders' files, and every folder from them up to `root`."""
    paths: set[str] = set()
    for folder in folders:
        paths.update(f"{folder}/{name}" for name in files.system(folder).names(folder))
        while len(folder) >= len(root) and folder not in paths:
            paths.add(folder)
            folder = os.path.dirname(folder)
    for path in sorted(paths, reverse=True):
        with contextlib.suppress(FileNotFoundError):  # Whoever needs it will notice.
            disk_writes.flush(path)


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _has_sure_syncfs(folder: str) -> bool:
    """Returns whether syncfs either stores what is in a folder or says that it has failed."""
    return _reports_failed_writes() and _is_trusted(folder)


def _reports_failed_writes() -> bool:
    """Returns whether the system has a syncfs that does so, as Linux has since 5.8."""
    if sys.platform != "linux":
        return False
    release = [int(number) for number in re.findall(r"\d+", os.uname().release)]
    return release >= [5, 8]


def _is_trusted(folder: str) -> bool:
    statfs = (ctypes.c_ulong * 64)()  # A struct statfs, which starts with the filesystem's type.
    failed = _libc().statfs(os.fsencode(folder), statfs)
    return not failed and statfs[0] in _TRUSTED


def _little_is_unwritten() -> bool:
    try:
        memory = files.read("/proc/meminfo")
    except OSError:
        return False
    sizes = re.findall(rb"^(?:Dirty|Writeback): *(\d+)", memory, re.MULTILINE)
    cores = os.cpu_count() or 1
    return sum(map(int, sizes)) < _UNWRITTEN_KIB_A_CORE * cores
