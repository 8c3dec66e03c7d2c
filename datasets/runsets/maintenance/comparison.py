"""What differs between two snapshots."""

import dataclasses
from collections.abc import Mapping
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
    """The way from the snapshot `before` to `after`. A run can be both changed and moved.

    Attributes:
      added: Like `removed`, the names of runs.
      renamed: Each run whose content left its name and arrived under another, with both names.
      moved: Runs that are in another split, also under a new name.
      splits: The splits that have another number of examples.
      features: By the field's path.
      settings: By name; those that are dicts key by key, as `options.layers`.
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
        """Whether they agree in all of these."""
        runs = (self.added, self.removed, self.changed, self.moved)
        return not any((*runs, self.splits, self.features, self.settings))


def diff(
    before: files.PathLike, after: files.PathLike, *, data_dir: files.PathLike | None = None
) -> Diff:
    """Compares two snapshots, of one dataset or of two. Only their manifests are read."""
    a, b = datasets.resolve(before, data_dir), datasets.resolve(after, data_dir)
    names = sorted(a.runs.keys() | b.runs.keys(), key=layout.sort_key)
    added = [b.runs[name] for name in names if name not in a.runs]
    removed = [a.runs[name] for name in names if name not in b.runs]
    kept = [(a.runs[name], b.runs[name]) for name in names if name in a.runs and name in b.runs]
    renamed = _renamed(a, b)
    return Diff(
        before=a.manifest.dataset,
        after=b.manifest.dataset,
        added=tuple(run.name for run in added),
        removed=tuple(run.name for run in removed),
        changed=tuple(
            ChangedRun(old.name, reason, old.uuid, new.uuid)
            for old, new in kept
            if (reason := _reason(old, new))
        ),
        renamed=tuple(Change(new.name, old.name, new.name) for old, new in renamed),
        moved=_moves(kept + renamed),
        splits=_changes(a.manifest.splits, b.manifest.splits),
        features=_features(a, b),
        settings=_changes(_settings(a), _settings(b)),
    )


def _renamed(before: Snapshot, after: Snapshot) -> list[tuple[RunEntry, RunEntry]]:
    """Returns the old and the new entry of each renamed run, in the order of the old names."""
    old = {name: before.runs[name] for name in sorted(before.runs, key=layout.sort_key)}
    # In falling order, so that copies are paired in the order of their names.
    new = {name: after.runs[name] for name in sorted(after.runs, key=layout.sort_key, reverse=True)}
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


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[Change, ...]:
    names = sorted(old.keys() | new.keys())
    return tuple(Change(n, old.get(n), new.get(n)) for n in names if old.get(n) != new.get(n))


def _features(a: Snapshot, b: Snapshot) -> tuple[Change, ...]:
    differences = schema.compare(found=b.features, expected=a.features)
    return tuple(Change(each.path, each.expected, each.found) for each in differences)


def _settings(snapshot: Snapshot) -> dict[str, Any]:
    settings = snapshot.manifest.settings
    flat: dict[str, Any] = {}
    for name, value in vars(settings).items():
        if isinstance(value, dict) and name != "split":
            flat.update((f"{name}.{key}", item) for key, item in value.items())
        else:
            flat[name] = value
    flat["sources"] = [f"{s.label}={s.path}" if s.label else s.path for s in settings.sources]
    return flat
