"""Which folders and files of a source are runs, judged by their names. See docs/files.md."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator

from runsets.fs import files
from runsets.fs.filesystem import Stat
from runsets.readers import entries
from runsets.readers.episodes import names as episode_names
from runsets.readers.files import bridge, formats, streams
from runsets.readers.files.formats import Format
from runsets.readers.runs import Folder, Run
from runsets.store import layout

_EPISODE = re.compile(
    r"(.*[-_ .])?(episode|ep|traj|trajectory|demo|scene|run|trial|rollout|take|seq|sequence)"
    r"[-_ ]?[0-9]+([-_ .].*)?",
    re.IGNORECASE,
)
_STREAM = re.compile(
    r"(.*[-_])?(rgba?|colou?rs?|depths?|masks?|seg|segmentations?|normals?|flow|cam|camera)"
    r"([-_0-9].*)?|(images?|imgs?|frames?)[-_]?[0-9]*",
    re.IGNORECASE,
)
# A number or a date, as in `000012`, `2024-01-02_10-00` or `lift_20240102`.
_STAMPED = re.compile(r"[0-9].*|.*[0-9]{4}-?[0-9]{2}-?[0-9]{2}.*")
_VIEWS = re.compile(r"(cam|camera|view|sensor)s?", re.IGNORECASE)
_PART = re.compile(r"[^0-9]*")
SPLIT_NAMES = frozenset(
    spell(name) for name in entries.SPLIT_FOLDERS for spell in (str.lower, str.title, str.upper)
)
_PRIVATE = files.base_name(layout.private_folder(""))
_PARTS_OF_AN_EPISODE = (*episode_names.OBSERVATIONS, *episode_names.ACTIONS)


@dataclasses.dataclass
class Tree:
    """A folder with all that is below it, clutter aside."""

    path: str
    files: dict[str, Stat]
    folders: dict[str, "Tree"]

    @classmethod
    def of(cls, folder: Folder, above: tuple[str, ...] = ()) -> "Tree":
        """Lists a folder to any depth. A link that leads back and a data directory are empty."""
        identity = files.system(folder.path).identity(folder.path)
        if identity in above or (above and _PRIVATE in folder.folders):
            return cls(folder.path, {}, {})
        visible = {
            name: stat for name, stat in folder.files.items() if not formats.is_clutter(name)
        }
        below = {
            name: cls.of(folder.subfolder(name), (*above, identity))
            for name in folder.folders
            if not formats.is_clutter(name)
        }
        return cls(folder.path, visible, below)

    @property
    def name(self) -> str:
        return files.base_name(self.path)

    def at(self, path: str) -> "Tree":
        """Returns the folder that has this path, or an empty one if it was not listed."""
        tree = self
        for name in filter(None, path.removeprefix(self.path).split("/")):
            tree = tree.folders.get(name) or Tree(path, {}, {})
        return tree

    def walk(self, prefix: str) -> Iterator[tuple[str, Stat]]:
        """Yields the files at any depth, with `prefix` and a slash before their names."""
        for name, stat in self.files.items():
            yield f"{prefix}/{name}", stat
        for name, below in self.folders.items():
            yield from below.walk(f"{prefix}/{name}")

    @functools.cached_property
    def is_readable(self) -> bool:
        """Whether a file at some depth is of a format that the kind reads."""
        has_own = any(map(formats.of, self.files))
        return has_own or any(below.is_readable for below in self.folders.values())

    @functools.cached_property
    def holds_runs(self) -> bool:
        """Whether names below it show that it is a group of runs, and so not one itself."""
        for name, below in self.folders.items():
            is_named = name in SPLIT_NAMES or _EPISODE.fullmatch(name)
            if (is_named and below.is_readable) or below.holds_runs:
                return True
        recordings = [formats.stem(name) for name in self.files if formats.is_recording(name)]
        episodes = [stem for stem in recordings if _is_episode_file(stem, self.name)]
        if not episodes or _has_a_folder_of_frames(self):
            return False
        return episodes == recordings or not _EPISODE.fullmatch(self.name)

    @functools.cached_property
    def holds_stamped_runs(self) -> bool:
        """Whether it has only whole recordings, named by number or date, as in `lift/07/rgb/`."""
        is_named = any(each.fullmatch(self.name) for each in (_EPISODE, _STREAM, _VIEWS))
        if is_named or self.name in _PARTS_OF_AN_EPISODE or _has_a_folder_of_frames(self):
            return False
        if any(map(formats.is_recording, self.files)):
            return False
        return any(
            below.holds_stamped_runs or (_STAMPED.fullmatch(name) and _is_whole(below))
            for name, below in self.folders.items()
        )


def by_default(source: Tree) -> Iterator[Run]:
    """Yields the runs of a source for which no `runs` is given."""
    if not source.holds_runs and _is_one_run(source):
        yield of_folder(source)
    else:
        yield from _inside(source)


def of_folder(tree: Tree) -> Run:
    """Returns the run that a folder is. Its files' names start with the folder's."""
    readable = {name: stat for name, stat in tree.walk(tree.name) if formats.of(name)}
    for name in bridge.unused(tree.name, readable):
        readable.pop(name, None)
    return Run(tree.path, files.parent(tree.path), dict(sorted(readable.items())))


def of_files(folder: str, listed: dict[str, Stat], names: Iterable[str]) -> list[Run]:
    """Returns a run for each file. `a.mp4` and `a.csv` are one, as are `ep_3_a` and `ep_3_b`."""
    by_stem: dict[str, list[str]] = {}
    for name in sorted(filter(formats.of, names)):
        by_stem.setdefault(_episode_and_part(name)[0], []).append(name)
    runs = []
    for together in by_stem.values():
        first = next(filter(formats.is_recording, together), together[0])
        path = f"{folder.rstrip('/')}/{first}"
        runs.append(Run(path, folder, {name: listed[name] for name in together}))
    return runs


def stems(run: Run) -> dict[str, str]:
    """Returns each file's path in the run, without its ending and without the run's own name."""
    own = files.base_name(run.path)
    if own in run.files:
        has_parts = len(set(map(formats.stem, run.files))) > 1
        return {name: _episode_and_part(name)[1] if has_parts else "" for name in run.files}
    repeated = re.compile(rf"(^|(?<=/)){re.escape(own)}([-_. ]+(?=[^/]+$)|$)")
    found = {name: formats.stem(name.removeprefix(f"{own}/")) for name in run.files}
    if own.isdecimal() or not own[-1:].isdecimal():  # As in `7/7.png` and `rgb/rgb_7.png`.
        return found
    return {name: repeated.sub("", stem, 1) for name, stem in found.items()}


def of_named_files(folder: Folder) -> list[Run]:
    """Returns the runs of a source that names files. Each of them is one."""
    return of_files(folder.path, folder.files, folder.named.intersection(folder.files))


def _inside(group: Tree) -> Iterator[Run]:
    """Yields a group's folders and files, but no file that only describes the others."""
    folders = [below for below in group.folders.values() if below.is_readable]
    for below in folders:
        if below.holds_runs or below.holds_stamped_runs or below.name in SPLIT_NAMES:
            yield from by_default(below)
        else:
            yield of_folder(below)
    loose = of_files(group.path, group.files, group.files)
    episodes = [run for run in loose if _is_episode_file(_stem_of(run), group.name)]
    recordings = [run for run in loose if formats.is_recording(run.path)]
    if episodes:
        yield from episodes
    elif len(recordings) > len(folders) and not group.holds_runs:
        yield from recordings
    elif not folders:
        yield from loose


