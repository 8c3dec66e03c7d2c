"""Folders out of a bucket's flat keys, and listing ahead of a walk over many of them."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent import futures

from runsets.fs import parallel_io
from runsets.fs.bucket import requests
from runsets.fs.bucket.services import Object
from runsets.fs.filesystem import Listing, Stat, size_of

_FEW_FOLDERS = 4
_BATCH_FOLDERS = 256
_BATCH_PAGES = 20
_BATCHES_AHEAD = 8
_KEPT_ENTRIES = 200_000
# Such a bucket lists only prefixes that end in a slash, and in no order.
_S3_EXPRESS = "--x-s3"
_NO_STAT: Stat = (0, "", 0, 0)


def stat(item: Object) -> Stat:
    return (item.size, item.checksum, 0, item.generation)


def below(path: str) -> Iterator[tuple[str, Object]]:
    """Yields each object at any depth in a folder, with its relative name."""
    start = len(requests.key_of(f"{path}/"))
    for page in requests.pages(f"{path}/", flat=True):
        for item in page.objects:
            yield item.key[start:], item


def of_folder(path: str) -> Listing | None:
    """Returns a folder's listing; None if no key starts with its name."""
    key = requests.key_of(f"{path}/")
    entries: list[tuple[str, Stat]] = []
    for page in requests.pages(f"{path}/", flat=False):
        entries += [(item.key[len(key) :], stat(item)) for item in page.objects]
        entries += [(prefix[len(key) :], _NO_STAT) for prefix in page.prefixes]
    if key and not entries:
        return None
    return _listings(path, entries)[path]


@dataclasses.dataclass(frozen=True)
class _Batches:
    """The subfolders of a large folder, in groups that are each listed at once.

    Attributes:
      names: The names in each batch. They end in a slash.
      number_of: The batch of each name.
    """

    names: list[list[str]]
    number_of: dict[str, int]


class ReadAhead:
    """Serves a walk from flat listings, each of which covers many folders and all below them.

    Neighbours that share the start of their names make a batch, and the next few batches are
    listed meanwhile. So a walk costs about a request per page of objects, in bounded memory.
    """

    def __init__(self) -> None:
        self._pool = futures.ThreadPoolExecutor(_BATCHES_AHEAD)
        self._known: collections.OrderedDict[str, Listing] = collections.OrderedDict()
        self._entries = 0
        self._batches: dict[str, _Batches] = {}
        self._pending: dict[tuple[str, int], futures.Future[dict[str, Listing]]] = {}

    def listing(self, path: str) -> Listing | None:
        found = self._known.get(path) or self._fetch(path)
        if found and len(found.folders) > _FEW_FOLDERS and path not in self._batches:
            batches = list(_grouped([f"{name}/" for name in found.folders]))
            number_of = {name: number for number, batch in enumerate(batches) for name in batch}
            self._batches[path] = _Batches(batches, number_of)
        return found

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _fetch(self, path: str) -> Listing | None:
        parent, _, name = path.rpartition("/")
        batches = self._batches.get(parent)
        if batches and f"{name}/" in batches.number_of:
            found = self._fetch_batch(parent, batches.names, batches.number_of[f"{name}/"])
        else:
            found = _list_each([path])
        self._keep(found)
        return found.get(path)

    def _fetch_batch(
        self, parent: str, batches: list[list[str]], wanted: int
    ) -> dict[str, Listing]:
        """Returns one batch's listings, and starts on the next few."""
        for number in range(wanted, min(wanted + _BATCHES_AHEAD, len(batches))):
            names = batches[number]
            is_known = number != wanted and _subfolder(parent, names[0]) in self._known
            if not is_known and (parent, number) not in self._pending:
                self._pending[parent, number] = self._pool.submit(_list_batch, parent, names)
        return self._pending.pop((parent, wanted)).result()

    def _keep(self, found: dict[str, Listing]) -> None:
        while self._entries > _KEPT_ENTRIES:
            _, oldest = self._known.popitem(last=False)
            self._entries -= 1 + len(oldest.files)
        for path, listing in found.items():
            if path not in self._known:
                self._known[path] = listing
                self._entries += 1 + len(listing.files)


def _grouped(names: Sequence[str]) -> Iterator[list[str]]:
    """Groups names that end in a slash, so that no other starts as all in a group do."""
    if len(names) <= _BATCH_FOLDERS:
        yield list(names)
        return
    shared = len(_shared_start(names))
    for _, group in itertools.groupby(sorted(names), lambda name: name[shared]):
        yield from _grouped(list(group))


def _list_batch(parent: str, names: Sequence[str]) -> dict[str, Listing]:
    """Returns the listings of some subfolders and, as far as a few pages reach, all below."""
    if requests.split(parent)[0].endswith(_S3_EXPRESS):
        return _list_each([_subfolder(parent, name) for name in names])
    start = len(requests.key_of(f"{parent}/"))
    wanted = set(names)
    pages = requests.pages(f"{parent}/{_shared_start(names)}", flat=True)
    entries: list[tuple[str, Stat]] = []
    for page in itertools.islice(pages, _BATCH_PAGES):
        entries += [(item.key[start:], stat(item)) for item in page.objects]
    if page.token and entries:
        # The last folder may go on in the next page. So may one of which only the marker was
        # seen: Azure's has no slash, and so `a` sorts before `a-1/x` but `a/x` after it.
        last, _ = entries[-1]
        wanted = {name for name in wanted if name < last.rstrip("/")} - {_top_folder(last)}
    entries = [(name, facts) for name, facts in entries if _top_folder(name) in wanted]
    found = _listings(parent, entries)
    del found[parent]
    subfolders = [_subfolder(parent, name) for name in names]
    return found | _list_each([path for path in subfolders if path not in found])


def _list_each(paths: Sequence[str]) -> dict[str, Listing]:
    """Returns the listings of those folders that exist, at a request or more for each."""
    found = parallel_io.each(of_folder, paths, at_once=8)
    return {path: listing for path, listing in zip(paths, found, strict=True) if listing}


def _shared_start(names: Sequence[str]) -> str:
    first = min(names)
    last = max(names)
    length = len(first)
    while first[:length] != last[:length]:
        length -= 1
    return first[:length]


def _subfolder(parent: str, name: str) -> str:
    return f"{parent}/{name.removesuffix('/')}"


def _top_folder(name: str) -> str:
    """Returns the first folder in a relative name, with its slash; nothing if there is none."""
    return name[: name.find("/") + 1]


def _listings(root: str, entries: Iterable[tuple[str, Stat]]) -> dict[str, Listing]:
    """Returns the listing of `root` and of each folder that the relative names pass through."""
    files: dict[str, dict[str, Stat]] = collections.defaultdict(dict)
    subfolders: dict[str, set[str]] = {root: set()}
    for relative, facts in entries:
        *parts, name = relative.split("/")
        if "" in parts:  # No path leads to a key with a doubled slash.
            continue
        folder = root
        for part in parts:
            subfolders[folder].add(part)
            folder = f"{folder}/{part}"
            subfolders.setdefault(folder, set())
        if name:  # Else it is the empty object with which some tools mark a folder.
            files[folder][name] = facts
    return {path: _listing(files[path], names) for path, names in subfolders.items()}


def _listing(files: dict[str, Stat], folders: set[str]) -> Listing:
    # An empty object with a folder's name only marks that folder.
    real = {
        name: facts
        for name, facts in sorted(files.items())
        if size_of(facts) or name not in folders
    }
    return Listing(real, sorted(folders))
