"""What a source holds that no kind took, and the nearest way forward for each thing.

What was recognised by its first bytes "is" something. What only has the name "looks like" it.
"""

import collections
import dataclasses
import itertools
import re
import shlex
from collections.abc import Iterator, Mapping

from runsets.errors import count
from runsets.fs import files
from runsets.fs.filesystem import size_of
from runsets.pipeline.finding.sources import Expansion
from runsets.readers import lfs, sightings
from runsets.readers.files import formats
from runsets.readers.runs import Folder
from runsets.readers.sightings import ADVICE, Sort

_MOST_FILES = 50_000
_OPENED_FOR_EACH_ENDING = 3
_MOST_OPENED = 30
_HDF5 = b"\x89HDF\r\n\x1a\n"
# MATLAB puts a block of its own before the signature.
_HDF5_PLACES = (0, 512, 1024, 2048)
_SIGNATURES = {
    b"#ROSBAG V": ("a ROS bag", Sort.BAG),
    b"\x89MCAP0": ("an MCAP recording, such as a ROS 2 bag", Sort.BAG),
    b"\x1f\x8b\x08": ("a gzip archive", Sort.ARCHIVE),
}
# Parts of another kind's source, in which that kind found no run. The group is its folder.
_REMAINS = {
    r"(.*?)/?(?:meta/(?:episodes\.jsonl|tasks\.(?:jsonl|parquet))"
    r"|(?:data/|videos/(?:[^/]+/)?)?chunk-[0-9]{3}/(?:[^/]+/)?(?:episode_|file-)[0-9]+\.\w+)": (
        "a LeRobot dataset, or part of one, without meta/info.json",
        "Build from the folder that holds meta/, or restore that file",
    ),
    r"(.*?)/?[^/]+\.(?:array_record|riegeli|parquet)-[0-9]{5}-of-[0-9]{5}": (
        "a TFDS dataset without dataset_info.json",
        "Restore that file",
    ),
    r"(.*?)/?vcr1images/.+": ("VCR without its HDF5 files", "Download them into that folder"),
}


@dataclasses.dataclass(frozen=True)
class Finding:
    """Something that is not read as it lies.

    Attributes:
      size: Its bytes, or None if the files around it are part of it, whatever they weigh.
    """

    message: str
    size: int | None


