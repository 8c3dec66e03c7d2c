"""What expressions give for each whole run, which is how a build chooses splits by rule."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from runsets import schema
from runsets.errors import UsageError
from runsets.store.manifest import RunEntry
from runsets.views.columns import database, queries, rows
from runsets.views.columns.queries import PLACE
from runsets.views.columns.rows import Piece
from runsets.views.columns.run_columns import RunColumns
from runsets.views.columns.sql import Sql


class ReadableRun(NamedTuple):
    """A run, and what gives its columns."""

    entry: RunEntry
    columns: RunColumns


def matching(
    conditions: Sequence[Sql], features: schema.Features, runs: Sequence[ReadableRun]
) -> list[set[str]]:
    """Returns, for each condition, the names of the runs in which any example meets it."""
    if not conditions:
        return []
    # The line break ends a comment.
    tests = ", ".join(f"count(*) FILTER (WHERE ({each.text}\n)) > 0" for each in conditions)
    statement = f"SELECT {PLACE}, {tests} FROM {database.TABLE} GROUP BY 1"
    try:
        places, *answers = _run(statement, conditions, features, runs).columns
    except UsageError as error:
        if len(conditions) == 1:
            raise _naming_the_run(error, statement, conditions[0], features, runs) from None
        # All were asked in one pass over the columns, which does not tell whose fault it is.
        return [matching([each], features, runs)[0] for each in conditions]
    return [{runs[n].entry.name for n in places.filter(met).to_pylist()} for met in answers]


def value_counts(
    expression: Sql, features: schema.Features, runs: Sequence[ReadableRun]
) -> dict[str, dict[str, int]]:
    """Returns, by each run's name, how many of its examples give each value, as text."""
    value = f"coalesce(CAST(({expression.text}\n) AS VARCHAR), 'NULL')"
    statement = f"SELECT {PLACE}, {value}, count(*) FROM {database.TABLE} GROUP BY 1, 2"
    try:
        table = _run(statement, [expression], features, runs)
    except UsageError as error:
        raise _naming_the_run(error, statement, expression, features, runs) from None
    counts: dict[str, dict[str, int]] = {}
    for place, text, times in zip(*(each.to_pylist() for each in table.columns), strict=True):
        counts.setdefault(runs[place].entry.name, {})[text] = times
    return counts


def _run(
    statement: str, used: Sequence[Sql], features: schema.Features, runs: Sequence[ReadableRun]
) -> pa.Table:
    fields = schema.fields(features)
    named = {name: fields[name] for each in used for name in each.fields_among(fields)}
    pieces = _Pieces(runs, named)
    return queries.run(statement, used[0], fields, pieces, rows.empty(named), queries.with_places)


def _naming_the_run(
    error: UsageError,
    statement: str,
    expression: Sql,
    features: schema.Features,
    runs: Sequence[ReadableRun],
) -> UsageError:
    """Returns the error of the first run on which a statement fails, unless it fails on none."""

    def error_on(some: Sequence[ReadableRun]) -> UsageError | None:
        try:
            _run(statement, [expression], features, some)
        except UsageError as found:
            return found
        return None

    if error_on([]):
        return error
    while len(runs) > 1:
        half = len(runs) // 2
        runs = runs[:half] if error_on(runs[:half]) else runs[half:]
    own = error_on(runs)
    return UsageError(f"In run {runs[0].entry.name}, {own}") if own else error


class _Pieces:
    """The rows of some runs. A row's place is the index of its run."""

    def __init__(self, runs: Sequence[ReadableRun], fields: Mapping[str, schema.Field]) -> None:
        self._runs = runs
        self._fields = fields

    def __iter__(self) -> Iterator[Piece]:
        return rows.in_larger_pieces(self._of_each_run())

    def _of_each_run(self) -> Iterator[Piece]:
        for source in dict.fromkeys(run.columns for run in self._runs):
            places = [place for place, run in enumerate(self._runs) if run.columns is source]
            entries = [self._runs[place].entry for place in places]
            for place, batches in zip(places, source.of_each(entries), strict=True):
                for batch in batches:
                    # Copying lets go of the other columns, which share the batch's buffer.
                    columns = {
                        name: pa.concat_arrays([batch.column(name)]) for name in self._fields
                    }
                    yield Piece(np.full(len(batch), place), columns)
