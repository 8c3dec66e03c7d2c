"""Runs that are simply the files or folders of a source, for kinds that know no file names."""

import fnmatch
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from runsets.errors import UsageError
from runsets.fs import files
from runsets.readers.runs import Folder, Run
from runsets.store import layout

# As a glob, it makes the source itself the run.
ITSELF = "."
SPLIT_FOLDERS = frozenset(
    ["train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"]
)
_LITTER = ("__pycache__", "__MACOSX")


class Entry(NamedTuple):
    """A file or a subfolder of a listed folder."""

    parent: Folder
    name: str

    @property
    def path(self) -> str:
        return f"{self.parent.path}/{self.name}"

    @property
    def is_folder(self) -> bool:
        return self.name not in self.parent.files

    def run(self, *, split: str | None = None, detail: object = None) -> Run:
        """Returns the run that it is. A folder's files are named with the folder in front."""
        if not self.is_folder:
            return self.parent.run(self.name, split=split, detail=detail)
        below = [name for name in self.parent.claim(self.name) if not _is_hidden(name)]
        return self.parent.run(self.name, files=below, split=split, detail=detail)


def check_glob(glob: str) -> None:
    """Raises UsageError unless a glob stays inside the source."""
    if glob.startswith("/") or files.is_url(glob) or ".." in glob.split("/"):
        raise UsageError(f"Option runs={glob}: expected a glob inside the source, such as '*.npy'.")


def matching(folder: Folder, glob: str) -> list[Entry]:
    """Returns the entries whose path below `folder` matches. `**` stands for any folders."""
    parts = [part for part in glob.split("/") if part not in ("", ITSELF)]
    if not parts:
        return [Entry(Folder(files.parent(folder.path)), folder.name)]
    found = {entry.path: entry for entry in _matching(folder, parts, ())}
    return [found[path] for path in sorted(found) if not lies_in(path, found)]


def of(folder: Folder) -> list[Entry]:
    """Returns a folder's entries, without the hidden ones."""
    names = sorted([*folder.files, *folder.folders])
    return [Entry(folder, name) for name in names if not _is_hidden(name)]


def split_of(entry: Entry, source: Folder, names: frozenset[str] = SPLIT_FOLDERS) -> str | None:
    """Returns the name of the outermost folder in the source that is named like a split."""
    below = entry.path.removeprefix(files.parent(source._root)).strip("/")
    return next((name for name in below.split("/")[:-1] if name in names), None)


def is_data_dir(entry: Entry) -> bool:
    return entry.is_folder and files.exists(layout.private_folder(entry.path))


def lies_in(path: str, folders: Container[str]) -> bool:
    """Returns whether a path is below one of the folders, at any depth."""
    while "/" in path:
        path = path.rpartition("/")[0]
        if path in folders:
            return True
    return False


def _matching(folder: Folder, parts: Sequence[str], above: tuple[str, ...]) -> Iterator[Entry]:
    first, rest = parts[0], parts[1:]
    if first == "**":
        identity = files.system(folder.path).identity(folder.path)
        if identity in above:  # A link that leads back.
            return
        yield from _matching(folder, rest or ["*"], above)
        for entry in of(folder):
            if entry.is_folder and not is_data_dir(entry):
                yield from _matching(folder.subfolder(entry.name), parts, (*above, identity))
        return
    for entry in of(folder):
        if not fnmatch.fnmatchcase(entry.name, first) or is_data_dir(entry):
            continue
        if not rest:
            yield entry
        elif entry.is_folder:
            yield from _matching(folder.subfolder(entry.name), rest, above)


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part in _LITTER for part in name.split("/"))
