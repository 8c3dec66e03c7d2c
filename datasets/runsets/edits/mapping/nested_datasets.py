"""Keeping a nested dataset, such as RLDS's `steps`, one when its members have been changed."""

import collections
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from runsets import schema
from runsets.errors import DataError
from runsets.features import inference

# Given a member's column and its path inside the dataset: what to store, and its whole feature.
Member: TypeAlias = Callable[[object, str], tuple[object, schema.Feature]]


class UnevenError(DataError):
    """The members do not all have one item for each step."""


def is_dataset(feature: schema.Feature | None) -> TypeGuard[schema.Sequence]:
    if not isinstance(feature, schema.Sequence):
        return False
    return feature.dataset and isinstance(feature.feature, Mapping)


def find(
    feature: schema.Feature, keys: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], schema.Sequence]]:
    """Yields each nested dataset that lies in no sequence, with its keys."""
    if isinstance(feature, Mapping):
        for key, child in feature.items():
            yield from find(child, (*keys, key))
    elif is_dataset(feature):
        yield keys, feature


def as_columns(value: object, path: str) -> Mapping[str, Any] | None:
    """Returns steps as a dict of columns, given that or a list of dicts; else None."""
    if isinstance(value, Mapping):
        return value or None
    if not isinstance(value, list | tuple) or not value:
        return None
    if not all(isinstance(step, Mapping) for step in value):
        return None
    columns = {}
    for key in dict.fromkeys(key for step in value for key in step):
        below = inference.child_path(path, key)
        if not all(key in step for step in value):
            raise DataError(f"{below}: present in only some steps")
        column = [step[key] for step in value]
        columns[key] = as_columns(column, below) or column
    return columns


def stacked(column: object) -> object:
    """Returns a list of like arrays as one array, and anything else as it is."""
    if not isinstance(column, list | tuple):
        return column
    if not all(isinstance(item, np.ndarray | np.number | np.bool_) for item in column):
        return column
    forms = {(item.shape, item.dtype) for item in column}
    return np.stack(column) if len(forms) == 1 else column


def adopt(
    columns: Mapping[str, Any], declared: schema.Feature | None, path: str, member: Member
) -> tuple[dict[str, Any], schema.Sequence]:
    """Returns the values and the feature of steps. A single value is repeated for each step.

    `declared` covers any of the members: inside a Sequence by step, and in a dict either by step
    or with the steps' axis first.
    """
    length = _length(columns, path)
    by_step = isinstance(declared, schema.Sequence)

    def walk(value: Any, wanted: Any, below: str) -> tuple[Any, schema.Feature]:
        if isinstance(value, Mapping) and value and isinstance(wanted, Mapping | None):
            children = wanted or {}
            missing = children.keys() - value.keys()
            if missing:
                at = inference.child_path(f"{path}/{below}".rstrip("/"), min(missing))
                raise DataError(f"{at}: declared, but missing")
            values, features = {}, {}
            for key, child in value.items():
                at = inference.child_path(below, key)
                values[key], features[key] = walk(child, children.get(key), at)
            return values, features
        if _is_single(value):
            value = [value] * length
        kept, whole = member(value, below)
        if wanted is None:
            return kept, _step_feature(whole)
        has_steps_axis = not by_step and _rank(wanted) == _rank(whole)
        return kept, inference.item_of(wanted) if has_steps_axis else wanted

    inner = declared.feature if isinstance(declared, schema.Sequence) else declared
    values, features = walk(columns, inner, "")
    declared_length = declared.length if isinstance(declared, schema.Sequence) else None
    return values, schema.Sequence(features, declared_length, dataset=True)


def repeated(columns: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Returns columns in which each single value is repeated for each step."""
    length = _length(columns, path)

    def walk(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: walk(child) for key, child in value.items()}
        return [value] * length if _is_single(value) else value

    return {key: walk(child) for key, child in columns.items()}


def _step_feature(whole: schema.Feature) -> schema.Feature:
    item = inference.item_of(whole)
    if not isinstance(whole, schema.Tensor) or whole.dtype != "uint8":
        return item
    shape = whole.shape[1:]  # An array is a guess: what is inherited comes as a Sequence.
    is_picture = len(shape) == 3 and shape[2] in (1, 3, 4) and 0 not in shape
    return schema.Image(shape) if is_picture else item


def _rank(feature: schema.Feature) -> int:
    return max(len(field.shape) for field in schema.fields(feature).values())


def _is_single(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _length(columns: Mapping[str, Any], path: str) -> int:
    lengths = dict(_lengths(columns, path))
    if not lengths:
        raise UnevenError(f"{path} has no member with an item for each step")
    [(usual, _)] = collections.Counter(lengths.values()).most_common(1)
    for member, length in lengths.items():
        if length != usual:
            raise UnevenError(f"{member} has another length than the other members of {path}")
    return usual


def _lengths(value: Any, path: str) -> Iterator[tuple[str, int]]:
    if isinstance(value, Mapping):
        for key, child in value.items():
            yield from _lengths(child, f"{path}/{key}")
    elif not _is_single(value):
        yield path, len(value)
