"""Whether a place can take a copy of a snapshot, or has one already."""

from runsets.errors import DataError, UsageError
from runsets.fs import files, markers
from runsets.store.dataset import Dataset
from runsets.store.snapshot import Snapshot


def check(data_dir: str) -> None:
    """Raises UsageError if a path is something other than a data directory or a place for one."""
    found = _mistaken_for_data_dir(data_dir)
    if found:
        raise UsageError(f"{data_dir} is {found}; expected a data directory to copy into.")


def is_there(snapshot: Snapshot, source: Dataset | None, target: Dataset) -> bool:
    """Returns whether the target has this snapshot. Raises DataError if it holds something else.

    `source` is the dataset that the snapshot lies in, unless it has been moved out of it.
    """
    version = snapshot.manifest.version
    present = target.versions()
    if version in present:
        _check_same(snapshot, target)
        return True
    path = target.path(version)
    if files.exists(path):
        raise _occupied(target, f"{path} exists, and is not a snapshot")
    at_both_ends = set(present).intersection(source.versions() if source else ())
    if source and at_both_ends:
        _check_same(source.snapshot(max(at_both_ends)), target)
    elif present:
        nearest = target.snapshot(min(present, key=lambda other: abs(other - version)))
        if not _run_digests(snapshot) & _run_digests(nearest):
            raise _occupied(target, f"{nearest.path} shares no run with {snapshot.path}")
    return False


def _run_digests(snapshot: Snapshot) -> set[str]:
    return {run.digest for run in snapshot.manifest.runs}


def _mistaken_for_data_dir(path: str) -> str | None:
    """Returns what lies at a path, if that is something that a user may take for one."""
    if not files.system(path).is_folder(path):
        return "a file" if files.is_file(path) else None
    if files.is_file(f"{path}/{markers.DATASET_INFO}"):
        return "one version of a dataset"
    if files.is_file(f"{path}/.state.json"):
        return "a dataset's own folder"
    return None


def _check_same(snapshot: Snapshot, target: Dataset) -> None:
    other = target.snapshot(snapshot.manifest.version)
    if other.manifest != snapshot.manifest:
        raise _occupied(target, f"{other.path} is another snapshot than {snapshot.path}")


def _occupied(target: Dataset, fact: str) -> DataError:
    return DataError(
        f"{target.data_dir} holds something else under the name {target.name}: {fact}. Nothing "
        "was copied. Choose another destination, or remove that with `runsets rm`."
    )
