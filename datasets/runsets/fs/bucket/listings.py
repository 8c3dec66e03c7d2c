"""Folders out of a bucket's flat keys, and listing ahead of a walk over many of them."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent import futures

from runsets.fs import parallel_io
from runsets.fs.bucket import requests
from runsets.fs.bucket.services import Object
from runsets.fs.filesystem import Listing, Stat

_FEW_FOLDERS = 4
_BATCH_FOLDERS = 256
_BATCH_PAGES = 20
_BATCHES_AHEAD = 8
_KEPT_ENTRIES = 200_000


def stat(item: Object) -> Stat:
    return (item.size, item.checksum, 0)


def below(path: str) -> Iterator[tuple[str, Object]]:
    """Yields each object at any depth in a folder, with its relative name."""
    start = len(requests.split(f"{path}/")[1])
    for page in requests.pages(f"{path}/", flat=True):
        yield from ((item.key[start:], item) for item in page.objects)


def one(path: str) -> Listing | None:
    """Returns a folder's listing; None if no key starts with its name."""
    key = requests.split(f"{path}/")[1]
    entries: list[tuple[str, Stat]] = []
    for page in requests.pages(f"{path}/", flat=False):
        entries += [(item.key[len(key) :], stat(item)) for item in page.objects]
        entries += [(prefix[len(key) :], (0, "", 0)) for prefix in page.prefixes]
    return _listings(path, entries)[path] if entries or not key else None


class ReadAhead:
    """Serves a walk from flat listings, each of which covers many folders and all below them.

    Neighbours that share the start of their names make a batch, and the next few batches are
    listed meanwhile. So a walk costs about a request per page of objects, in bounded memory.
    """

    def __init__(self) -> None:
        self._pool = futures.ThreadPoolExecutor(_BATCHES_AHEAD)
        self._known: collections.OrderedDict[str, Listing] = collections.OrderedDict()
        self._entries = 0
        # For each large folder: its batches, and the number of each subfolder's.
        self._plans: dict[str, tuple[list[list[str]], dict[str, int]]] = {}
        self._pending: dict[tuple[str, int], futures.Future[dict[str, Listing]]] = {}

    def listing(self, path: str) -> Listing | None:
        found = self._known.get(path) or self._fetch(path)
        if found and len(found.folders) > _FEW_FOLDERS and path not in self._plans:
            batches = list(_batches([f"{name}/" for name in found.folders]))
            numbers = {name: i for i, batch in enumerate(batches) for name in batch}
            self._plans[path] = (batches, numbers)
        return found

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _fetch(self, path: str) -> Listing | None:
        parent, _, name = path.rpartition("/")
        batches, numbers = self._plans.get(parent, ([], {}))
        if (number := numbers.get(f"{name}/")) is None:
            found = {path: listing} if (listing := one(path)) else {}
        else:
            for i in range(number, min(number + _BATCHES_AHEAD, len(batches))):
                wanted = i == number or f"{parent}/{batches[i][0][:-1]}" not in self._known
                if wanted and (parent, i) not in self._pending:
                    self._pending[parent, i] = self._pool.submit(_batch, parent, batches[i])
            found = self._pending.pop((parent, number)).result()
        self._keep(found)
        return found.get(path)

    def _keep(self, found: dict[str, Listing]) -> None:
        while self._entries > _KEPT_ENTRIES:
            self._entries -= 1 + len(self._known.popitem(last=False)[1].files)
        for path, listing in found.items():
            if self._known.setdefault(path, listing) is listing:
                self._entries += 1 + len(listing.files)


def _batches(names: Sequence[str]) -> Iterator[list[str]]:
    """Groups names that end in a slash, so that no other starts as all in a group do."""
    if len(names) <= _BATCH_FOLDERS:
        yield list(names)
        return
    shared = len(_shared_start(names))
    for _, group in itertools.groupby(sorted(names), lambda name: name[shared]):
        yield from _batches(list(group))


def _batch(parent: str, names: Sequence[str]) -> dict[str, Listing]:
    """Returns the listings of some subfolders and, as far as a few pages reach, all below."""
    start, wanted = len(requests.split(f"{parent}/")[1]), set(names)
    pages = requests.pages(f"{parent}/{_shared_start(names)}", flat=True)
    entries: list[tuple[str, Stat]] = []
    for page in itertools.islice(pages, _BATCH_PAGES):
        entries += [(item.key[start:], stat(item)) for item in page.objects]
    if page.token and entries:
        # The last folder may go on in the next page. So may one of which only the marker was
        # seen: Azure's has no slash, and so `a` sorts before `a-1/x` but `a/x` after it.
        last = entries[-1][0]
        wanted = {name for name in wanted if name < last.rstrip("/")} - {_top(last)}
    found = _listings(parent, (entry for entry in entries if _top(entry[0]) in wanted))
    del found[parent]
    rest = [path for name in names if (path := f"{parent}/{name[:-1]}") not in found]
    listed = zip(rest, parallel_io.each(one, rest, at_once=8), strict=True)
    return found | {path: listing for path, listing in listed if listing}


def _shared_start(names: Sequence[str]) -> str:
    pairs = zip(min(names), max(names), strict=False)
    return "".join(a for a, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _top(name: str) -> str:
    return name[: name.find("/") + 1]


def _listings(root: str, entries: Iterable[tuple[str, Stat]]) -> dict[str, Listing]:
    """Returns the listing of `root` and of each folder that the relative names pass through."""
    tree: dict[str, tuple[dict[str, Stat], set[str]]] = {root: ({}, set())}
    for relative, facts in entries:
        *parts, name = relative.split("/")
        if "" in parts:  # No path leads to a key with a doubled slash.
            continue
        folder = root
        for part in parts:
            tree[folder][1].add(part)
            folder = f"{folder}/{part}"
            tree.setdefault(folder, ({}, set()))
        if name:  # Else it is the empty object with which some tools mark a folder.
            tree[folder][0][name] = facts
    return {
        path: Listing(
            {name: s for name, s in sorted(files.items()) if s[0] or name not in folders},
            sorted(folders),
        )
        for path, (files, folders) in tree.items()
    }
