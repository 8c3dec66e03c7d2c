"""The `files` kind."""

import re
from collections.abc import Iterable, Iterator, Mapping

from runsets.errors import DataError, abridged, count
from runsets.fs import files
from runsets.fs.filesystem import Stat, size_of
from runsets.readers import entries, sightings
from runsets.readers.files import finding, formats, streams
from runsets.readers.files.finding import Tree
from runsets.readers.files.options import FilesOptions
from runsets.readers.reader import Contents
from runsets.readers.runs import Folder, Run
from runsets.schema import Field, Image

_MARKER = re.compile(r"(.*[-_.])?(done|ready|finished|completed?|success)", re.IGNORECASE)


class FilesReader(FilesOptions):
    """Reads folders of frames, videos, arrays and tables, as docs/files.md says."""

    kind = "files"

    def find(self, folder: Folder) -> Iterable[Run]:
        folder.claimed.update(folder.folders)
        if folder.named:
            return _with_splits(finding.of_named_files(folder), folder)
        source = Tree.of(folder)
        runs = list(self._matching(folder, source) if self.runs else finding.by_default(source))
        runs = [run for run in runs if run.files]
        if runs:
            _warn_of_the_rest(folder, source, runs, chosen=bool(self.runs))
        return _with_splits(runs, folder)

    def fingerprint(self, run: Run) -> Mapping[str, str]:
        own = files.base_name(run.path)
        found = run.file_digests()
        if own in run.files:  # A renamed run has the same content.
            stems = finding.stems(run)
            return {f"content{stems[name]}{formats.ending(name)}": found[name] for name in found}
        return {name.removeprefix(f"{own}/"): each for name, each in found.items()}

    def read(self, run: Run) -> Contents:
        from runsets.readers.files import assembly

        if not run.files:
            raise DataError("found no file that can be read")
        return assembly.read(run, self)

    def time_axes(self, fields: Mapping[str, Field]) -> dict[str, int] | None:
        from runsets.readers import time_axes

        timed = {
            path: field
            for path, field in fields.items()
            if isinstance(field.leaf, Image) or not streams.is_description(path)
        }
        axes = super().time_axes(timed)
        return time_axes.by_shapes(timed) if axes is None else axes

    def _matching(self, folder: Folder, source: Tree) -> Iterator[Run]:
        assert self.runs
        named: dict[str, list[entries.Entry]] = {}
        for entry in entries.matching(folder, self.runs):
            if entry.is_folder:
                yield finding.of_folder(source.at(entry.path))
            elif not formats.is_clutter(entry.name):
                named.setdefault(entry.parent.path, []).append(entry)
        for path, together in named.items():
            names = [entry.name for entry in together]
            yield from finding.of_files(path, together[0].parent.files, names)


def _with_splits(runs: list[Run], source: Folder) -> list[Run]:
    return [run.piece("", split=_split_of(run, source)) for run in runs]


def _split_of(run: Run, source: Folder) -> str | None:
    """Returns the split that the run's own name tells, or else a folder above it."""
    if run.path == source._root:  # As for a source that is one file, the folder above it counts.
        above = files.base_name(files.parent(run.path))
        return above.lower() if above in finding.SPLIT_NAMES else None
    own = formats.stem(files.base_name(run.path))
    if own in finding.SPLIT_NAMES:
        return own.lower()
    below = run.path.removeprefix(source.path).lstrip("/")
    found = entries.split_of(entries.Entry(source, below), source, finding.SPLIT_NAMES)
    return found and found.lower()


def _warn_of_the_rest(folder: Folder, source: Tree, runs: list[Run], *, chosen: bool) -> None:
    """Lists the files that no run has. With `chosen` runs, only those inside them."""
    taken = {f"{run.folder.rstrip('/')}/{name}" for run in runs for name in run.files}
    folders = {run.path for run in runs}
    unread, outside = [], []
    for path, stat in source.walk(source.path.rstrip("/")):
        if path in taken or _is_marker(path, stat):
            continue
        name = path.removeprefix(source.path).lstrip("/")
        if entries.lies_in(path, folders):
            unread.append(name)
        elif not chosen:
            outside.append(name)
    if unread:
        folder.warn(
            f"{count(len(unread), 'file')} in the runs of {source.path} cannot be read, and "
            f"{'is' if len(unread) == 1 else 'are'} left out: {sightings.by_ending(unread)}."
        )
    if outside:
        folder.warn(
            f"Passed over in {source.path}, as part of no run: {abridged(outside)}. "
            "`--option runs=GLOB` says what the runs are."
        )


def _is_marker(path: str, stat: Stat) -> bool:
    """Whether a file says something only by being there, as one that `--ready` waits for."""
    if formats.of(path) or sightings.sort_of(path):
        return False
    return size_of(stat) == 0 or bool(_MARKER.fullmatch(files.base_name(path)))
