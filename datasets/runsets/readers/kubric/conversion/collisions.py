"""The collisions in events.json, and which of them belong to an example."""

import dataclasses
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from runsets.readers.kubric.file_names import EVENTS
from runsets.readers.kubric.loading import json_values
from runsets.readers.kubric.loading.json_values import JsonObject
from runsets.readers.kubric.loading.render import Render

WHERE = f"{EVENTS}: collisions"
FORMS: dict[str, tuple[tuple[int, ...], str]] = {
    "instances": ((2,), "int32"),
    "frame": ((), "float64"),
    "force": ((), "float32"),
    "position": ((3,), "float32"),
    "image_position": ((2,), "float32"),
    "contact_normal": ((3,), "float32"),
}
_LATEST_FRAME = 2**30


@dataclasses.dataclass(frozen=True)
class Collisions:
    """A run's collisions.

    Attributes:
      arrays: One array for each key, with a row for each collision.
      frame_start: The simulation frame of the run's first image.
      image_numbers: For each collision, the run's last image at or before it.
      whole_run: Whether the run is one example, which then has every collision.
    """

    arrays: dict[str, np.ndarray]
    frame_start: int
    image_numbers: NDArray[np.int64]
    whole_run: bool

    def during(self, clip: range) -> NDArray[np.intp]:
        """Returns the rows from a clip's first frame to its end; for a whole run, all."""
        inside = (self.image_numbers >= clip.start) & (self.image_numbers < clip.stop)
        return np.flatnonzero(inside | self.whole_run)

    def take(self, key: str, clip: range) -> np.ndarray:
        """Returns one key of the collisions during a clip."""
        if self.whole_run:
            return self.arrays[key]
        return self.arrays[key][self.during(clip)]

    def video_frames(self, clip: range) -> NDArray[np.int64]:
        """Returns, for each collision during a clip, the clip's last frame at or before it."""
        since_start = self.image_numbers[self.during(clip)] - clip.start
        return since_start // clip.step


def from_rows(
    render: Render, rows: list[JsonObject], keys: Collection[str], *, with_video_frames: bool
) -> Collisions:
    """Returns these keys of the listed collisions. `keys` must include `frame`."""
    arrays = {}
    for key in keys:
        shape, dtype = FORMS[key]
        arrays[key] = json_values.column(rows, key, WHERE, shape, dtype)
    times = arrays["frame"]
    plausible = np.abs(times) < _LATEST_FRAME  # False for NaN.
    if not plausible.all():
        row = np.flatnonzero(~plausible)[0]
        raise json_values.unexpected(f"{WHERE}[{row}].frame", times[row], "a frame number")
    whole_run = render.timeline.whole
    aligned_with_video = with_video_frames or not whole_run
    frame_start = render.frame_start(needed=bool(rows) and aligned_with_video)
    return Collisions(
        arrays=arrays,
        frame_start=frame_start,
        image_numbers=np.floor(times).astype(np.int64) - frame_start,
        whole_run=whole_run,
    )
