"""The `l5kit` kind: one run for each scene of a zarr store."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from runsets.errors import UsageError
from runsets.readers import last_loaded, options
from runsets.readers.reader import Contents, Reader
from runsets.readers.runs import Folder, Run

if TYPE_CHECKING:
    from runsets.display import Display
    from runsets.readers.l5kit.scenes import Scene
    from runsets.schema import Field

_ARRAYS = ("scenes", "frames", "agents", "traffic_light_faces")
_SPLITS = ("train", "train_full", "val", "validate", "validation", "test")
_LEAST = {
    "chop": 1,
    "future": 1,
    "min_future": 0,
    "min_probability": 0,
    "max_distance": 0,
    "max_yaw_change": 0,
    "max_area_ratio": 1,
}


class L5kitReader(Reader):
    """Reads Lyft Level 5 prediction stores of both format versions.

    Attributes:
      chop: Keep this many frames of each scene, and add the agents to predict from the last.
      future: The number of later frames for which their offsets are given.
      min_future: The number of later frames for which an agent must stay usable.
      min_probability: A usable agent's known classes sum to more than this.
      max_distance: A usable agent is nearer than this to the recording car, in metres.
      max_yaw_change: It turns less than this from one frame to the next, in degrees.
      max_area_ratio: Its area grows or shrinks by less than this factor between frames.
    """

    kind = "l5kit"

    chop: int | None = None
    future: int = 50
    min_future: int = 10
    min_probability: float = 0.5
    max_distance: float = 50.0
    max_yaw_change: float = 30.0
    max_area_ratio: float = 1.1

    def __post_init__(self) -> None:
        for name, value in options.chosen(self).items():
            if not _LEAST[name] <= value < 2**31:
                raise UsageError(
                    f"Option {name}: found {value}, expected {_LEAST[name]} to {2**31 - 1}."
                )
            if self.chop is None:
                raise UsageError(f"Option {name} applies to chopping. Add `--option chop=100`.")

    @classmethod
    def make_display(cls) -> "Display":
        from runsets.readers.l5kit.display import L5kitDisplay

        return L5kitDisplay()

    def time_axes(self, fields: "Mapping[str, Field]") -> dict[str, int] | None:
        if "frames/ego_translation" not in fields:
            return None
        return {path: 0 for path in fields if path.startswith("frames/")}

    def find(self, folder: Folder) -> Iterable[Run]:
        arrays = [name for name in _ARRAYS if name in folder.folders]
        hidden = [name for name in (".zattrs", ".zgroup") if name in folder.files]
        # A partly copied store counts too, so that what it lacks is reported.
        if len(arrays) < 2 or not (hidden or folder.name.endswith(".zarr")):
            return []
        # l5kit writes this cache into the stores it reads. It is no part of their content.
        folder.claimed.add("agents_mask")
        files = hidden + [file for name in arrays for file in folder.claim(name)]
        stem = folder.name.removesuffix(".zarr")
        return [folder.run(files=files, split=stem if stem in _SPLITS else None)]

    def divide(self, run: Run) -> Iterable[Run]:
        from runsets.readers.l5kit import division

        return division.scenes_of(run)

    def fingerprint(self, run: Run) -> Mapping[str, str]:
        return last_loaded.keep(_load, run, self).digests()

    def read(self, run: Run) -> Contents:
        from runsets.readers.l5kit import chopping, examples

        scene = last_loaded.take(_load, run, self)
        tables = {array: scene.table(array) for array in scene.pieces}
        if self.chop is not None:
            chopping.check(tables, self.chop)
            thresholds = chopping.Thresholds(
                self.min_probability, self.max_distance, self.max_yaw_change, self.max_area_ratio
            )
            rows = chopping.select(tables, self.chop - 1, self.min_future, thresholds)
            targets = chopping.future(tables, self.chop - 1, rows, self.future)
            tables = chopping.with_targets(chopping.first_frames(tables, self.chop), targets)
        features, example = examples.of_tables(tables, scene.labels)
        return Contents([("scene", example)], features, list(run.detail or ()))


def _load(run: Run, reader: L5kitReader) -> "Scene":
    from runsets.readers.l5kit.scenes import Store

    return Store(run).scene(int(run.part))
