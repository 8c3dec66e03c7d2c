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
from runsets.readers.lerobot import meta_files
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
      latest: The last row group that was read, if it holds several episodes, and what names it.
    """

    key: object
    footer: parquet.FileMetaData
    groups: dict[int, list[int]]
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
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DataError(f"{name}: the table is corrupt ({error!s:.120})") from error


def read_all(table: parquet.ParquetFile, columns: list[str]) -> pa.Table:
    """Returns some columns of every row."""
    _check_size(table, range(table.num_row_groups))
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
    starts = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
    slices = [rows.slice(each[0], len(each)) for each in starts if len(each)]
    return pa.concat_tables(slices or [rows.slice(0, 0)]).select(columns)


def _read_group(table: parquet.ParquetFile, number: int, columns: Sequence[str]) -> pa.Table:
    """Returns some columns of one row group."""
    _check_size(table, [number])
    # To pyarrow `a` also names the column `a.b`.
    rows = table.read_row_group(number, columns=columns, use_threads=False).select(columns)
    rows.validate(full=True)
    return rows


def _check_size(table: parquet.ParquetFile, numbers: Sequence[int]) -> None:
    """A few bytes can stand for billions of equal values."""
    groups = map(table.metadata.row_group, numbers)
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    size = sum(max(8 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
    limits.check("bytes that the table unpacks to", size, limits.ARRAY_BYTES)


def _joined(table: parquet.ParquetFile, parts: list[pa.Table], columns: list[str]) -> pa.Table:
    return pa.concat_tables(parts) if parts else table.schema_arrow.empty_table().select(columns)


def _groups_by_episode(table: parquet.ParquetFile) -> dict[int, list[int]]:
    if EPISODE not in column_names(table):
        raise DataError(f"found no column {EPISODE}")
    paths = [table.schema.column(number).path for number in range(len(table.schema))]
    groups: dict[int, list[int]] = {}
    for number in range(table.num_row_groups):
        group = table.metadata.row_group(number)
        stated = group.column(paths.index(EPISODE)).statistics if EPISODE in paths else None
        if stated and stated.has_min_max and type(stated.min) is int and stated.min == stated.max:
            indexes = [stated.min]
        else:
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
    numbers: np.ndarray = column.to_numpy()
    return numbers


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
