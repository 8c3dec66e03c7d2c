"""Advisory locks on local files."""

import contextlib
import enum
import errno
import os
import sys
from collections.abc import Iterator

from runsets.fs import waiting

# NFS answers EBADF to an exclusive lock on a file that is open only for reading. Cray's
# filesystems answer 524, the kernel's own ENOTSUPP.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EBADF, 524)
_OPEN: set[int] = set()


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
    _OPEN.add(descriptor)
    try:
        yield _take(descriptor, path, shared=shared, wait=wait)
    finally:
        _let_go(descriptor)
        _OPEN.discard(descriptor)
        os.close(descriptor)


def _let_go(descriptor: int) -> None:
    """Unlocks, which closing does not while a child that C code forked shares the descriptor."""
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)


def _disown() -> None:
    """Takes a forked child's share in its parent's locks away, which it could outlive."""
    for descriptor in _OPEN:
        # In place of closing, so that the number stays taken for whoever holds it.
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, descriptor, inheritable=False)
        os.close(nothing)


def _take(descriptor: int, path: str, *, shared: bool, wait: bool) -> Held:
    if sys.platform == "win32":
        return Held.UNKNOWN
    import fcntl

    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        if not wait:
            return Held.BY_OTHERS
        waiting.announce(f"another runsets command, which holds {path}")
        fcntl.flock(descriptor, kind)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return Held.UNKNOWN
    return Held.BY_US


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
