"""Tables of text as people and spreadsheets save them: CSV and its relatives."""

import collections
import contextlib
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
_SAMPLE_ROWS = 100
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
      has_header: If not, the columns are named by their numbers.
    """

    name: str
    columns: Mapping[str, Sequence[str]]
    lines: Sequence[int]
    separator: str
    has_header: bool = True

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

    def measurements(self, column: str) -> Sequence[bool | int | float | str | None]:
        """Returns `values`, but refuses words among numbers, such as a row of units or totals."""
        found = self.values(column)
        texts = [cell for cell in found if cell and isinstance(cell, str)]
        words = [cell for cell in texts if not _is_number(cell)]
        if words and len(words) * 2 <= len(texts):
            raise self._fault(column, words[0], "expected a number as in the other rows")
        return found if any(cell != "" for cell in found) else [None] * len(found)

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


def read_records(data: bytes, name: str) -> Sheet:
    """Returns a table whose columns are not known, and in which every row has every column.

    The separator is the one that makes most rows equally wide, and the header is the first row of
    that width. Numbers alone need no header.
    """
    text = text_of(data, name)
    separator, width = _separator_and_width(text, name)
    rows = _rows(text, separator, name)
    titles = []
    for line, row in itertools.islice(rows, _TITLE_ROWS + 1):
        if _width(row) >= width and not _is_title(row, width):
            break
        titles.append(line)
    else:
        raise DataError(f"{name}: found {'no header' if text.strip() else 'an empty file'}.")
    cells = [cell.strip() for cell in row]
    if not all(_is_number(cell) or not cell for cell in cells) or _counts_columns(cells):
        if separator == " " and cells[0] == "#":
            del cells[0]
        cells[0] = cells[0].removeprefix("#").strip()  # As NumPy writes a header.
        if not cells[0] and _filled(cells) < width:
            cells[0] = "index"  # As pandas writes a table.
        return _sheet(name, cells, _whole(name, rows, _width(cells)), separator)
    if any(not text.splitlines()[title - 1].startswith("#") for title in titles):
        raise DataError(
            f"{name}, line {line}: found {width} columns of numbers, expected a header that names "
            "as many above them. With decimal commas, separate the columns by semicolons."
        )
    header = [str(number) if cell else "" for number, cell in enumerate(cells)]
    rows = _whole(name, itertools.chain([(line, row)], rows), _width(cells))
    return dataclasses.replace(_sheet(name, header, rows, separator), has_header=False)


def _separator_and_width(text: str, name: str) -> tuple[str, int]:
    """Returns the separator, and the number of filled cells in a row. Of equals the first wins."""
    best, most = ("\t", 1), 0
    for separator in ("\t", ";", ",", "|", " "):
        rows: list[list[str]] = []
        with contextlib.suppress(DataError):  # Quotes make sense only with the right separator.
            for _, row in itertools.islice(_rows(text, separator, name), _SAMPLE_ROWS):
                rows.append(row)
        # Text has spaces too, so they separate only numbers that nothing else does.
        if separator == " " and (most or not _ends_in_numbers(rows)):
            break
        widths = collections.Counter(len(row) for row in rows if len(row) > 1)
        for width, count in widths.items():
            if count > most and count * 2 >= len(rows) - _titles(rows, width):
                filled = max(_filled(row) for row in rows if len(row) == width)
                best, most = (separator, filled), count
    return best


def _ends_in_numbers(rows: list[list[str]]) -> bool:
    return bool(rows) and all(_is_number(cell) for cell in rows[-1] if cell)


def _filled(row: list[str]) -> int:
    """Returns how many cells are not blank."""
    return sum(1 for cell in row if cell.strip())


def _titles(rows: list[list[str]], width: int) -> int:
    """Returns how many rows stand above the first of this width, if that one may be a header."""
    above = next(number for number, row in enumerate(rows) if len(row) == width)
    return above if above < len(rows) - 1 else 0


def _width(row: list[str]) -> int:
    """Returns the number of cells up to the last that is filled."""
    return max((number for number, cell in enumerate(row, 1) if cell.strip()), default=0)


def _is_title(row: list[str], width: int) -> bool:
    """A header names every column, or all but the first."""
    return _filled(row) < (width if row[0].strip() else width - 1)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _DECIMAL_COMMA.fullmatch(cell) or cell.isdecimal())


def _counts_columns(cells: list[str]) -> bool:
    """Whether it is the header that pandas gives columns without names, after its index."""
    return len(cells) > 1 and cells == ["", *map(str, range(len(cells) - 1))]


def _whole(
    name: str, rows: Iterator[tuple[int, list[str]]], width: int
) -> Iterator[tuple[int, list[str]]]:
    for line, row in rows:
        if len(row) < width:
            raise DataError(
                f"{name}, line {line}: found {len(row)} cells, expected {width}. "
                "The file is cut off, or the line is no row of the table."
            )
        yield line, row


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
    counts = collections.Counter(titles)
    repeated = sorted({title for title in titles if counts[title] > 1})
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
