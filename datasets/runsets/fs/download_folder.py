"""The temporary folder in which a command's processes on one machine share what they download."""

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator


class _State:
    path: str | None = None
    is_inherited = False
    users = 0
    lock = threading.Lock()


def path() -> str | None:
    """Returns the folder, which is made by whoever first needs it; None if nothing is kept."""
    return _State.path


def inherit(folder: str | None) -> None:
    """Makes a worker use its parent's folder."""
    _State.path, _State.is_inherited = folder, folder is not None


@contextlib.contextmanager
def keeping() -> Iterator[None]:
    """Keeps downloads until this, and every other use of it in this process, has ended."""
    with _State.lock:
        _State.users += 1
        if _State.path is None:
            name = f"runsets-downloads-{os.urandom(8).hex()}"
            _State.path = os.path.join(tempfile.gettempdir(), name)
    try:
        yield
    finally:
        with _State.lock:
            _State.users -= 1
            if not _State.users and not _State.is_inherited:
                _remove(_State.path)
                _State.path = None


def _remove(folder: str | None) -> None:
    if folder and os.path.exists(folder):
        shutil.rmtree(folder, ignore_errors=True)
