"""Runs of several episodes, which `block` asks for where each is too small to be worth a run."""

from collections.abc import Iterator, Mapping
from typing import Any

from runsets import digests, schema
from runsets.errors import DataError
from runsets.fs import files
from runsets.readers import last_loaded
from runsets.readers.hdf5 import episodes, file, tree
from runsets.readers.hdf5.settings import Settings
from runsets.readers.reader import Contents
from runsets.readers.runs import Run


def fingerprint(run: Run, settings: Settings) -> Mapping[str, str]:
    """Returns a digest of each episode, by its name."""
    trees = last_loaded.keep(_load, run, settings)
    return {name: digests.of_json(found.digests()) for name, found in trees.items()}


def read(run: Run, settings: Settings) -> Contents:
    """Returns the episodes' examples, each keyed by its episode's name and its own key."""
    trees, warnings = last_loaded.take(_load, run, settings), [*run.detail["warnings"]]

    def contents(name: str) -> Contents:
        with file.blamed(name):
            return episodes.contents(run, settings, trees[name])

    first = next(iter(trees))
    features = contents(first).features

    def examples() -> Iterator[tuple[str, Any]]:
        for name in trees:
            own = contents(name)
            if own.features != features and (faults := schema.differences(own.features, features)):
                raise DataError(f"{name} differs from {first}: {'; '.join(faults)}")
            with file.blamed(name):
                yield from ((f"{name}/{key}", example) for key, example in own.examples)
            warnings.extend(f"{name}: {text}" for text in own.warnings)

    return Contents(examples(), features, warnings)


def _load(run: Run, settings: Settings) -> dict[str, tree.Tree]:
    name, groups = files.base_name(run.path), run.detail["groups"]
    budget = tree.LOADED_BYTES // len(groups)
    loaders = {part: tree.Loader(run, name, g, settings, budget=budget) for part, g in groups}
    with file.opened(run) as root:
        # Their names differ only in a final number, so they are siblings.
        parent = next(iter(loaders.values())).parent(root)
        return {part: loader.load_in(parent) for part, loader in loaders.items()}
