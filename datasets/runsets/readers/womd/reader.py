"""The `womd` kind: one run for each shard of Waymo Open Motion tf.Examples."""

import collections
import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from runsets import digests
from runsets.errors import DataError, UsageError, abridged
from runsets.fs import files
from runsets.readers.reader import Contents, Reader
from runsets.readers.runs import Folder, Run
from runsets.shards import tfrecord

if TYPE_CHECKING:
    from runsets.display import Display
    from runsets.schema import Field

_NUMBERED = re.compile(r"(.+)-([0-9]{5,9})-of-([0-9]{5,9})(?:\.tfrecords?)?")
_SPLITS = r"(?:training|validation|testing)(?:_interactive|_20s)?"
# A browser's download has the folders' names before the file's.
_SPLIT_IN_NAME = re.compile(rf"(?:^|_)({_SPLITS})(?:_tfexample)?\.tfrecord")
_IN_PERIOD = re.compile(r"(traffic_light_)?state/(past|current|future)/")
_LANDMARKS = ("scenario/id", "roadgraph_samples/xyz", "state/is_sdc")
_GZIP = b"\x1f\x8b\x08"


class WomdReader(Reader):
    """Reads Waymo Open Motion shards of any release, taking every size from the records.

    Attributes:
      max_agents: Keep at most this many agent slots, always with the recording car.
      features: Keep only the features whose names match one of these globs.
    """

    kind = "womd"

    max_agents: int | None = None
    features: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.max_agents is not None and self.max_agents < 1:
            raise UsageError(f"Option max_agents: found {self.max_agents}, expected at least 1.")

    @classmethod
    def make_display(cls) -> "Display":
        from runsets.readers.womd.display import WomdDisplay

        return WomdDisplay()

    def time_axes(self, fields: "Mapping[str, Field]") -> dict[str, int] | None:
        if not any(_IN_PERIOD.match(path) or path in _LANDMARKS for path in fields):
            return None
        axes = {path: int(path.startswith("state/")) for path in fields if _IN_PERIOD.match(path)}
        # A feature that Waymo does not document may be a flat list.
        return {path: axis for path, axis in axes.items() if None not in fields[path].shape}

    def find(self, folder: Folder) -> Iterable[Run]:
        if {"dataset_info.json", "features.json"} <= folder.files.keys():
            return []  # These are the shards of a built TFDS dataset.
        names = [name for name in folder.files if _is_shard(name)]
        _report_gaps(folder, names)
        return [folder.run(name, split=_split(name, folder.name)) for name in names]

    def fingerprint(self, run: Run) -> Mapping[str, str]:
        # The default would keep a shard in memory, where a record at a time is enough.
        with run.open() as file:
            return {"content": digests.of_file(file)}

    def read(self, run: Run) -> Contents:
        from runsets.readers.womd.records import Converter

        name = files.base_name(run.path)
        records = _records(run, name)
        first = next(records, None)
        if first is None:
            raise DataError(f"{name}: found an empty file, expected records. Download it again")
        with _errors_of_record(name, 0):
            convert = Converter(first, patterns=self.features, max_agents=self.max_agents)
        warnings: list[str] = []

        def examples() -> Iterator[tuple[int, bytes]]:
            for number, record in enumerate(itertools.chain([first], records)):
                with _errors_of_record(name, number):
                    example = convert(record)
                yield number, example
            warnings.extend(convert.warnings())

        return Contents(examples(), convert.features(), warnings, checked=True)


def _is_shard(name: str) -> bool:
    named = name.endswith((".tfrecord", ".tfrecords")) or _NUMBERED.fullmatch(name)
    return bool(named) and not name.startswith(".")


def _split(file: str, folder: str) -> str | None:
    match = _SPLIT_IN_NAME.search(file)
    if match:
        return match[1]
    return folder if re.fullmatch(_SPLITS, folder) else None


def _report_gaps(folder: Folder, names: list[str]) -> None:
    shard_numbers = collections.defaultdict(set)
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        base, number, total = match[1], int(match[2]), int(match[3])
        if number < total:
            shard_numbers[base, total].add(number)
    for (base, total), present in shard_numbers.items():
        lacking = total - len(present)
        if lacking:
            missing = (f"{number:05}" for number in range(total) if number not in present)
            more = f" and {lacking - 10} more" if lacking > 10 else ""
            folder.warn(
                f"{folder.path}/{base}@{total} lacks {lacking} of its {total} shards: "
                f"{abridged(itertools.islice(missing, 10), 10)}{more}."
            )


def _records(run: Run, name: str) -> Iterator[bytes]:
    with run.open() as file:
        try:
            yield from tfrecord.read_records(file, name)
        except DataError as error:
            file.seek(0)
            if file.read(len(_GZIP)) == _GZIP:
                raise DataError(f"{name}: found a gzip file. Decompress it first") from error
            raise DataError(f"{str(error).rstrip('.')}. Download the shard again") from error


@contextlib.contextmanager
def _errors_of_record(name: str, number: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{name}, record {number}: {error}") from error
