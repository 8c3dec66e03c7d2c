"""Runs that are a block of any JSONL file's lines, with each line's groups."""

import dataclasses
from collections.abc import Iterator, Mapping

from runsets import digests, schema
from runsets.errors import DataError
from runsets.readers import last_loaded
from runsets.readers.episodes.episode import Episode, PathClashError
from runsets.readers.episodes.path_patterns import drop_warnings, matches
from runsets.readers.hdf5 import file, tree_fields
from runsets.readers.hdf5.jsonl import field_types
from runsets.readers.hdf5.jsonl.field_types import FieldType
from runsets.readers.hdf5.jsonl.join_check import JoinChecker, block_lines
from runsets.readers.hdf5.jsonl.lines import Line
from runsets.readers.hdf5.options import Hdf5Options
from runsets.readers.hdf5.tree import Loader, Tree
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

_BLOCK_BYTES = 2**26


@dataclasses.dataclass(frozen=True)
class _Block:
    lines: list[Line]
    trees: dict[str, list[Tree]]  # By file and line.


def divide(run: Run, options: Hdf5Options) -> list[Run]:
    """Checks the join and returns its blocks. Each field's type is taken from the whole file."""
    checker = JoinChecker(run, run.detail["arrays"], options)
    observed: dict[str, set[field_types.Observed]] = {}
    for line in checker.lines():
        for key in line.value.keys() - observed.keys():
            earlier_lines_lack_it = line.position.index > 0
            observed[key] = {field_types.ABSENT} if earlier_lines_lack_it else set()
        for key, types in observed.items():
            types.add(field_types.observe(line.value.get(key)))
        for name in run.detail["arrays"]:
            checker.check(name, line)
    wanted = [key for key in sorted(observed) if not matches(f"line/{key}", options.drop)]
    type_names = {key: field_types.common_type(observed[key]).name for key in wanted}
    left_out = [f"line/{key}" for key in sorted(observed) if key not in type_names]
    dropped = {"dropped": left_out} if left_out else {}
    return checker.runs({"types": type_names, **dropped})


def fingerprint(run: Run, options: Hdf5Options) -> Mapping[str, str]:
    """Returns a digest of the block's lines, and of its groups in each file."""
    block = last_loaded.keep(_load, run, options)
    content = [run.part, run.detail["types"], [line.value for line in block.lines]]
    found = {run.detail["lines"]: digests.of_json(content)}
    for name, trees in block.trees.items():
        found[name] = digests.of_json([tree.digests(options) for tree in trees])
    return found


def read(run: Run, options: Hdf5Options) -> Contents:
    """Returns an example for each line: its fields under `line`, beside each file's group."""
    block = last_loaded.take(_load, run, options)
    types = {key: FieldType.from_name(name) for key, name in run.detail["types"].items()}
    feature_names = _feature_names(run)
    features: dict[str, schema.Features] = {}
    warnings = []
    for name, trees in block.trees.items():
        features[feature_names[name]] = _features(tree_fields.episode(trees[0], options))
        warnings += [text for tree in trees for text in tree.warnings]
    if types:
        features["line"] = {key: each.feature() for key, each in types.items()}
    warnings += _drop_warnings(run, block, options)

    def examples() -> Iterator[tuple[int, Mapping[str, object]]]:
        for place, line in enumerate(block.lines):
            example = {}
            if types:
                example["line"] = {key: each.value(line.value, key) for key, each in types.items()}
            for name, trees in block.trees.items():
                episode = tree_fields.episode(trees[place], options)
                differences = schema.differences(_features(episode), features[feature_names[name]])
                if differences:
                    raise DataError(
                        f"{name}: the group for {line.where} differs from group {run.part}: "
                        + "; ".join(differences)
                    )
                example[feature_names[name]] = episode.example()
            yield line.position.index, example

    return Contents(examples(), features, warnings)


def _drop_warnings(run: Run, block: _Block, options: Hdf5Options) -> list[str]:
    if not options.drop:
        return []
    trees = [tree for each in block.trees.values() for tree in each]
    dropped = {path for tree in trees for path in tree.dropped}.union(run.detail.get("dropped", ()))
    kept = {path for tree in trees for path in tree.paths()}
    kept.update(f"line/{key}" for key in run.detail["types"])
    return drop_warnings(options.drop, dropped, kept)


def _features(episode: Episode) -> schema.Features:
    try:
        return episode.features()
    except PathClashError as clash:
        raise tree_fields.explain(clash) from clash


def _load(run: Run, options: Hdf5Options) -> _Block:
    lines = block_lines(run)
    groups = [str(line.position.index) for line in lines]
    budget = _BLOCK_BYTES // len(lines)
    trees = {}
    for name in run.detail["arrays"]:
        with file.opened(run, name) as root:
            loaders = (Loader(run, name, group, options, budget=budget) for group in groups)
            trees[name] = [loader.load(root) for loader in loaders]
    return _Block(lines, trees)


def _feature_names(run: Run) -> dict[str, str]:
    """Returns each file's feature name: its stem without the JSONL's, so that splits agree."""
    jsonl_stem = run.detail["lines"].rpartition(".")[0]
    names: dict[str, str] = {}
    for file_name in run.detail["arrays"]:
        stem = file_name.rpartition(".")[0]
        name = stem.removesuffix(f"_{jsonl_stem}")
        if stem == jsonl_stem or not name:
            name = "arrays"
        if name in ("line", "origin", *names.values()):
            raise DataError(f"{file_name}: the feature name {name} is taken. Rename the file.")
        names[file_name] = name
    return names
