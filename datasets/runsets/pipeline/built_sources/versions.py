"""Noticing what a source's new version would undo, since a run's name holds its version."""

import re
from collections.abc import Mapping

from runsets.errors import abridged
from runsets.pipeline.built_sources.choosing import BUILDER
from runsets.store import run_names
from runsets.store.manifest import RunEntry, Settings

_VERSION = re.compile(r"(?<![^/])[0-9]+\.[0-9]+\.[0-9]+(?![^/])")


def concerns(
    old: Mapping[str, RunEntry], new: Mapping[str, RunEntry], settings: Settings
) -> list[str]:
    """Returns a concern for runs that are in another split than before, or were excluded."""
    arrived = [run for run in new.values() if run.builder == BUILDER and run.name not in old]
    if not old or not arrived:
        return []
    earlier: dict[str, list[RunEntry]] = {}
    for run in old.values():
        if run.builder == BUILDER:
            earlier.setdefault(_any_version(run.name), []).append(run)
    moves = [
        f"{before.name}, now {run.name} ({before.split} to {run.split})"
        for run in arrived
        for before in earlier.get(_any_version(run.name), ())
        if before.split != run.split
    ]
    was_excluded = run_names.matcher(map(_any_version, settings.exclude))
    returning = [
        run.name
        for run in arrived
        if _any_version(run.name) not in earlier
        and any(map(was_excluded, run_names.containers(_any_version(run.name))))
    ]
    found = []
    if moves:
        found.append(
            f"put a source's new version in another split: {abridged(moves)}. An `--assign` "
            "with * in place of the version holds for all of them"
        )
    if returning:
        found.append(
            f"take in a new version of what is excluded: {abridged(returning)}. An `--exclude` "
            "with * in place of the version holds for all of them"
        )
    return found


def source_of(run: RunEntry) -> str | None:
    """Returns a run's source, in a form that all versions of a built dataset share."""
    return _any_version(run.source) if run.source and run.builder == BUILDER else run.source


def _any_version(name: str) -> str:
    return _VERSION.sub("0.0.0", name)
