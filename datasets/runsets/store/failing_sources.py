"""Why the sources of published runs failed in a dataset's last build.

Such a build mostly publishes nothing, so no manifest can say it. Each build writes this anew.
"""

import contextlib
import dataclasses

from runsets.errors import DataError, NewerFormatError, StorageError
from runsets.fs import documents, files
from runsets.store import layout
from runsets.store.dataset import Dataset

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class _Document:
    reasons: dict[str, str]


def load(dataset: Dataset) -> dict[str, str]:
    """Returns each reason, by the UUID of the run's last good conversion."""
    try:
        return documents.read(_Document, _path(dataset), version=FORMAT_VERSION).reasons
    except (OSError, DataError, NewerFormatError):
        return {}


def save(dataset: Dataset, reasons: dict[str, str]) -> None:
    path = _path(dataset)
    # It must not hide the build's own error.
    with contextlib.suppress(OSError, StorageError):
        if reasons:
            data = documents.to_bytes(_Document(reasons), version=FORMAT_VERSION)
            files.system(path).replace(path, data)
        elif files.is_file(path):
            files.system(path).remove(path)


def _path(dataset: Dataset) -> str:
    return f"{layout.private_folder(dataset.data_dir)}/{dataset.name}.failing"
