"""The list of episodes: meta/episodes.jsonl in v2, and the tables in meta/episodes in v3."""

import dataclasses
from collections.abc import Iterator

from runsets.errors import DataError
from runsets.readers.lerobot import info, meta_files, tables
from runsets.readers.lerobot.info import Info
from runsets.readers.lerobot.location import Camera
from runsets.readers.lerobot.meta_files import Record
from runsets.readers.runs import Run

_LINES = "meta/episodes.jsonl"
_TABLES = "meta/episodes/"


@dataclasses.dataclass(frozen=True)
class Listed:
    """What the list says of an episode. `cameras` lacks those of which it says nothing."""

    index: int
    length: int
    table: str
    cameras: dict[str, Camera]


def read(run: Run, stated: Info) -> list[Listed]:
    """Returns the episodes in the order of their numbers."""
    if stated.shares_files:
        rows, parse = list(_table_rows(run)), _in_shared_files
    else:
        rows, parse = meta_files.lines(meta_files.read(run, _LINES), _LINES), _in_own_files
    episodes: dict[int, Listed] = {}
    for place, row in rows:
        episode = parse(row, place, stated)
        if episodes.setdefault(episode.index, episode) != episode:
            raise DataError(f"{place}: episode {episode.index} is listed twice, and differently")
    if not episodes:
        name = _TABLES if stated.shares_files else _LINES
        raise DataError(f"{name}: found no episodes, expected at least one")
    return [episodes[index] for index in sorted(episodes)]


def _in_own_files(row: Record, place: str, stated: Info) -> Listed:
    index = meta_files.whole(row, tables.EPISODE, place)
    fields = {"episode_index": index, "episode_chunk": index // stated.chunk_size}
    cameras = {
        key: Camera(key, info.file_name(stated.video_path, video_key=key, **fields), depth=depth)
        for key, depth in stated.cameras.items()
    }
    table = info.file_name(stated.data_path, **fields)
    return Listed(index, meta_files.whole(row, "length", place), table, cameras)


def _in_shared_files(row: Record, place: str, stated: Info) -> Listed:
    def fields(group: str) -> dict[str, int]:
        names = ("chunk_index", "file_index")
        return {name: meta_files.whole(row, f"{group}/{name}", place) for name in names}

    cameras = {}
    for key, depth in stated.cameras.items():
        group = f"videos/{key}"
        if row.get(f"{group}/file_index") is not None:
            file = info.file_name(stated.video_path, video_key=key, **fields(group))
            start = meta_files.number(row, f"{group}/from_timestamp", place)
            stop = meta_files.number(row, f"{group}/to_timestamp", place)
            cameras[key] = Camera(key, file, start, stop, depth)
    index = meta_files.whole(row, tables.EPISODE, place)
    table = info.file_name(stated.data_path, **fields("data"))
    return Listed(index, meta_files.whole(row, "length", place), table, cameras)


def _table_rows(run: Run) -> Iterator[tuple[str, Record]]:
    def needed(names: list[str]) -> list[str]:
        # `dataset_from_index` is often wrong, and the statistics are most of the table.
        places = [name for name in names if name.startswith(("data/", "videos/"))]
        return [name for name in (tables.EPISODE, "length") if name in names] + places

    for name in run.files:
        if name.startswith(_TABLES) and is_table(name):
            rows, _ = tables.whole(run, name, needed)
            for number, row in enumerate(tables.records(rows, name)):
                yield f"{name}, row {number}", row


def is_table(name: str) -> bool:
    """Returns whether a file is a table, and not what macOS leaves beside one."""
    return name.endswith(".parquet") and not name.rpartition("/")[2].startswith(".")
