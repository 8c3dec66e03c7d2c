"""Comparing a snapshot's files with its manifest, and telling which runs any damage touches."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from runsets.errors import DataError
from runsets.executors.jobs import Failure, Job
from runsets.executors.workers import Workers
from runsets.features import features_json
from runsets.fs import files
from runsets.shards.shard import ShardInfo, ShardPaths
from runsets.shards.shard_reader import ShardReader
from runsets.store import integrity, layout, snapshot_files, tfds_files
from runsets.store.record_owners import RecordOwners
from runsets.store.snapshot import Snapshot

# One job checks shards up to this size or number, so that tiny ones do not cost a job each.
_JOB_BYTES = 2**25
_JOB_SHARDS = 256


@dataclasses.dataclass(frozen=True)
class Shard:
    """One shard of a snapshot, and what is wrong with it.

    Attributes:
      data_problem: What is wrong with its file of records, if anything.
      index_problem: The same for its index.
      bad_records: The numbers of the damaged ones; None if they cannot be told from the rest.
    """

    split: str
    number: int
    paths: ShardPaths
    info: ShardInfo
    data_problem: str | None = None
    index_problem: str | None = None
    bad_records: tuple[int, ...] | None = None


@dataclasses.dataclass(frozen=True)
class Check(Job[list[Shard]]):
    """Returns the damaged ones among some shards. With `features` it decodes every record."""

    shards: list[Shard]
    features: dict[str, Any] | None

    def __call__(self) -> list[Shard]:
        decode = None if self.features is None else _decoder(self.features)
        checked = (_checked(shard, decode) for shard in self.shards)
        return [shard for shard in checked if shard.data_problem or shard.index_problem]


def all_shards(snapshot: Snapshot) -> list[Shard]:
    return [
        Shard(split, number, snapshot.shard_paths(split, number), info)
        for split, infos in snapshot.manifest.shards.items()
        for number, info in enumerate(infos)
    ]


def damaged_shards(
    workers: Workers, snapshot: Snapshot, shards: Sequence[Shard], *, deep: bool = False
) -> list[Shard]:
    """Reads these shards of a snapshot in full, and returns the damaged ones."""
    jobs = [Check(batch, snapshot.manifest.features if deep else None) for batch in batches(shards)]
    found = []
    for number, result in workers.run("Verifying", jobs, len(jobs), "parts"):
        if isinstance(result, Failure):
            problem = f"could not be checked: {result.reason}"
            result = [
                dataclasses.replace(shard, data_problem=problem) for shard in jobs[number].shards
            ]
        found += result
    return sorted(found, key=lambda shard: (shard.split, shard.number))


def batches(shards: Iterable[Shard]) -> Iterator[list[Shard]]:
    batch: list[Shard] = []
    size = 0
    for shard in shards:
        batch.append(shard)
        size += shard.info.size
        if size >= _JOB_BYTES or len(batch) == _JOB_SHARDS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def damaged_descriptions(snapshot: Snapshot) -> dict[str, str]:
    """Returns what is wrong with each damaged file that describes a snapshot to TFDS."""
    found = {}
    # Snapshots of the first release have the manifest's features as they are.
    released = tfds_files.feature_files(snapshot.manifest.features)
    for name, expected in snapshot_files.descriptions(snapshot.manifest).items():
        try:
            data = files.read(f"{snapshot.path}/{name}")
            if not any(_says_the_same(data, each, name) for each in (expected, released.get(name))):
                found[name] = "does not agree with the manifest"
        except FileNotFoundError:
            found[name] = "is missing"
        except OSError as error:
            found[name] = f"cannot be read ({error.strerror or error})"
    return found


class DamagedRuns:
    """Tells which runs the damage in a snapshot's shards touches."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._owners = RecordOwners(snapshot)

    def records(self, shard: Shard) -> dict[int, tuple[str, int]]:
        """Returns each damaged record's run, and its number within that run."""
        numbers: Sequence[int] = range(shard.info.examples)
        if shard.bad_records is not None:
            numbers = shard.bad_records
        first = self._snapshot.shard_starts(shard.split)[shard.number]
        positions = np.asarray(numbers, np.int64) + first
        runs, owners, within = self._owners.locate(shard.split, positions)
        return {
            number: (runs[owner].name, place)
            for number, owner, place in zip(numbers, owners.tolist(), within.tolist(), strict=True)
        }

    def names(self, *shards: Shard) -> list[str]:
        """Returns the runs that have a damaged record in any of the shards."""
        names: set[str] = set()
        for shard in shards:
            if self._snapshot.manifest.settings.layout == "link":
                # All its records are one run's.
                shard = dataclasses.replace(shard, bad_records=(0,))
            names.update(name for name, _ in self.records(shard).values())
        return sorted(names, key=layout.sort_key)


def _says_the_same(found: bytes, expected: bytes | None, name: str) -> bool:
    if found == expected or expected is None or not name.endswith(".json"):
        return found == expected
    try:
        return bool(json.loads(found) == json.loads(expected))
    except (ValueError, RecursionError):
        return False


def _checked(shard: Shard, decode: Callable[[bytes], object] | None) -> Shard:
    paths, info = shard.paths, shard.info
    data = integrity.problem(paths.data, info.checksum, info.size)
    index = integrity.problem(paths.index, info.index_checksum)
    bad: dict[int, str] = {}
    if not index and files.exists(paths.data):
        reader = ShardReader(paths)
        if len(reader) != info.examples:
            index = f"lists {len(reader):,} examples, expected {info.examples:,}"
        elif data or decode:
            bad = _bad_records(reader, range(len(reader)), None if data else decode)
    if bad and not data:
        first = min(bad)
        data = f"has {len(bad):,} examples that cannot be decoded, first {first}: {bad[first]}"
    # Damage to the framing alone leaves every record readable to us, but not to TFDS.
    return dataclasses.replace(
        shard, data_problem=data, index_problem=index, bad_records=tuple(bad) or None
    )


def _bad_records(
    reader: ShardReader, numbers: range, decode: Callable[[bytes], object] | None
) -> dict[int, str]:
    """Returns why records cannot be read, by number. Halving keeps sound stretches cheap."""
    try:
        for record in reader.records(numbers):
            if decode:
                decode(record)
    except (DataError, OSError) as error:
        if len(numbers) == 1:
            return {numbers[0]: str(error)}
        middle = len(numbers) // 2
        first, second = numbers[:middle], numbers[middle:]
        return _bad_records(reader, first, decode) | _bad_records(reader, second, decode)
    return {}


def _decoder(stored: dict[str, Any]) -> Callable[[bytes], object]:
    from runsets.codecs import decoding

    return decoding.Decoder(features_json.from_json(stored))
