"""Whether the datasets from which one was derived have moved on."""

from collections.abc import Iterator

from runsets import digests
from runsets.fs import files
from runsets.store import dataset as datasets
from runsets.store.manifest import Parent, Settings
from runsets.store.snapshot import Snapshot


def parent(snapshot: Snapshot) -> Parent:
    """Returns the record of a snapshot that is derived from."""
    runs = sorted((run.uuid, run.split) for run in snapshot.manifest.runs)
    return Parent(snapshot.manifest.dataset, snapshot.path, digests.of_json(runs))


def moved_on(settings: Settings, data_dir: str, seen: tuple[str, ...] = ()) -> Iterator[str]:
    """Yields a clause for each ancestor whose latest snapshot has other runs, or that is gone."""
    if not settings.derivation:
        return
    for old in settings.derivation.parents:
        if old.path in seen:
            continue
        home = _home(old, data_dir)
        if not home:
            yield f"{old.dataset} is no longer at {old.path}"
            continue
        latest = home.snapshot()
        if parent(latest).runs != old.runs:
            yield f"{old.dataset} has moved on to {latest.manifest.dataset}"
        else:
            yield from moved_on(home.state(latest).settings, home.data_dir, (*seen, old.path))


def _home(old: Parent, data_dir: str) -> datasets.Dataset | None:
    """Returns the parent where it was or, if the data directory was moved, in that."""
    for folder in (files.parent(files.parent(files.parent(old.path))), data_dir):
        dataset, _ = datasets.parse(old.dataset, folder)
        if dataset.versions():
            return dataset
    return None
