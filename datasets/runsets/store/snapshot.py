"""A published snapshot: its manifest, and where each run's examples lie in it."""

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from runsets import schema
from runsets.errors import DataError, NotFoundError
from runsets.features import features_json
from runsets.fs import documents, markers
from runsets.fs.os_errors import access_errors
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.store import layout
from runsets.store.manifest import FORMAT_VERSION, Manifest, RunEntry

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from runsets.shards.scattered_read import Picks


class _RunStart(NamedTuple):
    """How many examples and shards come before a run in its split, in the order of linking."""

    example: int
    shard: int


class Snapshot:
    """The snapshot in a folder, wherever that has been moved."""

    # Whether it stands for a dataset that TFDS built, whose examples have no `origin`.
    is_foreign = False

    @access_errors()
    def __init__(self, path: str, manifest: Manifest | None = None) -> None:
        self.path = path
        try:
            self.manifest = manifest or documents.read(
                Manifest, f"{path}/{markers.MANIFEST}", version=FORMAT_VERSION
            )
        except (FileNotFoundError, NotADirectoryError) as error:
            raise NotFoundError(
                f"{path} is not a snapshot: it has no {markers.MANIFEST}."
            ) from error
        except DataError as error:
            raise DataError(
                f"{error} Restore it from a copy, or remove the snapshot with `runsets rm` and "
                "build again; its runs are still cached."
            ) from error

    @functools.cached_property
    def features(self) -> schema.Features:
        return features_json.from_json(self.manifest.features)

    @functools.cached_property
    def runs(self) -> dict[str, RunEntry]:
        """Each run, by name."""
        return {run.name: run for run in self.manifest.runs}

    def shard_paths(self, split: str, number: int) -> ShardPaths:
        file_format = self.manifest.settings.file_format
        count = len(self.manifest.shards[split])
        return layout.shard_names(layout.MASTER, split, file_format, number, count, self.path)

    def shard(self, split: str, number: int) -> tuple[ShardPaths, ShardInfo]:
        return self.shard_paths(split, number), self.manifest.shards[split][number]

    def all_shards(self) -> list[tuple[ShardPaths, ShardInfo]]:
        """Returns the shards of all splits, in order."""
        return [shard for shards in self._shards_by_split.values() for shard in shards]

    def shard_starts(self, split: str) -> list[int]:
        """Returns the position in its split of each shard's first example, then the total."""
        return self._shard_starts[split]

    def linked_shards(self, name: str) -> list[tuple[ShardPaths, ShardInfo]]:
        """Returns a run's own shards, in a snapshot of layout `link`."""
        run = self.runs[name]
        first = self._run_starts[name].shard
        return self._shards_by_split.get(run.split, [])[first : first + run.shards]

    def positions(self, name: str) -> Sequence[int]:
        """Returns where a run's examples lie in its split, in the run's own order."""
        run = self.runs[name]
        settings = self.manifest.settings
        start = self._run_starts[name].example
        linked = range(start, start + run.examples)
        if settings.layout == "link" or not linked:
            return linked
        from runsets.store import shuffle_groups  # It imports NumPy.

        starts = self.group_starts[run.split]
        packed: list[int] = shuffle_groups.linked_to_packed(linked, starts, settings.seed).tolist()
        return packed

    @functools.cached_property
    def group_starts(self) -> dict[str, list[int]]:
        """For each split, the position of each shuffle group's first example, then the total."""
        return {
            split: [starts[number] for number in self.manifest.group_firsts(split)]
            for split, starts in self._shard_starts.items()
        }

    def picks(self, name: str) -> "Picks":
        """Returns a run's records, in its own order, as something small that can read them."""
        from runsets.shards import scattered_read

        split = self.runs[name].split
        starts = self._start_arrays.get(split, [0])
        return scattered_read.pick(
            self.positions(name), starts, functools.partial(self.shard, split)
        )

    @functools.cached_property
    def _shards_by_split(self) -> dict[str, list[tuple[ShardPaths, ShardInfo]]]:
        return {
            split: [(self.shard_paths(split, number), info) for number, info in enumerate(infos)]
            for split, infos in self.manifest.shards.items()
        }

    @functools.cached_property
    def _start_arrays(self) -> "dict[str, NDArray[np.int64]]":
        import numpy as np

        return {split: np.array(starts, np.int64) for split, starts in self._shard_starts.items()}

    @functools.cached_property
    def _shard_starts(self) -> dict[str, list[int]]:
        return {
            split: [0, *itertools.accumulate(shard.examples for shard in shards)]
            for split, shards in self.manifest.shards.items()
        }

    @functools.cached_property
    def _run_starts(self) -> dict[str, _RunStart]:
        starts = {}
        next_in_split: dict[str, _RunStart] = {}
        first = _RunStart(example=0, shard=0)
        for run in self.manifest.runs:
            start = next_in_split.get(run.split, first)
            starts[run.name] = start
            next_in_split[run.split] = _RunStart(
                start.example + run.examples, start.shard + run.shards
            )
        return starts
