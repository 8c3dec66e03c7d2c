"""A dataset's memory of held-out runs that it no longer has, in case they come back."""

import dataclasses
from collections.abc import Sequence

from runsets.errors import DataError
from runsets.fs import documents, files
from runsets.store.dataset import Dataset

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, slots=True)
class Former:
    """A run as it was published. Without `name`, only its content has left.

    Attributes:
      reader: The digest of its reader's kind, version and options.
      was_bundled: Whether it is an episode that shared a run with others.
    """

    name: str
    split: str
    digest: str
    source: str | None = None
    reader: str = ""
    was_bundled: bool = False


@dataclasses.dataclass(frozen=True)
class _Document:
    runs: tuple[Former, ...]


def is_held_out(split: str) -> bool:
    return not split.startswith("train")


def load(dataset: Dataset) -> tuple[Former, ...]:
    try:
        return documents.read(_Document, _path(dataset), version=FORMAT_VERSION).runs
    except FileNotFoundError:
        return ()
    except DataError as error:
        raise DataError(
            f"{error} Delete it to go on; held-out runs that have left {dataset.name} could then "
            "come back in train unnoticed."
        ) from error


def save(dataset: Dataset, runs: Sequence[Former]) -> None:
    system = files.system(dataset.folder)
    if runs:
        data = documents.to_bytes(_Document(tuple(runs)), version=FORMAT_VERSION)
        system.replace(_path(dataset), data)
    else:
        system.remove(_path(dataset))


def _path(dataset: Dataset) -> str:
    return f"{dataset.folder}/.held_out.json"
