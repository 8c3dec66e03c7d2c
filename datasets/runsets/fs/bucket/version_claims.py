"""Publishing a dataset's versions one at a time, where there is neither a lock nor a rename.

Create-only writes decide who may write and whether a publication counts. Clocks only decide
when to stop waiting, so a writer that is wrongly taken for dead loses time and never data.
docs/formats.md describes the objects and the steps.
"""

import contextlib
import dataclasses
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from runsets.errors import StorageError
from runsets.fs import document_format, markers, parallel_io, paths, waiting
from runsets.fs.bucket import folders, listings, reading, requests
from runsets.fs.bucket.services import Object
from runsets.fs.filesystem import ConflictError

FORMAT_VERSION = 1
FOLDER = ".claims"
# A holder rewrites its claim five times in this many seconds. GCS allows one write a second.
PATIENCE = 10.0

# A claim this old is not watched first. The margin is for clocks that disagree.
_SURELY_DEAD = 120.0
# What the record of a claim's end holds.
_PUBLISHED = b"published\n"
_ABANDONED = b"abandoned\n"
_RELEASED = b"released\n"
# The end of the name of a record which says that a version was given up.
_GIVEN_UP = ".abandoned"


@dataclasses.dataclass(frozen=True)
class Claim:
    """The right to write one version's folder.

    Attributes:
      version: The folder's name; empty in a claim that was taken only to tidy up.
      last: The files that complete it, in order.
      owner: Random, so that a writer knows its own claim after a retried request.
      beat: Counts up while the writer lives.
    """

    version: str
    last: tuple[str, ...]
    owner: str
    beat: int = 0


