"""Written examples that hold steps, such as RLDS's: the values and features of nested datasets."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from runsets import schema
from runsets.codecs.encoding import naming_the_example
from runsets.edits.mapping import nested_datasets, results
from runsets.errors import DataError
from runsets.features import inference

_FLAGS = ("is_first", "is_last", "is_terminal")


@dataclasses.dataclass(frozen=True)
class Steps:
    """The nested datasets of a run that is written.

    Attributes:
      paths: Where they lie.
      declared: Features for any of the fields, inside them or not.
      members: Features of the members that a view holds as pictures or labels, by path.
    """

    paths: frozenset[str]
    declared: schema.Features
    members: Mapping[str, schema.Leaf]

    def features(self, examples: Iterable[tuple[str, Mapping[str, Any]]]) -> schema.Features:
        """Returns features that hold all the examples."""
        found = None
        for key, example in examples:
            with naming_the_example(key):
                guess = self._guess(example, self.declared, "")
                found = guess if found is None else inference.widen(found, guess)
        features: schema.Features = results.settled(found, self.declared)
        inference.check_decided(features)
        return features

    def _guess(self, value: object, declared: Any, path: str) -> schema.Feature:
        columns = nested_datasets.as_columns(value, path) if path in self.paths else None
        if columns:

            def member(column: object, below: str) -> tuple[object, schema.Feature]:
                leaf = self.members.get(f"{path}/{below}")
                column = nested_datasets.stacked(column)
                guess = (
                    schema.Sequence(leaf) if leaf else inference.guess(column, f"{path}/{below}")
                )
                return column, guess

            _, feature = nested_datasets.adopt(columns, declared, path, member)
            return feature
        if path in self.paths:  # An episode without steps tells nothing of them.
            empty = inference.guess(value, path)
            is_list = isinstance(empty, schema.Sequence)
            return schema.Sequence(inference.item_of(empty), None, True) if is_list else empty
        if not isinstance(value, Mapping) or not isinstance(declared, Mapping | None):
            return inference.guess(value, path) if declared is None else declared
        children = declared or {}
        missing = children.keys() - value.keys()
        if missing:
            raise DataError(f"{inference.child_path(path, min(missing))}: declared, but missing")
        return {
            key: self._guess(child, children.get(key), inference.child_path(path, key))
            for key, child in value.items()
        }


def paths_in(features: schema.Features) -> frozenset[str]:
    return frozenset("/".join(keys) for keys, _ in nested_datasets.find(features))


def has_rlds_flags(example: Mapping[str, Any]) -> bool:
    """Returns whether an example has `steps` with at least two of RLDS's three flags."""
    steps = example.get("steps")
    if isinstance(steps, list | tuple) and steps:
        steps = steps[0]
    return isinstance(steps, Mapping) and sum(flag in steps for flag in _FLAGS) >= 2


def members_of(features: schema.Features) -> dict[str, schema.Leaf]:
    """Returns the pictures and labels in nested datasets. Decoded pictures lose nothing more."""
    members: dict[str, schema.Leaf] = {}
    for keys, dataset in nested_datasets.find(features):
        for path, field in schema.fields({"/".join(keys): dataset}).items():
            leaf = field.leaf
            if len(field.lengths) == 1 and isinstance(leaf, schema.Image):
                members[path] = schema.Image(leaf.shape, leaf.dtype)
            elif len(field.lengths) == 1 and isinstance(leaf, schema.Label | schema.BBox):
                members[path] = leaf
    return members


def with_repeats(example: Any, paths: frozenset[str], path: str = "") -> Any:
    """Returns an example in which a single value among steps is repeated for each step."""
    if not paths or not isinstance(example, Mapping):
        return example
    if path in paths:
        return nested_datasets.repeated(example, path)
    return {
        key: with_repeats(child, paths, inference.child_path(path, key))
        for key, child in example.items()
    }


def leaf_paths(value: object, path: str = "") -> set[str]:
    """Returns the paths of an example's values. A list of dicts counts by its first."""
    if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
        value = value[0]
    if not isinstance(value, Mapping):
        return {path}
    paths: set[str] = set()
    for key, child in value.items():
        paths |= leaf_paths(child, inference.child_path(path, key))
    return paths
