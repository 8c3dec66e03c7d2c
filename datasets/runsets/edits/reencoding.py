"""Storing tensors in another encoding, so that runs which differ only in that can be joined."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from runsets import schema
from runsets.edits import columns
from runsets.edits.slots import Slot
from runsets.edits.stream import Rewrite, Stream


@dataclasses.dataclass(frozen=True)
class Reencode:
    """No value changes. A path that is no tensor's is passed over."""

    encodings: Mapping[str, str]

    def apply(self, stream: Stream) -> Stream:
        rewrites = {
            path: _rewrite(slot, self.encodings[path])
            for path, slot in stream.slots.items()
            if path in self.encodings and isinstance(slot.leaf, schema.Tensor)
        }
        return stream.rewritten(rewrites)


def _rewrite(slot: Slot, encoding: Any) -> Rewrite:
    new = slot.holding(schema.Tensor(slot.leaf.shape, slot.leaf.dtype, encoding))
    return new, lambda column: columns.each_array(slot, column, lambda array: array)
