"""The options of the `files` kind."""

from runsets.readers import entries
from runsets.readers.episodes.options import EpisodeOptions


class FilesOptions(EpisodeOptions):
    """What the user can choose. docs/files.md explains each option."""

    runs: str | None = None
    gaps: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        entries.check_glob(self.runs or "")
