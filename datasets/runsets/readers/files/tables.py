"""CSV, TSV and JSON Lines: a field for each column."""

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
        skipped = 1 if _starts_with_column_numbers(file, sheet) else 0
        columns = [sheet.measurements(name)[skipped:] for name in sheet.columns]
        rows = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        return values.of_rows(file, file.path, rows, lambda row: label(row + skipped))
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
    numbers = list(rows)
    return values.of_rows(file, file.path, list(rows.values()), lambda at: f"line {numbers[at]}")


def _starts_with_column_numbers(file: Target, sheet: spreadsheet.Sheet) -> bool:
    """Whether the first row is the header 0, 1, 2 of pandas. It could be data, so this warns."""
    columns = list(sheet.columns.values())
    if len(columns) < 2 or any(cells[0] != str(at) for at, cells in enumerate(columns)):
        return False
    # Whoever writes 0.5 or 1.0 in every other row would not write 1 in the first.
    is_header = any(cells[1:] and all("." in cell for cell in cells[1:]) for cells in columns[1:])
    taken = "a header, and left out" if is_header else "data, though pandas writes such a header"
    file.warn(
        f"The first row of {file.field(file.path)} counts the columns. It is taken for {taken}."
    )
    return is_header
