"""The files that a user's code reads: those that are declared, and those that it is seen to open.

Python reports each file that is opened through it. What a C library opens by itself is not seen.
"""

import contextlib
import contextvars
import functools
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from runsets import digests
from runsets.edits.code import places
from runsets.errors import NotFoundError
from runsets.fs import files

_SYSTEM_FOLDERS = ("/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/")
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_EVENTS = frozenset(["open", "os.listdir", "os.scandir"])

_watch: contextvars.ContextVar["Watch | None"] = contextvars.ContextVar("watch", default=None)


def declared(paths: Iterable[str]) -> list[str]:
    """Returns a digest of all that is in each file or folder. Where it lies plays no part."""
    found = []
    for path in paths:
        if not files.exists(path):
            raise NotFoundError(f"depends: {path} does not exist. Name the files again.")
        found.append(_whole(path, ()))
    return found


def content(path: str) -> str:
    """Returns a digest of a local file, or of a folder's names; empty if neither can be read."""
    if not os.path.lexists(path):
        return "absent"
    try:
        if os.path.isdir(path):
            return digests.of_json(sorted(os.listdir(path)))
        with open(path, "rb") as file:
            return digests.of_file(file)
    except OSError:
        return ""


class Watch:
    """Notes the files and folders that code reads in the calling thread, and has not written."""

    def __init__(self, covered: Iterable[str]) -> None:
        """`covered` are files and folders that are accounted for already."""
        self._covered = tuple(os.path.join(os.path.realpath(path), "") for path in covered)
        self._written: set[str] = set()
        self._opened: dict[str, object] = {}
        self._digests: dict[str, str] = {}
        self._listed: set[str] = set()
        _listen()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        token = _watch.set(self)
        try:
            yield
        finally:
            _watch.reset(token)

    def paths(self) -> list[str]:
        """Returns what was read or sought, as the code spelled it, but for temporary files."""
        return [
            path
            for path, stamp in self._opened.items()
            if (stamp is None or os.path.exists(path))
            and os.path.realpath(path) not in self._written
        ]

    def listings(self) -> list[str]:
        """Returns those of the `paths` that were listed as folders."""
        return [path for path in self.paths() if path in self._listed] if self._listed else []

    def contents(self) -> dict[str, str]:
        """Returns the digest of what was read, by path; an empty one if it has changed since."""
        paths = self.paths()
        for path in paths:
            if path not in self._digests:
                self._digests[path] = content(path)
            if _stamp(path) != self._opened[path]:
                self._digests[path] = ""
        return {path: self._digests[path] for path in paths}

    def note(self, path: str, *, writes: bool, lists: bool = False) -> None:
        if lists:
            self._listed.add(path)
        if path in self._opened and not writes:
            return
        real = os.path.realpath(path)
        if writes:
            self._written.add(real)
        elif _is_data(real) and not os.path.join(real, "").startswith(self._covered):
            self._opened[path] = _stamp(path)


def forget_listings() -> None:
    """Takes the folders that were listed so far out of the running watch's `listings`."""
    if watch := _watch.get():
        watch._listed.clear()


def _whole(path: str, above: tuple[str, ...]) -> str:
    system = files.system(path)
    if not system.is_folder(path):
        with system.open(path) as file:
            return digests.of_file(file)
    identity = system.identity(path)
    if identity in above:
        return ""
    listing = system.list(path)
    names = [name for name in (*listing.files, *listing.folders) if name != "__pycache__"]
    return digests.of_json({name: _whole(f"{path}/{name}", (*above, identity)) for name in names})


def _stamp(path: str) -> object:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ino


def _is_data(path: str) -> bool:
    """Sources are read for tracebacks and warnings, and a package's files go with its version."""
    is_system = os.path.join(path, "").startswith(_SYSTEM_FOLDERS)
    # One that is absent may appear. Libraries look for their own settings in hidden places.
    is_sought = not os.path.lexists(path) and f"{os.sep}." not in path
    is_plain = os.path.isfile(path) or os.path.isdir(path) or is_sought
    return is_plain and not is_system and not path.endswith(".py") and places.is_own(path)


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    watch = _watch.get() if event in _EVENTS else None
    if not watch or not isinstance(arguments[0], str | bytes | os.PathLike):
        return
    if _is_searching_for_code(sys._getframe()):
        return
    token = _watch.set(None)  # Noting a file may open others.
    try:
        writes = event == "open" and bool(arguments[2] & _WRITING)
        watch.note(os.fsdecode(arguments[0]), writes=writes, lists=event != "open")
    finally:
        _watch.reset(token)


def _is_searching_for_code(frame: types.FrameType | None) -> bool:
    """Returns whether an import, or a search for packages, began inside the watched call."""
    while frame and not frame.f_globals.get("__name__", "").startswith("runsets.edits.mapping"):
        if frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib")):
            return True
        frame = frame.f_back
    return False
