"""A built dataset's split as a run: its shards, those that are there, and portions of them.

A run's `detail` has the shards' `format`, and as `shards` the name and length of each.
"""

import dataclasses
import re
from typing import Any, NamedTuple

from runsets.errors import DataError, abridged
from runsets.features import features_json
from runsets.fs.filesystem import size_of
from runsets.readers.runs import Run

INFO, FEATURES = "dataset_info.json", "features.json"
SHARD = re.compile(r".+\.(tfrecord|array_record|riegeli|parquet)-\d{5,}(-of-\d{5,})?")
PORTION_BYTES = 2**26

_FORMATS = ("tfrecord", "array_record")
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


class Shard(NamedTuple):
    """One file of a split. `first` is the position of its first record in the whole split."""

    name: str
    length: int
    first: int


def run_of(whole: Run, info: dict[str, Any], split: dict[str, Any]) -> Run | None:
    """Returns the run of one split, made of its shards and of what describes the features."""
    if "shardLengths" not in split and int(split.get("numShards", 0)):
        raise DataError(f"{INFO} gives no shard lengths for {split['name']}. Build it again.")
    lengths = [int(length) for length in split.get("shardLengths", ())]
    if not any(lengths):
        return None
    formats = [info.get("fileFormat") or "tfrecord", *info.get("alternativeFileFormats", ())]
    readable = [name for name in formats if name.lower() in _FORMATS]
    if not readable:
        raise DataError(
            f"found shards of the format {formats[0]}, expected {' or '.join(_FORMATS)}. "
            "Add a copy in one of those with `tfds convert_format`."
        )
    file_format = readable[0].lower()
    names = _shard_names(info["name"], split, file_format, len(lengths))
    labels = [name for name in whole.files if name.endswith(features_json.LABELS_SUFFIX)]
    shards = [[name, length] for name, length in zip(names, lengths, strict=True)]
    detail: dict[str, object] = {"format": file_format, "shards": shards}
    stem = re.split(r"-\d{5,}", names[0])[0]
    unlisted = {name for name in whole.files if name.startswith(f"{stem}-")}.difference(names)
    if unlisted and not whole.files.keys() >= set(names):
        detail["unlisted"] = abridged(sorted(unlisted), 3)
    return whole.piece(
        split["name"],
        files=[FEATURES, *labels, *(name for name in names if name in whole.files)],
        split=split["name"],
        detail=detail,
    )


def present(run: Run) -> list[Shard]:
    """Returns the shards that are among a run's files."""
    shards, first = [], 0
    for name, length in run.detail["shards"]:
        if name in run.files:
            shards.append(Shard(name, length, first))
        first += length
    return shards


def as_partial(run: Run) -> Run:
    """Returns a run that is read from the shards that it has."""
    return dataclasses.replace(run, detail={**run.detail, "partial": True})


def check_missing(run: Run) -> list[str]:
    """Returns a warning if a partial run lacks shards. For any other run, that is a DataError."""
    listed = run.detail["shards"]
    missing = [name for name, _ in listed if name not in run.files]
    if not missing or run.detail.get("portion"):
        return []
    counts = f"{len(missing)} of the {len(listed)} shards that {INFO} lists"
    if run.detail.get("partial"):
        return [f"{counts} are left out: {abridged(missing)}."]
    advice = "Copy or build the dataset again."
    if "unlisted" in run.detail:
        advice = f"The folder has {run.detail['unlisted']}, of another count or name. {advice}"
    elif len(missing) < len(listed):
        advice += " `--on-error skip` takes the others, unless more of this split is published."
    raise DataError(f"{counts} are missing: {abridged(missing)}. {advice}")


def portions(run: Run) -> list[Run]:
    """Returns runs of consecutive shards that make up this one, and their fingerprints its own."""
    shards = present(run)
    if len(shards) < len(run.detail["shards"]) and not run.detail.get("partial"):
        return [run]
    describing = run.files.keys() - {shard.name for shard in shards}
    groups: list[list[str]] = []
    size = PORTION_BYTES
    for shard in shards:
        if size >= PORTION_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(shard.name)
        size += size_of(run.files[shard.name])
    detail = {**run.detail, "portion": True}
    return [run.piece(run.part, files=[*describing, *names], detail=detail) for names in groups]


def _shard_names(dataset: str, split: dict[str, Any], file_format: str, count: int) -> list[str]:
    digits = max(5, len(str(count)))
    total = f"{count:0{digits}}"
    values = {"DATASET": dataset, "SPLIT": split["name"], "FILEFORMAT": file_format}
    template = split.get("filepathTemplate") or _TEMPLATE
    for name, value in {**values, "NUM_SHARDS": total}.items():
        template = template.replace(f"{{{name}}}", value)
    template = template.replace("{SHARD_X_OF_Y}", f"{{SHARD_INDEX}}-of-{total}")
    return [template.replace("{SHARD_INDEX}", f"{index:0{digits}}") for index in range(count)]
