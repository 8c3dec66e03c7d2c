"""Parquet files: opening them, and finding an episode's rows by its number."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from runsets import limits
from runsets.errors import DataError
from runsets.readers import lfs
from runsets.readers.lerobot import meta_files, table_columns
from runsets.readers.runs import Run

EPISODE = "episode_index"
# Chooses among the names of a table's columns.
Wanted: TypeAlias = Callable[[list[str]], list[str]]

_MAGIC = b"PAR1"


@dataclasses.dataclass
class _Shared:
    """What the next episode of the same file would read again.

    Attributes:
      groups: The numbers of the row groups that hold each episode.
      checked: The columns whose size is known to be within the limit.
      latest: The last row group that was read, if it holds several episodes, and what names it.
    """

    key: object
    footer: parquet.FileMetaData
    groups: dict[int, list[int]]
    checked: list[str] | None = None
    latest: tuple[object, pa.Table] | None = None


class _PerThread(threading.local):
    shared: _Shared | None = None


_held = _PerThread()


@contextlib.contextmanager
def opened(
    file: IO[bytes], name: str, footer: parquet.FileMetaData | None = None
) -> Iterator[parquet.ParquetFile]:
    """Yields a file as a table. Any error inside is given the file's name."""
    try:
        if footer is None:
            _check_ends(file)
        yield parquet.ParquetFile(file, metadata=footer, page_checksum_verification=True)
    except DataError as error:
        raise DataError(f"{name}: {error}") from error
    except MemoryError:  # Arrow's is also an ArrowException.
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DataError(f"{name}: the table is corrupt ({error!s:.120})") from error


def read_all(table: parquet.ParquetFile, columns: list[str]) -> pa.Table:
    """Returns some columns of every row."""
    _check_size(table, columns, in_all=True)
    parts = [_read_group(table, number, columns) for number in range(table.num_row_groups)]
    return _joined(table, parts, columns)


def column_names(table: parquet.ParquetFile) -> list[str]:
    """Returns the names of a table's columns, which must differ."""
    names: list[str] = table.schema_arrow.names
    if len(set(names)) < len(names):
        raise DataError("found two columns of one name")
    return names


def episodes_in(run: Run, name: str) -> list[int]:
    """Returns the numbers of the episodes that have rows in a file."""
    with run.open(name) as file, opened(file, name) as table:
        return list(_groups_by_episode(table))


def whole(run: Run, name: str, wanted: Wanted) -> tuple[pa.Table, int]:
    """Returns all of a file's rows, and the bytes that they take in it."""
    meta_files.require(run, name)
    with run.open(name) as file, opened(file, name) as table:
        return read_all(table, wanted(column_names(table))), run.files[name][0]


def episode(run: Run, name: str, index: int, wanted: Wanted) -> tuple[pa.Table, int]:
    """Returns one episode's rows in a file of several, and their share of its bytes."""
    meta_files.require(run, name)
    key = (run.folder, name, run.files[name])
    shared = _held.shared if _held.shared and _held.shared.key == key else None
    _held.shared = None
    with run.open(name) as file, opened(file, name, shared.footer if shared else None) as table:
        shared = shared or _Shared(key, table.metadata, _groups_by_episode(table))
        columns = wanted(column_names(table))
        if shared.checked != columns:
            _check_size(table, columns, in_all=False)
            shared.checked = columns
        parts = [
            _rows_of(index, table, number, columns, shared)
            for number in shared.groups.get(index, [])
        ]
        rows = _joined(table, parts, columns)
    _held.shared = shared
    return rows, run.files[name][0] * len(rows) // max(1, shared.footer.num_rows)


def records(rows: pa.Table, name: str) -> list[meta_files.Record]:
    """Returns a small table's rows as dicts."""
    try:
        listed: list[meta_files.Record] = rows.to_pylist()
    except (ValueError, OverflowError, pa.ArrowException) as error:
        raise DataError(f"{name}: the table is corrupt ({error!s:.120})") from error
    return listed


