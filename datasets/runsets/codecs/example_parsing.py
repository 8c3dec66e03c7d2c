"""Finding the features of a serialized tf.train.Example, without copying large values.

Protobuf's own parser must decode a whole record. Knowing where each value lies lets a
reader fetch one field, or one frame, alone.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runsets.codecs.tf_example import (
    BYTES,
    DELIMITED,
    FIRST_FIELD,
    FIXED32,
    FIXED64,
    FLOATS,
    INTS,
    SECOND_FIELD,
    VARINT,
    VARINT_SHIFTS,
    Span,
    Values,
)
from runsets.errors import DataError


class Entry(NamedTuple):
    """One feature with its key, from the first byte of both to the last.

    Attributes:
      kind: Of its list, if that holds packed numbers or one string; else None.
      content_start: Where those numbers or that string begin; else the feature's own start.
    """

    key: str
    kind: int | None
    start: int
    content_start: int
    end: int


def scan(record: bytes) -> dict[str, Span]:
    """Returns where each feature lies in a serialized Example, or several joined ones."""
    spans = {}
    for message in _messages(record):
        for entry in _delimited(record, message):
            name, feature = _key_and_feature(record, entry)
            try:
                spans[name.decode()] = feature
            except UnicodeDecodeError as error:
                raise _damaged(entry[0]) from error
    return spans


def entries(record: bytes) -> list[list[Entry]]:
    """Returns the entries of each joined Example, in their stored order."""
    found = []
    for message in _messages(record):
        at = message[0]
        listed = []
        for span in _delimited(record, message):
            listed.append(_entry(record, at, span))
            at = span[1]
        found.append(listed)
    return found


def kind_of_list(tag: int) -> int | None:
    """Returns the kind of the list that begins with this byte, if it is that of a list."""
    kind = tag >> 3
    return kind if tag & 7 == DELIMITED and kind in (BYTES, FLOATS, INTS) else None


def items(record: bytes, feature: Span, *, most: int | None = None) -> list[Span] | None:
    """Returns the span of each value of a bytes feature, or of its first `most`.

    A feature of numbers gives None.
    """
    kind, span = _list(record, feature)
    return _delimited(record, span, most) if kind == BYTES else None


def values(record: bytes, feature: Span) -> Values:
    """Returns a feature's content. One that has no kind gives an empty list."""
    kind, span = _list(record, feature)
    if kind == BYTES:
        return [record[start:end] for start, end in _delimited(record, span)]
    # Unpacked numbers are the same bytes as packed ones, with a tag before each.
    fields = list(_fields(record, span))
    single = FIXED32 if kind == FLOATS else VARINT
    if any(number != 1 or form not in (DELIMITED, single) for number, form, _, _ in fields):
        raise _damaged(span[0])
    data = b"".join(record[start:end] for _, _, start, end in fields)
    if kind == INTS:
        return decode_varints(data, span[0])
    if len(data) % 4:
        raise _damaged(span[0])
    return np.frombuffer(data, "<f4")


def undecoded(record: bytes, feature: Span) -> tuple[str, int, Values | memoryview]:
    """Returns a feature's dtype, its number of values, and its content for serializing.

    Packed numbers are checked and counted, but neither decoded nor copied.
    """
    kind, span = _list(record, feature)
    dtype = {BYTES: "string", FLOATS: "float32", INTS: "int64"}[kind]
    packed = None if kind == BYTES else _only_packed_field(record, span)
    if packed is None:
        content = values(record, feature)
        return dtype, len(content), content
    count = _count_floats(packed) if kind == FLOATS else _count_varints(record, packed)
    return dtype, count, memoryview(record)[feature[0] : feature[1]]


def wire_types(record: bytes) -> dict[int, int]:
    """Returns the wire type of each of any message's own fields. An Example has only field 1."""
    return {number: kind for number, kind, _, _ in _fields(record, (0, len(record)))}


def decode_varints(data: bytes, offset: int) -> NDArray[np.int64]:
    """Returns packed integers. `offset` says where they lie, for an error's message."""
    groups = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(groups < 0x80)
    if len(ends) == len(groups):
        return groups.astype(np.int64)
    starts = np.concatenate(([0], ends[:-1] + 1))
    if data[-1] >= 0x80 or (ends - starts).max() > 9:
        raise _damaged(offset)
    place = np.arange(len(groups)) - np.repeat(starts, ends - starts + 1)
    shifted = (groups & 0x7F).astype(np.uint64) << VARINT_SHIFTS[place]
    return np.bitwise_or.reduceat(shifted, starts).view(np.int64)


def _messages(record: bytes) -> list[Span]:
    """Returns the span of each joined Example's features."""
    return _delimited(record, (0, len(record)))