@dataclasses.dataclass(frozen=True)
class Survey:
    """The sizes of a source's files, by their paths below `root`."""

    root: str
    sizes: Mapping[str, int]

    @classmethod
    def of(cls, where: Expansion, data_dir: str) -> "Survey":
        named = [(path, size_of(files.system(path).stat(path))) for path in where.files]
        below = itertools.chain.from_iterable(_files(each, data_dir) for each in where.folders)
        listed = itertools.islice(itertools.chain(named, below), _MOST_FILES)
        return cls(where.root, {path[len(where.root) :].lstrip("/"): size for path, size in listed})

    def findings(self) -> list[Finding]:
        """Returns one finding for each sort of thing. It opens a few files."""
        opened = self._by_content()
        return [*self._remains(), *opened.values(), *self._by_name(skipped=set(opened))]

    def inventory(self) -> str:
        """Returns a sentence that lists the files."""
        visible = [path for path in self.sizes if not files.base_name(path).startswith(".")]
        if not visible:
            return "It holds no files."
        at_least = "at least " if len(self.sizes) == _MOST_FILES else ""
        return f"It holds {at_least}{count(len(visible), 'file')}: {sightings.by_ending(visible)}."

    def _remains(self) -> Iterator[Finding]:
        for pattern, (what, advice) in _REMAINS.items():
            match = next(filter(None, map(re.compile(pattern).fullmatch, self.sizes)), None)
            if match:
                yield Finding(f"{match[1] or 'It'} looks like {what}. {advice}.", None)

    def _by_name(self, skipped: set[str]) -> Iterator[Finding]:
        seen: dict[Sort, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for path, size in self.sizes.items():
            found = sightings.sort_of(f"{files.base_name(self.root)}/{path}")
            if found and formats.ending(path) not in skipped:
                sort, place = found
                seen[sort][place.partition("/")[2] or "It"] += size
        if Sort.REPLAY_BUFFER in seen:
            seen.pop(Sort.ZARR, None)
        for sort, places in seen.items():
            first = min(places, key=len) if sort is Sort.ZARR else next(iter(places))
            others = f", as do {len(places) - 1:,} more" if len(places) > 1 else ""
            message = f"{first} looks like {sort.value}{others}. {ADVICE[sort]}."
            yield Finding(message, None if sort is Sort.REPLAY_BUFFER else places.total())

    def _by_content(self) -> dict[str, Finding]:
        """Returns what the files of each unknown ending are, if the first few tell."""
        alike = collections.defaultdict(list)
        for path in self.sizes:
            if not formats.of(path) and not formats.is_clutter(files.base_name(path)):
                alike[formats.ending(path)].append(path)
        found = {}
        for ending, paths in itertools.islice(alike.items(), _MOST_OPENED):
            messages = map(self._recognised, paths[:_OPENED_FOR_EACH_ENDING])
            message = next(filter(None, messages), None)
            if message:
                found[ending] = Finding(message, sum(self.sizes[path] for path in paths))
        return found

    def _recognised(self, path: str) -> str | None:
        whole = f"{self.root.rstrip('/')}/{path}"
        try:
            with files.system(whole).open(whole) as file:
                start = file.read(_HDF5_PLACES[-1] + len(_HDF5))
        except OSError:
            return None
        if lfs.is_pointer(start):
            return f"{path} is {lfs.POINTER}."
        if any(start.startswith(_HDF5, place) for place in _HDF5_PLACES):
            name = files.base_name(path)
            glob = shlex.quote(f"files=*{formats.ending(name) or name}")
            return f"{path} is an HDF5 file. Read it with `--kind hdf5 --option {glob}`."
        for signature, (what, sort) in _SIGNATURES.items():
            if start.startswith(signature):
                return f"{path} is {what}. {ADVICE[sort]}."
        return None


def mixed_folder_warning(kind: str, root: str, passed_over: list[str]) -> list[str]:
    """Returns a warning of the data that lies beside a kind's runs, given those files' paths."""
    names = [path[len(root) :].lstrip("/") for path in passed_over]
    if not names:
        return []
    places = {found[0]: found[1] for found in map(sightings.sort_of, reversed(names)) if found}
    advice = [f"{place} looks like {sort.value}. {ADVICE[sort]}." for sort, place in places.items()]
    if any(map(formats.of, names)):
        advice.insert(0, "`--kind files` reads frames, videos, arrays and tables together.")
    if any(".tfrecord" in name or formats.ending(name) in formats.HDF5_ENDINGS for name in names):
        advice.insert(0, "Runs of another kind need a source of their own.")
    return [
        f"{root} is read as kind {kind}, which passes over {count(len(names), 'file')}: "
        f"{sightings.by_ending(names)}. {' '.join(advice)}".rstrip()
    ]


def is_data(name: str) -> bool:
    """Returns whether a file is worth a warning if no run has it."""
    if formats.is_clutter(name):
        return False
    return formats.is_recording(name) or ".tfrecord" in name or bool(sightings.sort_of(name))


def _files(folder: str, data_dir: str) -> Iterator[tuple[str, int]]:
    """Yields paths and sizes, level by level, so that a limit leaves the upper ones whole."""
    waiting = collections.deque([folder])
    seen = {files.system(data_dir).identity(data_dir)} if files.exists(data_dir) else set()
    while waiting:
        path = waiting.popleft()
        try:
            identity = files.system(path).identity(path)
            listed = Folder(path) if identity not in seen or path == folder else None
        except OSError:
            continue
        if listed:
            seen.add(identity)
            prefix = path.rstrip("/")
            yield from ((f"{prefix}/{name}", size_of(stat)) for name, stat in listed.files.items())
            waiting.extend(f"{prefix}/{name}" for name in listed.folders if name[0] != ".")
