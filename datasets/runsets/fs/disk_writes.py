"""Single changes to the local disk: writing, linking, flushing and removing."""

import contextlib
import errno
import os
import shutil
import sys

from runsets.fs.filesystem import temporary

_NO_LINKS = (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.ENOTSUP, errno.ENOSYS, errno.EACCES)
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


def create_file(path: str, data: bytes) -> None:
    """Writes a file that does not exist yet, in half the system calls that `open` would make."""
    descriptor = os.open(path, _CREATE, 0o666)
    try:
        rest = memoryview(data)
        while rest:
            written = os.write(descriptor, rest)
            rest = rest[written:]
    finally:
        os.close(descriptor)


def make_folder(path: str) -> None:
    try:
        os.mkdir(path)
    except (FileNotFoundError, FileExistsError):
        os.makedirs(path, exist_ok=True)


def remove_folder(path: str) -> None:
    # Renamed first: a reader never sees a part of it, and a late writer cannot publish that part.
    doomed = temporary(os.path.dirname(path))
    try:
        os.rename(path, doomed)
        flush(os.path.dirname(path))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        if not os.path.exists(doomed):  # Too full even for a new name.
            doomed = path
    shutil.rmtree(doomed, ignore_errors=True)
    if os.path.exists(doomed):
        shutil.rmtree(doomed)


def link_or_copy(source: str, target: str) -> bool:
    """Makes a hard link or else a copy, and returns whether it is a link."""
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in _NO_LINKS:
            raise
        _copy(source, target)
        return False
    return True


def relink(source: str, target: str) -> None:
    """Replaces a file, in one step, by a hard link to another or by a copy of it."""
    folder = os.path.dirname(target)
    draft = temporary(folder)
    try:
        if not link_or_copy(source, draft):
            flush(draft)
        os.replace(draft, target)
        flush(folder)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


def flush(path: str) -> None:
    """Returns once a file's bytes, or a folder's names, would survive a loss of power."""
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


def _copy(source: str, target: str) -> None:
    if hasattr(os, "copy_file_range"):
        # This makes a reflink, or a copy on the server, where the filesystem can.
        with open(source, "rb") as old, open(target, "wb") as new, contextlib.suppress(OSError):
            while os.copy_file_range(old.fileno(), new.fileno(), 2**30):
                pass
            if os.fstat(new.fileno()).st_size == os.fstat(old.fileno()).st_size:
                return
    shutil.copyfile(source, target)
