"""A snapshot's examples, with each field in the form in which Parquet and WebDataset take it."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, cast

import numpy as np

from runsets import schema
from runsets.codecs import jpeg, notes, threads
from runsets.codecs.decoding import Decoder
from runsets.codecs.records import Record, WholeRecord
from runsets.errors import DataError
from runsets.exports import pictures
from runsets.exports.source import Source
from runsets.features import features_json

# Each field's value, by path.
Example: TypeAlias = dict[str, Any]

_RUN = "origin/run"
_FILE = features_json.with_description(schema.Text(), notes.Note.BINARY.value)
_RECORDS_AT_ONCE = 256


class Form(enum.StrEnum):
    """What a field's values are. Numbers come as a view gives them, the rest in nested lists."""

    NUMBERS = "numbers"
    TEXT = "text"
    BYTES = "bytes"
    PICTURES = "pictures"  # The bytes of PNG or JPEG files.


class NotTextError(Exception):
    """A field of the form TEXT holds bytes that are not UTF-8."""


@dataclasses.dataclass(frozen=True)
class Column:
    """A field, and its form in an export."""

    field: schema.Field
    form: Form


def columns_of(source: Source, *, deep_grey: bool) -> dict[str, Column]:
    """Returns each field's column, by path. `deep_grey` says if 16-bit grey can be a picture."""
    return {
        path: Column(field, _form(field.leaf, deep_grey=deep_grey))
        for path, field in schema.fields(source.snapshot.features).items()
    }


def with_bytes_found(source: Source, columns: Mapping[str, Column]) -> dict[str, Column]:
    """Returns the columns with BYTES for each text that is anywhere not UTF-8. It reads them."""
    texts = {path: column for path, column in columns.items() if column.form is Form.TEXT}
    decoder = _decoder(texts)
    result = dict(columns)
    for record in _lazy_records(source):
        for path, value in decoder.values(record).items():
            if any(isinstance(item, bytes) for item in items_of(value)):
                result[path] = Column(columns[path].field, Form.BYTES)
    return result


def run_of(example: Example) -> str:
    """Returns the name of the run that an example came from."""
    name: str | bytes = example[_RUN]
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def items_of(value: Any) -> Iterator[Any]:
    """Yields what lies at the bottom of nested lists, or of an array of strings."""
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        for item in value:
            yield from items_of(item)
    else:
        yield value


class ExampleReader:
    """Reads examples in the columns' forms.

    Attributes:
      decoded_jpegs: The fields in which a JPEG has become a PNG so far.
    """

    def __init__(self, source: Source, columns: Mapping[str, Column], *, keep_jpeg: bool) -> None:
        self._source = source
        self._columns = columns
        self._keep_jpeg = keep_jpeg
        self._decoder = _decoder(columns)
        self.decoded_jpegs: set[str] = set()

    def read(self, split: str) -> Iterator[Example]:
        """Yields a split's examples in their stored order, or raises NotTextError."""
        for shard in self._source.shards(split):
            for data in shard.records():
                record = WholeRecord(data)
                try:
                    example = self._example(record)
                except DataError as error:
                    origin = _decoder({_RUN: self._columns[_RUN]}).values(record)
                    raise DataError(f"Cannot export run {run_of(origin)}: {error}") from error
                yield example

    def _example(self, record: Record) -> Example:
        example = self._decoder.values(record)
        for path, column in self._columns.items():
            if column.form is Form.TEXT:
                example[path] = _mapped(_as_text, example[path])
            elif column.form is Form.BYTES:
                example[path] = _mapped(_as_bytes, example[path])
            elif column.form is Form.PICTURES:
                example[path] = self._pictures(column.field, example[path])
        return example

    def _pictures(self, field: schema.Field, value: Any) -> Any:
        leaf = cast("schema.Image", field.leaf)
        images = list(items_of(value))

        def convert(number: int) -> None:
            stored = images[number]
            images[number] = pictures.portable(leaf, stored, keep_jpeg=self._keep_jpeg)
            if images[number] is not stored and stored.startswith(jpeg.SIGNATURE):
                self.decoded_jpegs.add(field.path)

        try:
            threads.run([functools.partial(convert, number) for number in range(len(images))])
        except DataError as error:
            raise DataError(f"{field.path}: {error}") from error
        converted = iter(images)
        return _mapped(lambda _: next(converted), value)


def _form(leaf: schema.Leaf, *, deep_grey: bool) -> Form:
    if leaf.dtype == "string":
        return Form.BYTES if notes.is_binary(leaf) else Form.TEXT
    if not isinstance(leaf, schema.Image) or len(leaf.shape) != 3:
        return Form.NUMBERS
    # Pillow would cut 16-bit colour to 8 bits, and take a float's four bytes for colours.
    is_deep_grey = leaf.dtype == "uint16" and leaf.shape[2] == 1
    if leaf.dtype == "uint8" or (deep_grey and is_deep_grey):
        return Form.PICTURES
    return Form.NUMBERS


def _decoder(columns: Mapping[str, Column]) -> Decoder:
    """Returns a decoder of these fields, which leaves pictures as their files' bytes."""
    features: dict[str, schema.Feature] = {}
    for path, column in columns.items():
        feature: schema.Feature = _FILE if column.form is Form.PICTURES else column.field.leaf
        for length in reversed(column.field.lengths):
            feature = schema.Sequence(feature, length)
        features[path] = feature
    return Decoder(features)


def _lazy_records(source: Source) -> Iterator[Record]:
    for split in source.splits:
        for shard in source.shards(split):
            numbers = range(len(shard))
            for start in numbers[::_RECORDS_AT_ONCE]:
                yield from shard.lazy_records(numbers[start : start + _RECORDS_AT_ONCE])


def _mapped(function: Callable[[Any], object], value: Any) -> Any:
    """Returns nested lists or an array of strings as nested lists of a function's results."""
    if isinstance(value, list | np.ndarray):
        return [_mapped(function, item) for item in value]
    return function(value)


def _as_text(item: str | bytes) -> str:
    if isinstance(item, bytes):
        raise NotTextError
    return item


def _as_bytes(item: str | bytes) -> bytes:
    return item.encode() if isinstance(item, str) else item
