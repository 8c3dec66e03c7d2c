"""Parquet: a field for each column, in the column's own dtype."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from runsets import limits
from runsets.errors import DataError
from runsets.readers.episodes import fields
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.files import target, values
from runsets.readers.files.target import Columns, Target

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
# What pandas calls an index that has no name.
_INDEX = "__index_level_0__"


def read(file: Target) -> Columns:
    data = file.read()
    found: Columns = {}
    try:
        parquet = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        _check_size(parquet)
        names = parquet.schema_arrow.names
        paths = {name: file.below(file.path, "index" if name == _INDEX else name) for name in names}
        table = parquet.read([name for name in names if file.wants(paths[name])], use_threads=False)
        table.validate(full=True)
        for name, column in zip(table.column_names, table.columns, strict=True):
            more = _columns(file, paths[name], column.combine_chunks(), (len(column),))
            target.add(found, more, file.name)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DataError(f"it is cut off, or is not Parquet ({error!s:.150})") from error
    return found


def _check_size(parquet: pq.ParquetFile) -> None:
    """A few bytes can stand for billions of equal values."""
    metadata, what = parquet.metadata, "bytes that the table unpacks to"
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    least = sum(max(8 * each.num_rows * each.num_columns, each.total_byte_size) for each in groups)
    limits.check(what, least, limits.ARRAY_BYTES)
    # A scan holds no values, and raises for a corrupt column where `column` would end the process.
    parquet.scan_contents()
    chunks = [group.column(at) for group in groups for at in range(metadata.num_columns)]
    size = sum(max(8 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
    limits.check(what, size, limits.ARRAY_BYTES)


def _columns(file: Target, path: str, array: pa.Array, shape: tuple[int, ...]) -> Columns:
    """Returns the columns of a flat array of values, whose leading axes are `shape`."""
    if not file.wants(path):
        return {}
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if isinstance(array, pa.DictionaryArray):
        array = array.dictionary_decode()
    if isinstance(array.type, pa.StructType):
        found: Columns = {}
        for member, each in zip(array.type, array.flatten(), strict=True):
            target.add(found, _columns(file, file.below(path, member.name), each, shape), file.name)
        return found
    if len(array) and array.null_count == len(array):
        file.warn(f"{path} has no value, and is left out.")
        return {}
    if array.null_count and not pa.types.is_floating(array.type):
        row = array.is_null().index(True).as_py() // (len(array) // shape[0])
        raise DataError(f"{path} has no value in row {row}. {values.leaving_out(path)}")
    if isinstance(array.type, _LISTS):
        return _of_lists(file, path, array, shape)
    if array.null_count:
        file.warn(f"{path} lacks some values, which are stored as NaN.")
    return dict(values.storable(path, Column.of(_flat(path, array).reshape(shape))))


def _of_lists(file: Target, path: str, array: pa.Array, shape: tuple[int, ...]) -> Columns:
    lengths = pc.list_value_length(array).to_numpy()
    items = array.flatten()
    if len(shape) == 1 and matches(path, file.options.vary):
        ends = np.cumsum(lengths)[:-1]
        uneven: Columns = {}
        for below, column in _columns(file, path, items, (len(items),)).items():
            if not isinstance(column, Column) or column.dtype == object:
                raise DataError(f"{below}: only lists of numbers may vary in length")
            rows = np.split(column.read_all(), ends)
            uneven[below] = fields.of_uneven(rows, column.shape[1:], column.dtype.name)
        return uneven
    length = int(lengths[0]) if len(lengths) else 0
    odd = np.flatnonzero(lengths != length)
    if len(odd):
        row = f"row {odd[0] // (len(array) // shape[0])}"
        found, expected = (*shape[1:], int(lengths[odd[0]])), (*shape[1:], length)
        raise DataError(values.shape_fault(path, row, found, expected))
    return _columns(file, path, items, (*shape, length))


def _flat(path: str, array: pa.Array) -> np.ndarray:
    kind = array.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        array = array.cast(pa.large_binary())
    elif pa.types.is_temporal(kind):
        array = array.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    elif pa.types.is_decimal(kind):
        array = array.cast(pa.large_string()).cast(pa.large_binary())
    elif pa.types.is_null(kind):
        return np.empty(0)
    flat: np.ndarray = array.to_numpy(zero_copy_only=False)
    if flat.dtype == object and len(flat) and not isinstance(flat[0], bytes):
        raise DataError(
            f"{path}: found {kind}, which TFDS cannot store. {values.leaving_out(path)}"
        )
    return flat
