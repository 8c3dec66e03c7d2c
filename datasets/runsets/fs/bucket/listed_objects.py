"""Reading a source's object in the version that was listed, and downloading each byte once."""

import itertools
from typing import IO

from runsets.fs import download_folder
from runsets.fs.bucket import reading, requests
from runsets.fs.bucket.kept_blocks import BLOCK_BYTES, KeptBlocks
from runsets.fs.filesystem import Stat, generation_of, size_of, version_of


class ListedObject:
    """An object and its listing. Asked for no generation, GCS may serve an hour-old copy."""

    def __init__(self, url: str, stat: Stat) -> None:
        self._url = url
        self._stat = stat
        self._size = size_of(stat)
        self._generation = generation_of(stat)
        folder = download_folder.path()
        self._kept = KeptBlocks(folder, url, version_of(stat), self._size) if folder else None

    def read(self, *, keep: bool) -> bytes:
        kept = self._kept.get(_blocks(0, self._size)) if self._kept else {}
        if kept:
            return self._completed(kept, _blocks(0, self._size))
        data = self._get(None)
        if keep and self._kept and len(data) == self._size:
            self._kept.put(0, data)
        return data

    def open(self) -> IO[bytes]:
        return reading.as_file(self._url, self._size, self._span)

    def _span(self, offset: int, length: int) -> bytes:
        if not self._kept:
            return reading.in_parts(self._get, offset, length)
        blocks = _blocks(offset, length)
        start = offset - blocks.start * BLOCK_BYTES
        return self._completed(self._kept.get(blocks), blocks)[start : start + length]

    def _completed(self, kept: dict[int, bytes], blocks: range) -> bytes:
        """Returns the blocks, of which it downloads those that are not among `kept`."""
        assert self._kept
        parts: list[bytes] = []
        for is_kept, group in itertools.groupby(blocks, kept.__contains__):
            numbers = list(group)
            if is_kept:
                parts += map(kept.__getitem__, numbers)
                continue
            start = numbers[0] * BLOCK_BYTES
            length = min(len(numbers) * BLOCK_BYTES, self._size - start)
            parts.append(reading.in_parts(self._get, start, length))
            self._kept.put(numbers[0], parts[-1])
        return b"".join(parts)

    def _get(self, span: tuple[int, int] | None) -> bytes:
        try:
            return requests.get(self._url, span, generation=self._generation)
        except FileNotFoundError:
            now = requests.head(self._url)
            if now.checksum != version_of(self._stat):
                raise
            self._generation = now.generation  # The same bytes were uploaded again.
            return requests.get(self._url, span, generation=self._generation)


def _blocks(offset: int, length: int) -> range:
    return range(offset // BLOCK_BYTES, -(-(offset + length) // BLOCK_BYTES))
