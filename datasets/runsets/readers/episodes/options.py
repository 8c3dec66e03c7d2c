"""The options that every kind of episode has."""

from collections.abc import Mapping
from typing import ClassVar

from runsets.errors import UsageError
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.reader import Reader
from runsets.schema import Field

# Raise it when the same columns would give other RLDS steps.
_STEPS_VERSION = 2


class EpisodeOptions(Reader):
    """The base of each episode kind's reader. docs/episodes.md explains each option."""

    # The groups of fields that describe an episode as a whole.
    _untimed: ClassVar[tuple[str, ...]] = ()

    steps: bool = False
    clip: int | None = None
    static: tuple[str, ...] = ()
    vary: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    images: bool = True
    pictures: tuple[str, ...] = ()
    swap_red_blue: bool | None = None

    def __post_init__(self) -> None:
        if self.clip is not None and self.clip < 1:
            raise UsageError(f"Option clip: found {self.clip}, expected 1 or more.")
        if self.pictures and not self.images:
            raise UsageError("The options pictures and images=false exclude each other.")

    def time_axes(self, fields: Mapping[str, Field]) -> dict[str, int] | None:
        from runsets.readers import time_axes

        static = (*self.static, *self._untimed, *_of_uneven_rows(fields))
        timed = {path: field for path, field in fields.items() if not matches(path, static)}
        return time_axes.by_shapes(timed) if len(timed) < len(fields) else None

    def _version_in_use(self) -> object:
        return [self.version, _STEPS_VERSION] if self.steps else self.version


def _of_uneven_rows(fields: Mapping[str, Field]) -> list[str]:
    """Returns the columns that are stored as all their rows' values, and each row's length."""
    groups = [path.removesuffix("/lengths") for path in fields if path.endswith("/lengths")]
    return [group for group in groups if f"{group}/values" in fields]
