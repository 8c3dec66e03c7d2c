"""Showing one run to a builder: as its own path, or as a folder that holds nothing else."""

import contextlib
import dataclasses
import enum
import itertools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from runsets.errors import UserCodeError
from runsets.readers.runs import Run
from runsets.user_kinds.user_reader import as_user_code


class Way(enum.StrEnum):
    ITSELF = "itself"
    IN_FOLDER = "in a folder"
    IN_SPLIT_FOLDER = "in its split's folder"


@dataclasses.dataclass(frozen=True)
class Placed:
    """A run on this machine's disk.

    Attributes:
      given: The path for the builder.
      local: The run's own, which is that or lies in it.
      scratch: A folder that is removed with it.
    """

    given: str
    local: str
    scratch: str


def is_folder(run: Run) -> bool:
    return os.path.basename(run.path) not in run.files


@contextlib.contextmanager
def placed(run: Run, way: Way, *, inner: str = "", beside: Sequence[str] = ()) -> Iterator[Placed]:
    """Gives a run's place until exit.

    In a folder, it lies in the subfolder `inner`, and the subfolders `beside` are empty.
    """
    with run.local_path() as path, tempfile.TemporaryDirectory(prefix="runsets-") as scratch:
        if way is Way.ITSELF:
            yield Placed(path, path, scratch)
            return
        parent = os.path.dirname(path)
        # Under its real name, which a builder may take for a label or a split.
        name = os.path.basename(os.path.dirname(parent) if inner else parent)
        given = os.path.join(scratch, "run", name)
        for each in beside:
            os.makedirs(os.path.join(given, each), exist_ok=True)
        # A link for each file, since os.walk and Path.rglob do not follow one to a folder.
        for file in run.files:
            link = os.path.join(given, inner, file)
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(os.path.join(parent, file), link)
        yield Placed(given, os.path.join(given, inner, os.path.basename(path)), scratch)


def first_that_yields(attempts: Sequence[Callable[[], Iterable[Any]]]) -> tuple[int, Iterator[Any]]:
    """Returns the number of the first attempt that gives an item, and all its items.

    If none does, the result or the error is the first attempt's.
    """
    failure = None
    for number, attempt in enumerate(attempts):
        items = as_user_code(_lazily(attempt))
        try:
            first = list(itertools.islice(items, 1))
        except UserCodeError as error:
            if number == 0:
                failure = error
            continue
        if first:
            return number, _starting_with(first, items)
    if failure:
        raise failure
    return 0, iter(())


def _lazily(attempt: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    yield from attempt()


def _starting_with(first: list[Any], rest: Iterator[Any]) -> Iterator[Any]:
    yield first.pop()  # Popped, since one example can be large.
    yield from rest
