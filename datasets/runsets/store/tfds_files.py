"""The files that make a folder a stock TFDS dataset, written without importing TFDS."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from runsets import json_text
from runsets.errors import DataError
from runsets.features import features_json, portability
from runsets.fs import files, markers
from runsets.shards.shard import ShardInfo
from runsets.store.about import About, to_info

FEATURES = "features.json"

_SORTED_JSON = json.JSONEncoder(sort_keys=True)


def contents(
    *,
    builder: str,
    config: str,
    version: str,
    file_format: str,
    features: Mapping[str, bytes],
    splits: Mapping[str, Sequence[ShardInfo]],
    about: About,
    metadata: Mapping[str, object] | None = None,
) -> dict[str, bytes]:
    """Returns a dataset's describing files by name. `features` is as `feature_files` gives it."""
    extra = {"metadata.json": _dumps(metadata)} if metadata else {}
    info = {
        "name": builder,
        "configName": config,
        "version": version,
        **to_info(about),
        "fileFormat": file_format,
        "moduleName": "runsets",
        # TFDS cannot read a dataset that lists an empty split.
        "splits": [_split_info(name, shards) for name, shards in splits.items() if shards],
    }
    return {**features, **extra, markers.DATASET_INFO: _dumps(info)}


def feature_files(features: Mapping[str, Any]) -> dict[str, bytes]:
    """Returns the files that hold features, given as `features_json.to_json` gives them."""
    labels = {
        stem + features_json.LABELS_SUFFIX: "\n".join([*names, ""]).encode()
        for stem, names in features["labels"].items()
    }
    return {FEATURES: _dumps(features["features"]), **labels}


def run_feature_files(features: Mapping[str, Any]) -> dict[str, bytes]:
    """Returns a cached run's `feature_files`, in the form that an old TFDS reads too."""
    portable = portability.portable(features["features"])
    # A receipt has the digest of the original, so a box that cannot be restored stays as it is.
    if portability.original(portable) != features["features"]:
        return feature_files(features)
    return feature_files({**features, "features": portable})


def read_features(folder: str) -> dict[str, Any]:
    """Returns a cached run's features, as they were given to `run_feature_files`."""
    suffix = features_json.LABELS_SUFFIX
    labels = {
        name.removesuffix(suffix): features_json.parse_labels(files.read(f"{folder}/{name}"))
        for name in files.system(folder).names(folder)
        if name.endswith(suffix)
    }
    path = f"{folder}/{FEATURES}"
    stored = json_text.parse(files.read(path), path)
    try:
        return {"features": portability.original(stored), "labels": labels}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"{path}: the features cannot be read: {error!r}.") from error


def _split_info(name: str, shards: Sequence[ShardInfo]) -> dict[str, object]:
    return {
        "name": name,
        "filepathTemplate": "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}",
        "numBytes": str(sum(shard.record_bytes for shard in shards)),
        "shardLengths": [str(shard.examples) for shard in shards],
    }


def _dumps(value: object) -> bytes:
    return _SORTED_JSON.encode(value).encode()
