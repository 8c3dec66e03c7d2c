"""Sources: reading them from arguments, recognising known ones, and expanding globs."""

import dataclasses
import enum
import fnmatch
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from runsets.errors import NotFoundError, UsageError
from runsets.fs import files
from runsets.fs.os_errors import access_errors
from runsets.store.manifest import Source

_ByLabel: TypeAlias = Mapping[str, files.PathLike]
Sources: TypeAlias = files.PathLike | Sequence[files.PathLike | _ByLabel] | _ByLabel

_WILDCARD = re.compile(r"[*?[]")
_SHARD_SET = re.compile(r"(.+)@([0-9]{1,7})")
_LABELLED = re.compile(r"([^/\\=]+)=(.+)", re.DOTALL)


class _Match(enum.Enum):
    FOLDER = enum.auto()
    FILE = enum.auto()
    DEAD_LINK = enum.auto()


@dataclasses.dataclass(frozen=True)
class Expansion:
    """What a source stands for.

    Attributes:
      root: The folder that run names are relative to.
      folders: Folders to search at any depth.
      files: Single files.
      missing: Files of a `NAME@N` set that are not there.
      dead_links: Symlinks that a glob matches, and that lead nowhere.
    """

    root: str
    folders: Sequence[str] = ()
    files: Sequence[str] = ()
    missing: Sequence[str] = ()
    dead_links: Sequence[str] = ()


def parse(given: Sources | None) -> list[Source]:
    """Returns the sources in a path, a list of paths or `LABEL=PATH`s, or a dict by label."""
    if isinstance(given, Mapping):
        return [_source(path, label) for label, path in given.items()]
    if isinstance(given, str | os.PathLike):
        return [_perhaps_labelled(given)]
    return [source for item in given or () for source in _one_or_labelled(item)]


def absolute(given: Sources | None) -> list[str | dict[str, str]] | None:
    """Returns sources, in any form that `parse` takes, as text that needs no working directory."""
    return [_spelled(source) for source in parse(given)] or None


def merge(given: Sequence[Source], known: Sequence[Source], *, add: bool) -> tuple[Source, ...]:
    """Returns a build's sources. One that is known, also after a move, keeps its labels."""
    if not given:
        return tuple(known)
    paths = {source.path for source in given}
    merged = list(known) if add else []
    for source in given:
        same = [old for old in known if old.path == source.path]
        if not same and not add:
            gone = [old for old in known if old.path not in paths]
            same = most_alike(source.path, gone)
        old = next((old for old in same if source.label in ("", old.label)), None)
        if old:
            source = dataclasses.replace(old, path=source.path)
        if source not in merged:
            merged.append(source)
    return tuple(merged)


@access_errors()
def default_name(given: Sequence[Source]) -> str:
    """Returns a valid dataset name made from the first source's folder."""
    if not given:
        raise UsageError("Give a source to build from, or the --name of a dataset to refresh.")
    path = given[0].path
    if not files.exists(path):
        path = _split_glob(path)[0] if _WILDCARD.search(path) else re.sub(r"@[0-9]+$", "", path)
    if re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", files.base_name(path)):  # A built dataset's version.
        path = files.parent(path)
    plain = unicodedata.normalize("NFKD", files.base_name(path))
    plain = "".join(c for c in plain if not unicodedata.combining(c))
    return re.sub(r"[^\w+.-]+", "_", plain, flags=re.ASCII).strip("+.-_")[:200] or "dataset"


@access_errors()
def expand(path: str) -> Expansion:
    """Returns the folders and files that a source names, or raises NotFoundError."""
    system = files.system(path)
    if system.is_folder(path):
        return Expansion(path, folders=[path])
    if files.exists(path):
        return Expansion(files.parent(path), files=[path])
    if _WILDCARD.search(path):
        root, pattern = _split_glob(path)
        matches = dict(_glob(root, pattern, ())) if system.is_folder(root) else {}
        if not matches:
            raise NotFoundError(f"Nothing matches the source {path}.")
        found: dict[_Match, list[str]] = {each: [] for each in _Match}
        for match in sorted(matches):
            found[matches[match]].append(match)
        return Expansion(
            root, found[_Match.FOLDER], found[_Match.FILE], (), found[_Match.DEAD_LINK]
        )
    shard_set = _SHARD_SET.fullmatch(files.base_name(path))
    if shard_set:
        return _shard_set(files.parent(path), shard_set[1], int(shard_set[2]))
    raise NotFoundError(f"The source {path} does not exist. If it has moved, give its new path.")


