"""Checking that a record which another writer made can be read under its declared features."""

import math
from collections.abc import Mapping

from runsets import schema
from runsets.codecs import (
    example_parsing,
    field_decoding,
    image_checks,
    tf_example,
)
from runsets.codecs.leaves.codec import ItemCodec, WrongStoredType, stored_strings
from runsets.codecs.leaves.registry import codec_for
from runsets.errors import DataError

_STORED_AS = {"f": "float32", "O": "string"}


class RecordCheck:
    """Raises DataError for a record that a reader could not decode. It decodes what it must."""

    def __init__(self, features: schema.Features) -> None:
        self._fields = [_FieldCheck(field) for field in schema.fields(features).values()]

    def __call__(self, record: bytes) -> None:
        spans = example_parsing.scan(record)
        for field in self._fields:
            field.check(record, spans)


class _FieldCheck:
    def __init__(self, field: schema.Field) -> None:
        codec = codec_for(field.leaf)
        self._field = field
        self._image = field.leaf if isinstance(field.leaf, schema.Image) else None
        self._decoder = field_decoding.decoder_for(field)
        self._keys = list(self._decoder.wanted(None))
        # TFDS's parser takes a missing list of open length for an empty one.
        sizes = field.lengths if isinstance(codec, ItemCodec) else field.shape
        self._may_lack = field.optional or None in field.shape
        self._known_count = math.prod(size for size in sizes if size is not None)
        self._is_open = None in sizes
        self._is_plain_list = not isinstance(codec, ItemCodec) and len(self._keys) == 1
        self._stored_as = _STORED_AS.get(codec.dtype.kind, "int64")

    def check(self, record: bytes, spans: Mapping[str, tf_example.Span]) -> None:
        field, key = self._field, self._decoder.key
        if key not in spans:
            if not self._may_lack:
                raise DataError(f"{field.path}: missing, though the features declare it")
            return
        if self._image:
            self._check_images(self._image, record, spans[key])
            return
        if self._is_plain_list:
            dtype, count, _ = example_parsing.undecoded(record, spans[key])
            if dtype == self._stored_as and self._fits(count):
                return
        # The decoder is the judge of all else, and has the words for what is wrong.
        stored = {
            each: example_parsing.values(record, spans[each]) if each in spans else []
            for each in self._keys
        }
        tasks: field_decoding.Tasks = []
        items = self._decoder.start(stored, tasks)
        for task in tasks:
            task()
        self._decoder.finish(items, stored, whole=True)

    def _check_images(self, leaf: schema.Image, record: bytes, span: tf_example.Span) -> None:
        field = self._field
        try:
            blobs = stored_strings(example_parsing.values(record, span))
        except WrongStoredType as error:
            raise DataError(f"{field.path}: found {error}, expected images") from None
        if not self._fits(len(blobs)):
            raise DataError(f"{field.path}: found {len(blobs)} images, expected {field.describe()}")
        for number, blob in enumerate(blobs):
            try:
                image_checks.check_stored(leaf, blob)
            except DataError as error:
                place = f", item {number}" if field.lengths else ""
                raise DataError(f"{field.path}{place}: {error}") from error

    def _fits(self, count: int) -> bool:
        if self._is_open and self._known_count:
            return count % self._known_count == 0
        return count == self._known_count
