"""Noticing the files that a builder reads beside its run. The run's UUID does not cover them."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from runsets.edits.code.inputs import Watch
from runsets.errors import abridged
from runsets.readers.runs import Run

_T = TypeVar("_T")


def watched(items: Iterator[_T], watch: Watch) -> Iterator[_T]:
    """Yields the items, and watches only while each is being made."""
    while True:
        with watch.watching():
            made = list(itertools.islice(items, 1))
        if not made:
            return
        yield made.pop()  # Popped, since one example can be large.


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
