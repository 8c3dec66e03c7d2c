"""Noticing that a run's files changed between being listed and being read."""

import contextlib
from collections.abc import Mapping

from runsets.errors import DataError, UnfinishedError, abridged
from runsets.executors.jobs import Failure
from runsets.fs import files
from runsets.fs.filesystem import Stat, size_of, version_of
from runsets.readers import lfs
from runsets.readers.reader import Reader
from runsets.readers.runs import Folder, Run

_CHANGED = "changed while it was being read ({}). Build again once it is complete"


def failure_of(error: DataError, reader: Reader, run: Run, *, patient: bool) -> Failure:
    """Returns what an error means. What looks like damage is often a file being written."""
    if isinstance(error, UnfinishedError):
        return Failure.of(error)
    return change_since_listing(reader, run, patient=patient) or Failure.of(_cause(error, run))


def _cause(error: DataError, run: Run) -> DataError:
    """No reader can read a Git LFS pointer, and each would call it something else."""
    small = [name for name, stat in run.files.items() if size_of(stat) in lfs.SIZES]
    for name in small:
        if name not in str(error) and len(run.files) > 1:
            continue
        with contextlib.suppress(OSError, DataError):
            if lfs.is_pointer(run.read(name)):
                return DataError(f"{name}: it is {lfs.POINTER}")
    return error


def change_since_listing(reader: Reader, run: Run, *, patient: bool = False) -> Failure | None:
    """Returns a failure if the run's files are no longer those that were listed.

    With `patient`, such a run waits.
    """
    try:
        now = _list_again(reader, run)
    except FileNotFoundError:
        return Failure(_CHANGED.format("files were removed"), waits=patient)
    except (OSError, DataError) as error:
        return Failure(f"cannot be read: {error}")
    if now == run.files:
        return None
    names = sorted({name for name, _, _ in _versions(run.files) ^ _versions(now)})
    return Failure(_CHANGED.format(abridged(names, 3)), waits=patient) if names else None


def _list_again(reader: Reader, run: Run) -> Mapping[str, Stat]:
    is_whole_folder = run.path == run.folder and not run.part
    if is_whole_folder:  # Files may have been added too.
        again = [each for each in reader.find(Folder(run.folder)) if each.path == run.path]
        return again[0].files if again else {}
    paths = [f"{run.folder}/{name}" for name in run.files]
    stats = files.each(run.folder, files.system(run.folder).stat, paths)
    return dict(zip(run.files, stats, strict=True))


def _versions(listed: Mapping[str, Stat]) -> set[tuple[str, int, int | str]]:
    # The change time also moves when a file is merely linked to, and another machine's mount
    # may number the inodes otherwise.
    return {(name, size_of(stat), version_of(stat)) for name, stat in listed.items()}
