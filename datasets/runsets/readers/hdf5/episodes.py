"""Runs that are a file, a group in it, or a block of a group's rows."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping

from runsets.errors import DataError
from runsets.fs import files
from runsets.readers import last_loaded, open_files
from runsets.readers.hdf5 import aloha, examples, file, layouts
from runsets.readers.hdf5.settings import Settings
from runsets.readers.hdf5.tree import Loader, Parent, Tree
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

divide = layouts.divide


def fingerprint(run: Run, settings: Settings) -> Mapping[str, str]:
    """Returns digests of the run's own values, reading nothing of the file's other runs."""
    found = last_loaded.keep(_load, run, settings).digests()
    if window := run.detail.get("window"):
        found["first row"] = str(window[0])
    return found


def read(run: Run, settings: Settings) -> Contents:
    """Returns the run's examples, in the form that the settings ask for."""
    found = contents(run, settings, last_loaded.take(_load, run, settings))
    return dataclasses.replace(found, warnings=[*run.detail["warnings"], *found.warnings])


def contents(run: Run, settings: Settings, tree: Tree) -> Contents:
    """Returns the examples of one of a run's groups, and the warnings that concern it alone."""
    encoded = aloha.prepare(tree, settings) if run.detail["aloha"] else set()
    episode = examples.Episode.of(tree, settings, frozenset(encoded))
    if settings.rows:
        features, found = examples.rows(episode, run.detail["window"][0])
    elif settings.steps:
        file_path = run.name.removesuffix(f"/{run.part}") or files.base_name(run.path)
        features, found = examples.steps(episode, settings.clip, file_path)
    else:
        features, found = examples.clips(episode, settings.clip)
    uneven = [] if settings.examples or settings.rows else _length_warnings(episode, tree)
    return Contents(found, features, [*tree.warnings, *uneven])


def _load(run: Run, settings: Settings) -> Tree:
    name, window = files.base_name(run.path), run.detail.get("window")
    loader = Loader(run, name, run.detail["group"], settings, window)

    @contextlib.contextmanager
    def open_parent() -> Iterator[Parent]:
        with file.root_of(run, name) as root:
            with file.blamed(name):
                parent = loader.parent(root)
            yield parent

    # All that `Loader.parent` depends on.
    key = (run.path, run.files, loader.group.split("/")[:-1], bool(loader.group), settings.drop)
    with open_files.opened(key, open_parent) as parent, file.blamed(name):
        return loader.load_in(parent)


def _length_warnings(episode: examples.Episode, tree: Tree) -> list[str]:
    try:
        _, length = episode.aligned()
    except DataError as error:
        return [f"The datasets differ in length: {error}"]
    declared = tree.attributes.get("num_samples")
    if declared and not declared.shape and (count := declared.read(0, 1).item()) != length:
        return [f"The attribute num_samples is {count}, but the datasets have {length} rows."]
    return []
