"""What a data directory holds: its datasets, and one snapshot in detail."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from runsets import schema
from runsets.fs import files
from runsets.fs.os_errors import AccessError
from runsets.store import dataset as datasets
from runsets.store import layout
from runsets.store.dataset import Dataset
from runsets.store.snapshot import Snapshot

_RUN_KEYS = ("name", "builder", "uuid", "split", "examples", "source", "warnings")


@dataclasses.dataclass(frozen=True)
class Summary:
    """A dataset as of its latest snapshot.

    Attributes:
      kind: That of its runs. If its sources have several, they are joined by commas.
      bytes: The size of that snapshot's shards.
    """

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
      settings: The settings that it was built with.
      runs: Each run's name, builder, uuid, split, examples, source and warnings.
      left_out: Each skipped run's name and reason.
      parents: The snapshots that it was derived from, such as `runset/scenes:2.0.0`.
      nested_datasets: The sequences that tf.data reads as datasets, such as RLDS's `steps`.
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
    parents: tuple[str, ...] = ()
    nested_datasets: tuple[str, ...] = ()


def ls(*, data_dir: files.PathLike | None = None) -> list[Summary]:
    """Returns the datasets in a data directory, sorted by name.

    One that may not be read is left out, with a warning on the logger `runsets`.

    Example:
        for dataset in runsets.ls():
            print(dataset.name, dataset.versions, dataset.splits)

    Args:
      data_dir: Where datasets live. By default $TFDS_DATA_DIR, else ~/tensorflow_datasets.
    """
    summaries = []
    for dataset in datasets.datasets(layout.data_dir(data_dir)):
        try:
            versions = dataset.versions()
            if versions:
                summaries.append(_summary(dataset, versions))
        except AccessError as error:
            logging.getLogger("runsets").warning("%s is not listed. %s", dataset.name, error)
    return summaries


def info(dataset: files.PathLike, *, data_dir: files.PathLike | None = None) -> Info:
    """Returns the details of a snapshot. Only its manifest is read.

    Example:
        details = runsets.info("scenes:2.0.0")
        split_by_run = {run["name"]: run["split"] for run in details.runs}

    Args:
      dataset: `scenes` for the latest snapshot, `scenes:2.0.0`, or a snapshot's path or URL.
      data_dir: Where datasets live. By default $TFDS_DATA_DIR, else ~/tensorflow_datasets.
    """
    snapshot = datasets.resolve(dataset, data_dir)
    manifest = snapshot.manifest
    fields = schema.fields(snapshot.features)
    runs = sorted(manifest.runs, key=lambda run: layout.sort_key(run.name))
    derivation = manifest.settings.derivation
    return Info(
        name=manifest.name,
        dataset=manifest.dataset,
        path=snapshot.path,
        created=manifest.created,
        splits=manifest.splits,
        bytes=_size(snapshot),
        features={path: field.describe() for path, field in fields.items()},
        settings=dataclasses.asdict(manifest.settings),
        runs=tuple({key: getattr(run, key) for key in _RUN_KEYS} for run in runs),
        left_out=tuple({"name": name, "reason": why} for name, why in manifest.left_out.items()),
        parents=tuple(parent.dataset for parent in derivation.parents) if derivation else (),
        nested_datasets=tuple(_nested_datasets(snapshot.features, "")),
    )


def _nested_datasets(feature: schema.Feature, path: str) -> Iterator[str]:
    if isinstance(feature, Mapping):
        for key, child in feature.items():
            yield from _nested_datasets(child, f"{path}/{key}" if path else key)
    elif isinstance(feature, schema.Sequence):
        if feature.dataset:
            yield path
        yield from _nested_datasets(feature.feature, path)


def _summary(dataset: Dataset, versions: list[int]) -> Summary:
    latest = dataset.snapshot(versions[-1])
    return Summary(
        name=dataset.name,
        dataset=dataset.reference(versions[-1]),
        path=latest.path,
        versions=tuple(f"{version}.0.0" for version in versions),
        created=latest.manifest.created,
        kind=", ".join(latest.manifest.settings.kinds()) or None,
        runs=len(latest.manifest.runs),
        splits=latest.manifest.splits,
        bytes=_size(latest),
    )


def _size(snapshot: Snapshot) -> int:
    return sum(shard.size for shards in snapshot.manifest.shards.values() for shard in shards)
