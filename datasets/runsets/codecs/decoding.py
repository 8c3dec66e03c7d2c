"""Records to NumPy, with the values that stock tf.data gives. docs/reading.md lists the forms."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from runsets import schema
from runsets.codecs import field_decoding, threads
from runsets.codecs.records import Record, WholeRecord


class Decoder:
    """Turns records of one set of features into nested dicts. Other fields are ignored."""

    def __init__(self, features: schema.Features) -> None:
        self._decoders = {
            path: field_decoding.decoder_for(field)
            for path, field in schema.fields(features).items()
        }

    def __call__(self, record: bytes) -> dict[str, Any]:
        values = self.values(WholeRecord(record))
        return nest((self._decoders[path].field.keys, value) for path, value in values.items())

    def values(
        self, record: Record, frames: Mapping[str, Sequence[int]] | None = None
    ) -> dict[str, Any]:
        """Returns each field's value by path, from one batch of reads.

        `frames` limits fields to some items of their sequence; see `length`.
        """
        frames = frames or {}
        wanted: dict[str, Sequence[int] | None] = {}
        for path, decoder in self._decoders.items():
            if not decoder.optional or decoder.key in record:
                wanted.update(decoder.wanted(frames.get(path)))
        stored = record.read(wanted)
        tasks: field_decoding.Tasks = []
        flat = {path: decoder.start(stored, tasks) for path, decoder in self._decoders.items()}
        if tasks:
            threads.run(tasks)
        return {
            path: decoder.finish(flat[path], stored, whole=path not in frames)
            for path, decoder in self._decoders.items()
        }

    def length(self, record: Record, path: str) -> int | None:
        """Returns a sequence's length if its items can be read one by one, else None."""
        return self._decoders[path].length(record)


def nest(items: Iterable[tuple[Sequence[str], Any]]) -> dict[str, Any]:
    """Returns nested dicts that hold each value under its keys."""
    tree: dict[str, Any] = {}
    for keys, value in items:
        node = tree
        for key in keys[:-1]:
            node = node.setdefault(key, {})
        node[keys[-1]] = value
    return tree