def _key_and_feature(record: bytes, entry: Span) -> tuple[bytes, Span]:
    at, stop = entry
    if at + 2 < stop and record[at] == FIRST_FIELD and record[at + 1] < 0x80:
        key_end = at + 2 + record[at + 1]
        start = _start_of_only_field(record, SECOND_FIELD, key_end, stop)
        if start:
            return record[at + 2 : key_end], (start, stop)
    name, feature = b"", (0, 0)
    for number, kind, start, end in _fields(record, entry):
        if kind == DELIMITED and number == 1:
            name = record[start:end]
        elif kind == DELIMITED and number == 2:
            feature = (start, end)
    return name, feature


def _start_of_only_field(record: bytes, tag: int, at: int, stop: int) -> int | None:
    """Returns where a field's content starts if it ends at `stop`, quicker than `_fields` would."""
    if at + 1 >= stop or record[at] != tag:
        return None
    size, start = _read_varint(record, at + 1, stop)
    return start if start + size == stop else None


def _entry(record: bytes, start: int, span: Span) -> Entry:
    parts = list(_fields(record, span))
    if [part[:2] for part in parts] != [(1, DELIMITED), (2, DELIMITED)]:
        raise _damaged(start)
    (_, _, key_start, key_end), (_, _, feature_start, end) = parts
    try:
        key = record[key_start:key_end].decode()
    except UnicodeDecodeError as error:
        raise _damaged(start) from error
    kind, content = _list(record, (feature_start, end))
    first = next(_fields(record, content), None)
    if first is None or first[:2] != (1, DELIMITED) or first[3] != end:
        return Entry(key, None, start, feature_start, end)
    return Entry(key, kind, start, first[2], end)


def _only_packed_field(record: bytes, span: Span) -> Span | None:
    """Returns where a list's numbers lie, if it has some and they are packed in one field."""
    fields = list(_fields(record, span))
    if len(fields) != 1:
        return None
    number, form, start, end = fields[0]
    if number != 1 or form != DELIMITED or start == end:
        return None
    return start, end


def _count_floats(packed: Span) -> int:
    start, end = packed
    if (end - start) % 4:
        raise _damaged(start)
    return (end - start) // 4


def _count_varints(record: bytes, packed: Span) -> int:
    start, end = packed
    continued = np.frombuffer(record, np.uint8, end - start, start) >= 0x80
    continued_bytes = int(np.count_nonzero(continued))
    if record[end - 1] >= 0x80:
        raise _damaged(start)
    if continued_bytes >= 10:
        # Leaves a mark wherever ten bytes in a row ask for more, which no int64 does.
        for step in (1, 2, 4, 2):
            continued = continued[step:] & continued[:-step]
        if continued.any():
            raise _damaged(start)
    return end - start - continued_bytes


def _list(record: bytes, feature: Span) -> tuple[int, Span]:
    """Returns the type of a feature's list, and where its content lies."""
    start = _start_of_only_field(record, FIRST_FIELD, *feature)
    if start:
        return BYTES, (start, feature[1])
    lists = list(_fields(record, feature))
    if not lists:
        return BYTES, (0, 0)
    number, kind, start, end = lists[0]
    if len(lists) > 1 or kind != DELIMITED or number not in (BYTES, FLOATS, INTS):
        raise _damaged(feature[0])
    return number, (start, end)


def _delimited(record: bytes, span: Span, most: int | None = None) -> list[Span]:
    start = _start_of_only_field(record, FIRST_FIELD, *span)
    if start:
        return [(start, span[1])][:most]
    spans = []
    for number, kind, start, end in itertools.islice(_fields(record, span), most):
        if number != 1 or kind != DELIMITED:
            raise _damaged(start)
        spans.append((start, end))
    return spans


def _fields(record: bytes, span: Span) -> Iterator[tuple[int, int, int, int]]:
    """Yields each field's number, its wire type, and where its content starts and ends."""
    at, stop = span
    while at < stop:
        # Tags and most sizes take one byte, and a call for each would double a scan's time.
        tag, start = record[at], at + 1
        if tag >= 0x80:
            tag, start = _read_varint(record, at, stop)
        kind = tag & 7
        if kind == DELIMITED and start < stop and record[start] < 0x80:
            start, end = start + 1, start + 1 + record[start]
        elif kind == DELIMITED:
            size, start = _read_varint(record, start, stop)
            end = start + size
        elif kind == VARINT:
            end = _read_varint(record, start, stop)[1]
        elif kind in (FIXED32, FIXED64):
            end = start + (4 if kind == FIXED32 else 8)
        else:
            raise _damaged(at)
        if end > stop:
            raise _damaged(at)
        yield tag >> 3, kind, start, end
        at = end


def _read_varint(record: bytes, at: int, stop: int) -> tuple[int, int]:
    value = shift = 0
    while at < stop and shift < 70:
        byte = record[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
        shift += 7
    raise _damaged(at)


def _damaged(offset: int) -> DataError:
    return DataError(f"The record is not a valid tf.Example (at byte {offset}).")
