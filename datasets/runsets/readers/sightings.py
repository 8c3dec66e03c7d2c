"""Saying what files are that were seen and not read, and how they could be. Only names are used."""

import enum
import posixpath
import re
from collections.abc import Iterable

from runsets.errors import abridged


class Sort(enum.Enum):
    """What a name suggests. The value completes "X looks like"."""

    ZARR = "a zarr store"
    REPLAY_BUFFER = "a zarr replay buffer"
    BAG = "a ROS bag"
    TORCH = "a file of PyTorch or joblib"
    ARCHIVE = "an archive"
    WORKBOOK = "a workbook"
    DOWNLOAD = "an unfinished download"


_OWN_BUILDER = "That is not read yet. Read it in a TFDS builder of your own: `--kind FILE.py`"
ADVICE = {
    Sort.ZARR: _OWN_BUILDER,
    Sort.REPLAY_BUFFER: _OWN_BUILDER,
    Sort.BAG: _OWN_BUILDER,
    Sort.TORCH: _OWN_BUILDER,
    Sort.ARCHIVE: "Unpack it, and build from what it holds",
    Sort.WORKBOOK: 'Save it as "CSV UTF-8"',
    Sort.DOWNLOAD: "Let it finish, or download it again",
}
_PATTERNS = {
    Sort.REPLAY_BUFFER: r"(.+)/meta/episode_ends/[^/]+",
    Sort.ZARR: r"(.+\.zarr\.zip)|(.+?\.zarr)/.+|(.*)/(?:\.zgroup|\.zarray|zarr\.json)",
    Sort.BAG: r"(.+\.(?:bag|bag\.active|mcap|db3))",
    Sort.TORCH: r"(.+\.(?:pt|pth|joblib|safetensors))",
    Sort.ARCHIVE: r"(.+\.(?:zip|tar|tgz|gz|bz2|xz|zst|7z|rar))",
    Sort.WORKBOOK: r"(.+\.(?:xlsx?|ods))",
    Sort.DOWNLOAD: r"(.+\.(?:part|crdownload|incomplete|gstmp))",
}
_COMPILED = {sort: re.compile(pattern, re.IGNORECASE) for sort, pattern in _PATTERNS.items()}


def sort_of(path: str) -> tuple[Sort, str] | None:
    """Returns what a file seems to be, or to be part of, and the path of that."""
    for sort, pattern in _COMPILED.items():
        match = pattern.fullmatch(path)
        if match:
            return sort, next(group for group in match.groups() if group is not None)
    return None


def by_ending(names: Iterable[str]) -> str:
    """Returns files in prose: for each ending the first, with the others' count and folders."""
    alike: dict[str, list[str]] = {}
    for name in names:
        ending = posixpath.splitext(name)[1].lower()
        alike.setdefault(ending, []).append(name)
    groups = sorted(alike.values(), key=len, reverse=True)
    return abridged(map(_first_and_others, groups), 8)


def _first_and_others(names: list[str]) -> str:
    first, *others = names
    if not others:
        return first
    folders = dict.fromkeys(map(posixpath.dirname, names))
    elsewhere = [f"{folder or '.'}/" for folder in folders if folder != posixpath.dirname(first)]
    also = f", also in {abridged(elsewhere, 3)}" if elsewhere else ""
    return f"{first} ({len(others):,} more like it{also})"
