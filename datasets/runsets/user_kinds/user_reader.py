"""The reader that stands for a user's class in a build, and that of a user's own `Reader`."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from runsets.edits.code.tracebacks import running_user_code
from runsets.errors import DataError
from runsets.readers.reader import Contents, Reader
from runsets.readers.runs import Folder, Run
from runsets.store.about import About
from runsets.user_kinds.user_class import UserClass

_T = TypeVar("_T")


class StandIn(Reader):
    """Its fields are no options: they say what `Recipe` would else read from a reader's class.

    Attributes:
      name, cache_name: In place of `kind` and of the per-run builder's name.
      identity: JSON for the kind, its version and the options that shape the examples.
      code: The digest of the user's code; empty if that does not count.
      options: As the dataset stores them.
    """

    user_class: UserClass
    name: str
    cache_name: str
    identity: object
    code: str
    options: Mapping[str, Any]

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.name

    @property
    def is_builder(self) -> bool:
        return False

    @property
    def may_miss_inputs(self) -> bool:
        """Whether its identity could differ only because its files are not found from here."""
        return False

    def company(self, run: Run) -> str | None:
        """Returns what the runs share that the class would take in one call; None if it is one."""
        return None

    def is_telling(self, split: str | None) -> bool:
        """Returns whether runs of a split may show a dependence that others would not."""
        return False

    def dependence_warnings(self, runs: Sequence[Run]) -> list[str]:
        """Returns a warning if two runs of one company give other examples together."""
        return []


class UserReader(StandIn):
    """Calls a user's `Reader`, so that an exception in it comes with its traceback.

    Attributes:
      values: Of that reader's fields.
    """

    values: Mapping[str, Any]
    their_version: int

    @property
    def written_last(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._theirs().written_last

    def find(self, folder: Folder) -> list[Run]:
        with running_user_code():
            return list(self._theirs().find(folder))

    def fingerprint(self, run: Run) -> Mapping[str, str]:
        with running_user_code():
            return self._theirs().fingerprint(run)

    def read(self, run: Run) -> Contents:
        with running_user_code():
            contents = self._theirs().read(run)
        return dataclasses.replace(contents, examples=as_user_code(contents.examples))

    def about(self, runs: Iterable[Run]) -> Iterable[About]:
        return self._theirs().about(runs)

    def option_to_unite(self, found: Any, expected: Any) -> tuple[str, str] | None:
        return self._theirs().option_to_unite(found, expected)

    def _theirs(self) -> Reader:
        kept = self.user_class.idle.setdefault(repr(self.values), [])
        if not kept:
            kept.append(self.user_class.get()(**self.values))
        reader: Reader = kept[0]
        if reader.version != self.their_version:
            raise DataError(
                f"this worker has version {reader.version} of the reader {self.name}, and the "
                f"build was planned with {self.their_version}. Install the same on both"
            )
        return reader


class DividingUserReader(UserReader):
    """The same for a reader that divides. The pipeline tells those by their class."""

    def divide(self, run: Run) -> list[Run]:
        with running_user_code():
            return list(self._theirs().divide(run))

    def members(self, run: Run) -> Mapping[str, Run]:
        with running_user_code():
            return self._theirs().members(run)

    def with_members(self, run: Run, parts: Sequence[str]) -> Run:
        with running_user_code():
            return self._theirs().with_members(run, parts)


def as_user_code(items: Iterable[_T]) -> Iterator[_T]:
    with running_user_code():
        yield from items
