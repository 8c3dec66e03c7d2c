"""The runs that a builder's lists of paths name, and the split of each."""

import dataclasses
import functools
import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from runsets.errors import abridged
from runsets.fs import files
from runsets.user_kinds.builder.calls import is_glob
from runsets.user_kinds.builder.own_paths import in_real_folder
from runsets.user_kinds.builder.path_lists import is_list, texts_in


@dataclasses.dataclass(frozen=True)
class Listed:
    """What the lists hold today.

    Attributes:
      splits: By path, with its folder's links resolved, the split of every mention of it.
      folders: Those that the paths lie in, as they are spelled and with links resolved.
      absent: The paths that lead to nothing from here.
      chooses: Whether the splits have different lists.
    """

    splits: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    folders: frozenset[str] = frozenset()
    absent: Sequence[str] = ()
    chooses: bool = False

    def __contains__(self, path: str) -> bool:
        return bool(self._mentions(path))

    def split_of(self, path: str) -> str | None:
        splits = self._mentions(path) if self.chooses else ()
        return one_of(splits) if splits else None

    def folders_in(self, source: str) -> list[str]:
        """Returns the paths' folders that lie in a source, spelled from the source on."""
        starts = {source} if files.is_url(source) else {source, os.path.realpath(source)}
        inside = {
            source + folder.removeprefix(start)
            for folder in self.folders
            for start in starts
            if f"{folder}/".startswith(f"{start}/")
        }
        # Links inside the source may give one folder two names.
        by_real = {_key(f"{each}/", self._resolve): each for each in sorted(inside, reverse=True)}
        return sorted(by_real.values())

    def warnings(self, runs: Sequence[str]) -> Iterator[str]:
        """Yields how these runs of a source differ from what the lists ask for."""
        named = {path: splits for path in runs if (splits := self._mentions(path))}
        if self.absent:
            yield (
                f"The builder lists {abridged(self.absent)}, which lead to nothing from this "
                "working directory, and so choose neither runs nor splits. Let it list whole paths."
            )
        elif self.splits and runs and not named:
            yield (
                f"The builder lists {abridged(list(self.splits), 3)}, and none of these is a run "
                "of the source. So its lists choose neither runs nor splits."
            )
        yield from repeated(named)

    def _mentions(self, path: str) -> Sequence[str]:
        return self.splits.get(_key(path, self._resolve), ()) if self.splits else ()

    @functools.cached_property
    def _resolve(self) -> Callable[[str], str]:
        return functools.cache(os.path.realpath)


def of(values: Mapping[str, object]) -> Listed:
    """Returns what the lists among the splits' path arguments hold."""
    resolve = functools.cache(os.path.realpath)
    keys: dict[str, list[str]] = {}
    folders, absent = set(), []
    lists = {split: texts_in(value) if is_list(value) else [] for split, value in values.items()}
    # Where each list is a single glob, `Finder.fixed` applies those to any source.
    expands = any(len(texts) > 1 for texts in lists.values())
    for split, texts in lists.items():
        keys[split] = []
        for path in _paths(texts, expands=expands):
            if not files.is_url(path) and not os.path.exists(path):
                absent.append(path)
                continue
            whole = path.rstrip("/") if files.is_url(path) else os.path.abspath(path)
            keys[split].append(_key(whole, resolve))
            folders |= {os.path.dirname(whole), os.path.dirname(keys[split][-1])}
    chooses = len({frozenset(each) for each in keys.values()}) > 1
    splits: dict[str, list[str]] = {}
    for split, own in keys.items():
        for key in own:
            splits.setdefault(key, []).append(split)
        if not chooses:
            break
    return Listed(splits, frozenset(folders), list(dict.fromkeys(absent)), chooses)


def one_of(splits: Iterable[str]) -> str:
    """Returns the split for a run that several claim. What one holds out is never trained on."""
    return min(splits, key=lambda split: (split.startswith("train"), not split.startswith("test")))


def repeated(splits: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Yields a warning if the builder has any of these paths more than once."""
    found = [
        f"{files.base_name(path)} ({', '.join(own)})"
        for path, own in splits.items()
        if len(own) > 1
    ]
    if found:
        yield (
            f"The builder takes these more than once: {abridged(found, 3)}. A run is converted "
            "once and lies in one split: a test split comes first, and a training split last."
        )


def _paths(texts: Iterable[str], *, expands: bool) -> Iterator[str]:
    for text in texts:
        if not is_glob(text):
            yield text
        elif expands:
            yield from glob.glob(text, recursive=True)


def _key(path: str, resolve: Callable[[str], str]) -> str:
    return path if files.is_url(path) else in_real_folder(path, resolve)
