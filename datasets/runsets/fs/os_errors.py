"""The operating system's errors in a data directory, as one clear message."""

import contextlib
import errno
import os
from collections.abc import Iterator

from runsets.errors import DataError, StorageError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class AccessError(StorageError, PermissionError):
    """A file or folder may not be read. Programs that catch PermissionError still catch it."""


@contextlib.contextmanager
def access_errors() -> Iterator[None]:
    """Raises AccessError, with the remedy, in place of a PermissionError in reading."""
    try:
        yield
    except AccessError:
        raise
    except PermissionError as error:
        raise AccessError(
            f"Cannot read {error.filename or 'a file'}: {error.strerror or error}. "
            "Ask its owner for access."
        ) from error


@contextlib.contextmanager
def storage_errors(data_dir: str) -> Iterator[None]:
    """Raises StorageError, with the remedy, in place of an OSError."""
    try:
        yield
    except AccessError:
        raise
    except OSError as error:
        remedy = "Check that it is a folder you may write to"
        if _is_full(error):
            remedy = "Free some space (see `runsets gc --dry-run`)"
        where = f" ({error.filename})" if error.filename else ""
        raise StorageError(
            f"Cannot write to {data_dir}: {error.strerror or error}{where}. {remedy}, or choose "
            "another --data-dir. Published snapshots and finished runs are unharmed."
        ) from error


@contextlib.contextmanager
def missing_as_damage() -> Iterator[None]:
    """Turns the absence of a published file into DataError."""
    try:
        yield
    except FileNotFoundError as error:
        raise DataError(
            f"{error.filename or error} is missing. Run `runsets verify --repair` on the dataset, "
            "or open it again if --keep or `runsets rm` has removed this snapshot."
        ) from error


@contextlib.contextmanager
def temporary_folder() -> Iterator[str]:
    """Gives a folder for files on their way to or from a bucket, and blames it when it is full."""
    import tempfile

    try:
        with tempfile.TemporaryDirectory(prefix="runsets-") as folder:
            yield folder
    except OSError as error:
        if not _is_full(error):
            raise
        raise StorageError(
            f"The temporary folder {tempfile.gettempdir()} is full. Point TMPDIR at a larger disk, "
            "or use fewer --workers; on Dataflow, raise --beam-option disk_size_gb. Finished runs "
            "are kept."
        ) from error


def _is_full(error: OSError) -> bool:
    # ArrayRecord's writer gives the system's words but not its number.
    return error.errno in _FULL or any(os.strerror(code) in str(error) for code in _FULL)
