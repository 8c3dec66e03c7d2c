"""Where one episode lies. It is the run's `detail`, so reading it needs no list of episodes."""

import dataclasses
from typing import Any, NamedTuple


class DepthScale(NamedTuple):
    """How a depth video's codes stand for metres."""

    least: float
    most: float
    shift: float
    is_logarithmic: bool


@dataclasses.dataclass(frozen=True)
class Camera:
    """An episode's part of a video, in seconds. Without `stop` the file is the episode's own."""

    key: str
    file: str
    start: float = 0.0
    stop: float | None = None
    depth: DepthScale | None = None


@dataclasses.dataclass(frozen=True)
class Location:
    """An episode's number and files.

    Attributes:
      length: The number of rows that the list of episodes states.
      tables: The files with its rows.
      columns: The keys that meta/info.json declares for them.
      tasks: The file with the tasks' texts.
    """

    index: int
    length: int
    fps: float
    tables: list[str]
    columns: list[str]
    tasks: str
    cameras: list[Camera]
    warnings: list[str]

    @property
    def files(self) -> list[str]:
        return [*self.tables, self.tasks, *(camera.file for camera in self.cameras)]

    def to_json(self) -> list[object]:
        cameras = [
            [each.key, each.file, each.start, each.stop, each.depth and list(each.depth)]
            for each in self.cameras
        ]
        rows = [self.index, self.length, self.fps, self.tables, self.columns, self.tasks]
        return [*rows, cameras, self.warnings]

    @classmethod
    def from_json(cls, detail: Any) -> "Location":
        index, length, fps, tables, columns, tasks, listed, warnings = detail
        cameras = [
            Camera(key, file, start, stop, DepthScale(*depth) if depth else None)
            for key, file, start, stop, depth in listed
        ]
        return cls(index, length, fps, tables, columns, tasks, cameras, warnings)
