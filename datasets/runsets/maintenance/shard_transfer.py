"""Bringing a snapshot's shards to another data directory, each at most once and checked."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from runsets import digests
from runsets.errors import DataError, UsageError
from runsets.fs import files, markers, parallel_io
from runsets.fs.filesystem import TEMPORARY_PREFIX, Stat
from runsets.store import layout
from runsets.store.dataset import Dataset
from runsets.store.snapshot import Snapshot

_FILES_AT_ONCE = 8
_BLOCK_BYTES = 2**22


class File(NamedTuple):
    """A shard or its index. The manifest records no size for an index."""

    name: str
    checksum: str
    size: int | None


class Transfer:
    """One snapshot's files, and where the destination has them.

    Those it lacks are gathered in a folder of its own, named by their checksums. So the new
    version stays out of sight until all have arrived, and an interrupted copy loses none.

    Attributes:
      lacking: The files still to be sent, one for each checksum.
    """

    def __init__(self, snapshot: Snapshot, target: Dataset) -> None:
        self._snapshot, self._target = snapshot, target
        self._system = files.system(target.data_dir)
        self._arrived = arrivals(target)
        self._files = list(_files(snapshot))
        self._places: dict[str, str] = {}
        self._find_places()
        self.lacking = list(self._without_place().values())

    def send(self) -> Iterator[int]:
        """Sends the lacking files, and yields the size of each."""
        return parallel_io.each(self._send, self.lacking, at_once=_FILES_AT_ONCE)

    def links(self) -> list[tuple[str, str]]:
        """Returns each file's path at the destination and its name, once all are sent."""
        return [(self._places[file.checksum], file.name) for file in self._files]

    def _find_places(self) -> None:
        present = _present(self._arrived)
        for file in self._files:
            if _is_whole(file, present.get(file.checksum)):
                self._places[file.checksum] = f"{self._arrived}/{file.checksum}"
        wanted = self._snapshot.manifest.version
        for version in sorted(self._target.versions(), key=lambda v: abs(v - wanted)):
            if not (lacking := self._without_place()):
                return
            other = Snapshot(self._target.path(version))
            shared = [file for file in _files(other) if file.checksum in lacking]
            present = _present(other.path) if shared else {}
            for file in shared:
                if _is_whole(file, present.get(file.name)):
                    self._places[file.checksum] = f"{other.path}/{file.name}"

    def _without_place(self) -> dict[str, File]:
        return {file.checksum: file for file in self._files if file.checksum not in self._places}

    def _send(self, file: File) -> int:
        source, path = f"{self._snapshot.path}/{file.name}", f"{self._arrived}/{file.checksum}"
        size = 0

        def checked() -> Iterator[bytes]:
            nonlocal size
            digest = digests.hasher()
            for block in _blocks(source):
                digest.update(block)
                size += len(block)
                yield block
            if digest.hexdigest() != file.checksum:
                raise _damaged(source, "does not have the checksum in its manifest")

        self._system.put(path, checked(), same_as=source)
        self._places[file.checksum] = path
        return size


def arrivals(target: Dataset) -> str:
    """Returns the folder in which a dataset's files gather. `gc` knows it for a temporary one."""
    name = TEMPORARY_PREFIX + digests.of_bytes(target.name.encode())[:16]
    return f"{target.data_dir}/{layout.MASTER}/{name}"


def check_destination(data_dir: str) -> None:
    """Raises UsageError if a path is something other than a data directory or a place for one."""
    system = files.system(data_dir)
    if not system.is_folder(data_dir):
        found = "a file" if files.is_file(data_dir) else None
    elif files.is_file(f"{data_dir}/{markers.DATASET_INFO}"):
        found = "one version of a dataset"
    elif files.is_file(f"{data_dir}/.state.json"):
        found = "a dataset's own folder"
    else:
        found = None
    if found:
        raise UsageError(f"{data_dir} is {found}; expected a data directory to copy into.")


def is_there(snapshot: Snapshot, source: Dataset | None, target: Dataset) -> bool:
    """Returns whether the target has this snapshot. Raises DataError if it holds something else.

    `source` is the dataset that the snapshot lies in, unless it has been moved out of it.
    """
    version, present = snapshot.manifest.version, target.versions()
    if version in present:
        _check_same(snapshot, target)
        return True
    if files.exists(path := target.path(version)):
        raise _occupied(target, f"{path} exists, and is not a snapshot")
    if source and (shared := set(source.versions()) & set(present)):
        _check_same(source.snapshot(max(shared)), target)
    elif present:
        nearest = target.snapshot(min(present, key=lambda v: abs(v - version)))
        mine, theirs = ({run.digest for run in s.manifest.runs} for s in (snapshot, nearest))
        if not mine & theirs:
            raise _occupied(target, f"{nearest.path} shares no run with {snapshot.path}")
    return False


def _check_same(snapshot: Snapshot, target: Dataset) -> None:
    other = target.snapshot(snapshot.manifest.version)
    if other.manifest != snapshot.manifest:
        raise _occupied(target, f"{other.path} is another snapshot than {snapshot.path}")


def _occupied(target: Dataset, fact: str) -> DataError:
    return DataError(
        f"{target.data_dir} holds something else under the name {target.name}: {fact}. Nothing "
        "was copied. Choose another destination, or remove that with `runsets rm`."
    )


def _files(snapshot: Snapshot) -> Iterator[File]:
    for split, shards in snapshot.manifest.shards.items():
        for number, info in enumerate(shards):
            paths = snapshot.shard_paths(split, number)
            for path, checksum, size in (
                (paths.data, info.checksum, info.size),
                (paths.index, info.index_checksum, None),
            ):
                if not checksum.isalnum():  # It becomes a file's name.
                    raise _damaged(f"{snapshot.path}/{markers.MANIFEST}", "has an invalid checksum")
                yield File(files.base_name(path), checksum, size)


def _present(folder: str) -> dict[str, Stat]:
    with contextlib.suppress(FileNotFoundError):
        return files.system(folder).list(folder).files
    return {}


def _is_whole(file: File, stat: Stat | None) -> bool:
    return stat is not None and stat[0] > 0 and file.size in (None, stat[0])


def _blocks(path: str) -> Iterator[bytes]:
    try:
        with files.system(path).open(path) as file:
            while block := file.read(_BLOCK_BYTES):
                yield block
    except OSError as error:
        raise _damaged(path, f"cannot be read ({error.strerror or error})") from error


def _damaged(path: str, problem: str) -> DataError:
    return DataError(
        f"{path} {problem}. Run `runsets verify --repair` on the dataset, then copy it again."
    )
