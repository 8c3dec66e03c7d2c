"""Runs of several episodes, which `block` asks for where each is too small to be worth a run."""

from collections.abc import Iterator, Mapping

from runsets import digests, schema
from runsets.errors import DataError
from runsets.fs import files
from runsets.readers import last_loaded
from runsets.readers.hdf5 import file, group_runs, tree
from runsets.readers.hdf5.options import Hdf5Options
from runsets.readers.hdf5.plain_datasets import PlainDatasets
from runsets.readers.reader import Contents
from runsets.readers.runs import Run


def fingerprint(run: Run, options: Hdf5Options) -> Mapping[str, str]:
    """Returns a digest of each episode, by its name."""
    trees = last_loaded.keep(_load, run, options)
    return {name: digests.of_json(found.digests(options)) for name, found in trees.items()}


def read(run: Run, options: Hdf5Options) -> Contents:
    """Returns the episodes' examples, each keyed by its episode's name and its own key."""
    trees = last_loaded.take(_load, run, options)
    warnings = list(run.detail["warnings"])

    def contents(name: str) -> Contents:
        with file.blamed(name):
            return group_runs.contents(run, options, trees[name])

    first = next(iter(trees))
    features = contents(first).features

    def examples() -> Iterator[tuple[str, Mapping[str, object] | bytes]]:
        for name in trees:
            own = contents(name)
            if own.features != features:
                differences = schema.differences(own.features, features)
                if differences:
                    raise DataError(f"{name} differs from {first}: {'; '.join(differences)}")
            with file.blamed(name):
                for key, example in own.examples:
                    yield f"{name}/{key}", example
            warnings.extend(f"{name}: {text}" for text in own.warnings)

    return Contents(examples(), features, warnings)


def _load(run: Run, options: Hdf5Options) -> dict[str, tree.Tree]:
    name = files.base_name(run.path)
    groups: dict[str, str] = dict(run.detail["groups"])
    budget = tree.LOADED_BYTES // len(groups)
    trees = {}
    with file.opened(run) as root, run.open(name) as stream:
        plain = PlainDatasets(stream)
        # Their names differ only in a final number, so they are siblings.
        parent = tree.parent_of(root, next(iter(groups.values())), options.drop)
        for part, group in groups.items():
            loader = tree.Loader(run, name, group, options, budget=budget, plain=plain)
            trees[part] = loader.load_in(parent)
    return trees
