"""Removing a snapshot, so that nobody else's file goes with it and its number stays used."""

import dataclasses
import re

from runsets.errors import DataError, abridged
from runsets.fs import files
from runsets.fs.filesystem import TEMPORARY_PREFIX
from runsets.store.dataset import Dataset

# What a snapshot or a cached run consists of, the litter of file browsers, and the statistics that
# OpenVLA and Octo cache in a snapshot.
_OUR_FILE = re.compile(
    r"(manifest|run|dataset_info|features|metadata)\.json|.*\.labels\.txt"
    r"|[\w-]+-[0-9]+\.index|[\w-]+\.(tfrecord|array_record)-[0-9]+-of-[0-9]+"
    r"|dataset_statistics_\w+\.json"
    rf"|{re.escape(TEMPORARY_PREFIX)}[0-9a-f]+|\.DS_Store|Thumbs\.db"
)


def obstacle(folder: str) -> str | None:
    """Returns why a snapshot's or cached run's folder may not be removed, or None."""
    names = files.system(folder).names(folder)
    foreign = [name for name in names if not _OUR_FILE.fullmatch(name)]
    if foreign:
        return (
            f"{folder} holds what runsets did not write ({abridged(foreign)}). "
            "Move that elsewhere first."
        )
    return None


def remove_snapshot(dataset: Dataset, version: int) -> None:
    """Removes one snapshot, after recording that its number has been used."""
    try:
        latest = dataset.latest()
    except DataError:  # Its manifest is damaged, which may be why it is being removed.
        latest = None
    state = dataset.state(latest)
    highest = max(state.highest_version, version)
    dataset.save_state(dataclasses.replace(state, highest_version=highest))
    files.system(dataset.folder).remove(dataset.path(version))
