"""Tables of text as people and spreadsheets save them: CSV and its relatives."""

import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from runsets.errors import DataError, abridged

_SEPARATORS = ",;\t|"
# A title may stand above the header, in at most so many rows.
_TITLE_ROWS = 20
_TRUTH = {"true": True, "false": False}
# A leading zero marks a code, not a number.
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]*)")
_NUMBER = re.compile(r"[+-]?(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|nan|inf)", re.I)
_DECIMAL_COMMA = re.compile(r"[+-]?(0|[1-9][0-9]*),[0-9]+(e[+-]?[0-9]+)?", re.I)
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,][0-9]{3})+")
# Numbers as they are shown, not stored: with a group mark, a unit's sign, or another minus.
_SHOWN_NUMBER = re.compile(r"[-+(\u2212]?[$\xa3\u20ac]?\s?[0-9][0-9.,'\s]*[%$\u20ac)-]?")
_NO_VALUE = re.compile(r"#[A-Z/0!?]+|n/?a|null|none|-", re.I)


@dataclasses.dataclass(frozen=True)
class Sheet:
    """A table's cells, by the names in its header.

    Attributes:
      name: Stands for the file in errors.
      lines: Where each row ends in the file.
    """

    name: str
    columns: Mapping[str, Sequence[str]]
    lines: Sequence[int]
    separator: str

    def values(self, column: str) -> Sequence[bool | int | float | str | None]:
        """Returns a column as truth values, integers or floats if all are such, else as text.

        An empty cell among those is None. A column that only nearly holds numbers is an error.
        """
        cells = [cell.strip() for cell in self.columns[column]]
        filled = [cell for cell in cells if cell]
        parse = self._parser(column, filled) if filled else None
        if parse is None:
            return cells
        return [parse(cell) if cell else None for cell in cells]

    def _parser(self, column: str, cells: list[str]) -> Callable[[str], bool | int | float] | None:
        if all(cell.lower() in _TRUTH for cell in cells):
            return lambda cell: _TRUTH[cell.lower()]
        if all(map(_INTEGER.fullmatch, cells)):
            is_code = any(len(cell) > 20 or abs(int(cell)) >= 2**63 for cell in cells)
            return None if is_code else int
        odd = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
        fractions = [cell for cell in cells if not _INTEGER.fullmatch(cell)]
        may_be_thousands = all(map(_THOUSANDS.fullmatch, fractions))
        # Where the separator is a semicolon, the decimal mark is usually a comma.
        if not odd and may_be_thousands and self.separator == ";":
            raise self._fault(column, fractions[0], "which may be a whole number or a fraction")
        if not odd:
            return float
        has_commas = all(map(_DECIMAL_COMMA.fullmatch, fractions))
        if has_commas and (self.separator == ";" or not may_be_thousands):
            return lambda cell: float(cell.replace(",", "."))
        marks = [cell for cell in odd if _NO_VALUE.fullmatch(cell)]
        shown = [cell for cell in odd if _SHOWN_NUMBER.fullmatch(cell) and not cell.isdecimal()]
        if len(marks) + len(shown) == len(odd) and len(marks) < len(cells):
            raise self._fault(column, odd[0], "expected a plain number such as 1234.5")
        return None

    def _fault(self, column: str, cell: str, problem: str) -> DataError:
        line = self.lines[[each.strip() for each in self.columns[column]].index(cell)]
        return DataError(
            f"{self.name}, line {line}, column {column}: found {cell!r}, {problem}. Save the "
            "numbers unformatted; or use JSONL, where text and numbers are told apart."
        )


def text_of(data: bytes, name: str) -> str:
    """Returns a file of UTF-8 as text."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(name) from error
    if "\0" in text:
        raise _not_utf8(name)
    return text


def read(data: bytes, name: str, *, key: str) -> Sheet:
    """Returns a table whose header has the column `key`, which tells the separator too.

    Empty rows and columns are passed over, and so is whatever stands above the header.
    """
    text = text_of(data, name)
    for separator in _SEPARATORS:
        rows = _rows(text, separator, name)
        try:
            header = _header(rows, key)
        except DataError:  # Quotes make sense only with the right separator.
            continue
        if header:
            return _sheet(name, header, rows, separator)
    first = text.strip().partition("\n")[0].strip()
    found = f"the first line {first!r:.80}" if first else "an empty file"
    raise DataError(f"{name}: found {found}, expected a header with the column {key}.")


def _not_utf8(name: str) -> DataError:
    return DataError(
        f'{name} is not text in UTF-8. From a spreadsheet, save it as "CSV UTF-8", '
        "not as a workbook or as Unicode text."
    )


def _rows(text: str, separator: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Yields each row that has content, with its line's number."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                yield reader.line_num, row
    except csv.Error as error:
        raise DataError(f"{name}, line {reader.line_num}: broken CSV ({error}).") from error


def _header(rows: Iterator[tuple[int, list[str]]], key: str) -> list[str] | None:
    for _, row in itertools.islice(rows, _TITLE_ROWS + 1):
        cells = [cell.strip() for cell in row]
        if key in map(str.lower, cells):
            return [key if cell.lower() == key else cell for cell in cells]
    return None


def _sheet(
    name: str, header: list[str], rows: Iterator[tuple[int, list[str]]], separator: str
) -> Sheet:
    titles = [title for title in header if title]
    repeated = sorted({title for title in titles if titles.count(title) > 1})
    if repeated:
        raise DataError(f"{name}: the header has {abridged(repeated)} more than once.")
    columns: dict[str, list[str]] = {title: [] for title in titles}
    lines = []
    for line, row in rows:
        lines.append(line)
        for title, cell in itertools.zip_longest(header, row, fillvalue=""):
            if title:
                columns[title].append(cell)
            elif cell.strip():
                raise DataError(
                    f"{name}, line {line}: found {cell!r:.40} in a column that has no name. "
                    f"A cell that holds {separator!r} needs double quotes around it."
                )
    return Sheet(name, columns, lines, separator)
