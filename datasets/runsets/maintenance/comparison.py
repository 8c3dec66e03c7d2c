"""What differs between two snapshots."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from runsets import schema
from runsets.fs import files
from runsets.store import dataset as datasets
from runsets.store import layout, renames
from runsets.store.manifest import RunEntry
from runsets.store.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Change:
    """A value in the first snapshot and in the second; None where it is absent."""

    name: str
    before: Any
    after: Any


@dataclasses.dataclass(frozen=True)
class ChangedRun:
    """A run that has other examples now, with the reason and its two UUIDs."""

    name: str
    reason: str
    before: str
    after: str


@dataclasses.dataclass(frozen=True)
class Diff:
    """What changed from the snapshot `before` to `after`. A run can be both changed and moved.

    Attributes:
      added: The names of the runs that were added.
      removed: The names of the runs that were removed.
      changed: A `ChangedRun` for each run whose examples changed.
      renamed: Each run whose content left its name and arrived under another, with both names.
      moved: Runs that are in another split, also under a new name.
      splits: The splits that have another number of examples.
      features: The fields that differ, by path.
      settings: The settings that differ. A dict is compared key by key, as in `options.layers`.
    """

    before: str
    after: str
    added: tuple[str, ...]
    removed: tuple[str, ...]
    changed: tuple[ChangedRun, ...]
    renamed: tuple[Change, ...]
    moved: tuple[Change, ...]
    splits: tuple[Change, ...]
    features: tuple[Change, ...]
    settings: tuple[Change, ...]

    @property
    def same(self) -> bool:
        """Whether the snapshots agree in their runs, splits, features and settings."""
        runs_differ = self.added or self.removed or self.changed or self.moved
        return not (runs_differ or self.splits or self.features or self.settings)


def diff(
    before: files.PathLike, after: files.PathLike, *, data_dir: files.PathLike | None = None
) -> Diff:
    """Compares two snapshots, of one dataset or of two. Only their manifests are read.

    Example:
        changes = runsets.diff("scenes:1.0.0", "scenes")
        print(changes.added, changes.removed, changes.same)

    Args:
      before: `scenes` for the latest snapshot, `scenes:2.0.0`, or a snapshot's path or URL.
      after: The snapshot to compare it with, in the same forms.
      data_dir: Where datasets live. By default $TFDS_DATA_DIR, else ~/tensorflow_datasets.
    """
    first = datasets.resolve(before, data_dir)
    second = datasets.resolve(after, data_dir)
    added = _in_order(second.runs.keys() - first.runs.keys())
    removed = _in_order(first.runs.keys() - second.runs.keys())
    in_both = _in_order(first.runs.keys() & second.runs.keys())
    kept = [(first.runs[name], second.runs[name]) for name in in_both]
    renamed = _renamed(first, second)
    return Diff(
        before=first.manifest.dataset,
        after=second.manifest.dataset,
        added=added,
        removed=removed,
        changed=_changed_runs(kept),
        renamed=tuple(Change(new.name, old.name, new.name) for old, new in renamed),
        moved=_moves(kept + renamed),
        splits=_changes(first.manifest.splits, second.manifest.splits),
        features=_features(first, second),
        settings=_changes(_settings(first), _settings(second)),
    )


def _in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=layout.sort_key))


def _changed_runs(pairs: list[tuple[RunEntry, RunEntry]]) -> tuple[ChangedRun, ...]:
    changed = []
    for old, new in pairs:
        reason = _reason(old, new)
        if reason:
            changed.append(ChangedRun(old.name, reason, old.uuid, new.uuid))
    return tuple(changed)


def _renamed(before: Snapshot, after: Snapshot) -> list[tuple[RunEntry, RunEntry]]:
    """Returns the old and the new entry of each renamed run, in the order of the old names."""
    old = {name: before.runs[name] for name in _in_order(before.runs)}
    # In falling order, so that copies are paired in the order of their names.
    new = {name: after.runs[name] for name in reversed(_in_order(after.runs))}
    found = renames.find(old, new)
    return [(run, found[name]) for name, run in old.items() if name in found]


def _moves(pairs: list[tuple[RunEntry, RunEntry]]) -> tuple[Change, ...]:
    moves = [Change(new.name, old.split, new.split) for old, new in pairs if old.split != new.split]
    # A name and the content that arrived under it may have made the same move.
    return tuple(dict.fromkeys(moves))


def _reason(old: RunEntry, new: RunEntry) -> str | None:
    if old.digest != new.digest:
        return "content changed"
    if old.recipe != new.recipe:
        return "read with another kind, option or reader version"
    if old.uuid != new.uuid:
        return "file format changed"
    if old.codecs != new.codecs:
        return f"compressed by {new.codecs} instead of {old.codecs}"
    return None


def _changes(old: Mapping[str, object], new: Mapping[str, object]) -> tuple[Change, ...]:
    names = sorted(old.keys() | new.keys())
    compared = [Change(name, old.get(name), new.get(name)) for name in names]
    return tuple(change for change in compared if change.before != change.after)


def _features(a: Snapshot, b: Snapshot) -> tuple[Change, ...]:
    differences = schema.compare(found=b.features, expected=a.features)
    return tuple(Change(each.path, each.expected, each.found) for each in differences)


def _settings(snapshot: Snapshot) -> dict[str, object]:
    settings = snapshot.manifest.settings
    flat: dict[str, object] = {}
    for name, value in vars(settings).items():
        if name == "ruled_out":
            flat[name] = list(value)
        elif isinstance(value, dict) and name != "split":
            flat.update((f"{name}.{key}", item) for key, item in value.items())
        else:
            flat[name] = value
    flat["sources"] = [
        f"{source.label}={source.path}" if source.label else source.path
        for source in settings.sources
    ]
    return flat
