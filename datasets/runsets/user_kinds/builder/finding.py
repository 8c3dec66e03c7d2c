"""Which files or folders of a source are a builder's runs, and which split each lies in."""

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping

from runsets.errors import abridged
from runsets.readers import entries
from runsets.readers.entries import Entry
from runsets.readers.runs import Folder, Run
from runsets.user_kinds.builder import listed
from runsets.user_kinds.builder.calls import WILDCARD
from runsets.user_kinds.builder.listed import Listed

_NO_RUN = re.compile(r"(readme|license|citations?)(\..*)?|.*\.(py|md|toml|ipynb)", re.IGNORECASE)
_SAME_SPLIT = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))

_Found = list[tuple[Entry, str | None]]


@dataclasses.dataclass(frozen=True)
class Finder:
    """Finds runs by name alone.

    Attributes:
      glob: The option `runs`.
      fixed: By split, the path or glob that the builder has for it; "" if that is not known.
      prefers_folders: Whether files that lie beside folders are left out.
    """

    glob: str | None
    fixed: Mapping[str, str]
    prefers_folders: bool
    listed: Listed = dataclasses.field(default_factory=Listed)

    def __reduce__(self) -> tuple[object, ...]:
        # Workers find no runs, and every job would carry the paths of all of them.
        return Finder, (self.glob, self.fixed, self.prefers_folders)

    def runs(self, source: Folder) -> list[Run]:
        """Returns the runs at any depth, and keeps the subfolders from being searched again."""
        if self.glob:
            chosen = entries.matching(source, self.glob)
            found = [(entry, self._split(entry, source)) for entry in chosen]
        else:
            found = self._as_the_builder_names(source) or self._as_listed(source)
            found = found or self._each_entry(source)
        source.claimed.update(source.folders)
        for warning in self.listed.warnings([entry.path for entry, _ in found]):
            source.warn(warning)
        runs = [entry.run(split=split) for entry, split in found]
        empty = [run.path for run in runs if not run.files]
        if empty:
            source.warn(f"These folders are empty, and were ignored: {abridged(empty)}.")
        return [run for run in runs if run.files]

    def split_for(self, folder: str | None) -> str | None:
        """Returns the builder's name for the split that a folder is named like."""
        if folder is None:
            return None
        by_path = [split for split, path in self.fixed.items() if folder in path.split("/")]
        if len(by_path) == 1 and len(self.fixed) > 1:
            return by_path[0]
        return like(folder, list(self.fixed)) or folder

    @property
    def _split_folders(self) -> frozenset[str]:
        return entries.SPLIT_FOLDERS.union(self.fixed if len(self.fixed) > 1 else ())

    def _split(self, entry: Entry, source: Folder) -> str | None:
        own = self.listed.split_of(entry.path)
        if own:
            return own
        return self.split_for(entries.split_of(entry, source, self._split_folders))

    def _as_the_builder_names(self, source: Folder) -> _Found:
        """Returns the runs if the source is laid out like the builder's own folders."""
        paths = [os.path.normpath(path).split("/") for path in self.fixed.values() if path]
        if len(paths) < 2 or len(paths) < len(self.fixed) or len(set(map(tuple, paths))) < 2:
            return []
        shared = 0
        while len({tuple(path[: shared + 1]) for path in paths}) == 1:
            if WILDCARD.search(paths[0][shared]):
                break
            shared += 1
        by_path: dict[str, Entry] = {}
        splits: dict[str, list[str]] = {}
        for split, path in zip(self.fixed, paths, strict=True):
            glob = "/".join(path[shared:])
            for entry in entries.matching(source, glob) if glob else ():
                is_container = entry.is_folder and not WILDCARD.search(glob)
                inside = self._inside(Folder(entry.path), source) if is_container else [entry]
                for each in inside:
                    by_path[each.path] = each
                    splits.setdefault(each.path, []).append(split)
        found: _Found = [(entry, listed.one_of(splits[key])) for key, entry in by_path.items()]
        for warning in listed.repeated(splits):
            source.warn(warning)
        self._warn_of_others(source, found)
        return found

    def _as_listed(self, source: Folder) -> _Found:
        """Returns the runs if the builder's lists lead into the source."""
        found: _Found = []
        for folder in self.listed.folders_in(source.path):
            own = [each for each in _possible_runs(Folder(folder)) if each.path in self.listed]
            found += [(entry, self._split(entry, source)) for entry in own]
        self._warn_of_others(source, found)
        return found

    def _each_entry(self, source: Folder) -> _Found:
        tops = [each for each in entries.of(source) if each.is_folder]
        folders = [Folder(each.path) for each in tops if each.name in self._split_folders]
        found = [each for folder in folders or [source] for each in self._inside(folder, source)]
        with_splits = [(entry, self._split(entry, source)) for entry in found]
        if folders:
            self._warn_of_others(source, with_splits)
        return with_splits

    def _inside(self, folder: Folder, source: Folder) -> list[Entry]:
        """Returns the entries of a folder that one of the builder's globs takes, or else all."""
        everything = list(_possible_runs(folder))
        by_path = {
            entry.path: entry for glob in self._globs() for entry in entries.matching(folder, glob)
        }
        chosen = [by_path[path] for path in sorted(by_path)]
        if not chosen and self.prefers_folders:
            chosen = [entry for entry in everything if entry.is_folder]
        if not chosen:
            return everything
        self._warn_of_others(folder, [(entry, None) for entry in chosen], source)
        return chosen

    def _globs(self) -> set[str]:
        """Returns the builder's globs, each from its first wildcard on."""
        tails = set()
        for path in self.fixed.values():
            wildcard = WILDCARD.search(path)
            if wildcard:
                tails.add(path[path.rfind("/", 0, wildcard.start()) + 1 :])
        return tails

    def _warn_of_others(self, folder: Folder, found: _Found, source: Folder | None = None) -> None:
        used = {entry.path.removeprefix(f"{folder.path}/").split("/")[0] for entry, _ in found}
        others = [entry.name for entry in _possible_runs(folder) if entry.name not in used]
        if found and others:
            (source or folder).warn(
                f"Not taken as runs in {folder.path}: {abridged(others)}. "
                "`--option runs=GLOB` says which are."
            )


def like(folder: str, splits: list[str]) -> str | None:
    """Returns the split that has a folder's name, or another spelling of it."""
    spellings = next((group for group in _SAME_SPLIT if folder in group), ())
    return next((name for name in (folder, *spellings) if name in splits), None)


def is_note(name: str) -> bool:
    """Returns whether a file is a README, code or the like, and so no run."""
    return bool(_NO_RUN.fullmatch(name))


def _possible_runs(folder: Folder) -> Iterator[Entry]:
    for entry in entries.of(folder):
        if (entry.is_folder or not is_note(entry.name)) and not entries.is_data_dir(entry):
            yield entry