def _rows_of(
    index: int, table: parquet.ParquetFile, number: int, columns: list[str], shared: _Shared
) -> pa.Table:
    needed = list(dict.fromkeys([*columns, EPISODE]))
    if shared.latest is None or shared.latest[0] != (number, needed):
        shared.latest = None  # So that two are never in memory at once.
        shared.latest = (number, needed), _read_group(table, number, needed)
    rows = shared.latest[1]
    places = np.flatnonzero(_numbers(rows) == index)
    if len(places) == len(rows):
        shared.latest = None
    stretches = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
    slices = [rows.slice(each[0], len(each)) for each in stretches if len(each)]
    return pa.concat_tables(slices or [rows.slice(0, 0)]).select(columns)


def _read_group(table: parquet.ParquetFile, number: int, columns: Sequence[str]) -> pa.Table:
    """Returns some columns of one row group."""
    # To pyarrow `a` also names the column `a.b`.
    rows = table.read_row_group(number, columns=columns, use_threads=False).select(columns)
    rows.validate(full=True)
    return rows


def _check_size(table: parquet.ParquetFile, columns: Sequence[str], *, in_all: bool) -> None:
    """Refuses a table, or any row group, that is too large. A few bytes can stand for billions."""
    what = "bytes that the table unpacks to"
    total = sum if in_all else max
    groups = [table.metadata.row_group(number) for number in range(table.num_row_groups)]
    sizes = [max(8 * each.num_rows * len(columns), each.total_byte_size) for each in groups]
    limits.check(what, total([0, *sizes]), limits.ARRAY_BYTES)
    starts = tuple(f"{name}." for name in columns)
    lists = [
        number
        for number, leaf in enumerate(_leaves(table))
        if leaf.max_repetition_level and f"{leaf.path}.".startswith(starts)
    ]
    sizes = [8 * sum(each.num_values for each in chunks) for chunks in _chunks(table, lists)]
    limits.check(what, total([0, *sizes]), limits.ARRAY_BYTES)


def _leaves(table: parquet.ParquetFile) -> list[parquet.ColumnSchema]:
    return [table.schema.column(number) for number in range(len(table.schema))]


def _chunks(
    table: parquet.ParquetFile, leaves: list[int]
) -> list[list[parquet.ColumnChunkMetaData]]:
    """Returns what each row group says of some leaves."""
    if leaves:
        # A scan holds no values, and raises for damage on which `column` would end the process.
        table.scan_contents([table.schema.column(number).path for number in leaves])
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    return [[group.column(number) for number in leaves] for group in groups]


def _joined(table: parquet.ParquetFile, parts: list[pa.Table], columns: list[str]) -> pa.Table:
    return pa.concat_tables(parts) if parts else table.schema_arrow.empty_table().select(columns)


def _groups_by_episode(table: parquet.ParquetFile) -> dict[int, list[int]]:
    if EPISODE not in column_names(table):
        raise DataError(f"found no column {EPISODE}")
    _check_size(table, [EPISODE], in_all=False)
    groups: dict[int, list[int]] = {}
    for number in range(table.num_row_groups):
        indexes = np.unique(_numbers(_read_group(table, number, [EPISODE]))).tolist()
        for index in indexes:
            groups.setdefault(index, []).append(number)
    return groups


def _numbers(rows: pa.Table) -> np.ndarray:
    column = rows[EPISODE].combine_chunks()
    if pa.types.is_nested(column.type) and hasattr(column, "values"):  # Lists of one number.
        column = column.flatten()
    if not pa.types.is_integer(column.type) or column.null_count or len(column) != len(rows):
        raise DataError(f"{EPISODE}: found {column.type}, expected a whole number in every row")
    return table_columns.numbers(column)


def _check_ends(file: IO[bytes]) -> None:
    start = file.read(lfs.START_BYTES)
    lfs.refuse_pointer(start)
    if not start.startswith(_MAGIC):
        raise DataError(f"found {'another format' if start else 'an empty file'}, expected Parquet")
    file.seek(-len(_MAGIC), 2)
    if file.read() != _MAGIC:
        raise DataError(
            "the table has no footer. It is cut off, is still being recorded, "
            "or its recording ended without `finalize()`"
        )
