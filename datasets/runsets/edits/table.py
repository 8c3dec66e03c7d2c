"""The file of `--table`: a row for each run, and a column for each field."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping

from runsets import json_text, limits, schema, spreadsheet
from runsets.edits import constants
from runsets.edits.constants import Constant
from runsets.errors import DataError, NotFoundError, UsageError, abridged, suggestion
from runsets.features import inference
from runsets.fs import files
from runsets.store import run_names

_RUN = "run"
_JSON_LINES = (".jsonl", ".ndjson")
# Near matches are sought for a run only in a table this small, since many runs may lack a row.
_SEARCHED_ROWS = 2000


@dataclasses.dataclass(frozen=True)
class Row:
    """One line's values by path. An empty cell among numbers has none."""

    line: int
    values: Mapping[str, object]


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows by the run that they name, and for each column the feature that holds all its values."""

    path: str
    rows: Mapping[str, list[Row]]
    features: Mapping[str, schema.Leaf]

    def row(self, name: str, label: str) -> dict[str, Constant]:
        """Returns a run's values, or raises DataError unless it has one whole row."""
        rows = next((self.rows[key] for key in keys_for(name, label) if key in self.rows), None)
        if rows is None:
            raise DataError(f"{self.path} has no row for it. {self._hint(name)}")
        if len(rows) > 1:
            lines = abridged(row.line for row in rows)
            raise DataError(f"{self.path} has {len(rows)} rows for it, in lines {lines}. Keep one.")
        [row] = rows
        empty = [path for path in self.features if path not in row.values]
        if empty:
            raise DataError(f"{self.path}, line {row.line}: no value for {abridged(empty)}.")
        return {path: Constant(row.values[path], leaf) for path, leaf in self.features.items()}

    def _hint(self, name: str) -> str:
        if name.isdecimal() and name.lstrip("0") in self.rows:
            return (
                f"It has {name.lstrip('0')}: a spreadsheet drops leading zeros, "
                "unless the column is formatted as text."
            )
        if len(self.rows) > _SEARCHED_ROWS:
            return f"Its rows are for {abridged(self.rows, 3)}."
        return suggestion(name, self.rows)


def keys_for(name: str, label: str) -> list[str]:
    """Returns what a row may call a run, best first: it, then the file or folder that holds it.

    Its source's label may be left out.
    """
    keys = []
    for container in run_names.containers(name):
        keys += [container, container.removeprefix(f"{label}/")]
    return keys


def read(path: str) -> Table:
    """Returns the table in a CSV or JSONL file, or raises UsageError."""
    if not files.is_file(path):
        raise NotFoundError(f"The table {path} does not exist.")
    try:
        with files.system(path).open(path) as file:
            limits.check(f"{path}: bytes", file.seek(0, 2), limits.TABLE_BYTES)
            file.seek(0)
            data = file.read()
        lines = _json_rows(data, path) if path.lower().endswith(_JSON_LINES) else _rows(data, path)
        rows: dict[str, list[Row]] = {}
        for run, row in lines:
            rows.setdefault(run.strip().strip("/"), []).append(row)
        return Table(path, rows, _features([row for each in rows.values() for row in each], path))
    except DataError as error:
        raise UsageError(f"--table {error}") from error


def _rows(data: bytes, path: str) -> Iterator[tuple[str, Row]]:
    sheet = spreadsheet.read(data, path, key=_RUN)
    columns = {name: sheet.values(name) for name in sheet.columns if name != _RUN}
    for number, (line, run) in enumerate(zip(sheet.lines, sheet.columns[_RUN], strict=True)):
        if not run.strip():
            raise DataError(f"{path}, line {line}: the column {_RUN} is empty.")
        values = {name: column[number] for name, column in columns.items()}
        yield run, Row(line, {name: value for name, value in values.items() if value is not None})


def _json_rows(data: bytes, path: str) -> Iterator[tuple[str, Row]]:
    for line, text in enumerate(spreadsheet.text_of(data, path).encode().splitlines(), 1):
        if not text.strip():
            continue
        entry = json_text.parse(text, f"{path}, line {line}")
        if not isinstance(entry, dict) or type(entry.get(_RUN)) not in (str, int):
            raise DataError(
                f"{path}, line {line}: found {entry!r:.60}, expected an object whose "
                f'"{_RUN}" is a run\'s name.'
            )
        run = str(entry.pop(_RUN))
        values = dict(constants.flattened("", entry)) if entry else {}
        yield run, Row(line, {name: value for name, value in values.items() if value is not None})


def _features(rows: list[Row], path: str) -> dict[str, schema.Leaf]:
    if not rows:
        raise DataError(f"{path} has no rows.")
    columns: dict[str, list[object]] = {}
    for row in rows:
        for name, value in row.values.items():
            columns.setdefault(name, []).append(value)
    if not columns:
        raise DataError(f"{path} has no column beside {_RUN}.")
    features = {}
    for name, values in columns.items():
        if "" in name.split("/") or name.partition("/")[0] == "origin":
            raise DataError(f"{path}: the column {name!r} is no path for a field.")
        try:
            guesses = (inference.guess(value, name) for value in values)
            guess = functools.reduce(functools.partial(inference.widen, path=name), guesses)
            lengths = {len(value) if isinstance(value, list) else None for value in values}
            features[name] = constants.feature_for(guess, values[0] if len(lengths) == 1 else None)
        except DataError as error:
            raise DataError(f"{path}, column {name}: {error}.") from error
    return features
