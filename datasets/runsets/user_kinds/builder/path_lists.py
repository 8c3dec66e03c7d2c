"""The ways in which a builder holds several paths: a list, a set, an array or a pandas column."""

import itertools
import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeGuard

import numpy as np

from runsets.errors import UsageError


def is_list(value: object) -> TypeGuard[Collection[Any]]:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | os.PathLike)


def texts_in(value: object) -> list[str]:
    """Returns a path as a list of one, or the paths in a list."""
    items: Collection[Any] = value if is_list(value) else [value]
    return [str(os.fspath(item)) for item in items if _is_path(item)]


def checked(value: Any, argument: str) -> Any:
    """Returns a path argument, as a list if it is an iterator. Raises if it holds anything else."""
    if isinstance(value, Iterator):
        first = checked(list(itertools.islice(value, 1)), argument)
        value = [*first, *value]
    if not is_list(value):
        return value
    if isinstance(value, Mapping) or getattr(value, "ndim", 1) != 1:
        found = f"a {type(value).__name__}"
    elif all(map(_is_path, value)):
        return value
    else:
        found = f"items such as {next(item for item in value if not _is_path(item))!r:.60}"
    raise UsageError(
        f"_split_generators gives the generator's parameter {argument} {found}, in which runsets "
        "cannot put one run's path. Give it a path, a glob or a list of paths, and pass labels "
        "and the like in a second parameter, as a dict by path."
    )


def like(own: Collection[Any], paths: list[Any]) -> Any:
    """Returns paths in the kind of list that the builder has."""
    is_series = hasattr(own, "iloc")
    if is_series or isinstance(own, list | tuple | set | frozenset):
        return own.__class__(paths)  # type: ignore[call-arg]
    return np.array(paths, object) if hasattr(own, "dtype") else paths


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)
