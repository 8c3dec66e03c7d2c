"""Bringing a snapshot's shards to another data directory, each at most once and checked."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from runsets import digests
from runsets.errors import DataError
from runsets.fs import files, markers, parallel_io
from runsets.fs.filesystem import TEMPORARY_PREFIX, Stat, size_of
from runsets.store import layout
from runsets.store.dataset import Dataset
from runsets.store.snapshot import Snapshot

_FILES_AT_ONCE = 8


class File(NamedTuple):
    """A shard or its index. The manifest records no size for an index."""

    name: str
    checksum: str
    size: int | None

    @property
    def is_shard(self) -> bool:
        return self.size is not None


@dataclasses.dataclass(frozen=True)
class Transfer:
    """What it takes to bring one snapshot's files to a destination.

    Those it lacks are gathered in a folder of its own, named by their checksums. So the new
    version stays out of sight until all have arrived, and an interrupted copy loses none.

    Attributes:
      source: The snapshot's folder.
      arrivals: The folder in which the lacking files are gathered.
      lacking: The files to be sent, one for each checksum.
      links: Each file's path at the destination once all are sent, and its name in the snapshot.
    """

    source: str
    arrivals: str
    lacking: tuple[File, ...]
    links: tuple[tuple[str, str], ...]

    def send(self) -> Iterator[int]:
        """Sends the lacking files, and yields the size of each."""
        return parallel_io.each(self._send, self.lacking, at_once=_FILES_AT_ONCE)

    def _send(self, file: File) -> int:
        source = f"{self.source}/{file.name}"
        size = 0

        def checked_blocks() -> Iterator[bytes]:
            nonlocal size
            digest = digests.hasher()
            for block in _blocks(source):
                digest.update(block)
                size += len(block)
                yield block
            if digest.hexdigest() != file.checksum:
                raise _damaged(source, "does not have the checksum in its manifest")

        path = f"{self.arrivals}/{file.checksum}"
        files.system(path).put(path, checked_blocks(), same_as=source)
        return size


def plan(snapshot: Snapshot, target: Dataset) -> Transfer:
    """Finds out which of a snapshot's files the target has already. It sends nothing."""
    wanted = list(_files(snapshot))
    folder = arrivals(target)
    places = _find_at_target(wanted, target, snapshot.manifest.version)
    lacking = {file.checksum: file for file in wanted if file.checksum not in places}
    for checksum in lacking:
        places[checksum] = f"{folder}/{checksum}"
    return Transfer(
        source=snapshot.path,
        arrivals=folder,
        lacking=tuple(lacking.values()),
        links=tuple((places[file.checksum], file.name) for file in wanted),
    )


def arrivals(target: Dataset) -> str:
    """Returns the folder in which a dataset's files gather. `gc` knows it for a temporary one."""
    name = TEMPORARY_PREFIX + digests.of_bytes(target.name.encode())[:16]
    return f"{target.data_dir}/{layout.MASTER}/{name}"


def _find_at_target(wanted: Sequence[File], target: Dataset, version: int) -> dict[str, str]:
    """Returns the path, by checksum, of each wanted file of which the target has a whole copy."""
    places = {}
    folder = arrivals(target)
    arrived = _present(folder)
    for file in wanted:
        if _is_whole(file, arrived.get(file.checksum)):
            places[file.checksum] = f"{folder}/{file.checksum}"
    nearest_first = sorted(target.versions(), key=lambda other: abs(other - version))
    for other_version in nearest_first:
        lacking = {file.checksum for file in wanted} - places.keys()
        if not lacking:
            break
        other = Snapshot(target.path(other_version))
        shared = [file for file in _files(other) if file.checksum in lacking]
        present = _present(other.path) if shared else {}
        for file in shared:
            if _is_whole(file, present.get(file.name)):
                places[file.checksum] = f"{other.path}/{file.name}"
    return places


def _files(snapshot: Snapshot) -> Iterator[File]:
    for paths, info in snapshot.all_shards():
        # These become the names of files.
        if not info.checksum.isalnum() or not info.index_checksum.isalnum():
            raise _damaged(f"{snapshot.path}/{markers.MANIFEST}", "has an invalid checksum")
        yield File(files.base_name(paths.data), info.checksum, info.size)
        yield File(files.base_name(paths.index), info.index_checksum, size=None)


def _present(folder: str) -> Mapping[str, Stat]:
    try:
        return files.system(folder).list(folder).files
    except FileNotFoundError:
        return {}


def _is_whole(file: File, stat: Stat | None) -> bool:
    if stat is None or size_of(stat) == 0:
        return False
    return file.size is None or file.size == size_of(stat)


def _blocks(path: str) -> Iterator[bytes]:
    try:
        with files.system(path).open(path) as file:
            yield from digests.blocks(file)
    except OSError as error:
        raise _damaged(path, f"cannot be read ({error.strerror or error})") from error


def _damaged(path: str, problem: str) -> DataError:
    return DataError(
        f"{path} {problem}. Run `runsets verify --repair` on the dataset, then copy it again."
    )
