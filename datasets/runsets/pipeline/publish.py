"""Publishing a snapshot from runs that are converted, checked and placed in splits."""

import contextlib
import datetime
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from runsets.errors import DataError, abridged
from runsets.fs import documents, files, markers
from runsets.fs.filesystem import ConflictError, Stage, temporary
from runsets.fs.os_errors import missing_as_damage
from runsets.pipeline import restore, splits
from runsets.pipeline.draft import Context, Outcome
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.store import integrity, layout, manifest, tfds_files
from runsets.store.manifest import Manifest, Settings
from runsets.store.snapshot import Snapshot

_Shards = Iterator[tuple[ShardPaths, ShardInfo]]


def next_version(context: Context) -> int:
    used = [*context.dataset.claimed_versions(), *context.dataset.abandoned_versions()]
    return 1 + max([context.state.highest_version, *used])


def publish(
    context: Context,
    settings: Settings,
    outcomes: Sequence[Outcome],
    features: dict[str, Any],
    left_out: dict[str, str],
) -> Snapshot:
    """Publishes the outcomes' entries as the next version, or raises ConflictError."""
    dataset, version = context.dataset, next_version(context)
    # In the order of a hash, so that the start of a linked split is a fair sample of it.
    ordered = sorted(
        outcomes, key=lambda run: (splits.position(run.name, purpose="order"), run.name)
    )
    _ready_carried(context, settings, ordered)
    by_split = _by_split(settings, ordered)
    system, scratch = files.system(dataset.data_dir), f"{dataset.data_dir}/{layout.MASTER}"
    with contextlib.ExitStack() as stack:
        stage = stack.enter_context(system.stage(dataset.path(version), scratch=scratch))
        if settings.layout == "pack":
            from runsets.pipeline import packing

            stack.callback(system.remove, packed := temporary(scratch))
            given = {split: list(_shards(context, runs)) for split, runs in by_split.items()}
            shards = packing.pack(context, settings, given, stage, packed)
        else:
            shards = {split: _link(context, stage, split, runs) for split, runs in by_split.items()}
        created = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        entries = tuple(outcome.entry for outcome in ordered if outcome.entry)
        content = Manifest(
            dataset.name, version, created, settings, features, entries, shards, left_out
        )
        describe(stage, content)
        with missing_as_damage():  # A bucket copies linked files only now.
            check = functools.partial(_check_turn, context, version)
            stage.commit(last=(markers.DATASET_INFO, markers.MANIFEST), check=check)
    return Snapshot(dataset.path(version), content)


def _by_split(settings: Settings, outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    found: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        assert outcome.entry
        if outcome.entry.shards:
            found.setdefault(outcome.entry.split, []).append(outcome)
    return {split: found[split] for split in splits.in_order(found, settings)}


def _ready_carried(context: Context, settings: Settings, outcomes: Sequence[Outcome]) -> None:
    """Makes sure that the shards of the runs kept from the latest snapshot can be had."""
    if not (previous := context.previous):
        return
    carried = [outcome for outcome in outcomes if not outcome.receipt]
    old = previous.manifest.settings
    if (old.layout, old.file_format) != ("link", settings.file_format):
        # Packing checks each record that it reads, and linking reads none.
        restore.into_cache(context, carried, settings.file_format, check=settings.layout == "link")
    elif carried:
        # A linked snapshot holds its runs' own shards, so it needs no cache to build on.
        _check_sizes(previous, _shards(context, carried))


def _shards(context: Context, outcomes: Sequence[Outcome]) -> _Shards:
    for outcome in outcomes:
        if receipt := outcome.receipt:
            paths = receipt.shard_paths(context.dataset.data_dir)
            yield from zip(paths, receipt.shards, strict=True)
        else:
            assert context.previous
            yield from context.previous.linked_shards(outcome.name)


def _check_sizes(previous: Snapshot, shards: _Shards) -> None:
    """Keeps a cut or missing file out of the next snapshot, at the cost of one listing."""
    present = files.system(previous.path).list(previous.path).files
    if damaged := list(integrity.cut_or_missing(shards, present)):
        raise DataError(
            f"The latest snapshot is damaged: {abridged(damaged, 3)} is cut or missing. "
            f"Run `runsets verify {previous.manifest.name} --repair`, then build again."
        )


def _link(
    context: Context, stage: Stage, split: str, outcomes: Sequence[Outcome]
) -> tuple[ShardInfo, ...]:
    count = sum(outcome.entry.shards for outcome in outcomes if outcome.entry)
    infos = []
    with missing_as_damage():
        for number, (old, info) in enumerate(_shards(context, outcomes)):
            new = layout.shard_names(layout.MASTER, split, old.file_format, number, count)
            stage.link([(old.data, new.data), (old.index, new.index)])
            infos.append(info)
    return tuple(infos)


def _check_turn(context: Context, version: int) -> None:
    context.check_still_latest()
    if version in context.dataset.abandoned_versions():
        raise ConflictError(f"Another build began {context.dataset.reference(version)}.")


def describe(stage: Stage, content: Manifest) -> None:
    """Writes a snapshot's manifest and TFDS's files."""
    for name, data in descriptions(content).items():
        stage.write(name, data)
    with open(stage.local_path(markers.MANIFEST), "xb") as file:
        file.writelines(documents.to_blocks(content, version=manifest.FORMAT_VERSION))


def descriptions(content: Manifest) -> dict[str, bytes]:
    """Returns the files that describe a snapshot to TFDS, which follow from its manifest."""
    settings = content.settings
    return tfds_files.contents(
        builder=layout.MASTER,
        config=content.name,
        version=f"{content.version}.0.0",
        file_format=settings.file_format,
        features=tfds_files.feature_files(content.features),
        splits=content.shards,
        description=settings.description or f"{len(content.runs)} runs, joined by runsets.",
        metadata=settings.metadata,
    )
