"""DuckDB with no way to files, the network or extensions, since SQL is stored in settings."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator

import duckdb
import pyarrow as pa

from runsets import libraries

TABLE = "examples"

_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    # Otherwise a table's name could stand for any Python variable.
    "python_enable_replacements": False,
    # Otherwise that folder stays readable.
    "temp_directory": "",
    "enable_external_access": False,
    # With no threads of its own, it leaves a process fit to fork.
    "threads": 1,
}

# By process, since a child must neither use nor close its parent's.
_connections: dict[int, duckdb.DuckDBPyConnection] = {}


@contextlib.contextmanager
def session() -> Iterator[duckdb.DuckDBPyConnection]:
    """Gives a connection for one thread, whose tables no other sees."""
    if os.getpid() not in _connections:
        connection = duckdb.connect(config=_CONFIG)
        connection.execute("SET disabled_filesystems = 'LocalFileSystem'").fetchall()
        connection.execute("SET lock_configuration = true").fetchall()
        _connections.setdefault(os.getpid(), connection)
    with _connections[os.getpid()].cursor() as cursor:
        yield cursor


def run(sql: str, schema: pa.Schema, batches: Callable[[], Iterator[pa.RecordBatch]]) -> pa.Table:
    """Returns the result of a SELECT on the table `examples`, which has these batches.

    Raises:
      duckdb.Error: The SQL is at fault. An error of `batches` is raised as it is.
    """
    stream = _Stream(schema, batches)
    with session() as cursor:
        try:
            cursor.register(TABLE, stream)
            return cursor.sql(sql).to_arrow_table()
        except (duckdb.Error, OSError) as error:
            if stream.error:
                raise stream.error from stream.error.__cause__
            if re.search("ArrowArrayStream was (already )?released", str(error)):
                use = "SQL that reads the examples twice, as a subquery or a join does,"
                libraries.require_version("duckdb", "1.5", use=use, why="earlier ones scan once")
            raise


class _Stream:
    """Batches that DuckDB can scan any number of times."""

    def __init__(self, schema: pa.Schema, batches: Callable[[], Iterator[pa.RecordBatch]]) -> None:
        self.error: BaseException | None = None
        self._schema = schema
        self._batches = batches

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._watched()).__arrow_c_stream__()

    def _watched(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from self._batches()
        except (Exception, KeyboardInterrupt) as error:
            self.error = error
            raise
