"""Importing the user's modules as they are on disk now, also in a process that has them already."""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import time
import types
from collections.abc import Iterator, Sequence

from runsets.edits.code import inputs, places

# The files that were imported for a build, with their digests at that time.
_imported: dict[str, str] = {}
# The folders that were put on sys.path, so that a file can import its neighbours.
_folders: list[str] = []


def add_folder(folder: str) -> None:
    """Makes a folder's modules importable, ahead of their namesakes in those added earlier."""
    if folder in sys.path and folder not in _folders:
        return
    if folder in _folders:
        _folders.remove(folder)
    _folders.insert(0, folder)
    sys.path[:] = [*(each for each in sys.path if each not in _folders), *_folders]


def forget_outdated(folder: str | None) -> None:
    """Drops the modules that earlier builds imported, and those of a folder, if any is outdated.

    All go together, since one that is unchanged may hold values of one that is not.
    """
    importlib.invalidate_caches()
    candidates = {}
    for name, module in list(sys.modules.items()):
        path = places.of_module(module) or ""
        if name in ("__main__", "__mp_main__") or not path.endswith(".py"):
            continue
        if path in _imported or (folder and _is_in(folder, name, path) and places.is_own(path)):
            candidates[name] = path
    if any(_is_outdated(name, path, folder) for name, path in candidates.items()):
        for name in candidates:
            _forget(name)


@contextlib.contextmanager
def importing_afresh() -> Iterator[None]:
    """Notes the user's modules that are imported until exit, and keeps old bytecode from them."""
    finder = _Finder()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        others = [finder for finder in sys.meta_path if not isinstance(finder, _Finder)]
        specs = (
            each.find_spec(name, path, target) for each in others if hasattr(each, "find_spec")
        )
        spec = next(filter(None, specs), None)
        if spec and spec.origin and spec.origin.endswith(".py") and places.is_own(spec.origin):
            _imported[spec.origin] = inputs.content(spec.origin)
            _remove_old_bytecode(spec.origin)
        return spec


def _remove_old_bytecode(source: str) -> None:
    """Python trusts bytecode after an edit that keeps the size and falls in the same second."""
    with contextlib.suppress(OSError):
        compiled = importlib.util.cache_from_source(source)
        if os.stat(source).st_ctime_ns >= os.stat(compiled).st_mtime_ns:
            os.remove(compiled)


def _forget(name: str) -> None:
    module = sys.modules.pop(name)
    package, _, member = name.rpartition(".")
    # A namespace package stays, and `from package import member` would find the old module.
    holder = getattr(sys.modules.get(package), "__dict__", {})
    if holder.get(member) is module and not holder.get("__file__"):
        del holder[member]


def _is_in(folder: str, name: str, path: str) -> bool:
    """Returns whether a module was imported by way of this folder."""
    top = os.path.join(folder, name.partition(".")[0])
    return path == f"{top}.py" or path.startswith(top + os.sep)


def _is_outdated(name: str, path: str, folder: str | None) -> bool:
    if path not in _imported:  # The user imported it, at a time that is not known.
        return not os.path.exists(path) or os.stat(path).st_ctime >= _process_start()
    if inputs.content(path) != _imported[path]:
        return True
    if not folder or _is_in(folder, name, path):
        return False
    return importlib.machinery.PathFinder.find_spec(name.partition(".")[0], [folder]) is not None


def _process_start() -> float:
    """Returns a time before this process began; the earliest there is, if it cannot be told."""
    try:
        with open("/proc/self/stat", "rb") as file:
            ticks = int(file.read().rpartition(b")")[2].split()[19])
    except OSError:
        return 0
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time() - age - 0.1
