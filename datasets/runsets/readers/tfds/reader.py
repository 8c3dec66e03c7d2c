"""The `tfds` kind: each split of a dataset that is already built is a run."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from runsets import schema
from runsets.errors import DataError, abridged
from runsets.features import features_json
from runsets.fs import files
from runsets.readers.reader import Contents, Reader
from runsets.readers.runs import Folder, Run
from runsets.store import layout

_INFO, _FEATURES = "dataset_info.json", "features.json"
_FORMATS = ("tfrecord", "array_record")
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_SHARD = re.compile(r".+\.(tfrecord|array_record|riegeli|parquet)-\d{5,}(-of-\d{5,})?")
_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")
_UNFINISHED = re.compile(r"incomplete\..*_[0-9.]+|[0-9.]+\.incomplete.*")
_BATCH_BYTES = 2**24


class TfdsReader(Reader):
    """Reads datasets that TFDS built, passing their records on without decoding them.

    Attributes:
      versions: Which to take where a folder holds several versions of one dataset.
      keep_origin: Whether a source's own `origin` is kept, as `source_origin`.
    """

    kind = "tfds"
    versions: Literal["latest", "all"] = "latest"
    keep_origin: bool = True

    def find(self, folder: Folder) -> list[Run]:
        if _is_dataset(folder):
            # A dataset's own template may put its shards in subfolders.
            below = [name for each in folder.folders for name in folder.claim(each)]
            return [folder.run(files=[*folder.files, *below])]
        unfinished = [name for name in folder.folders if _UNFINISHED.fullmatch(name)]
        _leave_out(folder, unfinished, "TFDS did not finish building there")
        if layout.MASTER in folder.folders:
            caches = [name for name in folder.folders if name.endswith("_run")]
            _leave_out(folder, caches, f"the snapshots in {layout.MASTER} hold the same examples")
        if self.versions == "latest":
            _leave_out(folder, _older_versions(folder), "`--option versions=all` takes older ones")
        return []

    def divide(self, run: Run) -> list[Run]:
        from runsets import json_text

        if _FEATURES not in run.files:
            raise DataError(
                f"{_FEATURES} is missing, as in datasets from before TFDS 4. Write it with the "
                "dataset's own builder: `builder.info.write_to_directory(builder.data_dir)`."
            )
        info = json_text.parse(run.read(_INFO), _INFO)
        try:
            splits = [_split(run, info, split) for split in info.get("splits", ())]
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise DataError(f"{_INFO} is not as TFDS writes it: {error!r}") from error
        runs = [split for split in splits if split is not None]
        if not runs:
            raise DataError(f"{_INFO} lists no split with examples. Build the dataset again.")
        return runs

    def fingerprint(self, run: Run) -> Mapping[str, str]:
        # dataset_info.json is left out, because it also changes with the other splits.
        return {**run.file_digests(), "shards": repr(run.detail["shards"])}

    def read(self, run: Run) -> Contents:
        missing = [name for name, _ in run.detail["shards"] if name not in run.files]
        if missing:
            raise DataError(
                f"{len(missing)} of the {len(run.detail['shards'])} shards that {_INFO} lists "
                f"are missing: {abridged(missing)}. Copy or build the dataset again."
            )
        features = _features(run)
        records = _records(run, features)
        names = _origin_names(features, keep=self.keep_origin)
        if names:
            renamed = ((_renamed(key, names), feature) for key, feature in features.items())
            features = {key: feature for key, feature in renamed if key}
            records = (_with_names(record, names) for record in records)
        return Contents(enumerate(records), features)


def _is_dataset(folder: Folder) -> bool:
    # Hugging Face also writes a dataset_info.json, beside neither of these.
    return _INFO in folder.files and (
        _FEATURES in folder.files or any(map(_SHARD.fullmatch, folder.files))
    )


def _older_versions(folder: Folder) -> list[str]:
    versions = list(filter(_VERSION.fullmatch, folder.folders))
    if len(versions) < 2:
        return []
    built = [name for name in versions if _is_dataset(Folder(f"{folder.path}/{name}"))]
    return sorted(built, key=lambda name: [int(part) for part in name.split(".")])[:-1]


def _leave_out(folder: Folder, names: list[str], reason: str) -> None:
    if names:
        folder.claimed.update(names)
        folder.warn(f"Left out {abridged(names)} in {folder.path}: {reason}.")


def _split(run: Run, info: dict[str, Any], split: dict[str, Any]) -> Run | None:
    """Returns the run of one split, made of its shards and of what describes the features."""
    if "shardLengths" not in split and int(split.get("numShards", 0)):
        raise DataError(f"{_INFO} gives no shard lengths for {split['name']}. Build it again.")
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
    labels = [name for name in run.files if name.endswith(features_json.LABELS_SUFFIX)]
    shards = [[name, length] for name, length in zip(names, lengths, strict=True)]
    return run.piece(
        split["name"],
        files=[_FEATURES, *labels, *(name for name in names if name in run.files)],
        split=split["name"],
        detail={"format": file_format, "shards": shards},
    )


def _shard_names(dataset: str, split: dict[str, Any], file_format: str, count: int) -> list[str]:
    digits = max(5, len(str(count)))
    total = f"{count:0{digits}}"
    values = {"DATASET": dataset, "SPLIT": split["name"], "FILEFORMAT": file_format}
    template = split.get("filepathTemplate") or _TEMPLATE
    for name, value in {**values, "NUM_SHARDS": total}.items():
        template = template.replace(f"{{{name}}}", value)
    template = template.replace("{SHARD_X_OF_Y}", f"{{SHARD_INDEX}}-of-{total}")
    return [template.replace("{SHARD_INDEX}", f"{index:0{digits}}") for index in range(count)]


def _features(run: Run) -> schema.Features:
    from runsets import json_text

    suffix = features_json.LABELS_SUFFIX
    labels = {}
    for name in run.files:
        if not name.endswith(suffix):
            continue
        try:
            labels[name.removesuffix(suffix)] = features_json.parse_labels(run.read(name))
        except UnicodeDecodeError as error:
            raise DataError(f"{name}: found other bytes, expected text in UTF-8") from error
    stored = json_text.parse(run.read(_FEATURES), _FEATURES)
    try:
        return features_json.from_json({"features": stored, "labels": labels})
    except DataError as error:
        raise DataError(f"{_FEATURES}: {error}") from error


def _records(run: Run, features: schema.Features) -> Iterator[bytes]:
    read = _tfrecords if run.detail["format"] == "tfrecord" else _array_records
    for name, expected in run.detail["shards"]:
        count = 0
        for count, record in enumerate(read(run, name), 1):
            if count == 1:
                _check_fields(record, features, name)
            yield record
        if count != expected:
            raise DataError(
                f"{name}: found {count} records, expected {expected} as {_INFO} says. "
                "Copy or build the dataset again."
            )


def _check_fields(record: bytes, features: schema.Features, name: str) -> None:
    """Raises if a record lacks a field that TFDS's parser insists on."""
    from runsets.codecs import tf_example

    try:
        keys = tf_example.scan(record).keys()
    except DataError as error:
        raise DataError(f"{name}, record 0: {error}") from error
    missing = [
        path
        for path, field in schema.fields(features).items()
        if path not in keys and None not in field.shape and not field.optional
    ]
    if missing:
        raise DataError(
            f"{name}, record 0: found no {abridged(missing)}, which {_FEATURES} declares. "
            "The shards were written with other features; build the dataset again."
        )


