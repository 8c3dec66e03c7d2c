"""Each run's statistics: from its file in the data directory, else measured and stored there."""

import contextlib
import dataclasses
import functools
import gzip
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import orjson

from runsets.display import Display
from runsets.errors import DataError, StorageError
from runsets.executors.jobs import Failure, Job
from runsets.executors.workers import Workers
from runsets.features import features_json
from runsets.fs import files
from runsets.reports import displays
from runsets.reports.episodes.measuring import EpisodeStatistics
from runsets.reports.statistics import column_meter, previews
from runsets.reports.statistics.meter import Fault, Meter, Statistics
from runsets.reports.statistics.summary import Summary
from runsets.shards.scattered_read import Picks
from runsets.store import column_files, layout
from runsets.store.manifest import RunEntry
from runsets.store.snapshot import Snapshot
from runsets.views.columns.run_columns import RunColumns
from runsets.views.table import Address, load_table

# Raise this whenever a run would be measured differently: files of another version are redone.
FORMAT_VERSION = 2

# One job measures runs up to this size or number, so that tiny ones do not cost a job each.
_JOB_BYTES, _JOB_RUNS = 2**24, 128
_FILES_AT_ONCE = 256
# Making a run's columns costs about as much as measuring this many examples one by one.
_FEWEST_FOR_COLUMNS = 32

_T = TypeVar("_T")


class _RunToRead(NamedTuple):
    """A run's records, and where to keep its statistics, if anywhere."""

    picks: Picks
    path: str | None
    with_preview: bool


@dataclasses.dataclass(frozen=True)
class Measure(Job[list[bytes | Failure]]):
    """Returns each run's statistics as they are stored, or why it cannot be read.

    Attributes:
      display: The dataset's. A worker could not find it again, if a script registered its kind.
    """

    features: dict[str, Any]
    display: Display
    runs: list[_RunToRead]

    def __call__(self) -> list[bytes | Failure]:
        meter = Meter(features_json.from_json(self.features), self.display)
        results = []
        for run in self.runs:
            measure = functools.partial(meter, with_preview=run.with_preview)
            results.append(_measured(measure, run.picks.records(), run.path))
        return results


@dataclasses.dataclass(frozen=True)
class MeasureColumns(Job[list[bytes | Failure]]):
    """Returns what `Measure` does, from the columns of runs that are given by name."""

    address: Address
    display: Display
    runs: list[tuple[str, str | None]]

    def __call__(self) -> list[bytes | Failure]:
        table = self.address.load()
        meter = column_meter.ColumnMeter(table.snapshot.features, self.display)
        columns = RunColumns(table)
        entries = table.snapshot.runs
        return [_measured(meter, columns.of(entries[name]), path) for name, path in self.runs]


@dataclasses.dataclass(frozen=True)
class Batch:
    """The runs of one job, which reads either their columns or all their records."""

    runs: list[RunEntry]
    from_columns: bool


def stored(
    data_dir: str, runs: Sequence[RunEntry], display: Display
) -> Iterator[tuple[RunEntry, Statistics]]:
    """Yields each run whose file is sound and has all that the page needs, with its content."""
    stamp = displays.stamp(display)
    previewed = set(previews.shown_runs(run.name for run in runs))
    folder = layout.statistics_folder(data_dir)
    system = files.system(folder)
    with contextlib.suppress(OSError):
        names = set(system.names(folder))
        present = [run for run in runs if run.uuid + layout.STATISTICS_SUFFIX in names]
        for start in range(0, len(present), _FILES_AT_ONCE):
            batch = present[start : start + _FILES_AT_ONCE]
            contents = system.read_many([_path(data_dir, run) for run in batch])
            for run, data in zip(batch, contents, strict=True):
                found = _parsed(data)
                if found is None or found.display != stamp:
                    continue
                if found.preview is not None or run.name not in previewed:
                    yield run, found


def batches(snapshot: Snapshot, sizes: dict[str, int], display: Display) -> list[Batch]:
    """Returns runs, given as their sizes by name, in batches that are each worth a job."""
    groups: list[list[RunEntry]] = []
    filled = _JOB_BYTES
    for name, size in sizes.items():
        if filled >= _JOB_BYTES or len(groups[-1]) == _JOB_RUNS:
            groups.append([])
            filled = 0
        groups[-1].append(snapshot.runs[name])
        filled += size
    is_plain = column_meter.applies(snapshot.features, display)
    return [Batch(runs, from_columns=is_plain and _is_worth_columns(runs)) for runs in groups]


def measured(
    workers: Workers,
    data_dir: str,
    snapshot: Snapshot,
    waiting: list[Batch],
    display: Display,
) -> Iterator[tuple[RunEntry, Statistics | Failure]]:
    """Reads runs on the executor, and yields each with its statistics or why it has none."""
    keep = files.system(data_dir).is_folder(data_dir)
    table = load_table(snapshot)
    previewed = set(previews.shown_runs(snapshot.runs))

    def job(batch: Batch) -> Job[list[bytes | Failure]]:
        runs = [(run.name, _path(data_dir, run) if keep else None) for run in batch.runs]
        if batch.from_columns:
            return MeasureColumns(table.address, display, runs)
        picked = [_RunToRead(snapshot.picks(name), path, name in previewed) for name, path in runs]
        return Measure(snapshot.manifest.features, display, picked)

    for number, results in workers.run("Measuring", map(job, waiting), len(waiting), "parts"):
        runs = waiting[number].runs
        if isinstance(results, Failure):
            results = [results] * len(runs)
        for run, result in zip(runs, results, strict=True):
            if isinstance(result, Failure):
                yield run, result
            else:
                yield run, _parsed(result) or Failure("its worker has another release of runsets")


def _is_worth_columns(runs: list[RunEntry]) -> bool:
    return sum(run.examples for run in runs) >= _FEWEST_FOR_COLUMNS * len(runs)


def _measured(meter: Callable[[_T], Statistics], source: _T, path: str | None) -> bytes | Failure:
    try:
        found = meter(source)
    except (DataError, OSError) as error:
        return Failure(str(error))
    data = _packed(found)
    if path:
        # The data directory may be read-only or full, which costs only time.
        with contextlib.suppress(OSError, StorageError):
            column_files.put(path, iter([data]))  # Unflushed, since gzip notices damage.
    return data


def _path(data_dir: str, run: RunEntry) -> str:
    return f"{layout.statistics_folder(data_dir)}/{run.uuid}{layout.STATISTICS_SUFFIX}"


def _packed(found: Statistics) -> bytes:
    document = {"format_version": FORMAT_VERSION, **vars(found)}
    options = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
    text = orjson.dumps(document, default=tuple, option=options)  # Named tuples become lists.
    return gzip.compress(text, compresslevel=1, mtime=0)


def _parsed(data: bytes) -> Statistics | None:
    # gzip has checked the content, and `documents.read` is too slow for a file for each run.
    try:
        found = orjson.loads(gzip.decompress(data))
        if found["format_version"] != FORMAT_VERSION:
            return None
        numbers = {path: Summary(*row) for path, row in found["numbers"].items()}
        faults = [Fault(*row) for row in found["faults"]]
        episodes = EpisodeStatistics.from_json(found["episodes"])
        return Statistics(
            numbers, found["words"], faults, found["display"], episodes, found["preview"]
        )
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError):
        return None
