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
    for place, row in meta_files.lines(data, name) if name == LINES else _table_rows(data):
        index = meta_files.whole(row, INDEX, place)
        try:
            text = meta_files.typed(row, "task", str, place).encode()
        except UnicodeEncodeError as error:
            raise DataError(f"{place}: the task is not valid Unicode") from error
        if texts.setdefault(index, text) != text:
            raise DataError(f"{place}: task {index} is listed twice, with two texts")
    return texts


def _table_rows(data: bytes) -> list[tuple[str, Record]]:
    with tables.opened(io.BytesIO(data), TABLE) as table:
        names = tables.column_names(table)
        others = [name for name in names if name != INDEX]
        texts = [name for name in _TEXT_COLUMNS if name in names] or others
        if INDEX not in names or not texts or (texts is others and len(others) > 1):
            raise DataError(f"found the columns {abridged(names)}, expected {INDEX} and task")
        rows = tables.read_all(table, [INDEX, texts[0]]).rename_columns([INDEX, "task"])
    numbered = enumerate(tables.records(rows, TABLE))
    return [(f"{TABLE}, row {number}", row) for number, row in numbered]
