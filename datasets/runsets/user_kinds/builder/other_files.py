"""Noticing what a builder reads or lists beside its run. The run's UUID does not cover that."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from runsets.edits.code.inputs import Watch
from runsets.errors import abridged
from runsets.readers.runs import Run
from runsets.user_kinds.builder.calls import WILDCARD

_T = TypeVar("_T")


def watched(items: Iterator[_T], watch: Watch) -> Iterator[_T]:
    """Yields the items, and watches only while each is being made."""
    while True:
        with watch.watching():
            made = list(itertools.islice(items, 1))
        if not made:
            return
        yield made.pop()  # Popped, since one example can be large.


def unwatched() -> contextlib.AbstractContextManager[None]:
    """Returns a context for reading that is not the generator's doing."""
    return Watch([]).watching()


def warnings(paths: Iterable[str], run: Run) -> Sequence[str]:
    """Returns a warning if any of the paths is a file that is not the run's."""
    # Models and credentials are kept in the home folder's hidden ones.
    hidden = os.path.join(os.path.realpath(os.path.expanduser("~")), ".")
    real = {os.path.realpath(path) for path in paths if os.path.isfile(path)}
    others = {path for path in real if not path.startswith(hidden)}
    if others:
        others -= {os.path.realpath(f"{run.folder}/{name}") for name in run.files}
    if not others:
        return []
    return [
        f"The builder also reads {abridged(sorted(others), 3)}, in which a change would go "
        "unnoticed. Name such files with `--depends PATH`, or state a `--code-version`."
    ]


def listing_warnings(
    paths: Iterable[str], run: Run, harmless: Iterable[str | os.PathLike[str]]
) -> Sequence[str]:
    """Returns a warning if any of the paths is a folder around the run, where others may arrive."""
    real = {os.path.realpath(path) for path in paths if os.path.isdir(path)}
    # To match the escaped name of a run that has brackets, a glob lists the folders on its way.
    if not real or WILDCARD.search(run.path):
        return []
    around = os.path.join(os.path.realpath(run.folder), "")
    real -= set(map(os.path.realpath, harmless))
    listed = sorted(path for path in real if around.startswith(os.path.join(path, "")))
    if not listed:
        return []
    return [
        f"The builder lists {abridged(listed, 3)}. If it makes a table of what is there, such as "
        "of labels, runs that arrive later will disagree with this one. Use a fixed table, or make "
        "it in _split_generators. If it makes none, a `--code-version` ends this warning."
    ]
