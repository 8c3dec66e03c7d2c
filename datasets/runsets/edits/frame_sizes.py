"""About how many bytes a run's frames will take once edited, going by the first few of each."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from runsets import schema
from runsets.codecs.lazy_items import LazyItems
from runsets.edits import chain
from runsets.edits.mapping.map_edit import Map
from runsets.edits.stream import Edit
from runsets.readers.reader import Contents
from runsets.store import cache

_SAMPLED = 4


class FieldSize(NamedTuple):
    path: str
    leaf: schema.Image
    size: int


def estimate(edits: Sequence[Edit], contents: Contents) -> list[FieldSize]:
    """Returns the size of each field of frames that are made one at a time.

    `--map` is passed over, so that a user's function sees each example once.
    """
    stream = chain.stream_of(cache.with_features(contents.examples, contents.features), [])
    for edit in edits:
        if stream.slots and not isinstance(edit, Map):
            stream = edit.apply(stream)
    frame_bytes: dict[str, float] = {}
    sizes: dict[str, FieldSize] = {}
    for _, example in stream.examples:
        for path, slot in stream.slots.items():
            frames = example[path]
            if not (
                isinstance(slot.leaf, schema.Image) and isinstance(frames, LazyItems) and frames
            ):
                continue
            if path not in frame_bytes:
                blobs = slot.codec.encode(list(itertools.islice(frames, _SAMPLED)))[""]
                frame_bytes[path] = sum(map(len, blobs)) / len(blobs)
            before = sizes[path].size if path in sizes else 0
            sizes[path] = FieldSize(path, slot.leaf, before + int(frame_bytes[path] * len(frames)))
    return list(sizes.values())
