"""Whose code a file holds: Python's or ours, an installed package's, or else the user's own."""

import functools
import importlib.metadata
import os
import re
import site
import sysconfig
from typing import NamedTuple

from runsets import digests

_OURS = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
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
    return not path.startswith(_standard_library())


def package_of(path: str | None) -> Package | None:
    """Returns the distribution that installed a file or folder, if any did."""
    folder = _site_folder(path) if path and not path.startswith(_OURS) else None
    if not path or not folder or not os.path.isdir(folder):
        return None
    relative = path[len(folder) + 1 :].replace(os.sep, "/")
    return _owner(folder, relative, os.stat(folder).st_mtime_ns)


@functools.lru_cache(maxsize=4096)
def _owner(folder: str, relative: str, changed: int) -> Package | None:
    """`changed` is the folder's time, which any installation moves."""
    top = relative.partition("/")[0].partition(".")[0]
    names = [name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info"))]
    names.sort(key=lambda name: (not name.lower().startswith(f"{top.lower()}-"), name))
    for name in names:
        distribution = importlib.metadata.Distribution.at(os.path.join(folder, name))
        record = distribution.read_text("RECORD")
        if record:
            owns = any(f"\n{relative}{end}" in f"\n{record}" for end in ",/")
        else:  # Debian removes the record.
            tops = (distribution.read_text("top_level.txt") or "").split()
            owns = top in tops or name.lower().startswith(f"{top.lower()}-")
        if owns:
            return Package(name.partition("-")[0].lower(), _version(distribution, record or ""))
    return None


def _version(distribution: importlib.metadata.Distribution, record: str) -> str:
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


@functools.cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib") + os.sep
