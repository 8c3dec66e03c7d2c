"""The columns of a draft's runs, which lie in the previous snapshot or only in the cache."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from runsets.pipeline.layouts.run_shards import shards_of
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.transaction import Context
from runsets.shards.shard import ShardPaths
from runsets.store import column_files, layout
from runsets.store.manifest import Manifest, Settings
from runsets.store.snapshot import Snapshot
from runsets.views.columns.by_run import ReadableRun
from runsets.views.columns.run_columns import RunColumns
from runsets.views.table import Table


def readable(
    context: Context, outcomes: Sequence[Outcome], features: dict[str, Any]
) -> list[ReadableRun]:
    """Returns the runs that have examples and are converted. A dry run stores no columns."""
    filled = [each for each in outcomes if each.entry and each.entry.examples]
    carried = [each for each in filled if each.is_carried]
    cached = [each for each in filled if each.receipt]
    sources: list[tuple[Snapshot, list[Outcome]]] = []
    if carried and context.previous:
        sources.append((context.previous, carried))
    if cached:
        sources.append((_CachedRuns(context, cached, features), cached))
    folders = [column_files.folder_in(context.dataset.data_dir)]
    runs = []
    for snapshot, inside in sources:
        columns = RunColumns(Table(snapshot), folders, keep=not context.dry_run)
        runs += [ReadableRun(each.entry, columns) for each in inside if each.entry]
    return runs


class _CachedRuns(Snapshot):
    """Cached runs as the one split of a linked snapshot, whose shards stay where they are."""

    def __init__(
        self, context: Context, outcomes: Sequence[Outcome], features: dict[str, Any]
    ) -> None:
        shards = list(shards_of(context, outcomes))
        entries = [each.entry for each in outcomes if each.entry]
        manifest = Manifest(
            name=context.dataset.name,
            version=context.state.highest_version + 1,
            created="",
            settings=Settings(),
            features=features,
            runs=tuple(dataclasses.replace(each, split=layout.RUN_SPLIT) for each in entries),
            shards={layout.RUN_SPLIT: tuple(info for _, info in shards)},
            left_out={},
        )
        super().__init__(context.dataset.data_dir, manifest)
        self._paths = [paths for paths, _ in shards]

    def shard_paths(self, split: str, number: int) -> ShardPaths:
        return self._paths[number]
