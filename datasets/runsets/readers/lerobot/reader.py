"""The `lerobot` kind: one run for each episode of a LeRobot dataset, v2.0 to v3.0."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from runsets.readers import last_loaded
from runsets.readers.lerobot.options import LerobotOptions
from runsets.readers.reader import Contents
from runsets.readers.runs import Folder, Run
from runsets.schema import Field

if TYPE_CHECKING:
    from runsets.readers.lerobot.recording import Recording

# Other software has a meta/info.json too, but none of these beside it.
_BESIDE_INFO = {"episodes", "episodes.jsonl", "tasks.jsonl", "tasks.parquet"}
# Where the recorder keeps frames until it has encoded them.
_STAGING = "images"


class LerobotReader(LerobotOptions):
    """Reads LeRobot's tables and videos, without LeRobot."""

    kind = "lerobot"
    # Deleting an episode changes the others' indexes, and may encode their videos again.
    _known_by = ("action", "observation/state")

    def find(self, folder: Folder) -> Iterable[Run]:
        if not _is_dataset(folder):
            return []
        folder.claimed.add(_STAGING)
        names = []
        for name in folder.folders:
            if name == _STAGING or name.startswith("."):
                continue
            if not _is_dataset(Folder(f"{folder.path}/{name}")):
                names += folder.claim(name)
        return [folder.run(files=names)]

    def divide(self, run: Run) -> Iterable[Run]:
        from runsets.readers.lerobot import division

        return division.episodes_of(run)

    def fingerprint(self, run: Run) -> Mapping[str, str]:
        return last_loaded.keep(_load, run, self).digests()

    def read(self, run: Run) -> Contents:
        return last_loaded.take(_load, run, self).contents(self, file_path=run.name)

    def option_to_unite(
        self, found: Field | None, expected: Field | None
    ) -> tuple[str, str] | None:
        if not found or not expected or not found.differs_in_size_from(expected):
            return None
        return "vary", found.path.removeprefix("steps/") if self.steps else found.path

    def _source_bytes(self, run: Run) -> int:
        return last_loaded.keep(_load, run, self).size


def _is_dataset(folder: Folder) -> bool:
    if "meta_data" in folder.folders:  # Version 1, which is refused by name.
        old = Folder(f"{folder.path}/meta_data").files
        if "info.json" in old and "episode_data_index.safetensors" in old:
            return True
    if "meta" not in folder.folders:
        return False
    meta = Folder(f"{folder.path}/meta")
    if "info.json" not in meta.files:
        return False
    if _BESIDE_INFO.intersection([*meta.files, *meta.folders]):
        return True
    # A partly copied dataset counts too, so that what it lacks is reported.
    return "data" in folder.folders and "chunk-000" in Folder(f"{folder.path}/data").folders


def _load(run: Run, reader: LerobotReader) -> "Recording":
    from runsets.readers.lerobot import recording

    return recording.load(run, reader.drop)
