"""The files that keep each run's columns. docs/formats.md describes them."""

import contextlib
import os
import struct
from collections.abc import Iterator
from typing import IO

from runsets import digests
from runsets.errors import DataError, StorageError
from runsets.fs import files
from runsets.fs.filesystem import temporary
from runsets.store import layout
from runsets.store.snapshot import Snapshot

SUFFIX = ".columns"

# A block's length, and the digest of its run's UUID, its number and its bytes.
_HEAD = struct.Struct("<Q16s")
_LARGEST_BLOCK = 2**31


def folder_in(data_dir: str) -> str:
    return f"{layout.private_folder(data_dir)}/columns"


def folders_for(snapshot: Snapshot) -> list[str]:
    """Returns where a snapshot's columns may lie: its data directory, then the user's cache."""
    manifest = snapshot.manifest
    tail = f"/{layout.MASTER}/{manifest.name}/{manifest.version}.0.0"
    place = snapshot.path.removesuffix(tail)
    own = f"{layout.user_cache()}/columns/{digests.of_json(place)[:16]}"
    return [own] if place == snapshot.path else [folder_in(place), own]


def path_of(folder: str, uuid: str) -> str:
    return f"{folder}/{uuid}{SUFFIX}"


class Writer:
    """Writes a run's blocks into an open file."""

    def __init__(self, file: IO[bytes], uuid: str) -> None:
        self._file = file
        self._uuid = uuid
        self._count = 0

    def add(self, block: bytes) -> None:
        self._file.write(_HEAD.pack(len(block), _seal(self._uuid, self._count, block)))
        self._file.write(block)
        self._count += 1

    def keep(self, folder: str) -> bool:
        """Puts the blocks so far into a folder. Returns False if that cannot be written."""
        path = path_of(folder, self._uuid)
        end = _HEAD.pack(0, _seal(self._uuid, self._count, b""))
        self._file.seek(0)

        def content() -> Iterator[bytes]:
            yield from digests.blocks(self._file)
            yield end

        try:
            put(path, content())
        except (OSError, StorageError):
            return False
        return True


def put(path: str, content: Iterator[bytes]) -> None:
    """Writes a file in one step. It is not flushed, since what a crash leaves is noticed."""
    if files.is_url(path):
        files.system(path).put(path, content)
        return
    folder = files.parent(path)
    os.makedirs(folder, exist_ok=True)
    draft = temporary(folder)
    try:
        with open(draft, "xb") as file:
            file.writelines(content)
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


def blocks(folder: str, uuid: str) -> Iterator[bytes]:
    """Yields a run's blocks, each checked. Raises FileNotFoundError, or DataError for damage."""
    path = path_of(folder, uuid)
    with files.system(path).open(path) as file:
        number = 0
        while True:
            head = file.read(_HEAD.size)
            if len(head) < _HEAD.size:
                raise DataError(f"{path} is cut off.")
            length, seal = _HEAD.unpack(head)
            block = file.read(length) if length < _LARGEST_BLOCK else b""
            if seal != _seal(uuid, number, block) or len(block) != length:
                raise DataError(f"{path} is damaged.")
            if not block:
                return
            yield block
            number += 1


def is_sound(folder: str, uuid: str) -> bool:
    """Returns whether a run's file is there, and reads to its end."""
    try:
        for _ in blocks(folder, uuid):
            pass
    except (OSError, StorageError, DataError):
        return False
    return True


def present(folder: str) -> set[str]:
    """Returns the UUIDs of the runs that have a file in a folder."""
    try:
        names = files.system(folder).names(folder)
    except (OSError, StorageError):
        return set()
    return {name.removesuffix(SUFFIX) for name in names if name.endswith(SUFFIX)}


def _seal(uuid: str, number: int, block: bytes) -> bytes:
    hasher = digests.hasher(f"{uuid} {number} ".encode())
    hasher.update(block)
    return hasher.digest()
