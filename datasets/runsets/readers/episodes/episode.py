"""An episode's fields by path, and the nested features and values that they make."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any

from runsets import schema
from runsets.errors import DataError, abridged
from runsets.readers import advice
from runsets.readers.episodes.fields import Field


class PathClashError(DataError):
    """One name is needed both for a field and for a group of fields."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path}: a field and a group of fields have one name.")
        self.path = path


@dataclasses.dataclass(frozen=True)
class Episode:
    """Fields by path.

    Attributes:
      timed: Those with one row for each step.
      static: The others, which every example of the episode has whole.
      instruction: What the robot was to do, if the source says so elsewhere than in a field.
    """

    timed: dict[str, Field]
    static: dict[str, Field]
    instruction: str | None = None

    def features(self) -> schema.Features:
        """Returns the features of the whole episode, or of a clip."""
        return whole_features(self.timed | self.static)

    def example(self) -> dict[str, object]:
        """Returns the whole episode as one example."""
        return nested(whole_values(self.timed | self.static))

    def as_table(self) -> tuple["Episode", int]:
        """Returns the episode as a table and its number of rows, which every timed field has."""
        filled = {path: field for path, field in self.timed.items() if field.length}
        timed = filled or self.timed
        length = common_length({path: field.length for path, field in timed.items()})
        empty = {path: field for path, field in self.timed.items() if path not in timed}
        return Episode(timed, self.static | empty), length


def common_length(lengths: Mapping[str, int], length: int | None = None) -> int:
    """Returns the number of rows that all the fields have. Some must have `length`, if given."""
    if not lengths:
        raise DataError("found no dataset with rows")
    if length is None:
        [(length, _)] = collections.Counter(lengths.values()).most_common(1)
    odd = [path for path, found in lengths.items() if found != length]
    if odd:
        usual = next(path for path in lengths if path not in odd)
        described = abridged(f"{lengths[path]} rows in {path}" for path in odd)
        static = advice.adding("static", odd[0])
        raise DataError(
            f"found {described}, expected {length} as in {usual}. "
            "If the recording lost rows or frames, repair it or leave it out. "
            f"If the rows of {odd[0]} are not steps, as in a calibration, add `{static}`."
        )
    return length


def whole_features(fields: Mapping[str, Field]) -> schema.Features:
    """Returns the nested features that hold any number of each field's rows."""
    return nested({path: field.feature for path, field in fields.items()})


def whole_values(fields: Mapping[str, Field]) -> dict[str, object]:
    """Returns all the rows of each field, by path."""
    return {path: field.whole_value() for path, field in fields.items()}


def nested(by_path: Mapping[str, object]) -> dict[str, Any]:
    """Returns values that are keyed by path as nested dicts."""
    tree: dict[str, Any] = {}
    for path, value in by_path.items():
        *groups, name = path.split("/")
        node = tree
        for group in groups:
            node = node.setdefault(group, {})
            if not isinstance(node, dict):
                raise PathClashError(path)
        if name in node:
            raise PathClashError(path)
        node[name] = value
    return tree
