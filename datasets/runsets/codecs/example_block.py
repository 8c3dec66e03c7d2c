"""Many serialized tf.Examples in one buffer, scanned in step with NumPy.

The records of a dataset list the same keys in the same order, so one pass over the first record's
keys finds each feature in all of them. `example_parsing` reads a single record, and is the judge of
any that is not of the usual form.
"""

import dataclasses
from collections.abc import Container
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runsets.codecs import example_parsing, example_writing
from runsets.codecs.tf_example import BYTES, FIRST_FIELD, SECOND_FIELD

Offsets: TypeAlias = NDArray[np.int64]

# Five bytes hold the size of any record.
_SIZE_SHIFTS = (7, 14, 21, 28)
# Up to this size, copying a string twice in NumPy is quicker than once in Python.
_SHORT_STRING = 512


class Payloads(NamedTuple):
    """Where one feature's packed numbers, or its only string, lie in each record."""

    kind: int
    starts: Offsets
    sizes: Offsets


class _UnlikeRecordsError(Exception):
    """The records differ in their keys, or in the order of those."""


@dataclasses.dataclass(frozen=True)
class ExampleBlock:
    """Records that lie in `data`, each from a start to an end."""

    data: bytes
    starts: Offsets
    ends: Offsets

    def __len__(self) -> int:
        return len(self.starts)

    def records(self) -> list[bytes]:
        return self.strings(self.starts, self.ends)

    def strings(self, starts: Offsets, ends: Offsets) -> list[bytes]:
        sizes = ends - starts
        if len(sizes) and 0 < sizes[0] <= _SHORT_STRING and (sizes == sizes[0]).all():
            alike: list[bytes] = self._items(starts, int(sizes[0])).tolist()
            return alike
        data = self.data
        return [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def rows(self, starts: Offsets, size: int) -> NDArray[np.uint8]:
        """Returns a copy of the `size` bytes at each start, as the rows of a matrix."""
        return self._items(starts, size).view(np.uint8).reshape(-1, size)

    def payloads(self, keys: Container[str]) -> dict[str, Payloads]:
        """Returns the payloads of those features that have at most one in every record."""
        try:
            return self._scan(keys)
        except (_UnlikeRecordsError, IndexError):
            return {}

    def _items(self, starts: Offsets, size: int) -> NDArray[Any]:
        places = max(len(self.data) - size + 1, 0)
        overlapping: NDArray[Any] = np.ndarray((places,), f"V{size}", self.data, strides=(1,))
        return overlapping[starts]

    def _all_begin_with(self, starts: Offsets, head: bytes) -> bool:
        return self._items(starts, len(head)).tobytes() == head * len(starts)

    def _scan(self, keys: Container[str]) -> dict[str, Payloads]:
        first = self.data[self.starts[0] : self.ends[0]]
        found: dict[str, Payloads] = {}
        at = self.starts
        for entries in example_parsing.entries(first):
            at, message_ends = self._enter(at, FIRST_FIELD)
            for entry in entries:
                at, payloads = self._entry(at, first, entry, wanted=entry.key in keys)
                found.pop(entry.key, None)  # Of two features with one key, the later counts.
                if payloads is not None:
                    found[entry.key] = payloads
            _require_equal(at, message_ends)
        _require_equal(at, self.ends)
        return found

    def _entry(
        self, at: Offsets, first: bytes, entry: example_parsing.Entry, *, wanted: bool
    ) -> tuple[Offsets, Payloads | None]:
        """Returns where the entry that begins at `at` ends in each record, and its payloads."""
        head = first[entry.start : entry.content_start]
        if self._all_begin_with(at, head):  # Then all sizes are those of the first record too.
            ends = at + (entry.end - entry.start)
            if not wanted or entry.kind is None:
                return ends, None
            sizes = np.full(len(at), entry.end - entry.content_start)
            return ends, Payloads(entry.kind, at + len(head), sizes)
        starts, ends = self._enter(at, FIRST_FIELD)
        name = example_writing.key_field(entry.key)
        if not self._all_begin_with(starts, name):
            raise _UnlikeRecordsError
        return ends, self._payloads(starts + len(name), ends) if wanted else None

    def _payloads(self, at: Offsets, ends: Offsets) -> Payloads | None:
        """Returns the payloads of features that differ in size, if all are of the usual form."""
        try:
            lists, feature_ends = self._enter(at, SECOND_FIELD)
            _require_equal(feature_ends, ends)
            tag = self.data[lists[0]]
            starts, list_ends = self._enter(lists, tag)
            _require_equal(list_ends, ends)
            kind = example_parsing.kind_of_list(tag)
            filled = starts < ends
            if kind is None or (kind == BYTES and not filled.all()):
                return None
            starts[filled], payload_ends = self._enter(starts[filled], FIRST_FIELD)
            _require_equal(payload_ends, ends[filled])
        except (_UnlikeRecordsError, IndexError):
            return None
        return Payloads(kind, starts, ends - starts)

    def _enter(self, at: Offsets, tag: int) -> tuple[Offsets, Offsets]:
        """Returns where the content of the field at each offset starts and ends."""
        data = np.frombuffer(self.data, np.uint8)
        if data.take(at).tobytes() != bytes((tag,)) * len(at):
            raise _UnlikeRecordsError
        last = at + 1
        group = data.take(last)
        sizes = (group & 0x7F).astype(np.int64)
        for shift in _SIZE_SHIFTS:
            if group.tobytes().isascii():  # No size goes on in another byte.
                starts = last + 1
                return starts, starts + sizes
            continued = group >> 7
            last += continued
            group = data.take(last) * continued
            sizes |= (group & 0x7F).astype(np.int64) << shift
        raise _UnlikeRecordsError


def _require_equal(found: Offsets, expected: Offsets) -> None:
    if found.tobytes() != expected.tobytes():
        raise _UnlikeRecordsError
