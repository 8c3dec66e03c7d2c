"""A snapshot's examples, with each field in the form in which Parquet and WebDataset take it."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from runsets import schema
from runsets.codecs import jpeg, notes, threads
from runsets.codecs.block_decoding import Values
from runsets.codecs.decoding import Decoder
from runsets.codecs.example_block import ExampleBlock
from runsets.codecs.leaves.registry import codec_for
from runsets.codecs.records import Record, WholeRecord
from runsets.errors import DataError
from runsets.exports import pictures
from runsets.exports.columns import Column, Form
from runsets.exports.source import Source
from runsets.features import features_json
from runsets.views.projection import Projection, Projector, feature_of

# Each field's value, by path.
Example: TypeAlias = dict[str, Any]

_RUN = "origin/run"
_FILE = features_json.with_description(schema.Text(), notes.Note.BINARY.value)
_RECORDS_AT_ONCE = 256
_BLOCK_BYTES = 2**20
# With fewer records, NumPy's calls cost more than they save.
_FEWEST_IN_BLOCK = 16


class NotTextError(Exception):
    """A field of the form TEXT holds bytes that are not UTF-8."""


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
      kept_jpegs: The fields in which a JPEG has been passed on so far.
    """

    def __init__(self, source: Source, columns: Mapping[str, Column], *, keep_jpeg: bool) -> None:
        self._source = source
        self._columns = columns
        self._keep_jpeg = keep_jpeg
        self._decoder = _decoder(columns)
        # These could fill a thousand times a block's size, so they are decoded record by record.
        compressed = {
            path: column
            for path, column in columns.items()
            if codec_for(_stored_field(column).leaf).compressed
        }
        self._compressed_decoder = _decoder(compressed) if compressed else None
        plain = {path: column for path, column in columns.items() if path not in compressed}
        self._plain_projector = Projector(_features(plain), Projection())
        self.kept_jpegs: set[str] = set()

    def read(self, split: str) -> Iterator[Example]:
        """Yields a split's examples in their stored order, or raises NotTextError."""
        records = (record for shard in self._source.shards(split) for record in shard.records())
        for block in _blocks(records):
            together = self._decoded_together(block)
            decoder = self._compressed_decoder if together else self._decoder
            for number, data in enumerate(block):
                example = {path: values[number] for path, values in together.items()}
                try:
                    if decoder is not None:
                        example.update(decoder.values(WholeRecord(data)))
                    example = self._in_forms(example)
                except DataError as error:
                    origin = _decoder({_RUN: self._columns[_RUN]}).values(WholeRecord(data))
                    raise DataError(f"Cannot export run {run_of(origin)}: {error}") from error
                yield example

    def _decoded_together(self, records: Sequence[bytes]) -> dict[str, Values]:
        """Returns the values of the fields that are not compressed, if that is the quicker way."""
        if len(records) < _FEWEST_IN_BLOCK:
            return {}
        sizes = np.array([len(record) for record in records], np.int64)
        ends = np.cumsum(sizes)
        block = ExampleBlock(b"".join(records), ends - sizes, ends)
        try:
            by_keys = self._plain_projector.read_block(block).by_keys
        except DataError:  # It comes again for a single record, whose run can be named.
            return {}
        return {path: values for (path,), values in by_keys.items()}

    def _in_forms(self, decoded: Example) -> Example:
        example = {path: decoded[path] for path in self._columns}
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
            images[number] = pictures.portable(leaf, images[number], keep_jpeg=self._keep_jpeg)

        try:
            threads.run([functools.partial(convert, number) for number in range(len(images))])
        except DataError as error:
            raise DataError(f"{field.path}: {error}") from error
        if any(image.startswith(jpeg.SIGNATURE) for image in images):
            self.kept_jpegs.add(field.path)
        converted = iter(images)
        return _mapped(lambda _: next(converted), value)


def _stored_field(column: Column) -> schema.Field:
    """Returns the field as which a column is decoded. Pictures stay their files' bytes."""
    if column.form is Form.PICTURES:
        return dataclasses.replace(column.field, leaf=_FILE)
    return column.field


def _features(columns: Mapping[str, Column]) -> schema.Features:
    """Returns features whose keys are the columns' paths."""
    return {path: feature_of(_stored_field(column)) for path, column in columns.items()}


def _decoder(columns: Mapping[str, Column]) -> Decoder:
    return Decoder(_features(columns))


def _blocks(records: Iterator[bytes]) -> Iterator[list[bytes]]:
    block: list[bytes] = []
    size = 0
    for record in records:
        block.append(record)
        size += len(record)
        if size >= _BLOCK_BYTES:
            yield block
            block, size = [], 0
    if block:
        yield block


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
