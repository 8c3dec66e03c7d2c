"""Publishing a dataset's versions one at a time, where there is neither a lock nor a rename.

Create-only writes decide who may write and whether a publication counts. Clocks only decide
when to stop waiting, so a writer that is wrongly taken for dead loses time and never data.
docs/buckets.md describes the objects and the steps.
"""

import contextlib
import dataclasses
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from runsets.errors import StorageError
from runsets.fs import documents, files, markers, parallel_io
from runsets.fs.bucket import listings, requests
from runsets.fs.bucket.services import Object
from runsets.fs.filesystem import ConflictError

FORMAT_VERSION = 1
FOLDER = ".claims"
# A holder rewrites its claim five times in this many seconds. GCS allows one write a second.
PATIENCE = 10.0

# A claim this old is not watched first. The margin is for clocks that disagree.
_SURELY_DEAD = 120.0
_PUBLISHED, _ABANDONED, _RELEASED = b"published\n", b"abandoned\n", b"released\n"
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
            if files.system(target).is_folder(target):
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
        if _create(f"{path}.end", _PUBLISHED) and self._top(self._objects()) == path:
            return
        # A later holder removes older records, so this one's end proves nothing by itself.
        *_, (marker, content) = last.items()
        if _read(f"{target}/{marker}") != content:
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
                files.system(folder).remove(folder)
            older = [name for name in objects if 0 < _number(name) < _number(files.base_name(path))]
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
            path = f"{self._claims}/{1 + max(map(_number, self._await_end()), default=0)}"
            if _create(path, documents.to_bytes(claim, version=FORMAT_VERSION)):
                # The number may have been free only because its records had been removed.
                objects = self._objects()
                if self._top(objects) == path:
                    return path, objects

    def _await_end(self) -> dict[str, Object]:
        """Returns the records once the highest claim has ended, and its end has been acted on."""
        seen, since = None, 0.0
        while path := self._top(objects := self._objects()):
            name = files.base_name(path)
            if f"{name}.end" in objects:
                with contextlib.suppress(FileNotFoundError):  # Someone else was quicker.
                    return self._conclude(path, objects)
                continue
            if seen is None:
                print(f"Waiting for another build, which claimed {path}.", file=sys.stderr)
            if objects[name] != seen:
                seen, since = objects[name], time.monotonic()
            silent = time.monotonic() - since > PATIENCE
            if silent or time.time() - objects[name].modified > _SURELY_DEAD:
                _create(f"{path}.end", _ABANDONED)
            else:
                time.sleep(PATIENCE / 50)
        return objects

    def _conclude(self, path: str, objects: dict[str, Object]) -> dict[str, Object]:
        end = requests.get(f"{path}.end")
        claim = documents.read(Claim, path, version=FORMAT_VERSION)
        if end == _ABANDONED and claim.version and claim.version not in _given_up(objects):
            requests.put(f"{self._claims}/{claim.version}{_GIVEN_UP}", b"")
            return self._await_end()
        kept = [f"{path}.{name}" for name in claim.last]
        if end == _PUBLISHED and all(files.base_name(each) in objects for each in kept):
            target = f"{self._folder}/{claim.version}"
            if files.exists(target):  # Else someone has deleted it since.
                for name, each in zip(claim.last, kept, strict=True):
                    requests.put(f"{target}/{name}", requests.get(each))
            parallel_io.for_each(requests.delete, kept)
        return objects

    def _leftovers(self, objects: Mapping[str, Object]) -> list[str]:
        """Returns the folders of abandoned versions, but for those that a copy has since filled."""
        given_up = set(_given_up(objects))
        present = files.system(self._folder).names(self._folder) if given_up else ()
        folders = [f"{self._folder}/{name}" for name in present if name in given_up]
        return [each for each in folders if not files.exists(f"{each}/{markers.MANIFEST}")]

    def _objects(self) -> dict[str, Object]:
        try:
            return dict(listings.below(self._claims))
        except FileNotFoundError:
            return {}

    def _top(self, objects: Mapping[str, Object]) -> str | None:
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
    while not done.wait(PATIENCE / 5):
        claim = dataclasses.replace(claim, beat=claim.beat + 1)
        with contextlib.suppress(StorageError):
            requests.put(path, documents.to_bytes(claim, version=FORMAT_VERSION))