def matching(folder: str, pattern: str) -> list[str]:
    """Returns the paths below a folder that match a relative glob."""
    matches = _glob(folder, pattern.split("/"), ())
    return [path for path, what in matches if what is not _Match.DEAD_LINK]


def is_hidden(name: str) -> bool:
    """Returns whether a name is passed over. A Mac's zip files mirror their tree in `__MACOSX`."""
    return name.startswith(".") or name == "__MACOSX"


def shared_suffix(a: str, b: str) -> int:
    """Returns how many trailing parts two paths have in common."""
    parts = zip(reversed(a.split("/")), reversed(b.split("/")), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], parts))


def _spelled(source: Source) -> str | dict[str, str]:
    """Returns `LABEL=PATH`, or a dict for a label that would not be read back from that."""
    if "=" in source.label or "\\" in source.label:
        return {source.label: source.path}
    return f"{source.label}={source.path}" if source.label else source.path


def _one_or_labelled(item: files.PathLike | _ByLabel) -> list[Source]:
    return parse(item) if isinstance(item, Mapping) else [_perhaps_labelled(item)]


def _perhaps_labelled(item: files.PathLike) -> Source:
    """Reads text as `LABEL=PATH`, unless it is the name of something that exists."""
    match = _LABELLED.fullmatch(item) if isinstance(item, str) else None
    if match and not os.path.lexists(item):
        return _source(match[2], match[1])
    return _source(item, "")


def _source(path: files.PathLike, label: str) -> Source:
    if not os.fspath(path):
        raise UsageError("A source is empty; expected a path.")
    if label in (".", "..") or "/" in label:
        raise UsageError(f"{label!r} is not a valid label; expected a plain name.")
    return Source(files.normalize(path), label)


def most_alike(path: str, known: Sequence[Source]) -> list[Source]:
    """Returns the one source whose path ends most like this one, if there is such."""
    best = max((shared_suffix(path, old.path) for old in known), default=0)
    alike = [old for old in known if best and shared_suffix(path, old.path) == best]
    return alike if len(alike) == 1 else []


def _split_glob(path: str) -> tuple[str, list[str]]:
    parts = path.split("/")
    first = next(
        (i for i, part in enumerate(parts) if _is_pattern(part, "/".join(parts[: i + 1]))),
        len(parts) - 1,
    )
    return "/".join(parts[:first]) or "/", parts[first:]


def _is_pattern(part: str, path: str) -> bool:
    # A folder may have brackets in its name, as in `renders [old]/*`.
    return bool(_WILDCARD.search(part)) and not files.exists(path)


def _glob(
    folder: str, pattern: Sequence[str], above: tuple[str, ...]
) -> Iterator[tuple[str, _Match]]:
    """Yields each path that matches, and what lies there."""
    if not pattern:
        yield folder, _Match.FOLDER
        return
    system, part, rest = files.system(folder), pattern[0], pattern[1:]
    listing = system.list(folder)
    if part == "**":
        identity = system.identity(folder)
        if identity in above:
            return
        if not rest:  # The search goes to any depth by itself.
            yield from _glob(folder, ["*"], ())
            return
        yield from _glob(folder, rest, ())
        for name in listing.folders:
            if not is_hidden(name):
                yield from _glob(f"{folder}/{name}", pattern, (*above, identity))
        dead = [name for name in listing.dead_links if not is_hidden(name)]
        yield from ((f"{folder}/{name}", _Match.DEAD_LINK) for name in dead)
        return
    candidates = listing.folders if rest else [*listing.folders, *listing.files]
    for name in fnmatch.filter([*candidates, *listing.dead_links], part):
        if is_hidden(name) and not part.startswith("."):
            continue
        if name in listing.files:
            yield f"{folder}/{name}", _Match.FILE
        elif name in listing.dead_links:
            yield f"{folder}/{name}", _Match.DEAD_LINK
        else:
            yield from _glob(f"{folder}/{name}", rest, above)


def _shard_set(folder: str, base: str, count: int) -> Expansion:
    present = set(files.system(folder).names(folder))
    width = max(5, len(str(count)))
    names = [f"{base}-{i:0{width}}-of-{count:0{width}}" for i in range(count)]
    if not present.intersection(names):
        raise NotFoundError(f"No file of the set {folder}/{base}@{count} exists.")
    return Expansion(
        folder,
        files=[f"{folder}/{name}" for name in names if name in present],
        missing=[f"{folder}/{name}" for name in names if name not in present],
    )
