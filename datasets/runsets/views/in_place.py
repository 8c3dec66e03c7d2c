"""Opening a dataset that TFDS built, as if it were a snapshot with a run for each shard."""

import dataclasses
import datetime
import uuid
from typing import Any

from runsets import digests, json_text
from runsets.errors import DataError, UsageError
from runsets.features import features_json
from runsets.fs import files
from runsets.fs.filesystem import size_of, version_of
from runsets.readers.runs import Folder, Run
from runsets.readers.tfds import reader as tfds_kind
from runsets.readers.tfds.splits import INFO
from runsets.shards.foreign_shards import ForeignShard
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.store import about, layout
from runsets.store.manifest import Manifest, RunEntry, Settings
from runsets.store.snapshot import Snapshot

_ABSENT = (0, 0, 0, 0)


@dataclasses.dataclass(frozen=True)
class _Manifest(Manifest):
    """`reference` is the dataset's own name in TFDS, such as `movi_a/256x256:1.0.0`."""

    reference: str

    @property
    def dataset(self) -> str:
        return self.reference


class InPlace(Snapshot):
    """Nothing is written to its folder. `shards` has those of each split."""

    is_foreign = True

    def __init__(
        self, path: str, manifest: Manifest, shards: dict[str, list[ForeignShard]]
    ) -> None:
        super().__init__(path, manifest)
        self._shards = shards

    def shard_paths(self, split: str, number: int) -> ShardPaths:
        return self._shards[split][number]


def load(path: str) -> InPlace | None:
    """Returns the dataset in a folder, or None if that holds none but perhaps one of ours."""
    if not files.is_file(f"{path}/{INFO}"):
        return None
    reader = tfds_kind.TfdsReader()
    found = reader.find(Folder(path))
    if not found:
        return None
    try:
        info = json_text.parse(found[0].read(INFO), INFO)
        if isinstance(info, dict) and info.get("name") == layout.MASTER:
            return None  # A snapshot without its manifest is not published.
        return _snapshot(path, info, reader.divide(found[0]))
    except (DataError, ValueError) as error:
        raise DataError(f"{path}: {error}") from error


def _snapshot(path: str, info: dict[str, Any], splits: list[Run]) -> InPlace:
    file_format = splits[0].detail["format"]
    if file_format == "array_record" and files.is_url(path):
        raise UsageError(
            f"{path} is in ArrayRecord, which opens in place only from a disk. "
            "Copy it there, or make a dataset of it with `runsets build --kind tfds`."
        )
    runs: list[RunEntry] = []
    infos: dict[str, list[ShardInfo]] = {}
    shards: dict[str, list[ForeignShard]] = {}
    for split in splits:
        for number, (name, length) in enumerate(split.detail["shards"]):
            if not length:
                continue
            stat = split.files.get(name, _ABSENT)
            size = size_of(stat)
            # Any change to the file gives it another index, other columns and other statistics.
            stamp = digests.of_json([path, name, stat, length])
            index = f"{layout.user_cache()}/indexes/{stamp}.index"
            shard = ForeignShard(f"{path}/{name}", index, file_format, length)
            shards.setdefault(split.part, []).append(shard)
            checksum = digests.of_json([name, size, version_of(stat)])
            infos.setdefault(split.part, []).append(ShardInfo(length, size, size, checksum, ""))
            runs.append(_run(shard, split.part, number, stamp))
    config = f"/{info['configName']}" if info.get("configName") else ""
    manifest = _Manifest(
        name=info["name"],
        version=1,
        created=_written(f"{path}/{INFO}"),
        settings=Settings(kind="tfds", file_format=file_format, about=about.from_info(info)),
        features=features_json.to_json(tfds_kind.features_of(splits[0])),
        runs=tuple(runs),
        shards={split: tuple(each) for split, each in infos.items()},
        left_out={},
        reference=f"{info['name']}{config}:{info.get('version', '1.0.0')}",
    )
    return InPlace(path, manifest, shards)


def _run(shard: ForeignShard, split: str, number: int, stamp: str) -> RunEntry:
    return RunEntry(
        name=f"{split}/{number:05}",
        builder="tfds_run",
        uuid=str(uuid.UUID(stamp)),
        split=split,
        examples=shard.examples,
        shards=1,
        digest=stamp,
        recipe="",
        source=shard.data,
        source_split=split,
    )


def _written(path: str) -> str:
    age = datetime.timedelta(seconds=files.system(path).age(path))
    return (datetime.datetime.now(datetime.UTC) - age).isoformat(timespec="seconds")
