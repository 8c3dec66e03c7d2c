"""Noticing that a run's files changed between being listed and being read."""

from collections.abc import Mapping

from runsets.errors import DataError, abridged
from runsets.fs import files
from runsets.fs.filesystem import Stat
from runsets.readers.reader import Reader
from runsets.readers.runs import Folder, Run

_CHANGED = "changed while it was being read ({}). Build again once it is complete"


def change_since_listing(reader: Reader, run: Run) -> str | None:
    """Returns a message if the run's files are no longer those that were listed."""
    try:
        now = _list_again(reader, run)
    except FileNotFoundError:
        return _CHANGED.format("files were removed")
    except (OSError, DataError) as error:
        return f"cannot be read: {error}"
    names = sorted({name for name, _, _ in _versions(run.files) ^ _versions(now)})
    return _CHANGED.format(abridged(names, 3)) if names else None


def _list_again(reader: Reader, run: Run) -> Mapping[str, Stat]:
    is_whole_folder = run.path == run.folder and not run.part
    if is_whole_folder:  # Files may have been added too.
        again = [each for each in reader.find(Folder(run.folder)) if each.path == run.path]
        return again[0].files if again else {}
    paths = [f"{run.folder}/{name}" for name in run.files]
    stats = files.each(run.folder, files.system(run.folder).stat, paths)
    return dict(zip(run.files, stats, strict=True))


def _versions(listed: Mapping[str, Stat]) -> set[tuple[str, int, int | str]]:
    # The inode's change time is left out: it also moves when a file is merely linked to.
    return {(name, size, version) for name, (size, version, _) in listed.items()}
