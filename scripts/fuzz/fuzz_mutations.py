"""Ways to damage a file. Some renew its checksums, to reach the code behind them."""

import json
import random
import struct
import zlib
from typing import Any

from runsets.shards import tfrecord

_EDGES = [0, 1, 0x7F, 0x80, 0xFF, 0xFFFF, 2**31 - 2**21, 2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1]
_VALUES = [None, True, 0, 1, -1, 2, 2**31, 2**63, 10**30, 0.5, float("nan"), "", "x", "-1", "../x"]
_VALUES += ["/", "\ud800", "9" * 30, [], [[]], [0], ["x"], [2**40], {}, {"x": None}]


def raw(sample: bytes, rng: random.Random) -> bytes:
    data = bytearray(sample)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        # Headers are short, and decide the most.
        at = rng.randint(0, min(len(data), rng.choice([48, len(data), len(data)])))
        size = rng.choice([1, 1, 2, 4, 8, 32])
        edge = (rng.choice(_EDGES) % 256**size).to_bytes(size, rng.choice(["little", "big"]))
        other = rng.randrange(len(sample) + 1)
        match rng.randrange(8):
            case 0 | 1 if at < len(data):
                data[at] ^= 1 << rng.randrange(8)
            case 2:
                data[at : at + size] = edge
            case 3:
                data[at : at + size] = rng.randbytes(size)
            case 4:
                del data[at : at + size]
            case 5:
                data[at:at] = sample[other : other + size] * rng.choice([1, 1, 2, 300])
            case 6:
                data[at : at + size] = sample[other : other + size]
            case _:
                del data[at:]
    return bytes(data)


def png_chunks(sample: bytes, rng: random.Random) -> bytes:
    chunks, at = [], 8
    while at < len(sample):
        (size,) = struct.unpack_from(">I", sample, at)
        chunks.append(sample[at + 4 : at + 8 + size])
        at += 12 + size
    number = rng.randrange(len(chunks))
    kind, body = chunks[number][:4], chunks[number][4:]
    if rng.random() < 0.2:
        place = rng.randrange(len(chunks))
        move = rng.choice([True, False])
        chunk = chunks.pop(number) if move else chunks[number]
        chunks.insert(place, chunk)
    elif kind == b"IDAT" and rng.random() < 0.5:
        chunks[number] = kind + zlib.compress(raw(zlib.decompress(body), rng))
    else:
        chunks[number] = kind + raw(body, rng)
    return sample[:8] + b"".join(map(_framed_chunk, chunks))


def record_header(sample: bytes, rng: random.Random) -> bytes:
    if rng.random() < 0.9:
        return raw(sample, rng)
    return tfrecord.frame(rng.choice(_EDGES), 0)[0] + sample[tfrecord.HEADER_BYTES :]


def json_values(sample: bytes, rng: random.Random) -> bytes:
    """Returns valid JSON with one value changed, and without the checksum that would tell."""
    document = json.loads(sample)
    document.pop("checksum", None)
    holder, key = rng.choice(_places(document))
    if rng.random() < 0.15:
        del holder[key]
    elif rng.random() < 0.15 and isinstance(holder, dict):
        holder[rng.choice([v for v in _VALUES if isinstance(v, str)])] = holder.pop(key)
    else:
        holder[key] = rng.choice(_VALUES)
    return json.dumps(document).encode()


def _framed_chunk(chunk: bytes) -> bytes:
    """Returns a PNG chunk's type and content between their length and their checksum."""
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))


def _places(value: object) -> list[tuple[Any, str | int]]:
    """Returns the holder and the key of every value inside a JSON document."""
    if isinstance(value, dict):
        children = list(value.items())
    elif isinstance(value, list):
        children = list(enumerate(value))
    else:
        return []
    places = []
    for key, child in children:
        places.append((value, key))
        places.extend(_places(child))
    return places
