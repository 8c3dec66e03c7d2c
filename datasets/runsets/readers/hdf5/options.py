"""The options of the `hdf5` kind."""

from typing import Literal

from runsets.errors import UsageError
from runsets.readers.reader import Reader

SPLIT_NAMES = ("train", "val", "valid", "validation", "test")
_EXCLUDED = {"rows": ("steps", "clip"), "jsonl": ("examples", "rows", "steps", "clip")}


class Hdf5Options(Reader):
    """What the user can choose. docs/hdf5.md explains each option."""

    files: tuple[str, ...] = ("*.h5", "*.hdf5", "*.hdf")
    examples: str | None = None
    rows: bool = False
    jsonl: str | None = None
    block: int | None = None
    masks: tuple[str, ...] = ()
    steps: bool = False
    clip: int | None = None
    static: tuple[str, ...] = ()
    vary: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    images: bool = True
    swap_red_blue: bool | None = None
    attributes: Literal["features", "json"] = "features"

    def __post_init__(self) -> None:
        for name, value in (("block", self.block), ("clip", self.clip)):
            if value is not None and value < 1:
                raise UsageError(f"Option {name}: found {value}, expected 1 or more.")
        for name, excluded in _EXCLUDED.items():
            for other in excluded:
                if getattr(self, name) and getattr(self, other):
                    raise UsageError(f"The options {name} and {other} exclude each other.")
