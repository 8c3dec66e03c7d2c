"""Writing one run into the cache, as a complete TFDS dataset named by the run's UUID."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from runsets import schema
from runsets.codecs import encoding, example_writing, quick_deflate
from runsets.errors import DataError
from runsets.features import features_json
from runsets.fs import documents, files, markers
from runsets.fs.filesystem import ConflictError, Stage
from runsets.fs.os_errors import missing_as_damage
from runsets.shards.shard import ShardInfo
from runsets.shards.shard_writer import ShardWriter
from runsets.store import forms, integrity, layout, tfds_files
from runsets.store.about import SIGNATURE, About
from runsets.store.forms import Form
from runsets.store.receipts import Receipt, RunId

Keyed: TypeAlias = tuple[str | int, Mapping[str, Any] | bytes]

_ATTEMPTS = 4


class Described(NamedTuple):
    """Examples and their features. With `raw`, the examples are serialized already."""

    examples: Iterator[Keyed]
    features: schema.Features
    raw: bool


def serialize(
    run: RunId, examples: Iterable[Keyed], features: Any = None, *, checked: bool = False
) -> tuple[Form, Iterator[bytes]]:
    """Returns a run's form and its records, both with `origin`.

    `features` are declared ones, or None to infer them. If they include an `origin` of our
    own form, the examples keep theirs. Serialized examples are checked, unless `checked`.
    """
    given = with_features(examples, features)
    form = forms.of(given.features, raw=given.raw)
    return form, _records(run, given.examples, form, checked)


def with_features(examples: Iterable[Keyed], features: Any) -> Described:
    """Returns examples with their features: those that are declared, or else inferred ones."""
    stream = iter(examples)
    # Inferring features takes all of the examples.
    first = list(stream if features is None else itertools.islice(stream, 1))
    raw = any(isinstance(example, bytes) for _, example in first)
    if features is not None:
        features = features_json.declared(features)
    elif raw:
        raise DataError("Serialized examples need declared features.")
    else:
        from runsets.features import inference

        features = inference.infer(first)
    return Described(itertools.chain(_draining(first), stream), features, raw)


def write(
    data_dir: str,
    run: RunId,
    form: Form,
    records: Iterable[bytes],
    *,
    parts: Mapping[str, str] | None = None,
    warnings: Sequence[str] = (),
    notes: Sequence[str] = (),
    flush: bool = True,
) -> Receipt:
    """Publishes a run in the cache, unless `records` raises. Losing a race to do so is no error.

    `warnings` is read after `records` is consumed. `flush` is as in `Stage.commit`.
    """
    folder = run.folder(data_dir)
    with files.system(folder).stage(folder, scratch=f"{data_dir}/{run.builder}") as stage:
        shards = _write_shards(stage, run, iter(records))
        _write_tfds_files(stage, run, form.files, shards)
        receipt = Receipt(
            run=run,
            shards=shards,
            features=form.digest,
            codecs=", ".join([_codecs(run.file_format), *quick_deflate.libraries()]),
            warnings=tuple(warnings),
            parts=dict(parts or {}),
            notes=tuple(notes),
        )
        stage.write(markers.RECEIPT, documents.to_bytes(receipt, version=receipt.format_version))
        return _commit(stage, receipt, data_dir, flush=flush)


def join(
    data_dir: str, run: RunId, portions: Sequence[Receipt], parts: Mapping[str, str]
) -> Receipt:
    """Publishes cached portions of one set of features as one run, and removes them."""
    folder = run.folder(data_dir)
    system = files.system(folder)
    model = max(portions, key=lambda portion: portion.examples)
    shards = [paths for portion in portions for paths in portion.shard_paths(data_dir)]
    receipt = dataclasses.replace(
        model,
        run=run,
        shards=tuple(info for portion in portions for info in portion.shards),
        warnings=tuple(dict.fromkeys(text for portion in portions for text in portion.warnings)),
        parts=dict(parts),
    )
    with missing_as_damage(), system.stage(folder, scratch=f"{data_dir}/{run.builder}") as stage:
        for number, old in enumerate(shards):
            new = layout.shard_names(
                run.builder, layout.RUN_SPLIT, run.file_format, number, len(shards)
            )
            stage.link([(old.data, new.data), (old.index, new.index)])
        features = tfds_files.read_features(model.run.folder(data_dir))
        _write_tfds_files(stage, run, tfds_files.run_feature_files(features), receipt.shards)
        stage.write(markers.RECEIPT, documents.to_bytes(receipt, version=receipt.format_version))
        published = _commit(stage, receipt, data_dir)
    for portion in portions:
        system.remove(files.parent(portion.run.folder(data_dir)))
    return published


def origin(name: str, uuid: str, key: str) -> bytes:
    """Returns the bytes that, appended to a serialized example, add its origin."""
    values = {"origin/key": key, "origin/run": name, "origin/uuid": uuid}
    try:
        return example_writing.serialize({path: [text.encode()] for path, text in values.items()})
    except UnicodeEncodeError as error:
        raise DataError(f"The name {error.object!r} is not valid Unicode. Rename it.") from error


def _write_tfds_files(
    stage: Stage, run: RunId, features: Mapping[str, bytes], shards: Sequence[ShardInfo]
) -> None:
    contents = tfds_files.contents(
        builder=run.builder,
        config=run.uuid,
        version=layout.RUN_VERSION,
        file_format=run.file_format,
        features=features,
        splits={layout.RUN_SPLIT: shards},
        about=About(description=f"The run {run.name}, converted{SIGNATURE}"),
    )
    for name, content in contents.items():
        stage.write(name, content)


def _commit(stage: Stage, ours: Receipt, data_dir: str, *, flush: bool = True) -> Receipt:
    """Returns our receipt or that of a race's winner. A damaged run in the way is replaced."""
    for _ in range(_ATTEMPTS):
        try:
            stage.commit(last=(markers.DATASET_INFO, markers.RECEIPT), flush=flush)
        except ConflictError:
            winner = integrity.cached(ours.run, data_dir)
            if winner:
                return winner
            files.system(data_dir).remove(ours.run.folder(data_dir))
        else:
            return ours
    raise DataError(f"{ours.run.folder(data_dir)} is damaged and cannot be replaced. Delete it.")


