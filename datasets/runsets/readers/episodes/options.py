"""The options that every kind of episode has."""

from runsets.errors import UsageError
from runsets.readers.reader import Reader

# Raise it when the same columns would give other RLDS steps.
_STEPS_VERSION = 2


class EpisodeOptions(Reader):
    """The base of each episode kind's reader. docs/episodes.md explains each option."""

    steps: bool = False
    clip: int | None = None
    static: tuple[str, ...] = ()
    vary: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    images: bool = True
    swap_red_blue: bool | None = None

    def __post_init__(self) -> None:
        if self.clip is not None and self.clip < 1:
            raise UsageError(f"Option clip: found {self.clip}, expected 1 or more.")

    def _version_in_use(self) -> object:
        return [self.version, _STEPS_VERSION] if self.steps else self.version
