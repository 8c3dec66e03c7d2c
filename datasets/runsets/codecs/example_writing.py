"""Serializing a tf.train.Example, with one copy of each large value."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runsets import limits
from runsets.codecs.tf_example import BYTES, DELIMITED, FLOATS, INTS, VARINT_SHIFTS, Values


class Packed(NamedTuple):
    """One or more numbers in their stored form, as `floats` and `integer` give them."""

    kind: int
    data: bytes


def floats(data: bytes) -> Packed:
    """Returns the content of a feature from its little-endian float32s."""
    return Packed(FLOATS, data)


@functools.lru_cache(4096)
def integer(value: int) -> Packed:
    return Packed(INTS, _varint(value % 2**64))


def check_size(size: int) -> None:
    """Raises if an example of this many bytes could not be parsed back."""
    remedy = "Cut the run into shorter examples, as `--option clip=N` does."
    limits.check("bytes in one example", size, limits.RECORD_BYTES, remedy=remedy)


def serialize(features: Mapping[str, Values | Packed | memoryview]) -> bytes:
    """Returns a serialized Example. Keys are sorted, so equal input gives equal bytes.

    A memoryview is a feature that is serialized already, as `example_parsing.undecoded` gives it.
    """
    parts: list[bytes | memoryview] = [b""]
    total = 0
    for key in sorted(features):
        content = features[key]
        if isinstance(content, Packed):
            kind, data = content
        elif isinstance(content, list) and len(content) == 1:
            kind, data = BYTES, content[0]
        else:
            body = [content] if isinstance(content, memoryview) else _feature(content)
            size = sum(map(len, body))
            head = _head(key, size)
            parts += (head, *body)
            total += len(head) + size
            continue
        head = _head_of_one(key, kind, len(data))
        parts += (head, data)
        total += len(head) + len(data)
    parts[0] = _tag(1, total)
    return b"".join(parts)


@functools.lru_cache(4096)
def key_field(key: str) -> bytes:
    """Returns a key as an entry holds it."""
    name = key.encode()
    return _tag(1, len(name)) + name


@functools.lru_cache(4096)
def _head(key: str, size: int) -> bytes:
    """Returns what goes before a serialized feature of this size."""
    head = key_field(key) + _tag(2, size)
    return _tag(1, len(head) + size) + head


@functools.lru_cache(4096)
def _head_of_one(key: str, kind: int, size: int) -> bytes:
    """Returns what goes before the only value of a bytes feature, or before packed numbers."""
    inner = _tag(1, size)
    inner = _tag(kind, len(inner) + size) + inner
    return _head(key, len(inner) + size) + inner


def _feature(content: Values) -> list[bytes]:
    if isinstance(content, list):
        kind = BYTES
        tags = {size: _tag(1, size) for size in set(map(len, content))}
        if len(tags) == 1 and len(content[0]) < 256:  # Ids, of which there may be thousands.
            tag = tags[len(content[0])]
            body = [tag, tag.join(content)]
        else:
            body = [part for item in content for part in (tags[len(item)], item)]
    else:
        kind = FLOATS if content.dtype.kind == "f" else INTS
        data = content.astype("<f4").tobytes() if kind == FLOATS else _encode_varints(content)
        body = [_tag(1, len(data)), data] if data else []
    return [_tag(kind, sum(map(len, body))), *body]


@functools.lru_cache(4096)
def _tag(number: int, size: int) -> bytes:
    return bytes((number << 3 | DELIMITED,)) + _varint(size)


@functools.lru_cache(4096)
def _varint(value: int) -> bytes:
    if value < 0x80:
        return bytes((value,))
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def _encode_varints(numbers: NDArray[Any]) -> bytes:
    bits = numbers.astype(np.int64, copy=False).view(np.uint64)
    if bits.size <= 64:
        return b"".join(map(_varint, bits.tolist()))
    width = max(1, math.ceil(int(bits.max()).bit_length() / 7))
    if width == 1:
        return bits.astype(np.uint8).tobytes()
    rest = bits[:, None] >> VARINT_SHIFTS[:width]
    used = rest != 0
    used[:, 0] = True
    groups = rest.astype(np.uint8) & 0x7F
    groups[:, :-1] |= used[:, 1:].view(np.uint8) << 7
    return bytes(groups[used].tobytes())