def _draining(items: list[Keyed]) -> Iterator[Keyed]:
    """Yields the items and lets go of each, since one example can be large."""
    items.reverse()
    while items:
        yield items.pop()


def _records(run: RunId, examples: Iterable[Keyed], form: Form, checked: bool) -> Iterator[bytes]:
    encode = form.encode
    uuid = run.uuid
    # Keys 0, 1, 2, ... are only counted, so that a run of millions needs no set of them.
    counted = 0
    seen: set[str] = set()
    for given, example in examples:
        key = str(given)
        was_counted = key.isdecimal() and int(key) < counted and key == str(int(key))
        if was_counted or key in seen:
            raise DataError(f"Two examples have the key {key}; keys must differ within a run.")
        if key == str(counted):
            counted += 1
        else:
            seen.add(key)
        with encoding.naming_the_example(key):
            record = example if isinstance(example, bytes) else encode(example)
            example_writing.check_size(len(record))
            if record is example and not checked:
                form.check(record)
        yield record if form.has_origin else record + origin(run.name, uuid, key)


def _write_shards(stage: Stage, run: RunId, records: Iterator[bytes]) -> tuple[ShardInfo, ...]:
    def names(number: int, count: int) -> tuple[str, str]:
        both = layout.shard_names(run.builder, layout.RUN_SPLIT, run.file_format, number, count)
        return both.data, both.index

    shards: list[ShardInfo] = []
    with contextlib.ExitStack() as stack:
        writer = None
        for record in records:
            if writer is None:
                paths = map(stage.local_path, names(len(shards), 1))
                writer = ShardWriter(*paths, file_format=run.file_format)
                stack.enter_context(writer)
            writer.write(record)
            if writer.record_bytes >= layout.SHARD_BYTES:
                shards.append(writer.finish())
                writer = None
                stack.close()
                for name in names(len(shards) - 1, 1):
                    stage.set_aside(name)
        if writer:
            shards.append(writer.finish())
    # A shard's name holds their number, which is known only now.
    if len(shards) > 1:
        for number in range(len(shards)):
            for old, new in zip(names(number, 1), names(number, len(shards)), strict=True):
                stage.rename(old, new)
    return tuple(shards)


@functools.cache
def _codecs(file_format: str) -> str:
    import imagecodecs

    versions = f"imagecodecs {imagecodecs.__version__}"
    if file_format == "array_record":
        from importlib import metadata

        versions += f", array-record {metadata.version('array-record')}"
    return versions