def _is_one_run(tree: Tree) -> bool:
    if _has_a_folder_of_frames(tree):
        return True
    if any(below.is_readable for below in tree.folders.values()):
        return False
    return bool(_EPISODE.fullmatch(tree.name)) or _holds_frames(tree) or _holds_unlike_parts(tree)


def _is_whole(tree: Tree) -> bool:
    """Whether a folder is more than one frame's, and more than one camera's."""
    has_video = any(formats.of(name) is Format.VIDEO for name in tree.files)
    is_rendered = any(map(_is_rendered_frame, tree.files))
    return is_rendered or _has_a_folder_of_frames(tree) or (has_video and len(tree.files) > 1)


def _is_rendered_frame(name: str) -> bool:
    return formats.ending(name) in formats.HDF5_ENDINGS and formats.stem(name).isdecimal()


def _has_a_folder_of_frames(tree: Tree) -> bool:
    folders = tree.folders.items()
    return any(_STREAM.fullmatch(name) and _holds_frames(below) for name, below in folders)


def _holds_frames(tree: Tree) -> bool:
    """Whether it has a file for each frame. `0.npz` and `1.npz` may as well be episodes."""
    for name in filter(formats.is_recording, tree.files):
        stem = formats.stem(name)
        is_numbered_picture = formats.of(name) is Format.PICTURE and stem[-1:].isdecimal()
        if is_numbered_picture or _is_rendered_frame(name) or streams.is_named_as_frame(stem):
            return True
        if stem[-1:].isdecimal() and any(map(_STREAM.fullmatch, (stem, tree.name))):
            return formats.of(name) is not Format.VIDEO
    return False


def _holds_unlike_parts(tree: Tree) -> bool:
    """Whether its files are, like `wrist.mp4` and `joints.csv`, not several of one sort."""
    endings: dict[str, set[str]] = {}
    for name in filter(formats.is_recording, tree.files):
        endings.setdefault(formats.stem(name), set()).add(formats.ending(name))
    if any(stem in _PARTS_OF_AN_EPISODE for stem in endings):
        return True
    sorts = {frozenset(own) for own in endings.values()}
    is_numbered = any(stem[-1:].isdecimal() and not _STREAM.fullmatch(stem) for stem in endings)
    return len(sorts) > 1 and not is_numbered


def _is_episode_file(stem: str, folder: str) -> bool:
    """`ep_3/ep_3_wrist.mp4` is part of its folder, and `scene_3_0007.png` is a frame."""
    match = _EPISODE.fullmatch(stem)
    if not match or (_EPISODE.fullmatch(folder) and stem.startswith(folder)):
        return False
    return not (match[3] or "").strip("-_ .").isdecimal()


def _episode_and_part(name: str) -> tuple[str, str]:
    """Divides `ep_3_wrist.mp4`, but not `run_3_seed_1.npy`, which may be an episode of its own."""
    stem = formats.stem(name)
    match = _EPISODE.fullmatch(stem)
    part = (match[3] or "").strip("-_ .") if match else ""
    if match and part and (_PART.fullmatch(part) or _STREAM.fullmatch(part)):
        return stem[: match.start(3)], part
    return stem, ""


def _stem_of(run: Run) -> str:
    return formats.stem(files.base_name(run.path))
