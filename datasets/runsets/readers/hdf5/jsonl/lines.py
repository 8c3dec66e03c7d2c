"""The lines of a JSONL file: streamed once, then read again a block at a time."""

import dataclasses
import io
import itertools
import json
from collections.abc import Iterator
from typing import Any

from runsets import json_text, limits
from runsets.errors import DataError
from runsets.readers.runs import Run

_LINE_CHARACTERS = 2**26


@dataclasses.dataclass(frozen=True)
class Position:
    """Where a line starts. Blank lines count in `number` and not in `index`.

    Attributes:
      index: The line's place among the lines, from 0. It names the line's group.
      number: Its number as an editor shows it.
      offset: The bytes before it.
    """

    index: int = 0
    number: int = 1
    offset: int = 0


@dataclasses.dataclass(frozen=True)
class Line:
    """A parsed line. `where` names it in errors."""

    position: Position
    where: str
    value: dict[str, Any]


def read_lines(run: Run, name: str, start: Position | None = None) -> Iterator[Line]:
    """Yields the lines that are not blank, whatever the file's encoding mark and line ends."""
    index, first_number, offset = dataclasses.astuple(start or Position())
    with run.open(name) as stream:
        encoding = _encoding(stream.read(4))
        stream.seek(offset)
        # Bytes that are not UTF-8 pass here, so that the parser names their line.
        errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
        reader = io.TextIOWrapper(stream, encoding, errors, newline="")
        for number in itertools.count(first_number):
            where = f"{name}, line {number}"
            raw = _next_line(reader, where)
            if not raw:
                return
            # A mark can also stand inside a file that was joined from several.
            text = raw.lstrip("\ufeff").strip()
            if text:
                value = _parse(text.encode(errors=errors), where)
                yield Line(Position(index, number, offset), where, value)
                index += 1
            offset += len(raw.encode(encoding, errors))


def _encoding(start: bytes) -> str:
    """Returns a codec with a fixed byte order, which can start anywhere in the file.

    The parser cannot be left to decode, since the encoding decides where a line ends.
    """
    found = json.detect_encoding(start).removesuffix("-sig")
    if found in ("utf-16", "utf-32"):
        return found + ("-le" if start.startswith(b"\xff\xfe") else "-be")
    return found


def _next_line(reader: io.TextIOWrapper, where: str) -> str:
    try:
        line = reader.readline(_LINE_CHARACTERS + 1)
    except UnicodeDecodeError as error:
        raise DataError(f"{where}: found broken {reader.encoding} text from here on") from error
    limits.check(f"{where}: characters", len(line), _LINE_CHARACTERS)
    return line


def _parse(text: bytes, where: str) -> dict[str, Any]:
    value = json_text.parse(text, where)
    if not isinstance(value, dict):
        raise DataError(f"{where}: found {value!r:.40}, expected one JSON object a line")
    return value