class Claims:
    """The numbered claims in one dataset's folder. Only the highest counts."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._claims = f"{folder}/{FOLDER}"

    def abandoned(self) -> list[str]:
        """Returns the versions that were begun and given up."""
        return _given_up(self._objects())

    def settle(self) -> None:
        """Waits for a publication in progress, and completes or clears an interrupted one."""
        if self._leftovers(self._await_end()):
            with self._held("", ()):
                pass

    def publish(
        self,
        version: str,
        last: Mapping[str, bytes],
        check: Callable[[], None],
        fill: Callable[[], None],
    ) -> None:
        """Claims a version, calls `check` and `fill`, and completes it with the `last` files."""
        target = f"{self._folder}/{version}"
        with self._held(version, tuple(last)) as path:
            check()
            if folders.is_folder(target):
                raise ConflictError(f"{target} already exists.")
            try:
                fill()
                parallel_io.for_each(lambda name: requests.put(f"{path}.{name}", last[name]), last)
                self._decide(path, target, last)
            except BaseException:
                with contextlib.suppress(StorageError):
                    _create(f"{path}.end", _ABANDONED)
                    self.settle()
                raise
            for name, data in last.items():
                requests.put(f"{target}/{name}", data)
            spent = [f"{self._claims}/{version}{_GIVEN_UP}", *(f"{path}.{name}" for name in last)]
            parallel_io.for_each(requests.delete, spent)

    def _decide(self, path: str, target: str, last: Mapping[str, bytes]) -> None:
        """Makes the publication count, unless another writer has given it up meanwhile."""
        if _create(f"{path}.end", _PUBLISHED) and self._highest_claim(self._objects()) == path:
            return
        # A later holder removes older records, so this one's end proves nothing by itself.
        marker = list(last)[-1]
        if _read(f"{target}/{marker}") != last[marker]:
            raise ConflictError(f"Another build took over from this one at {target}.")

    @contextlib.contextmanager
    def _held(self, version: str, last: tuple[str, ...]) -> Iterator[str]:
        claim = Claim(version, last, os.urandom(16).hex())
        path, objects = self._take(claim)
        done = threading.Event()
        heart = threading.Thread(target=_beat, args=(path, claim, done), daemon=True)
        heart.start()
        try:
            for folder in self._leftovers(objects):
                folders.remove(folder)
            ours = _number(paths.base_name(path))
            older = [name for name in objects if 0 < _number(name) < ours]
            parallel_io.for_each(requests.delete, [f"{self._claims}/{name}" for name in older])
            yield path
        finally:
            done.set()
            heart.join()
            with contextlib.suppress(StorageError):
                if _read(f"{path}.end") is None:
                    _create(f"{path}.end", _RELEASED)

    def _take(self, claim: Claim) -> tuple[str, dict[str, Object]]:
        while True:
            highest = max(map(_number, self._await_end()), default=0)
            path = f"{self._claims}/{highest + 1}"
            if _create(path, document_format.to_bytes(claim, version=FORMAT_VERSION)):
                # The number may have been free only because its records had been removed.
                objects = self._objects()
                if self._highest_claim(objects) == path:
                    return path, objects

    def _await_end(self) -> dict[str, Object]:
        """Returns the records once the highest claim has ended, and its end has been acted on."""
        seen: Object | None = None
        unchanged_since = 0.0
        while True:
            objects = self._objects()
            path = self._highest_claim(objects)
            if path is None:
                return objects
            name = paths.base_name(path)
            if f"{name}.end" in objects:
                with contextlib.suppress(FileNotFoundError):  # Someone else was quicker.
                    return self._conclude(path, objects)
                continue
            if seen is None:
                waiting.announce(f"another build, which claimed {path}")
            if objects[name] != seen:
                seen = objects[name]
                unchanged_since = time.monotonic()
            is_silent = time.monotonic() - unchanged_since > PATIENCE
            is_old = time.time() - objects[name].modified > _SURELY_DEAD
            if is_silent or is_old:
                _create(f"{path}.end", _ABANDONED)
            else:
                time.sleep(PATIENCE / 50)

    def _conclude(self, path: str, objects: dict[str, Object]) -> dict[str, Object]:
        """Records that an ended claim's version was given up, or sends what it still lacks."""
        end = requests.get(f"{path}.end")
        with reading.open_object(path) as file:
            claim = document_format.load(Claim, file, path=path, version=FORMAT_VERSION)
        if end == _ABANDONED and claim.version and claim.version not in _given_up(objects):
            requests.put(f"{self._claims}/{claim.version}{_GIVEN_UP}", b"")
            return self._await_end()
        kept = [f"{path}.{name}" for name in claim.last]
        if end == _PUBLISHED and all(paths.base_name(each) in objects for each in kept):
            target = f"{self._folder}/{claim.version}"
            if folders.exists(target):  # Else someone has deleted it since.
                for name, each in zip(claim.last, kept, strict=True):
                    requests.put(f"{target}/{name}", requests.get(each))
            parallel_io.for_each(requests.delete, kept)
        return objects

    def _leftovers(self, objects: Mapping[str, Object]) -> list[str]:
        """Returns the folders of abandoned versions, but for those that a copy has since filled."""
        given_up = set(_given_up(objects))
        if not given_up:
            return []
        listing = listings.of_folder(self._folder)
        present = listing.folders if listing else []
        begun = [f"{self._folder}/{name}" for name in present if name in given_up]
        return [folder for folder in begun if not folders.exists(f"{folder}/{markers.MANIFEST}")]

    def _objects(self) -> dict[str, Object]:
        try:
            return dict(listings.below(self._claims))
        except FileNotFoundError:
            return {}

    def _highest_claim(self, objects: Mapping[str, Object]) -> str | None:
        numbers = [int(name) for name in objects if name.isdecimal()]
        return f"{self._claims}/{max(numbers)}" if numbers else None


def _number(name: str) -> int:
    """Returns the number of the claim that a record belongs to, else 0."""
    start = name.partition(".")[0]
    return int(start) if start.isdecimal() and not name.endswith(_GIVEN_UP) else 0


def _given_up(objects: Mapping[str, Object]) -> list[str]:
    return [name.removesuffix(_GIVEN_UP) for name in objects if name.endswith(_GIVEN_UP)]


def _read(path: str) -> bytes | None:
    try:
        return requests.get(path)
    except FileNotFoundError:
        return None


def _create(path: str, data: bytes) -> bool:
    """Writes an object unless it exists, and returns whether it now holds `data`."""
    # An attempt whose answer was lost makes the next one fail, so only reading it tells.
    with contextlib.suppress(FileExistsError):
        requests.put(path, data, create=True)
    return _read(path) == data


def _beat(path: str, claim: Claim, done: threading.Event) -> None:
    """Rewrites a claim until `done`, so that others see that its holder lives."""
    while not done.wait(PATIENCE / 5):
        claim = dataclasses.replace(claim, beat=claim.beat + 1)
        with contextlib.suppress(StorageError):
            requests.put(path, document_format.to_bytes(claim, version=FORMAT_VERSION))
