"""One episode: its rows and the places of its frames, checked against each other."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from runsets.errors import DataError, abridged
from runsets.readers import advice
from runsets.readers.episodes import contents
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.fields import Field
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.lerobot import cameras, pictures, table_columns, tables, tasks
from runsets.readers.lerobot.cameras import Footage, Timing
from runsets.readers.lerobot.location import Location
from runsets.readers.lerobot.options import LerobotOptions
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

_TASK = "task"
_FRAME = "frame_index"
_TIME = "timestamp"


@dataclasses.dataclass(frozen=True)
class Recording:
    """An episode's fields by path.

    Attributes:
      pictures: The paths of the columns that hold a picture file in each row.
      dropped: The paths that were not read.
      size: The bytes that it takes in the source.
    """

    columns: dict[str, Column]
    pictures: list[str]
    footage: dict[str, Footage]
    dropped: list[str]
    size: int
    warnings: list[str]

    def digests(self) -> dict[str, str]:
        """Returns a digest for each field, in which no other episode of its files has a part."""
        found = {path: column.digest() for path, column in self.columns.items()}
        return found | {path: each.digest for path, each in self.footage.items()}

    def contents(self, options: LerobotOptions, *, file_path: str) -> Contents:
        given: dict[str, Column | Field] = dict(self.columns)
        if options.images:
            for path in self.pictures:
                given[path] = pictures.field(path, self.columns[path], options)
        for path, each in self.footage.items():
            given[path] = each.field(vary=matches(path, options.vary), portable=options.portable)
        given |= dict.fromkeys(self.dropped, Column.of(np.empty(0)))
        found = contents.of(given, options, file_path=file_path)
        found.warnings.extend(self.warnings)
        return found


def load(run: Run, drop: Sequence[str]) -> Recording:
    """Reads an episode's rows, and finds its frames without decoding them."""
    location = Location.from_json(run.detail)
    camera_keys = [camera.key for camera in location.cameras]
    paths: dict[str, str] = {}

    def wanted(names: list[str]) -> list[str]:
        # Some writers put the video's name and a time in a column for each camera.
        keys = [name for name in names if name not in camera_keys and name != "__index_level_0__"]
        paths.update(table_columns.paths([*keys, *camera_keys]))
        if tasks.INDEX in keys and _TASK in paths:
            paths[_TASK] = contents.unreserved(_TASK, paths.values(), [_TASK])
        return [key for key in keys if key == tasks.INDEX or not matches(paths[key], drop)]

    rows, size = _rows(run, location, wanted)
    place = location.tables[0]
    columns = {paths[key]: _column(rows[key], paths[key], place) for key in rows.column_names}
    dropped = [path for path in paths.values() if matches(path, drop)]
    if matches(_TASK, drop):
        dropped.append(_TASK)
    elif tasks.INDEX in columns:
        indexes = _numbers(columns, tasks.INDEX, place)
        columns[_TASK] = tasks.column(run, location.tasks, indexes)
    _check_numbering(columns, location)
    timing = _timing(columns, location)
    footage = {
        paths[camera.key]: cameras.footage(run, camera, timing)
        for camera in location.cameras
        if paths[camera.key] not in dropped
    }
    absent = [key for key in location.columns if key not in paths]
    warnings = location.warnings + [text for each in footage.values() for text in each.warnings]
    if absent:
        warnings.append(f"meta/info.json declares {abridged(absent)}, which the table lacks.")
    return Recording(
        columns={path: column for path, column in columns.items() if path not in dropped},
        pictures=[paths[k] for k in rows.column_names if table_columns.holds_pictures(rows[k])],
        footage=footage,
        dropped=dropped,
        size=size + sum(each.span.size for each in footage.values()),
        warnings=warnings,
    )


def _rows(run: Run, location: Location, wanted: tables.Wanted) -> tuple[pa.Table, int]:
    """Returns the episode's rows, and the bytes that they take in their files."""
    first, *others = location.tables
    if location.tasks == tasks.LINES:
        rows, size = tables.whole(run, first, wanted)
    else:
        rows, size = tables.episode(run, first, location.index, wanted)
    if others and len(rows) < location.length:
        parts = [tables.episode(run, name, location.index, wanted) for name in sorted(others)]
        parts.insert(sorted(location.tables).index(first), (rows, size))
        if any(part.schema != rows.schema for part, _ in parts):
            raise DataError(f"{abridged(location.tables)}: its rows differ in their columns")
        rows = pa.concat_tables(part for part, _ in parts)
        size = sum(part_size for _, part_size in parts)
    if len(rows) != location.length:
        raise DataError(
            f"{first}: found {len(rows):,} rows of episode {location.index}, "
            f"expected {location.length:,} as the list of episodes says"
        )
    if not len(rows):
        raise DataError(f"{first}: found no rows of episode {location.index}")
    return rows, size


def _column(values: pa.ChunkedArray, path: str, place: str) -> Column:
    try:
        if table_columns.holds_pictures(values):
            return table_columns.picture_files(values)
        return table_columns.of(values)
    except DataError as error:
        raise DataError(
            f"{place}, {path}: {error}. `{advice.adding('drop', path)}` leaves the column out"
        ) from error


def _numbers(columns: Mapping[str, Column], path: str, place: str) -> np.ndarray:
    """Returns one of LeRobot's own columns. Other writers make each value a list of one."""
    values = columns[path].read_all()
    if values.dtype.kind not in "iuf" or values.size != len(values):
        raise DataError(
            f"{place}, {path}: found {values.dtype}{list(values.shape[1:])}, expected a number"
        )
    return values.reshape(-1)


def _check_numbering(columns: Mapping[str, Column], location: Location) -> None:
    if _FRAME not in columns:
        return
    place = location.tables[0]
    numbers = _numbers(columns, _FRAME, place)
    gaps = np.flatnonzero(numbers[1:] != numbers[:-1] + 1)
    if len(gaps):
        raise DataError(
            f"{place}: found {_FRAME} {numbers[gaps[0] + 1]} in row {gaps[0] + 1} of the episode, "
            f"expected {numbers[gaps[0]] + 1}. To take the rows as they are, "
            f"use `{advice.adding('drop', _FRAME)}`"
        )


def _timing(columns: Mapping[str, Column], location: Location) -> Timing:
    if _TIME not in columns:
        return Timing(location.length, location.fps)
    place = location.tables[0]
    times = _numbers(columns, _TIME, place).astype(np.float64)
    is_sound = np.abs(times) < 2**62
    is_sound[1:] &= times[1:] >= times[:-1]
    if not is_sound.all():
        row = int(np.argmin(is_sound))
        after = f" after {times[row - 1]:g}" if row else ""
        raise DataError(
            f"{place}: found {_TIME} {times[row]:g}{after} in row {row} of the episode, expected "
            "times that rise. It may be two recordings under one number. To take the rows as "
            f"they are, use `{advice.adding('drop', _TIME)}`"
        )
    periods = (times - times[0]) * location.fps
    is_even = bool(np.all(np.abs(periods - np.arange(len(times))) <= 0.5))
    return Timing(location.length, location.fps, round(times[0] * location.fps), is_even)
