"""The `tfds` kind: each split of a dataset that is already built is a run."""

import contextlib
import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal

from runsets import libraries, schema
from runsets.errors import DataError, abridged
from runsets.features import features_json
from runsets.fs import files
from runsets.readers.reader import Contents, Reader
from runsets.readers.runs import Folder, Run
from runsets.readers.tfds import splits
from runsets.readers.tfds.splits import FEATURES, INFO, SHARD
from runsets.store import layout
from runsets.store.about import SIGNATURE, About, from_info, map_keys

_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")
_UNFINISHED = re.compile(r"incomplete\..*_[0-9.]+|[0-9.]+\.incomplete.*")
# The `part` of a dataset of which a source names single shards.
_CHOSEN = "chosen shards"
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

        if FEATURES not in run.files:
            raise DataError(
                f"{FEATURES} is missing, as in datasets from before TFDS 4. Write it with the "
                "dataset's own builder: `builder.info.write_to_directory(builder.data_dir)`."
            )
        info = json_text.parse(run.read(INFO), INFO)
        try:
            from_info(info)
            found = [splits.run_of(run, info, split) for split in info.get("splits", ())]
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise DataError(f"{INFO} is not as TFDS writes it: {error!r}") from error
        runs = [split for split in found if split is not None]
        if run.part == _CHOSEN:
            # If it lists none of the chosen shards, each split fails and says so.
            runs = [splits.as_partial(each) for each in runs if splits.present(each)] or runs
        if not runs:
            raise DataError(f"{INFO} lists no split with examples. Build the dataset again.")
        return runs

    def fingerprint(self, run: Run) -> Mapping[str, str]:
        # dataset_info.json is left out, because it also changes with the other splits.
        return {**run.file_digests(), "shards": repr(run.detail["shards"])}

    def read(self, run: Run) -> Contents:
        warnings = splits.check_missing(run)
        features = features_of(run)
        records = _records(run, features)
        names = _origin_names(features, keep=self.keep_origin)
        if names:
            renamed = ((_renamed(key, names), feature) for key, feature in features.items())
            features = {key: feature for key, feature in renamed if key}
            records = (_with_names(record, names) for record in records)
        shards = splits.present(run)
        keys = (shard.first + number for shard in shards for number in range(shard.length))
        # The records come first, so that they are read to their end and counted.
        examples = ((key, record) for record, key in zip(records, keys, strict=True))
        return Contents(examples, features, warnings)

    def about(self, runs: Iterable[Run]) -> Iterator[About]:
        from runsets import json_text

        for folder in dict.fromkeys(run.folder for run in runs):
            path, system = f"{folder}/{INFO}", files.system(folder)
            (text,) = system.read_listed({path: system.stat(path)})
            told = from_info(json_text.parse(text, path))
            keys = map_keys(
                lambda key: "source_origin" if key == "origin" else key, told.supervised_keys
            )
            is_stand_in = told.description.endswith(SIGNATURE)
            description = "" if is_stand_in else told.description
            yield dataclasses.replace(told, description=description, supervised_keys=keys)

    def _find_among(self, folder: Folder, paths: Collection[str]) -> list[Run]:
        chosen = [name for name in map(files.base_name, paths) if SHARD.fullmatch(name)]
        if not chosen or not _is_dataset(folder):
            return []
        describing = [name for name in folder.files if not SHARD.fullmatch(name)]
        return [dataclasses.replace(folder.run(files=[*describing, *chosen]), part=_CHOSEN)]


def _is_dataset(folder: Folder) -> bool:
    # Hugging Face also writes a dataset_info.json, beside neither of these.
    return INFO in folder.files and (
        FEATURES in folder.files or any(map(SHARD.fullmatch, folder.files))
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


def features_of(run: Run) -> schema.Features:
    """Returns the features that a split's dataset declares."""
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
    stored = json_text.parse(run.read(FEATURES), FEATURES)
    try:
        return features_json.from_json({"features": stored, "labels": labels})
    except DataError as error:
        raise DataError(f"{FEATURES}: {error}") from error


def _records(run: Run, features: schema.Features) -> Iterator[bytes]:
    read = _tfrecords if run.detail["format"] == "tfrecord" else _array_records
    for name, expected, _ in splits.present(run):
        count = 0
        for count, record in enumerate(read(run, name), 1):
            if count == 1:
                _check_fields(record, features, name)
            if count <= expected:
                yield record
        if count != expected:
            raise DataError(
                f"{name}: found {count} records, expected {expected} as {INFO} says. "
                "Copy or build the dataset again."
            )


def _check_fields(record: bytes, features: schema.Features, name: str) -> None:
    """Raises if a record lacks a field that TFDS's parser insists on."""
    from runsets.codecs import example_parsing

    try:
        keys = example_parsing.scan(record).keys()
    except DataError as error:
        raise DataError(f"{name}, record 0: {error}") from error
    missing = [
        path
        for path, field in schema.fields(features).items()
        if path not in keys and None not in field.shape and not field.optional
    ]
    if missing:
        raise DataError(
            f"{name}, record 0: found no {abridged(missing)}, which {FEATURES} declares. "
            "The shards were written with other features; build the dataset again."
        )


def _tfrecords(run: Run, name: str) -> Iterator[bytes]:
    from runsets.shards import tfrecord

    with run.open(name) as file:
        yield from tfrecord.read_records(file, name)


def _array_records(run: Run, name: str) -> Iterator[bytes]:
    libraries.require("array_record", f"Reading {name}")
    from array_record.python.array_record_module import ArrayRecordReader

    with run.local_path(name) as path, contextlib.ExitStack() as stack:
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
    from runsets.codecs import example_parsing, example_writing

    view = memoryview(record)
    fields = {}
    for path, (start, end) in example_parsing.scan(record).items():
        new_path = _renamed(path, names)
        if new_path:
            fields[new_path] = view[start:end]
    return example_writing.serialize(fields)
