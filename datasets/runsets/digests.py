"""Content hashes. They detect change and damage; they are not proof against forgery."""

import json
from collections.abc import Iterator
from typing import IO, Any

import xxhash

hasher = xxhash.xxh3_128

_BLOCK_BYTES = 2**22
_SORTED_JSON = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def of_bytes(data: Any) -> str:
    """Returns the digest of bytes or of a contiguous array."""
    return xxhash.xxh3_128_hexdigest(data)


def of_file(file: IO[bytes]) -> str:
    """Returns the digest of the rest of an open file, in bounded memory."""
    digest = hasher()
    for block in blocks(file):
        digest.update(block)
    return digest.hexdigest()


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Yields the rest of an open file, in blocks of a size that suits hashing and copying."""
    while True:
        block = file.read(_BLOCK_BYTES)
        if not block:
            return
        yield block


def of_json(value: object) -> str:
    """Returns the digest of a JSON value, whatever the order of its keys."""
    return of_bytes(_SORTED_JSON.encode(value).encode())
