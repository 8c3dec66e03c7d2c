"""Where an export goes: what may be replaced there, and how the new files take its place.

The shards lie in one folder, which appears last. A hidden inventory beside it lists all that an
export wrote, so that the next one deletes nothing else.
"""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from runsets import digests
from runsets.errors import StorageError, UsageError, abridged
from runsets.fs import documents, files
from runsets.fs.filesystem import TEMPORARY_PREFIX, Listing, Stage, size_of

_FORMAT_VERSION = 1
_LOCK = ".runsets-export.lock"


@dataclasses.dataclass(frozen=True)
class _Inventory:
    """What an export wrote.

    Attributes:
      sizes: Of the files in the shards' folder, by name.
      checksums: Of the files beside that folder, which a user may well edit.
    """

    sizes: dict[str, int]
    checksums: dict[str, str]


@dataclasses.dataclass(frozen=True)
class Destination:
    """The folder `name` inside `parent`.

    Attributes:
      owns_parent: Whether the rest of `parent` must be the export's too.
    """

    parent: str
    name: str
    owns_parent: bool

    @property
    def path(self) -> str:
        return f"{self.parent}/{self.name}"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Refuses a place that holds something else, and keeps other exports out of it."""
        system = files.system(self.parent)
        try:
            self._check()  # Before the lock's file is made.
            with system.lock(f"{self.parent}/{_LOCK}"):
                for name in system.names(self.parent):
                    if name.startswith(TEMPORARY_PREFIX):  # Left by an export that was killed.
                        system.remove(f"{self.parent}/{name}")
                yield
        except OSError as error:
            where = f" ({error.filename})" if error.filename else ""
            raise StorageError(
                f"Cannot export to {self.parent}: {error.strerror or error}{where}. Check that it "
                "is a folder that you may write to, and that it has room."
            ) from error

    def stage(self) -> contextlib.AbstractContextManager[Stage]:
        """Starts the shards' folder, out of sight. An earlier export stays whole meanwhile."""
        return files.system(self.parent).stage(self.path, scratch=self.parent)

    def publish(
        self,
        stage: Stage,
        sizes: Mapping[str, int],
        *,
        beside: Mapping[str, bytes],
        last: Sequence[str] = (),
    ) -> None:
        """Puts the staged files, of which `sizes` lists all, in the place of an earlier export.

        The files `beside` come first. They name every shard, so that readers fail on a bucket
        into which only some have arrived.
        """
        system = files.system(self.parent)
        earlier = self._check()  # Again, since writing may have taken hours.
        system.remove(self.path)
        for name in earlier.checksums if earlier else ():
            system.remove(f"{self.parent}/{name}")
        checksums = {name: digests.of_bytes(data) for name, data in beside.items()}
        inventory = documents.to_bytes(_Inventory(dict(sizes), checksums), version=_FORMAT_VERSION)
        system.replace(self._inventory_path, inventory)
        for name, data in beside.items():
            system.replace(f"{self.parent}/{name}", data)
        stage.commit(last=last)

    @property
    def _inventory_path(self) -> str:
        return f"{self.parent}/.runsets-export-{self.name}.json"

    def _check(self) -> _Inventory | None:
        """Returns an earlier export's inventory, or raises if anything else is in the way."""
        there = listing(self.parent)
        inventory = None
        if files.base_name(self._inventory_path) in there.files:
            inventory = documents.read(_Inventory, self._inventory_path, version=_FORMAT_VERSION)
            # The names are about to be deleted, so each must be one that lies here.
            present = {
                name: each for name, each in inventory.checksums.items() if name in there.files
            }
            inventory = _Inventory(inventory.sizes, present)
        others = [f"{self.name}/{name}" for name in self._others_inside(inventory)]
        if self.owns_parent:
            others += self._others_beside(there, inventory)
        if others:
            raise occupied(self.parent, others)
        return inventory

    def _others_inside(self, inventory: _Inventory | None) -> list[str]:
        sizes = inventory.sizes if inventory else {}
        inside = listing(self.path)
        unknown = [name for name, stat in inside.files.items() if sizes.get(name) != size_of(stat)]
        return [*unknown, *inside.folders, *inside.dead_links]

    def _others_beside(self, there: Listing, inventory: _Inventory | None) -> list[str]:
        checksums = inventory.checksums if inventory else {}
        others = []
        for name in sorted([*there.files, *there.folders, *there.dead_links]):
            if name in checksums:
                if digests.of_bytes(files.read(f"{self.parent}/{name}")) != checksums[name]:
                    others.append(f"an edited {name}")
            elif name in (self.name, _LOCK) or name.startswith(TEMPORARY_PREFIX):
                continue
            elif not (inventory and name.startswith(".")):  # Git's files may join an export.
                others.append(name)
        return others


def listing(folder: str) -> Listing:
    """Returns what a folder holds, which is nothing if it is missing. Refuses a file."""
    system = files.system(folder)
    if system.is_folder(folder):
        return system.list(folder)
    if files.is_file(folder):
        raise UsageError(f"{folder} is a file; expected a folder to export into.")
    return Listing({}, [])


def occupied(folder: str, others: Sequence[str]) -> UsageError:
    return UsageError(
        f"{folder} holds something else than this export would replace: {abridged(others)}. "
        "Nothing was changed. Choose a new or empty folder, or move that away."
    )
