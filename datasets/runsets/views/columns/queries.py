"""Filtering, exporting and querying a view's columns. docs/queries.md is the manual."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import duckdb
import numpy as np
import pyarrow as pa

from runsets import schema
from runsets.errors import UsageError
from runsets.views.columns import arrow_values, database, rows, sql
from runsets.views.columns.rows import Piece, Rows
from runsets.views.columns.sql import Sql
from runsets.views.examples import Examples, Part
from runsets.views.selections import Positions, are_rising

PLACE = "_runsets_place"
_SPLIT = "split"


def where(examples: Examples, text: str) -> Positions:
    """Returns the places of the examples for which an expression is true, in rising order."""
    condition = sql.expression(text, "where")
    examples = examples.changed(Part.unselected)
    fields = _shared_fields(examples)
    found = Rows(examples, condition.fields_among(fields))
    # The line break ends a comment.
    statement = f"SELECT {PLACE} FROM {database.TABLE} WHERE ({text}\n)"
    result = run(statement, condition, fields, found, found.empty(), with_places)
    places: Positions = result.column(0).to_numpy()
    return places if are_rising(places) else np.sort(places)


def to_arrow(examples: Examples) -> pa.Table:
    """Returns the view's small fields, with a row for each example, in order."""
    fields = rows.fields_of(examples)
    names = list(arrow_values.small(fields))
    if not names:
        raise UsageError(
            f"The view has no small field, only {', '.join(fields)}. Read those with `view.batch`."
        )
    pieces = list(Rows(examples, names))
    table = pa.Table.from_batches([arrow_values.nested(piece.columns) for piece in pieces])
    places = np.concatenate([piece.places for piece in pieces])
    return table if are_rising(places) else table.take(np.argsort(places))


def query(examples: Examples, text: str) -> pa.Table:
    """Returns the result of a SELECT on one root's examples, which gain the column `split`."""
    statement = sql.query(text, "query")
    fields = rows.fields_of(examples)
    found = Rows(examples, statement.fields_among(fields))
    if any(name.lower().partition("/")[0] == _SPLIT for name in fields):
        return run(text, statement, fields, found, found.empty(), _with_any_column)
    (part,) = examples.parts
    names = pa.array([split for split, _ in part.root.ranges], pa.string())
    ends = np.cumsum([len(span) for _, span in part.root.ranges])

    def with_splits(piece: Piece) -> Mapping[str, pa.Array]:
        return {_SPLIT: names.take(ends.searchsorted(piece.places, "right")), **piece.columns}

    fields = {_SPLIT: schema.Field((_SPLIT,), schema.Text()), **fields}
    return run(text, statement, fields, found, found.empty(), with_splits)


def run(
    statement: str,
    source: Sql,
    fields: Mapping[str, schema.Field],
    pieces: Iterable[Piece],
    empty: Piece,
    columns_of: Callable[[Piece], Mapping[str, pa.Array]],
) -> pa.Table:
    """Runs a statement that was made of a user's SQL, and explains an error in their terms."""

    def batches() -> Iterator[pa.RecordBatch]:
        return (arrow_values.nested(columns_of(piece)) for piece in pieces)

    try:
        return database.run(statement, arrow_values.nested(columns_of(empty)).schema, batches)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise source.explained(error, fields) from None


def with_places(piece: Piece) -> Mapping[str, pa.Array]:
    return {**piece.columns, PLACE: pa.array(piece.places)}


def _with_any_column(piece: Piece) -> Mapping[str, pa.Array]:
    return piece.columns or with_places(piece)


def _shared_fields(examples: Examples) -> dict[str, schema.Field]:
    """Returns the fields that all parts of a join have, with one type."""
    fields = rows.fields_of(examples)
    for part in examples.parts[1:]:
        others = rows.fields_of(Examples.of([part]))
        fields = {
            name: field
            for name, field in fields.items()
            if name in others and others[name].describe() == field.describe()
        }
    return fields
