"""Downloaded blocks of an object, kept on the local disk for all of a command's processes.

Each stretch of 256 blocks is one sparse file: a byte for each block, which is set once the block
is written, and then the blocks. A file may be removed at any time, which costs only downloads.
"""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator

from runsets import digests

BLOCK_BYTES = 2**16

_BLOCKS_IN_FILE = 256
_MOST_BYTES_A_CORE = 2**30
# Of the free space. The rest is for the shards on their way out.
_LARGEST_SHARE = 1 / 4


class KeptBlocks:
    """The blocks of one version of an object. Only the last may be short."""

    _unswept = 0  # The bytes that this process has kept since it last made room.

    def __init__(self, folder: str, url: str, version: object, size: int) -> None:
        self._folder = folder
        self._stem = os.path.join(folder, digests.of_json([url, version, size]))
        self._size = size

    def get(self, blocks: range) -> dict[int, bytes]:
        """Returns those of the blocks that are kept, by number."""
        found = {}
        for path, numbers in self._by_file(blocks):
            with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
                flags = file.read(_BLOCKS_IN_FILE).ljust(_BLOCKS_IN_FILE, b"\0")
                for number in numbers:
                    if flags[number % _BLOCKS_IN_FILE]:
                        file.seek(_offset(number))
                        found[number] = file.read(self._length(number))
        return found

    def put(self, first: int, data: bytes) -> None:
        """Keeps the blocks in `data`, which starts with that numbered `first`, if there is room."""
        whole = len(data) // BLOCK_BYTES
        if first * BLOCK_BYTES + len(data) == self._size:
            whole = -(-len(data) // BLOCK_BYTES)
        with contextlib.suppress(OSError):
            os.makedirs(self._folder, 0o700, exist_ok=True)
            for path, numbers in self._by_file(range(first, first + whole)):
                start = (numbers[0] - first) * BLOCK_BYTES
                part = memoryview(data)[start : start + len(numbers) * BLOCK_BYTES]
                if self._make_room(len(numbers) * BLOCK_BYTES):
                    _write(path, numbers, part)

    def _length(self, number: int) -> int:
        return min(BLOCK_BYTES, self._size - number * BLOCK_BYTES)

    def _by_file(self, blocks: range) -> Iterator[tuple[str, list[int]]]:
        for stretch, numbers in itertools.groupby(blocks, lambda each: each // _BLOCKS_IN_FILE):
            yield f"{self._stem}-{stretch}", list(numbers)

    def _make_room(self, wanted: int) -> bool:
        """Now and then removes the oldest files. Returns whether there is room for more."""
        cores = os.cpu_count() or 1
        free = shutil.disk_usage(self._folder).free
        KeptBlocks._unswept += wanted
        if KeptBlocks._unswept > _budget(free, cores) / (8 * cores):
            KeptBlocks._unswept = 0
            _sweep(self._folder, free, cores, wanted)
        return wanted <= _budget(free, cores)


def _budget(room: int, cores: int) -> float:
    return min(_MOST_BYTES_A_CORE * cores, room * _LARGEST_SHARE)


def _offset(number: int) -> int:
    return _BLOCKS_IN_FILE + number % _BLOCKS_IN_FILE * BLOCK_BYTES


def _write(path: str, numbers: list[int], data: memoryview) -> None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)
    with open(descriptor, "r+b") as file:
        file.seek(_offset(numbers[0]))
        file.write(data)
        file.flush()
        file.seek(numbers[0] % _BLOCKS_IN_FILE)
        file.write(b"\1" * len(numbers))


def _sweep(folder: str, free: int, cores: int, wanted: int) -> None:
    kept = []
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):  # Another process sweeps too.
            status = entry.stat()
            size = min(status.st_size, 512 * getattr(status, "st_blocks", status.st_size))
            kept.append((status.st_mtime_ns, size, entry.path))
    used = sum(size for _, size, _ in kept)
    excess = used + wanted - _budget(free + used, cores)
    for _, size, path in sorted(kept):
        if excess <= 0:
            return
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)
        excess -= size
