"""Committing many small folders with two flushes of their filesystem, instead of seven each."""

import contextlib
import ctypes
import functools
import os
import re
import sys
from collections.abc import Iterator

from runsets.fs import files
from runsets.fs.disk_stage import DiskStage
from runsets.fs.filesystem import Stage

_FEWEST_STAGES = 4
# ext4, XFS, Btrfs and overlayfs. On others, such as FUSE, syncfs may return with nothing stored.
_TRUSTED = (0xEF53, 0x58465342, 0x9123683E, 0x794C7630)
# syncfs also waits for what other programs wrote, so beyond this files are flushed one by one.
_UNWRITTEN_KIB_A_CORE = 2**16


class Group(contextlib.ExitStack):
    """Stages in one folder that are all written first, and then committed together."""

    def __init__(self) -> None:
        super().__init__()
        self._scratch: str | None = None
        self._descriptor: int | None = None
        self._stages: list[DiskStage] = []

    def admit(self, scratch: str) -> bool:
        """Returns whether a stage about to be made in this folder should wait for the group.

        The first call settles which folder the group is for.
        """
        if self._scratch is None:
            self._scratch = scratch
            if not files.is_url(scratch) and _suits(scratch):
                # Opened before the writes, since syncfs reports the errors from then on.
                self._descriptor = os.open(scratch, os.O_RDONLY)
                self.callback(os.close, self._descriptor)
        return scratch == self._scratch and self._descriptor is not None

    def add(self, stage: Stage, cleanup: contextlib.ExitStack) -> None:
        """Takes over a written stage, which the caller is to commit inside `committing`."""
        assert isinstance(stage, DiskStage)
        self._stages.append(stage)
        self.push(cleanup)

    @contextlib.contextmanager
    def committing(self) -> Iterator[None]:
        """Flushes the stages on entry and their commits on exit. A few flush themselves."""
        if len(self._stages) < _FEWEST_STAGES:
            yield
            return
        self._flush()
        for stage in self._stages:
            stage.flushes = False
        yield
        self._flush()

    def _flush(self) -> None:
        assert self._descriptor is not None
        if _libc().syncfs(self._descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), self._scratch)
        # Without a journal, ext4 writes its last blocks after syncfs has emptied the drive's cache.
        os.fsync(self._descriptor)


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _suits(folder: str) -> bool:
    """Returns whether syncfs is sure to store what is in a folder, and likely to be quick."""
    return _reports_failed_writes() and _is_trusted(folder) and _little_is_unwritten()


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
