"""Each run's columns: from its file, else made from its records and stored for the next time."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from runsets import digests, schema
from runsets.errors import DataError, StorageError
from runsets.fs import files
from runsets.store import column_files
from runsets.store.manifest import RunEntry
from runsets.views.columns import arrow_values
from runsets.views.field_values import FieldValues
from runsets.views.projection import Projection
from runsets.views.table import Table

# Raise this whenever the same records would give other columns. Other versions are made again.
FORMAT_VERSION = 1

BLOCK_BYTES = 2**22
_UNKNOWN_SHARDS = b"-" * 32


def to_batch(values: FieldValues, fields: Mapping[str, schema.Field]) -> pa.RecordBatch:
    """Returns the values of some fields, under the names that these have in `fields`."""
    arrays = [
        arrow_values.to_array(values.by_keys[field.keys], arrow_values.arrow_type(field))
        for field in fields.values()
    ]
    return pa.record_batch(arrays, names=list(fields))


class RunColumns:
    """Gives the columns of a table's runs, by path and in each run's own order.

    Args:
      folders: Where files are looked for. By default, those of the table's snapshot.
      keep: Whether to store new files, in the first of those that takes them.
    """

    def __init__(
        self, table: Table, folders: Sequence[str] | None = None, *, keep: bool = True
    ) -> None:
        self._table = table
        self._fields = arrow_values.small(schema.fields(table.snapshot.features))
        types = {path: arrow_values.arrow_type(field) for path, field in self._fields.items()}
        self._schema = pa.schema(types)
        self._form = digests.of_json([FORMAT_VERSION, list(map(str, types.items()))]).encode()
        folders = folders or column_files.folders_for(table.snapshot)
        self._present = {folder: column_files.present(folder) for folder in folders}
        self._writable = list(folders) if keep else []

    def of_each(self, runs: Sequence[RunEntry]) -> Iterator[Iterator[pa.RecordBatch]]:
        """Yields the batches of each run. On a bucket, many runs are begun at once."""

        def begun(run: RunEntry) -> Iterator[pa.RecordBatch]:
            batches = self.of(run)
            return itertools.chain(list(itertools.islice(batches, 2)), batches)

        return files.each(self._table.snapshot.path, begun, runs)

    def of(self, run: RunEntry) -> Iterator[pa.RecordBatch]:
        given = 0
        for batches in self._sources(run):
            # A file may prove damaged halfway, after some of its rows have been given.
            seen = 0
            for batch in batches:
                seen += len(batch)
                if seen > given:
                    yield batch.slice(len(batch) - (seen - given))
                    given = seen
            if given == run.examples:
                return

    def _sources(self, run: RunEntry) -> Iterator[Iterator[pa.RecordBatch]]:
        for folder, uuids in self._present.items():
            if run.uuid in uuids:
                yield self._stored(folder, run)
        yield self._made(run)

    def _stored(self, folder: str, run: RunEntry) -> Iterator[pa.RecordBatch]:
        with contextlib.suppress(OSError, StorageError, DataError):
            blocks = column_files.blocks(folder, run.uuid)
            form, _, shards = next(blocks, b"").partition(b" ")
            # A user's function may have given other values under the same UUID.
            known_shards = {shards, self._shards(run)} - {_UNKNOWN_SHARDS}
            if form == self._form and len(known_shards) < 2:
                for block in blocks:
                    yield pa.ipc.read_record_batch(pa.py_buffer(block), self._schema)

    def _made(self, run: RunEntry) -> Iterator[pa.RecordBatch]:
        with tempfile.SpooledTemporaryFile(2 * BLOCK_BYTES) as file:
            writer = column_files.Writer(file, run.uuid)
            writer.add(self._form + b" " + self._shards(run))
            rows = 0
            for batch in self._from_records(run):
                rows += len(batch)
                if self._writable:
                    writer.add(batch.serialize().to_pybytes())
                if rows == run.examples:  # The caller may not ask for more.
                    self._keep(writer, run.uuid)
                yield batch

    def _keep(self, writer: column_files.Writer, uuid: str) -> None:
        for folder in self._writable:
            if writer.keep(folder):
                self._present[folder].add(uuid)
                return
            self._writable = [other for other in self._writable if other != folder]

    def _from_records(self, run: RunEntry) -> Iterator[pa.RecordBatch]:
        projector = self._table.projector(Projection(paths=tuple(self._fields)))
        positions = self._table.run_positions(run.name)
        step = max(1, BLOCK_BYTES // max(self._table.typical_bytes, 1))
        waiting = []
        size = 0
        for start in range(0, len(positions), step):
            some = np.asarray(positions[start : start + step], np.int64)
            waiting.append(to_batch(self._table.read_fields(some, projector), self._fields))
            size += waiting[-1].get_total_buffer_size()
            if 2 * size >= BLOCK_BYTES or start + step >= len(positions):
                yield _joined(waiting)
                waiting = []
                size = 0

    def _shards(self, run: RunEntry) -> bytes:
        """Returns a digest of the run's own shards, which a packed snapshot does not know."""
        snapshot = self._table.snapshot
        if snapshot.manifest.settings.layout != "link":
            return _UNKNOWN_SHARDS
        checksums = [info.checksum for _, info in snapshot.linked_shards(run.name)]
        return digests.of_json(checksums).encode()


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    # `pa.concat_batches` would need pyarrow 19.
    structs = [batch.to_struct_array() for batch in batches]
    return pa.RecordBatch.from_struct_array(pa.concat_arrays(structs))
