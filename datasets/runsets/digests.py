"""Content hashes. They detect change and damage; they are not proof against forgery."""

import json
from typing import IO, Any

import xxhash

hasher = xxhash.xxh3_128


def of_bytes(data: Any) -> str:
    """Returns the digest of bytes or of a contiguous array."""
    return xxhash.xxh3_128_hexdigest(data)


def of_file(file: IO[bytes]) -> str:
    """Returns the digest of the rest of an open file, in bounded memory."""
    digest = hasher()
    while block := file.read(2**22):
        digest.update(block)
    return digest.hexdigest()


def of_json(value: Any) -> str:
    """Returns the digest of a JSON value, whatever the order of its keys."""
    return of_bytes(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())
