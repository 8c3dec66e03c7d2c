"""A record from which single features, and single items of them, can be read."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Protocol, TypeVar

from runsets.codecs import example_parsing, tf_example
from runsets.codecs.arrays import Array
from runsets.errors import DataError

_T = TypeVar("_T")


class Record(Protocol):
    """One record's features, by their keys in the tf.Example."""

    def __contains__(self, key: str) -> bool: ...

    def count(self, key: str) -> int:
        """Returns how many values a feature holds; for large items, without reading them."""

    def read(self, wanted: Mapping[str, Sequence[int] | None]) -> dict[str, tf_example.Values]:
        """Returns each wanted feature's values: all, or those at the given positions."""


class WholeRecord:
    """Implements `Record` for one that is in memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._spans = example_parsing.scan(data)

    def __contains__(self, key: str) -> bool:
        return key in self._spans

    def count(self, key: str) -> int:
        return len(self.read({key: None})[key])

    def read(self, wanted: Mapping[str, Sequence[int] | None]) -> dict[str, tf_example.Values]:
        check_present(wanted, self._spans)
        return {
            key: pick(example_parsing.values(self._data, self._spans[key]), positions, key)
            for key, positions in wanted.items()
        }


def check_present(wanted: Iterable[str], present: Container[str]) -> None:
    for key in wanted:
        if key not in present:
            raise DataError(f"The record has no field {key}, which its features declare.")


def check_positions(positions: Sequence[int], count: int, key: str) -> None:
    if max(positions, default=-1) >= count:
        raise DataError(f"{key}: found {count} values, fewer than its features declare.")


def pick(values: list[_T] | Array, positions: Sequence[int] | None, key: str) -> list[_T] | Array:
    """Returns the values at these positions, or all."""
    if positions is None:
        return values
    check_positions(positions, len(values), key)
    if isinstance(values, list):
        return [values[i] for i in positions]
    return values[list(positions)]
