"""Which runs of built datasets a dataset takes: not its own output, and parts of downloads."""

import dataclasses
from collections.abc import Iterator, Sequence

from runsets import digests
from runsets.errors import RunsetsError
from runsets.fs import files, markers
from runsets.pipeline.finding.found import Found
from runsets.pipeline.transaction import Context
from runsets.readers.reader import Reader
from runsets.readers.tfds import splits
from runsets.store.manifest import Settings
from runsets.store.snapshot import Snapshot

KIND, BUILDER = "tfds", "tfds_run"


@dataclasses.dataclass(frozen=True)
class Choice:
    """The runs that are taken, and the warnings about the others."""

    runs: list[Found]
    warnings: list[str]


def own_folders(context: Context) -> list[str]:
    """Returns the folders that a build writes to, and that therefore hold no runs for it."""
    return [context.dataset.folder, f"{context.dataset.data_dir}/{BUILDER}"]


def choose(
    context: Context, settings: Settings, readers: Sequence[Reader], runs: list[Found]
) -> Choice:
    """Leaves out what was made from the dataset itself, and under `skip` what is not there."""
    built = {number for number, reader in enumerate(readers) if reader.kind == KIND}
    if not built:
        return Choice(runs, [])
    paths = {run.path for run in runs if run.source in built and not run.failure}
    made_from_it = _descendants(paths, context.dataset.folder)
    taken = []
    for run in runs:
        if run.source not in built or run.failure:
            taken.append(run)
        elif run.path not in made_from_it:
            taken.append(_what_is_there(context, run) if settings.on_error == "skip" else run)
    name = context.dataset.name
    return Choice(taken, [f"Left out {path}: it was made from {name}." for path in made_from_it])


def _what_is_there(context: Context, found: Found) -> Found:
    """Returns the shards that a split has as its run, unless that loses published examples."""
    run = found.unpack()
    shards = splits.present(run)
    published = context.published.get(found.name)
    examples = sum(shard.length for shard in shards)
    is_whole = len(shards) == len(run.detail["shards"])
    if is_whole or not examples or (published and published.examples > examples):
        return found
    stamp = found.stamp and digests.of_json([found.stamp, "partial"])
    packed = Found.of(found.name, splits.as_partial(run), stamp)
    return found._replace(stamp=stamp, packed=packed.packed, compressed=False)


def _descendants(paths: set[str], folder: str) -> list[str]:
    """Returns the snapshots among the paths that hold examples of a dataset, at any remove."""
    if not files.exists(folder):
        return []
    own = _identity(folder)

    def descends(path: str, seen: set[str]) -> bool:
        for origin in set(_origins(path)) - seen:
            seen.add(origin)
            if _identity(files.parent(origin)) == own or descends(origin, seen):
                return True
        return False

    return [path for path in sorted(paths) if descends(path, set())]


def _origins(path: str) -> Iterator[str]:
    """Yields the built datasets that a snapshot was joined or derived from."""
    if not files.exists(f"{path}/{markers.MANIFEST}"):
        return
    try:
        manifest = Snapshot(path).manifest
    except RunsetsError:  # The `tfds` kind needs no manifest.
        return
    origins = [run.source for run in manifest.runs if run.builder == BUILDER and run.source]
    if manifest.settings.derivation:
        origins += [parent.path for parent in manifest.settings.derivation.parents]
    # One that lies on another service may be out of reach, and is not this dataset.
    yield from (each for each in origins if _place(each) == _place(path))


def _place(path: str) -> list[str]:
    return path.split("/")[:3] if files.is_url(path) else []


def _identity(path: str) -> str | None:
    try:
        return files.system(path).identity(path)
    except OSError:
        return None
