"""Edits' paths that match no field of a run.

That is no fault while another run has such a field: `--drop extra` is for the runs that have it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from runsets.errors import DataError


class Pattern(NamedTuple):
    """A path as one edit was given it."""

    flag: str
    path: str


class Miss(NamedTuple):
    """A path that matches nothing in one run, and a sentence that offers near matches."""

    pattern: Pattern
    hint: str


class MissError(DataError):
    """A run was left unconverted, since it is not yet known whether a path is mistyped."""

    def __init__(self, misses: Sequence[Miss]) -> None:
        super().__init__(tuple(misses))
        self.misses = tuple(misses)
