"""One change to a dataset: holding its lock, and trying again if another writer got in first.

Every writer (`build`, `write`, `annotate`, `derive` and repair) has this form:

    with transaction.begin(dataset, workers) as attempts:
        while True:
            with attempts.next() as context:
                draft = ...
                return publish(context, check(context, draft))
"""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from runsets.errors import DataError, StorageError
from runsets.executors.termination import unwinding_on_sigterm
from runsets.executors.workers import Workers
from runsets.fs import download_folder, files
from runsets.fs.filesystem import ConflictError
from runsets.fs.os_errors import storage_errors
from runsets.pipeline.outcomes import Outcome
from runsets.store import integrity
from runsets.store.dataset import Dataset, State
from runsets.store.manifest import RunEntry
from runsets.store.receipts import RunId
from runsets.store.snapshot import Snapshot

_MOST_ATTEMPTS = 20


@dataclasses.dataclass(frozen=True)
class Context:
    """A dataset as one attempt found it, and the workers that do that attempt's jobs.

    Attributes:
      previous: Its latest snapshot.
      confirmed: Whether the user agreed to dropping or moving published runs.
      named_code: The code that the user has named in this command.
      reshuffles: Whether all examples of a packed split are to be shuffled together afresh.
    """

    dataset: Dataset
    previous: Snapshot | None
    state: State
    workers: Workers
    dry_run: bool = False
    confirmed: bool = False
    named_code: tuple[str, ...] = ()
    reshuffles: bool = False

    @property
    def published(self) -> dict[str, RunEntry]:
        """The latest snapshot's runs, by name."""
        return self.previous.runs if self.previous else {}

    def check_still_latest(self) -> None:
        """Raises ConflictError if another writer has changed the dataset since."""
        seen = self.previous.manifest.version if self.previous else None
        if self.dataset.latest_version() != seen:
            raise ConflictError(f"{self.dataset.name} has a newer snapshot.")
        if self.dataset.state(self.previous) != self.state:
            raise ConflictError(f"{self.dataset.name} has other settings or versions now.")


@contextlib.contextmanager
def begin(
    dataset: Dataset, workers: Workers, *, dry_run: bool = False, yes: bool = False
) -> Iterator["Attempts"]:
    """Holds the dataset's lock, unless this is a dry run. On exit the executor is closed."""
    dry_run = workers.executor.begin(dataset.data_dir, dry_run=dry_run)
    lock = contextlib.nullcontext() if dry_run else dataset.locked()
    with (
        unwinding_on_sigterm(),
        storage_errors(dataset.data_dir),
        download_folder.keeping(),
        contextlib.closing(workers.executor),
        lock,
    ):
        yield Attempts(dataset, workers, dry_run=dry_run, confirmed=yes)


class Attempts:
    """The tries at one change. Buckets have no locks, so there a writer can lose a race."""

    def __init__(
        self, dataset: Dataset, workers: Workers, *, dry_run: bool, confirmed: bool
    ) -> None:
        self._dataset = dataset
        self._workers = workers
        self._dry_run = dry_run
        self._confirmed = confirmed
        self._made = 0
        self._lost_before: set[RunId] = set()

    @contextlib.contextmanager
    def next(self) -> Iterator[Context]:
        """Gives the dataset as it is now. The block ends quietly if it must be tried again."""
        dataset = self._dataset
        if self._made == _MOST_ATTEMPTS:
            raise StorageError(f"Other builds kept publishing {dataset.name} first. Try again.")
        self._made += 1
        previous = dataset.latest()
        state = dataset.state(previous)
        try:
            yield Context(dataset, previous, state, self._workers, self._dry_run, self._confirmed)
        except ConflictError:
            return
        except _LostRunsError as lost:
            if self._lost_before.issuperset(lost.runs):
                raise lost.error from lost.error.__cause__
            self._lost_before.update(lost.runs)
            for run in lost.runs:
                files.system(dataset.data_dir).remove(run.folder(dataset.data_dir))


@contextlib.contextmanager
def reading_the_cache(context: Context, outcomes: Iterable[Outcome]) -> Iterator[None]:
    """Has the change tried again if these runs were removed or damaged in the cache meanwhile."""
    try:
        yield
    except (DataError, FileNotFoundError) as error:
        context.check_still_latest()
        if context.dry_run:
            raise
        runs = [outcome.receipt.run for outcome in outcomes if outcome.receipt]
        lost = [run for run in runs if not integrity.cached(run, context.dataset.data_dir)]
        if not lost:
            raise
        raise _LostRunsError(lost, error) from error


class _LostRunsError(Exception):
    """Cached runs are gone or damaged, which showed as `error`."""

    def __init__(self, runs: Sequence[RunId], error: Exception) -> None:
        super().__init__(runs, error)
        self.runs = runs
        self.error = error
