"""What a data directory holds: its datasets, and one snapshot in detail."""

import dataclasses
from typing import Any

from runsets import schema
from runsets.fs import files
from runsets.store import dataset as datasets
from runsets.store import layout
from runsets.store.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Summary:
    """A dataset as of its latest snapshot. `bytes` is the size of that snapshot's shards."""

    name: str
    dataset: str
    path: str
    versions: tuple[str, ...]
    created: str
    kind: str | None
    runs: int
    splits: dict[str, int]
    bytes: int


@dataclasses.dataclass(frozen=True)
class Info:
    """One snapshot in detail.

    Attributes:
      features: Each field's type by its path, such as `uint8[24,256,256,3]`.
      settings: Those it was built with.
      runs: Each run's name, builder, uuid, split, examples, source and warnings.
      left_out: Each skipped run's name and reason.
    """

    name: str
    dataset: str
    path: str
    created: str
    splits: dict[str, int]
    bytes: int
    features: dict[str, str]
    settings: dict[str, Any]
    runs: tuple[dict[str, Any], ...] = dataclasses.field(repr=False)
    left_out: tuple[dict[str, str], ...]


def ls(*, data_dir: files.PathLike | None = None) -> list[Summary]:
    """Returns the datasets in a data directory, sorted by name."""
    found = []
    for dataset in datasets.datasets(layout.data_dir(data_dir)):
        if versions := dataset.versions():
            snapshot = dataset.snapshot(versions[-1])
            manifest = snapshot.manifest
            summary = Summary(
                name=dataset.name,
                dataset=dataset.reference(versions[-1]),
                path=snapshot.path,
                versions=tuple(f"{version}.0.0" for version in versions),
                created=manifest.created,
                kind=manifest.settings.kind,
                runs=len(manifest.runs),
                splits=manifest.splits,
                bytes=_size(snapshot),
            )
            found.append(summary)
    return found


def info(dataset: files.PathLike, *, data_dir: files.PathLike | None = None) -> Info:
    """Returns the details of a snapshot, given as `scenes`, `scenes:2.0.0` or its path."""
    snapshot = datasets.resolve(dataset, data_dir)
    manifest = snapshot.manifest
    keys = ("name", "builder", "uuid", "split", "examples", "source", "warnings")
    runs = sorted(manifest.runs, key=lambda run: layout.sort_key(run.name))
    return Info(
        name=manifest.name,
        dataset=manifest.dataset,
        path=snapshot.path,
        created=manifest.created,
        splits=manifest.splits,
        bytes=_size(snapshot),
        features={path: f.describe() for path, f in schema.fields(snapshot.features).items()},
        settings=dataclasses.asdict(manifest.settings),
        runs=tuple({key: getattr(run, key) for key in keys} for run in runs),
        left_out=tuple({"name": name, "reason": why} for name, why in manifest.left_out.items()),
    )


def _size(snapshot: Snapshot) -> int:
    return sum(shard.size for shards in snapshot.manifest.shards.values() for shard in shards)
