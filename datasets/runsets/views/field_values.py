"""Many examples held field by field, which is how a batch is read."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from runsets import schema
from runsets.codecs.block_decoding import Values
from runsets.views.selections import Positions

# What a batch, and SQL, call the values of a view of one field.
COLUMN_KEY = "value"


@dataclasses.dataclass(frozen=True)
class FieldValues:
    """Each field's values in some examples.

    Attributes:
      by_keys: The values, by the keys that lead to the field in an example; `()` for a column.
    """

    count: int
    by_keys: dict[tuple[str, ...], Values]

    @classmethod
    def of(cls, examples: Sequence[Any], fields: Iterable[schema.Field]) -> "FieldValues":
        """Returns the values that examples have in these fields."""
        by_keys: dict[tuple[str, ...], Values] = {}
        for field in fields:
            values = list(examples)
            for key in field.keys:
                values = [value[key] for value in values]
            by_keys[field.keys] = values
        return cls(len(examples), by_keys)

    @classmethod
    def merged(cls, groups: Sequence[tuple[Positions, "FieldValues"]]) -> "FieldValues":
        """Returns the examples of several groups, each of which says where its own belong."""
        if len(groups) == 1:
            return groups[0][1]
        order = np.argsort(np.concatenate([places for places, _ in groups]), kind="stable")
        by_keys = {
            keys: _in_order([group.by_keys[keys] for _, group in groups], order)
            for keys in groups[0][1].by_keys
        }
        return cls(len(order), by_keys)

    def examples(self) -> list[Any]:
        """Returns the examples, none of which shares memory with another."""
        return _examples({keys: _rows(values) for keys, values in self.by_keys.items()})


class LazyExamples(collections.UserList[Any]):
    """A list of examples that makes them only if it is used. `collate` has no need of them."""

    def __init__(self, source: FieldValues | Iterable[Any] = ()) -> None:
        self._values = source if isinstance(source, FieldValues) else None
        if not isinstance(source, FieldValues):  # A list's own methods pass their results.
            self.data = list(source)

    def __reduce__(self) -> tuple[object, ...]:
        return list, (self.data,)

    def __copy__(self) -> "LazyExamples":
        return LazyExamples(self.data)

    def __iter__(self) -> Any:
        return iter(self.data)

    @functools.cached_property
    def data(self) -> list[Any]:  # type: ignore[override]
        assert self._values is not None
        return self._values.examples()

    def untouched(self) -> FieldValues | None:
        """Returns the examples' values, unless the examples were made and so may have changed."""
        return None if "data" in vars(self) else self._values


def _in_order(parts: Sequence[Values], order: Positions) -> Values:
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts) and len({array.shape[1:] for array in arrays}) == 1:
        joined: Values = np.concatenate(arrays)[order]
        return joined
    rows = list(itertools.chain.from_iterable(map(_rows, parts)))
    return [rows[place] for place in order.tolist()]


def _rows(values: Values) -> list[Any]:
    if isinstance(values, list):
        return values
    return list(values) if values.ndim == 1 else [row.copy() for row in values]


def _examples(by_keys: Mapping[tuple[str, ...], list[Any]]) -> list[Any]:
    if () in by_keys:
        return by_keys[()]
    children: dict[str, dict[tuple[str, ...], list[Any]]] = {}
    for keys, values in by_keys.items():
        children.setdefault(keys[0], {})[keys[1:]] = values
    rows = zip(*map(_examples, children.values()), strict=True)
    return [dict(zip(children, row, strict=True)) for row in rows]
