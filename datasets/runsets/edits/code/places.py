"""Whose code a file holds: Python's or ours, an installed package's, or else the user's own."""

import functools
import os
import re
import site
from typing import TYPE_CHECKING, NamedTuple

from runsets import digests

if TYPE_CHECKING:
    from importlib.metadata import Distribution

_OURS = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
# Not from sysconfig: its first call imports a module, which an import hook of ours asks about.
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_IN_SITE_FOLDER = re.compile(r".*[/\\](?:site|dist)-packages(?=[/\\])")


class Package(NamedTuple):
    """An installed distribution. The version of one that came from no index covers its files."""

    name: str
    version: str


def of_module(module: object) -> str | None:
    """Returns a module's file, or the first folder of a package that has none."""
    members = getattr(module, "__dict__", {})
    place: str | None = members.get("__file__") or next(iter(members.get("__path__") or ()), None)
    return place


def is_own(path: str | None) -> bool:
    """Returns whether nothing vouches for a file's code, as with an editable install."""
    if not path or path in ("built-in", "frozen") or path.startswith(("<frozen", _OURS)):
        return False
    if _site_folder(path):
        return package_of(path) is None
    return not path.startswith(_STANDARD_LIBRARY)


def package_of(path: str | None) -> Package | None:
    """Returns the distribution that installed a file or folder, if any did."""
    folder = _site_folder(path) if path and not path.startswith(_OURS) else None
    if not path or not folder or not os.path.isdir(folder):
        return None
    relative = path[len(folder) + 1 :].replace(os.sep, "/")
    return _owner(folder, relative, os.stat(folder).st_mtime_ns)


def _owner(folder: str, relative: str, changed: int) -> Package | None:
    """`changed` is the folder's time, which any installation moves."""
    top = relative.partition("/")[0].partition(".")[0]
    for name in _likeliest_first(folder, top, changed):
        package, paths, tops = _installed(os.path.join(folder, name), changed)
        if paths:
            owns = relative in paths
        else:  # Debian removes the record.
            owns = top in tops or name.lower().startswith(f"{top.lower()}-")
        if owns:
            return package
    return None


@functools.lru_cache(maxsize=1024)
def _likeliest_first(folder: str, top: str, changed: int) -> list[str]:
    names = [name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info"))]
    return sorted(names, key=lambda name: (not name.lower().startswith(f"{top.lower()}-"), name))


@functools.lru_cache(maxsize=1024)
def _installed(path: str, changed: int) -> tuple[Package, set[str], list[str]]:
    """Returns a distribution, its files and folders, and its top modules.

    Importing TensorFlow asks about 3,000 files, so a record is parsed only once.
    """
    from importlib.metadata import Distribution  # Too slow to import for every build.

    distribution = Distribution.at(path)
    record = distribution.read_text("RECORD") or ""
    paths: set[str] = set()
    for line in record.splitlines():
        each = line.partition(",")[0]
        while each and each not in paths:
            paths.add(each)
            each = each.rpartition("/")[0]
    name = os.path.basename(path).partition("-")[0].lower()
    tops = (distribution.read_text("top_level.txt") or "").split()
    return Package(name, _version(distribution, record)), paths, tops


def _version(distribution: "Distribution", record: str) -> str:
    if not distribution.read_text("direct_url.json"):
        return distribution.version
    # From a folder or a repository, whose code changes under one version.
    lines = [line for line in record.splitlines() if not re.search(r"^\.\./|\.pyc,|-info/", line)]
    return f"{distribution.version}+{digests.of_json(sorted(lines))[:12]}"


def _site_folder(path: str) -> str | None:
    match = _IN_SITE_FOLDER.match(path)
    if match:
        return match[0]
    return next((each for each in _site_folders() if path.startswith(each + os.sep)), None)


@functools.cache
def _site_folders() -> list[str]:
    return site.getsitepackages()
