"""What manifests alone say of a snapshot: its splits, its sizes and its settings."""

import dataclasses
import json
from collections.abc import Mapping

from runsets.store.manifest import Edits, Manifest
from runsets.store.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Split:
    name: str
    runs: int
    examples: int
    shards: int
    bytes: int


def splits(manifest: Manifest) -> list[Split]:
    """Returns the splits, largest first."""
    found = [
        Split(
            name,
            runs=sum(run.split == name for run in manifest.runs),
            examples=sum(shard.examples for shard in shards),
            shards=len(shards),
            bytes=sum(shard.size for shard in shards),
        )
        for name, shards in manifest.shards.items()
    ]
    return sorted(found, key=lambda split: -split.examples)


def run_sizes(snapshot: Snapshot) -> dict[str, int]:
    """Returns each run's bytes. Where runs share shards, its share of its split's by examples."""
    manifest = snapshot.manifest
    if manifest.settings.layout == "link":
        return {n: sum(info.size for _, info in snapshot.linked_shards(n)) for n in snapshot.runs}
    example_bytes = {split.name: split.bytes / split.examples for split in splits(manifest)}
    return {
        run.name: round(run.examples * example_bytes.get(run.split, 0)) for run in manifest.runs
    }


def settings(manifest: Manifest) -> dict[str, str]:
    """Returns the settings that shape the data, in words. They name no folder of the user's."""
    given = manifest.settings
    found = {
        "kind": ", ".join(map(_without_folders, given.kinds())),
        "options": ", ".join(f"{key}={value}" for key, value in given.options.items()),
        "preset": given.preset,
        "edits": _edits(given),
        "edits of sources": "; ".join(filter(None, map(_edits, given.sources))),
        "split": ", ".join(f"{name}={ratio:g}" for name, ratio in (given.split or {}).items()),
        "group by": given.group_by,
        "assign": ", ".join(f"{split}={glob}" for glob, split in given.assign.items()),
        "exclude": ", ".join(given.exclude),
        "assign where": "; ".join(f"{split}={sql}" for sql, split in given.assign_where.items()),
        "exclude where": "; ".join(given.exclude_where),
        "hold": ", ".join(f"{split}={number}" for split, number in given.hold.items()),
        "balance by": given.balance_by,
        "layout": given.layout,
        "file format": given.file_format,
    }
    return {name: value for name, value in found.items() if value}


def metadata_text(metadata: Mapping[str, object]) -> str:
    """Returns a dataset's metadata as JSON for people, or nothing if it has none."""
    return json.dumps(metadata, indent=2, ensure_ascii=False) if metadata else ""


def _edits(edits: Edits) -> str:
    """Returns edits as flags. Tables and functions go by their files' names, without folders."""
    flags = []
    for name, given in edits.edits().items():
        if isinstance(given, dict):
            flags += [f"--{name} {path}={value}" for path, value in given.items()]
        elif name == "drop":
            flags += [f"--drop {path}" for path in given]
        else:
            flags += [f"--{name} {_without_folders(path)}" for path in given]
    return ", ".join(flags)


def _without_folders(path: str) -> str:
    return path.rpartition("/")[2]
