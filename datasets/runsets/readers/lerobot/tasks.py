"""The tasks' texts, by the number that each row of an episode holds."""

import functools
import io

import numpy as np

from runsets.errors import DataError, abridged
from runsets.readers.episodes.columns import Column
from runsets.readers.lerobot import meta_files, tables
from runsets.readers.lerobot.meta_files import Record
from runsets.readers.runs import Run

LINES = "meta/tasks.jsonl"
TABLE = "meta/tasks.parquet"
INDEX = "task_index"

# The text is the index of a pandas table, which may have no name.
_TEXT_COLUMNS = ("task", "__index_level_0__")


def column(run: Run, name: str, indexes: np.ndarray) -> Column:
    """Returns each row's task, going by the file of that name."""
    texts = parse(meta_files.read(run, name), name)
    numbers = indexes.tolist()
    unknown = sorted(set(numbers) - texts.keys())
    if unknown:
        raise DataError(f"{name}: found no task {abridged(unknown)}, which {INDEX} names")
    return Column.of(np.array([texts[number] for number in numbers], object))


@functools.lru_cache(1)  # Every episode asks, and there may be a task for each.
def parse(data: bytes, name: str) -> dict[int, bytes]:
    """Returns the texts in a file, as UTF-8."""
    texts: dict[int, bytes] = {}
    rows = meta_files.lines(data, name) if name == LINES else _table_rows(data)
    for place, row in rows:
        index = meta_files.whole(row, INDEX, place)
        try:
            text = meta_files.typed(row, "task", str, place).encode()
        except UnicodeEncodeError as error:
            raise DataError(f"{place}: the task is not valid Unicode") from error
        if texts.setdefault(index, text) != text:
            raise DataError(f"{place}: task {index} is listed twice, with two texts")
    return texts


def _text_column(names: list[str]) -> str | None:
    """Returns the column that has a usual name for the texts, or else the only one there is."""
    for name in _TEXT_COLUMNS:
        if name in names:
            return name
    others = [name for name in names if name != INDEX]
    return others[0] if len(others) == 1 else None


def _table_rows(data: bytes) -> list[tuple[str, Record]]:
    with tables.opened(io.BytesIO(data), TABLE) as table:
        names = tables.column_names(table)
        text = _text_column(names)
        if INDEX not in names or text is None:
            raise DataError(f"found the columns {abridged(names)}, expected {INDEX} and task")
        rows = tables.read_all(table, [INDEX, text]).rename_columns([INDEX, "task"])
    numbered = enumerate(tables.records(rows, TABLE))
    return [(f"{TABLE}, row {number}", row) for number, row in numbered]
