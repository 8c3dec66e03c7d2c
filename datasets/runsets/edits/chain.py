"""Passing a reader's examples through the edits, each example once, on their way to records."""

import dataclasses
from collections.abc import Iterator, Sequence

from runsets import schema
from runsets.codecs import encoding
from runsets.edits import columns, slots
from runsets.edits.columns import Columns
from runsets.edits.misses import MissError
from runsets.edits.stream import Edit, Stream
from runsets.errors import DataError
from runsets.features import exactness
from runsets.readers.reader import Contents
from runsets.store import cache


@dataclasses.dataclass(frozen=True)
class Edited:
    """A run as serialized examples, and what a preset changed in it."""

    contents: Contents
    notes: tuple[str, ...] = ()


def apply(edits: Sequence[Edit], contents: Contents, *, allow_misses: bool) -> Edited:
    """Returns a run after the edits. Most of the work happens as its examples are taken.

    Raises:
      MissError: A path matches no field, and `allow_misses` is not set.
    """
    run = cache.with_features(contents.examples, contents.features)
    stream = stream_of(run, contents.warnings)
    for edit in edits:
        try:
            stream = edit.apply(stream) if stream.slots else stream
        except DataError:
            if stream.misses and not allow_misses:  # A mistyped path may be the cause.
                raise MissError(stream.misses) from None
            raise
    if not stream.slots:  # It has no examples, or a function dropped them all.
        return Edited(Contents([], None, stream.warnings))
    if stream.misses and not allow_misses:
        raise MissError(stream.misses)
    features = slots.features(stream.slots, stream.original)
    # Bytes that came serialized and are still there get their check after the edits.
    checked = contents.checked or not run.raw
    records = _records(stream, features)
    return Edited(Contents(records, features, stream.warnings, checked=checked), stream.notes)


def stream_of(run: cache.Described, warnings: list[str]) -> Stream:
    """Returns a reader's examples as edits take them."""
    features = run.features if run.raw else exactness.exact(run.features)
    given = slots.of(features)

    def examples() -> Iterator[tuple[str | int, Columns]]:
        for key, example in run.examples:
            with encoding.naming_the_example(key):
                if isinstance(example, bytes):
                    flat = columns.of_record(example, given)
                else:
                    flat = encoding.columns_of(features, example)
            del example
            yield key, flat

    return Stream(given, examples(), features, warnings)


def _records(stream: Stream, features: schema.Features) -> Iterator[tuple[str | int, bytes]]:
    encoder = encoding.Encoder(features)
    for key, example in stream.examples:
        with encoding.naming_the_example(key):
            record = encoder.of_columns(example)
        yield key, record
