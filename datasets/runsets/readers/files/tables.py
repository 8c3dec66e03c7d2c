"""CSV, TSV and JSON Lines: a field for each column."""

import numpy as np

from runsets import limits, spreadsheet
from runsets.errors import DataError
from runsets.readers.files import documents, target, values
from runsets.readers.files.target import Columns, Target


def read_csv(file: Target) -> Columns:
    """Returns each column or, for numbers without a header, one array of rows."""
    sheet = spreadsheet.read_records(file.read(limits.TABLE_BYTES), file.name)

    def label(row: int) -> str:
        return f"line {sheet.lines[row]}"

    if not sheet.has_header:
        columns = [sheet.measurements(name) for name in sheet.columns]
        rows = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        return values.of_rows(file, file.path, rows, label)
    if not sheet.lines:
        raise DataError("found a header and no rows")
    found: Columns = {}
    for name in sheet.columns:
        path = file.below(file.path, name)
        if file.wants(path):
            target.add(
                found, values.of_rows(file, path, sheet.measurements(name), label), file.name
            )
    return found


def read_json_lines(file: Target) -> Columns:
    rows = documents.lines(file)
    numbers = np.fromiter(rows, int)
    return values.of_rows(file, file.path, list(rows.values()), lambda at: f"line {numbers[at]}")
