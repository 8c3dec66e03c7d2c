"""What derived runs rest on besides their function: packages' versions and files that it read.

These are in no UUID until they change, since the files are known only once the function has run.
"""

import dataclasses
import functools
import uuid
from collections.abc import Iterable, Mapping

from runsets import digests
from runsets.edits.code import inputs

MOST_FILES = 200
# The name of an input that nothing can show to be unchanged.
UNSEEN = "unseen"
_PACKAGE, _FILE = "package:", "file:"


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The inputs of one call of `derive`. A *record* has a version or a digest for each name.

    Attributes:
      packages: The versions of those that the function uses.
      unseen: Whether the function finds code in ways that cannot be followed.
      covered: As for `Watch`. None if a stated version stands for all that the function reads.
      call: Differs for each call of `derive`.
    """

    packages: Mapping[str, str]
    unseen: bool
    covered: tuple[str, ...] | None
    call: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)

    def watch(self) -> inputs.Watch | None:
        """Returns this process's watch. A file that one run loads may serve the next."""
        return None if self.covered is None else _watch(self.call, self.covered)

    def known(self) -> dict[str, str]:
        """Returns a record of what is known before the function has run."""
        record = {_PACKAGE + name: version for name, version in self.packages.items()}
        if self.unseen:
            record[UNSEEN] = self.call
        return record

    def seen(self) -> dict[str, str]:
        """Returns a record with the files that the function has read in this process."""
        watch = self.watch()
        if not watch:
            return self.known()
        if len(watch.paths()) > MOST_FILES:
            return self.known() | {UNSEEN: self.call}
        return self.known() | {_FILE + path: digest for path, digest in watch.contents().items()}

    def now(self, record: Mapping[str, str]) -> dict[str, str]:
        """Returns what an earlier record would say today. They are equal if nothing changed."""
        found = self.known()
        for name in record:
            if name.startswith(_FILE):
                found[name] = _content(self.call, name.removeprefix(_FILE)) or self.call
            elif name == UNSEEN:
                found[name] = self.call
        return found

    def joined(self, records: Iterable[Mapping[str, str]]) -> dict[str, str]:
        """Returns one record for several runs. What they disagree on will count as changed."""
        found = self.known()
        for record in records:
            for name, value in record.items():
                found[name] = value if found.get(name, value) == value else ""
        if len(found) > MOST_FILES + len(self.packages):
            return self.known() | {UNSEEN: self.call}
        return found


def mark(record: Mapping[str, str]) -> str:
    """Returns what follows a recipe whose runs were derived before, from other inputs."""
    return "+" + digests.of_json(record)[:16]


def unmarked(recipe: str) -> str:
    """Returns a recipe without its marks."""
    return recipe.partition("+")[0]


def mark_in(recipe: str) -> str:
    """Returns all the marks that follow a recipe, which may be none."""
    return recipe.removeprefix(unmarked(recipe))


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Returns the names of the packages and files in which two records differ."""
    names = [name for name in sorted({*old, *new}) if old.get(name) != new.get(name)]
    return [name.partition(":")[2] for name in names if name != UNSEEN]


@functools.lru_cache(maxsize=4)
def _watch(call: str, covered: tuple[str, ...]) -> inputs.Watch:
    return inputs.Watch(covered)


@functools.lru_cache(maxsize=2 * MOST_FILES)
def _content(call: str, path: str) -> str:
    return inputs.content(path)
