"""Writing a report, a picture or a card where the user asked for it."""

from runsets.errors import StorageError, UsageError
from runsets.fs import files, markers


def target(output: files.PathLike) -> str:
    """Returns the full path of an output file, or raises UsageError if it cannot be one."""
    path = files.normalize(output)
    folder = files.parent(path)
    if files.system(path).is_folder(path):
        raise UsageError(f"--output: {path} is a folder. Give the name of a file.")
    if files.exists(f"{folder}/{markers.DATASET_INFO}") and any(
        files.exists(f"{folder}/{name}") for name in (markers.MANIFEST, markers.RECEIPT)
    ):
        raise UsageError(f"--output: {folder} is published, and never changes. Write elsewhere.")
    return path


def write(path: str, content: bytes | str) -> int:
    """Replaces a file in one step, and returns its size."""
    # A run's name is a file's, which need not be UTF-8.
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        files.system(path).replace(path, data)
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror or error}. Choose another --output."
        ) from error
    return len(data)
