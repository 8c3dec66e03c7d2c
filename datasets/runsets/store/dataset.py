"""A dataset in a data directory: its snapshots, and the state that outlives them."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator

from runsets.errors import DataError, NotFoundError, UsageError, suggestion
from runsets.fs import documents, files, markers
from runsets.fs.document_format import since
from runsets.fs.os_errors import AccessError, access_errors
from runsets.store import layout
from runsets.store.manifest import Settings
from runsets.store.snapshot import Snapshot

STATE_FORMAT_VERSION = 2

_VERSION = re.compile(r"([1-9][0-9]*)\.0\.0")
_REFERENCE = re.compile(rf"(?:{layout.MASTER}/)?([^/:]+)(?::([0-9]+)(?:\.[0*]\.[0*])?)?")


@dataclasses.dataclass(frozen=True)
class State:
    """What can change between builds without changing data.

    Attributes:
      highest_version: No number up to this is used again, even if its snapshot is removed.
      named_code: Those of the settings' names of code that a user has given to a build here.
        Any other arrived with a snapshot, and is not loaded.
    """

    settings: Settings = dataclasses.field(default_factory=Settings)
    highest_version: int = 0
    named_code: tuple[str, ...] = dataclasses.field(default=(), metadata=since(2))


@dataclasses.dataclass(frozen=True)
class Dataset:
    """One config of the master builder. It need not exist yet."""

    data_dir: str
    name: str

    def __post_init__(self) -> None:
        layout.check_dataset_name(self.name)

    @property
    def folder(self) -> str:
        return f"{self.data_dir}/{layout.MASTER}/{self.name}"

    @property
    def state_path(self) -> str:
        return f"{self.folder}/.state.json"

    def path(self, version: int) -> str:
        return f"{self.folder}/{version}.0.0"

    def reference(self, version: int) -> str:
        """Returns the name under which `tfds.load` finds a version."""
        return f"{layout.MASTER}/{self.name}:{version}.0.0"

    def removal_command(self, version: int) -> str:
        """Returns the command that removes one snapshot."""
        return layout.command(self.data_dir, "rm", f"{self.name}:{version}.0.0")

    @access_errors()
    def claimed_versions(self) -> list[int]:
        """Returns the versions that have a folder, whole or not, in rising order."""
        return _version_numbers(files.system(self.folder).names(self.folder))

    def abandoned_versions(self) -> list[int]:
        """Returns the versions whose publication on a bucket was given up. No build uses them."""
        return _version_numbers(files.system(self.folder).abandoned(self.folder))

    def versions(self) -> list[int]:
        """Returns the published versions, in rising order."""
        claimed = self.claimed_versions()
        published = files.each(self.folder, self._is_published, claimed)
        return list(itertools.compress(claimed, published))

    def latest_version(self) -> int | None:
        for version in reversed(self.claimed_versions()):
            if self._is_published(version):
                return version
        return None

    def latest(self) -> Snapshot | None:
        version = self.latest_version()
        return None if version is None else Snapshot(self.path(version))

    def snapshot(self, version: int | None = None) -> Snapshot:
        """Returns one snapshot, by default the latest, or raises NotFoundError."""
        if version is None:
            latest = self.latest()
            if latest:
                return latest
        elif self._is_published(version):
            return Snapshot(self.path(version))
        versions = [f"{number}.0.0" for number in self.versions()]
        if versions:
            raise NotFoundError(
                f"{self.name} has no snapshot {version}.0.0. It has: {', '.join(versions)}."
            )
        names = [dataset.name for dataset in datasets(self.data_dir) if _can_be_opened(dataset)]
        raise NotFoundError(
            f"No dataset {self.name} in {self.data_dir}. {suggestion(self.name, names)}"
        )

    @access_errors()
    def state(self, latest: Snapshot | None) -> State:
        """Returns the stored state, or the latest snapshot's if that is newer."""
        try:
            state = documents.read(State, self.state_path, version=STATE_FORMAT_VERSION)
        except FileNotFoundError:
            state = State()
        except DataError as error:
            raise DataError(
                f"{error} Delete it to go on with the latest snapshot's settings; the numbers of "
                "later snapshots that were removed could then be used again."
            ) from error
        if latest and latest.manifest.version > state.highest_version:
            return State(latest.manifest.settings, latest.manifest.version, state.named_code)
        return state

    def save_state(self, state: State) -> None:
        data = documents.to_bytes(state, version=documents.version_needed(state))
        with contextlib.suppress(FileNotFoundError):
            if files.read(self.state_path) == data:
                return
        files.system(self.folder).replace(self.state_path, data)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Waits until no one else is changing this dataset or cleaning the data directory."""
        system = files.system(self.data_dir)
        private = layout.private_folder(self.data_dir)
        with (
            system.lock(f"{private}/lock", shared=True),
            system.lock(f"{private}/{self.name}.lock"),
        ):
            system.settle(self.folder)
            yield

    @access_errors()
    def _is_published(self, version: int) -> bool:
        return files.is_file(f"{self.path(version)}/{markers.MANIFEST}")


@access_errors()
def datasets(data_dir: str) -> list[Dataset]:
    """Returns the datasets that have a folder in a data directory, sorted by name."""
    names = files.system(data_dir).names(f"{data_dir}/{layout.MASTER}")
    return [Dataset(data_dir, name) for name in names if layout.DATASET_NAME.fullmatch(name)]


def parse(reference: str, data_dir: files.PathLike | None) -> tuple[Dataset, int | None]:
    """Returns the dataset and version in `scenes`, `scenes:2.0.0` or `runset/scenes:2.0.0`."""
    match = _REFERENCE.fullmatch(reference)
    if not match:
        if files.is_url(reference):
            reference = files.normalize(reference)  # Refuses, unquoted, one that holds a secret.
        raise UsageError(f"Found {reference!r}, expected a dataset as scenes or scenes:2.0.0.")
    name, version = match.groups()
    return Dataset(layout.data_dir(data_dir), name), int(version) if version else None


def resolve(reference: files.PathLike, data_dir: files.PathLike | None = None) -> Snapshot:
    """Returns the snapshot that a name, a pinned version or a snapshot's path stands for."""
    if not is_path(reference):
        dataset, version = parse(str(reference), data_dir)
        return dataset.snapshot(version)
    return Snapshot(files.normalize(reference))


def home(snapshot: Snapshot, data_dir: files.PathLike | None) -> Dataset:
    """Returns the dataset that a snapshot lies in; for one that was moved, that of `data_dir`."""
    manifest = snapshot.manifest
    tail = f"/{layout.MASTER}/{manifest.name}/{manifest.version}.0.0"
    if snapshot.path.endswith(tail):
        return Dataset(snapshot.path.removesuffix(tail), manifest.name)
    return Dataset(layout.data_dir(data_dir), manifest.name)


def _can_be_opened(dataset: Dataset) -> bool:
    try:
        return bool(dataset.versions())
    except AccessError:
        return False


def is_path(reference: files.PathLike) -> bool:
    """Returns whether a reference has a folder in it, or is a snapshot's folder right here."""
    if not isinstance(reference, str):
        return True
    if re.search(r"[/\\]", reference.removeprefix(f"{layout.MASTER}/")):
        return True
    if not _VERSION.fullmatch(reference):
        return False
    return files.exists(f"{files.normalize(reference)}/{markers.MANIFEST}")


def _version_numbers(names: Iterable[str]) -> list[int]:
    matches = [_VERSION.fullmatch(name) for name in names]
    return sorted(int(match[1]) for match in matches if match)
