"""A dataset's last snapshots, and the runs that each added, changed, moved or removed."""

import dataclasses

from runsets.errors import DataError, NewerFormatError
from runsets.store import layout
from runsets.store.dataset import Dataset
from runsets.store.manifest import Manifest
from runsets.store.snapshot import Snapshot

_MOST_RELEASES = 20


@dataclasses.dataclass(frozen=True)
class Release:
    """A snapshot.

    Attributes:
      changes: The names of the runs that differ from the snapshot kept before it, under such
        words as `added` or `moved to test`.
      note: What there is to say in their place.
    """

    version: str
    changes: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    note: str = ""
    created: str = ""
    runs: int = 0
    examples: int = 0

    @property
    def change(self) -> str:
        """The changes without their names, such as `3 added, 1 removed`."""
        counts = [f"{len(names):,} {word}" for word, names in self.changes.items()]
        return ", ".join(counts) or self.note


def releases(dataset: Dataset, snapshot: Snapshot) -> list[Release]:
    """Returns the last snapshots up to this one, newest first. One that was moved has no others."""
    if snapshot.is_foreign:
        return []
    current = snapshot.manifest.version
    earlier = []
    if dataset.path(current) == snapshot.path:
        earlier = [version for version in dataset.versions() if version < current]
    found = []
    before = None
    for version in [*earlier[-_MOST_RELEASES:], current]:
        try:
            manifest = (snapshot if version == current else dataset.snapshot(version)).manifest
        except (DataError, NewerFormatError):
            found.append(Release(f"{version}.0.0", note="its manifest cannot be read"))
            continue
        found.append(_release(before, manifest))
        before = manifest
    found.reverse()
    return found[:_MOST_RELEASES]


def _release(before: Manifest | None, after: Manifest) -> Release:
    if before is None:
        changes = {}
        note = "first snapshot" if after.version == 1 else "earlier snapshots are not here"
    else:
        changes = _changes(before, after)
        note = "" if changes else "the same runs"
    return Release(
        f"{after.version}.0.0",
        changes=changes,
        note=note,
        created=after.created,
        runs=len(after.runs),
        examples=sum(after.splits.values()),
    )


def _changes(before: Manifest, after: Manifest) -> dict[str, list[str]]:
    old = {run.name: run for run in before.runs}
    new = {run.name: run for run in after.runs}
    kept = sorted(old.keys() & new.keys())
    found = {
        "added": list(new.keys() - old.keys()),
        "changed": [name for name in kept if old[name].uuid != new[name].uuid],
    }
    for name in kept:
        if old[name].split != new[name].split:
            found.setdefault(f"moved to {new[name].split}", []).append(name)
    found["removed"] = list(old.keys() - new.keys())
    return {word: sorted(names, key=layout.sort_key) for word, names in found.items() if names}