def _tfrecords(run: Run, name: str) -> Iterator[bytes]:
    from runsets.shards import tfrecord

    with run.open(name) as file:
        yield from tfrecord.read_records(file, name)


def _array_records(run: Run, name: str) -> Iterator[bytes]:
    try:
        from array_record.python.array_record_module import ArrayRecordReader
    except ImportError as error:
        raise DataError(f"{name}: reading it needs `pip install array-record`") from error

    with _on_disk(run, name) as path, contextlib.ExitStack() as stack:
        try:
            reader = stack.enter_context(contextlib.closing(ArrayRecordReader(path)))
            count = reader.num_records()
            step = max(1, count * _BATCH_BYTES // max(1, run.files[name][0]))
            for start in range(0, count, step):
                yield from reader.read(start, min(start + step, count))
            stack.close()  # A file that could not be opened raises only here.
        except (RuntimeError, IndexError, ValueError) as error:
            with contextlib.suppress(RuntimeError):
                stack.close()
            raise DataError(f"{name}: cut off or corrupt (ArrayRecord says: {error})") from error


@contextlib.contextmanager
def _on_disk(run: Run, name: str) -> Iterator[str]:
    """Yields a local path with the file's content, for a library that takes only paths."""
    if not files.is_url(run.folder):
        yield f"{run.folder}/{name}"
        return
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "shard")
        with run.open(name) as source, open(path, "wb") as copy:
            shutil.copyfileobj(source, copy, _BATCH_BYTES)
        yield path


def _origin_names(features: schema.Features, *, keep: bool) -> dict[str, str | None]:
    """Returns new names that make room for the master's `origin`; None drops a feature.

    A master of masters moves each earlier origin one `source_` further back.
    """
    tops = {key.partition("/")[0] for key in features}
    names: dict[str, str | None] = {}
    name = "origin"
    while name in tops:
        names[name] = f"source_{name}" if keep else None
        name = f"source_{name}"
    return names


def _renamed(path: str, names: dict[str, str | None]) -> str | None:
    top, slash, rest = path.partition("/")
    new = names.get(top, top)
    return None if new is None else new + slash + rest


def _with_names(record: bytes, names: dict[str, str | None]) -> bytes:
    from runsets.codecs import tf_example

    view = memoryview(record)
    fields = {}
    for path, (start, end) in tf_example.scan(record).items():
        new_path = _renamed(path, names)
        if new_path:
            fields[new_path] = view[start:end]
    return tf_example.serialize(fields)
