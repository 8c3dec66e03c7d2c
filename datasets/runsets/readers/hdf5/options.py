"""The options of the `hdf5` kind."""

from typing import Literal

from runsets.errors import UsageError
from runsets.readers.episodes.options import EpisodeOptions

SPLIT_NAMES = ("train", "val", "valid", "validation", "test")
_EXCLUDED = {"rows": ("steps", "clip"), "jsonl": ("examples", "rows", "steps", "clip")}


class Hdf5Options(EpisodeOptions):
    """What the user can choose. docs/hdf5.md explains each option."""

    files: tuple[str, ...] = ("*.h5", "*.hdf5", "*.hdf")
    examples: str | None = None
    rows: bool = False
    jsonl: str | None = None
    block: int | None = None
    masks: tuple[str, ...] = ()
    attributes: Literal["features", "json"] = "features"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.block is not None and self.block < 1:
            raise UsageError(f"Option block: found {self.block}, expected 1 or more.")
        for name, excluded in _EXCLUDED.items():
            for other in excluded:
                if getattr(self, name) and getattr(self, other):
                    raise UsageError(f"The options {name} and {other} exclude each other.")
