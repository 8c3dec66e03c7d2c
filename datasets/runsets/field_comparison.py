"""Comparing fields by their types and storage. `schema` offers this for whole features."""

import dataclasses
from collections.abc import Mapping
from typing import Protocol


class Described(Protocol):
    """What a comparison needs of a `schema.Field`."""

    def describe(self) -> str: ...

    def storage(self) -> str: ...


@dataclasses.dataclass(frozen=True)
class Difference:
    """A field in which two sets of features differ. Its `str` is a line of `differences`.

    Example:
        str(schema.Difference("x", "int64", None))  # "x: found int64, expected nothing"

    Args:
      path: The field's path.
      found: Its type, with its storage if the types agree; None where it is absent.
      expected: The same, in the other features.
    """

    path: str
    found: str | None
    expected: str | None

    def __str__(self) -> str:
        found, expected = self.found or "nothing", self.expected or "nothing"
        return f"{self.path}: found {found}, expected {expected}"


def compare(found: Mapping[str, Described], expected: Mapping[str, Described]) -> list[Difference]:
    """Returns the differences between two sets of fields by path, in the order of the paths."""
    differences = []
    for path in sorted(found.keys() | expected.keys()):
        difference = _difference(path, found.get(path), expected.get(path))
        if difference is not None:
            differences.append(difference)
    return differences


def _difference(
    path: str, found: Described | None, expected: Described | None
) -> Difference | None:
    found_type = None if found is None else found.describe()
    expected_type = None if expected is None else expected.describe()
    if found is None or expected is None or found_type != expected_type:
        return Difference(path, found_type, expected_type)
    if found.storage() == expected.storage():
        return None
    return Difference(
        path, f"{found_type} ({found.storage()})", f"{expected_type} ({expected.storage()})"
    )
