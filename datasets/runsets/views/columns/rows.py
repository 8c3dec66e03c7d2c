"""A view's examples as rows of columns: held in memory if they fit, else read anew each time."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from runsets import schema
from runsets.views.columns import arrow_values, held_columns, run_columns
from runsets.views.columns.run_columns import RunColumns
from runsets.views.examples import Examples
from runsets.views.field_values import COLUMN_KEY
from runsets.views.selections import Positions, Span, are_rising

# Tiny runs are joined up to this many, since each batch costs DuckDB and NumPy some calls.
_MOST_JOINED = 1024


class Piece(NamedTuple):
    """Some rows: their places in the view, and their columns by name."""

    places: Positions
    columns: Mapping[str, pa.Array]


def fields_of(examples: Examples) -> dict[str, schema.Field]:
    """Returns the fields of the view's items by name, large ones too."""
    fields = examples.parts[0].projector.item_fields
    return {path or COLUMN_KEY: field for path, field in fields.items()}


def empty(fields: Mapping[str, schema.Field]) -> Piece:
    """Returns no rows, but their types."""
    types = {name: arrow_values.arrow_type(field) for name, field in fields.items()}
    return Piece(np.arange(0), {name: pa.array([], kind) for name, kind in types.items()})


class Rows:
    """Some small fields of a view's examples. Iterating gives each row once, in any order."""

    def __init__(self, examples: Examples, names: Sequence[str]) -> None:
        self._examples = examples
        known = fields_of(examples)
        self.fields = {name: known[name] for name in names}
        self._held = self._in_memory()

    def __iter__(self) -> Iterator[Piece]:
        if self._held is not None:
            yield Piece(np.arange(len(self._examples.selection)), self._held)
        else:
            yield from self._read(list(self.fields))

    def empty(self) -> Piece:
        return empty(self.fields)

    def _in_memory(self) -> dict[str, pa.Array] | None:
        if not len(self._examples.selection):
            return dict(self.empty().columns)
        key = _key(self._examples)
        columns = {name: held_columns.get((key, name)) for name in self.fields}
        missing = [name for name, column in columns.items() if column is None]
        if not missing:
            return columns
        found = self._taken_from_all(missing) or self._read_whole(missing)
        if found is None:
            return None
        for name, column in found.items():
            held_columns.put((key, name), column)
        return columns | found

    def _taken_from_all(self, names: Sequence[str]) -> dict[str, pa.Array] | None:
        """Returns the rows out of those of the view that this one is a selection of, if held."""
        total = int(self._examples.starts[-1])
        key = _key(Examples(self._examples.parts, Span(range(total))))
        columns = {name: held_columns.get((key, name)) for name in names}
        if len(self._examples.selection) > total or any(c is None for c in columns.values()):
            return None
        return _taken(columns, self._examples.selection.all())

    def _read_whole(self, names: Sequence[str]) -> dict[str, pa.Array] | None:
        pieces = []
        size = 0
        for piece in self._read(names):
            pieces.append(piece)
            size += sum(column.nbytes for column in piece.columns.values())
            if size > held_columns.MOST_BYTES // 2:
                return None
        places, columns = _joined(pieces)
        if are_rising(places):
            return dict(columns)
        return _taken(columns, np.argsort(places))

    def _read(self, names: Sequence[str]) -> Iterator[Piece]:
        fields = {name: self.fields[name] for name in names}
        narrowed = _only(self._examples, names)
        if any(part.projection.cuts for part in narrowed.parts):  # Columns hold uncut values.
            return in_larger_pieces(_from_records(narrowed, fields))
        return in_larger_pieces(_from_columns(narrowed, fields))


def _only(examples: Examples, names: Sequence[str]) -> Examples:
    """Returns the view with only these of `fields_of` it."""
    if "" in examples.parts[0].projector.item_fields:
        return examples
    return examples.changed(lambda part: part.selected(names))


def _taken(columns: Mapping[str, pa.Array], rows: Positions) -> dict[str, pa.Array]:
    indices = pa.array(rows)
    return {name: column.take(indices) for name, column in columns.items()}


def _key(examples: Examples) -> Hashable:
    parts = [
        (str(part.root), part.projection.focus, repr(part.projection.cuts))
        for part in examples.parts
    ]
    return tuple(parts), str(examples.selection)


def _from_records(examples: Examples, fields: Mapping[str, schema.Field]) -> Iterator[Piece]:
    for places in examples.in_steps():
        batch = run_columns.to_batch(examples.read_fields(places), fields)
        yield Piece(places, dict(zip(fields, batch.columns, strict=True)))


def _from_columns(examples: Examples, fields: Mapping[str, schema.Field]) -> Iterator[Piece]:
    for part, places, positions, _ in examples.groups(np.arange(len(examples.selection))):
        paths = {field.path or COLUMN_KEY: path for path, field in part.projector.fields.items()}
        runs, owners, numbers = part.root.table.locate(positions)
        order = np.lexsort((numbers, owners))
        edges = np.searchsorted(owners[order], np.arange(len(runs) + 1))
        for index, batches in enumerate(RunColumns(part.root.table).of_each(runs)):
            in_run = order[edges[index] : edges[index + 1]]
            wanted = numbers[in_run]
            start = 0
            for batch in batches:
                first, last = wanted.searchsorted([start, start + len(batch)])
                columns = {name: batch.column(paths[name]) for name in fields}
                # A mix can repeat rows many times. Taking also lets go of the other columns.
                for at in range(first, last, len(batch)):
                    some = slice(at, min(at + len(batch), last))
                    yield Piece(places[in_run[some]], _taken(columns, wanted[some] - start))
                start += len(batch)


def in_larger_pieces(pieces: Iterator[Piece]) -> Iterator[Piece]:
    waiting = []
    size = 0
    for piece in pieces:
        waiting.append(piece)
        size += sum(column.get_total_buffer_size() for column in piece.columns.values())
        if size >= run_columns.BLOCK_BYTES or len(waiting) == _MOST_JOINED:
            yield _joined(waiting)
            waiting = []
            size = 0
    if waiting:
        yield _joined(waiting)


def _joined(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    names = pieces[0].columns
    columns = {name: pa.concat_arrays([piece.columns[name] for piece in pieces]) for name in names}
    return Piece(np.concatenate([piece.places for piece in pieces]), columns)
