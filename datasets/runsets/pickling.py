"""Pickling the small records that cross between processes for every run."""

import dataclasses
import operator
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type[Any])


def by_fields(cls: _Class) -> _Class:
    """Makes a dataclass pickle as its constructor's arguments, which is quicker if it has slots."""
    values = operator.attrgetter(*(field.name for field in dataclasses.fields(cls)))

    def reduce(self: object) -> tuple[object, ...]:
        return type(self), values(self)

    cls.__reduce__ = reduce  # type: ignore[assignment]
    return cls
