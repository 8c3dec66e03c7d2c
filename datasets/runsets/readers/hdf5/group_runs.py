"""Runs that are a file, a group in it, or a block of a group's rows."""

import contextlib
from collections.abc import Iterator, Mapping

from runsets.errors import DataError
from runsets.fs import files
from runsets.readers import last_loaded, open_files
from runsets.readers.episodes import contents as episode_contents
from runsets.readers.episodes import examples, timeline
from runsets.readers.episodes.episode import Episode, PathClashError
from runsets.readers.episodes.path_patterns import drop_warnings
from runsets.readers.hdf5 import aloha, file, pictures, tree_fields
from runsets.readers.hdf5.options import Hdf5Options
from runsets.readers.hdf5.plain_datasets import PlainDatasets
from runsets.readers.hdf5.tree import Loader, Parent, Tree, parent_of
from runsets.readers.reader import Contents
from runsets.readers.runs import Run


def fingerprint(run: Run, options: Hdf5Options) -> Mapping[str, str]:
    """Returns digests of the run's own values, reading nothing of the file's other runs."""
    found = last_loaded.keep(_load, run, options).digests(options)
    window = run.detail.get("window")
    if window:
        found["first row"] = str(window[0])
    return found


def picture_fingerprint(run: Run, options: Hdf5Options) -> Mapping[str, str]:
    """Returns what `fingerprint` has besides the values, for a run that is hashed as bytes."""
    with file.opened(run) as root:
        loader = Loader(run, files.base_name(run.path), run.detail["group"], options, budget=0)
        return pictures.fingerprint(loader.load(root).datasets, options)


def read(run: Run, options: Hdf5Options) -> Contents:
    """Returns the run's examples, in the form that the options ask for."""
    tree = last_loaded.take(_load, run, options)
    found = contents(run, options, tree)
    return Contents(found.examples, found.features, run.detail["warnings"] + found.warnings)


def contents(run: Run, options: Hdf5Options, tree: Tree) -> Contents:
    """Returns the examples of one of a run's groups, and the warnings that concern it alone."""
    cameras = aloha.prepare(tree, options) if run.detail["aloha"] else set()
    episode = tree_fields.episode(tree, options, image_files=cameras)
    try:
        found = _cut(episode, run, options)
    except PathClashError as clash:
        raise tree_fields.explain(clash) from clash
    warnings = tree.warnings + found.warnings + _drop_warnings(tree, options)
    if not options.examples and not options.rows:
        warnings += _length_warnings(episode, tree)
    return Contents(found.examples, found.features, warnings)


def _cut(episode: Episode, run: Run, options: Hdf5Options) -> Contents:
    if options.rows:
        first_row, _ = run.detail["window"]
        return examples.rows(episode, first_row)
    file_path = run.name.removesuffix(f"/{run.part}") or files.base_name(run.path)
    return episode_contents.cut(episode, options, file_path=file_path)


def _drop_warnings(tree: Tree, options: Hdf5Options) -> list[str]:
    if not options.drop:
        return []
    # `mask` lies outside every episode.
    return drop_warnings(options.drop, {*tree.dropped, "mask"}, tree.paths())


def _load(run: Run, options: Hdf5Options) -> Tree:
    name = files.base_name(run.path)
    group = run.detail["group"]

    @contextlib.contextmanager
    def open_parent() -> Iterator[tuple[Parent, PlainDatasets]]:
        with file.root_of(run, name) as root, run.open(name) as stream:
            with file.blamed(name):
                parent = parent_of(root, group, options.drop)
            yield parent, PlainDatasets(stream)

    # All that the parent depends on. The root group has none, unlike its children.
    parent_path = group.rpartition("/")[0] if group else None
    key = (run.path, run.files, parent_path, options.drop)
    with open_files.opened(key, open_parent) as (parent, plain), file.blamed(name):
        loader = Loader(run, name, group, options, window=run.detail.get("window"), plain=plain)
        return loader.load_in(parent)


def _length_warnings(episode: Episode, tree: Tree) -> list[str]:
    lengths = {field.length for field in episode.timed.values()}
    try:
        length = lengths.pop() if len(lengths) == 1 else timeline.of(episode).length
    except DataError as error:
        return [f"The datasets differ in length: {error}"]
    attribute = tree.attributes.get("num_samples")
    if attribute is None or attribute.shape:
        return []
    declared = attribute.read_all().item()
    if declared == length:
        return []
    return [f"The attribute num_samples is {declared}, but the datasets have {length} rows."]
