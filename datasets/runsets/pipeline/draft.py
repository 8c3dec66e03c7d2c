"""The pieces of a build in progress: where it starts from, and what it proposes."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from runsets.executors import progress
from runsets.executors.executor import Crash, Executor, RemoteExecutor
from runsets.fs.filesystem import ConflictError
from runsets.pipeline.results import Status
from runsets.store.dataset import Dataset, State
from runsets.store.manifest import RunEntry, Settings
from runsets.store.receipts import Receipt
from runsets.store.snapshot import Snapshot

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Context:
    """A dataset as a build found it, and the means of doing that build's work."""

    dataset: Dataset
    previous: Snapshot | None
    state: State
    executor: Executor
    dry_run: bool = False
    confirmed: bool = False
    reset: bool = False
    progress: bool = False

    @functools.cached_property
    def published(self) -> dict[str, RunEntry]:
        """The latest snapshot's runs, by name."""
        return self.previous.runs if self.previous else {}

    def check_still_latest(self) -> None:
        """Raises ConflictError if another writer has changed the dataset since this build began."""
        seen = self.previous.manifest.version if self.previous else None
        if self.dataset.latest_version() != seen:
            raise ConflictError(f"{self.dataset.name} has a newer snapshot.")
        if self.dataset.state(self.previous) != self.state:
            raise ConflictError(f"{self.dataset.name} has other settings or versions now.")

    def check_visible(self, what: str, path: str) -> None:
        """Raises UsageError if jobs would have to read a path that the workers cannot reach."""
        if isinstance(self.executor, RemoteExecutor):
            self.executor.check_visible(what, path)

    def run(
        self, title: str, jobs: Iterable[Callable[[], _T]], total: int, unit: str = "runs"
    ) -> Iterator[tuple[int, _T | Crash]]:
        """Runs jobs on the executor, showing progress."""
        if total:
            with progress.track(title, total, unit, show=self.progress) as advance:
                for result in self.executor.run(jobs):
                    advance()
                    yield result


@dataclasses.dataclass(slots=True)
class Outcome:
    """One run of a build.

    Attributes:
      reason: Why it was converted, or what is wrong with it.
      entry: What would be published, with its split yet to be chosen; None if nothing would.
      receipt: Its place in the cache. None means that `entry` is in the previous snapshot or,
        in a dry run, is not converted yet.
      source: Where it was found, for messages.
    """

    name: str
    builder: str
    status: Status
    reason: str = ""
    entry: RunEntry | None = None
    receipt: Receipt | None = None
    source: str | None = None

    @classmethod
    def carried(cls, entry: RunEntry) -> "Outcome":
        """Returns the outcome of a published run that stays as it is."""
        return cls(entry.name, entry.builder, "reused", "unchanged", entry, source=entry.source)

    @classmethod
    def converted(
        cls,
        receipt: Receipt,
        status: Status,
        reason: str,
        *,
        source: str | None = None,
        split: str | None = None,
    ) -> "Outcome":
        """Returns the outcome of a cached run. Without `source`, the snapshots own it."""
        run = receipt.run
        entry = RunEntry(
            name=run.name,
            builder=run.builder,
            uuid=run.uuid,
            split="",
            examples=receipt.examples,
            shards=len(receipt.shards),
            digest=run.digest,
            recipe=run.recipe,
            source=source,
            source_split=split,
            codecs=receipt.codecs,
            warnings=receipt.warnings,
        )
        return cls(run.name, run.builder, status, reason, entry, receipt, source)

    def fail(self, reason: str) -> None:
        """Marks the run as failed. `reason` completes a sentence that begins with its name."""
        where = f"({self.source}) " if self.source else ""
        self.status, self.reason = "failed", f"Run {self.name} {where}{reason}"
        self.entry = self.receipt = None


@dataclasses.dataclass
class Draft:
    """A proposal for a dataset's next snapshot. A published run without an outcome is removed.

    Attributes:
      recipe: The reader's. A published run that now fails is kept only if it was read this way.
      removals: Why a published run has no outcome, by name, where its source is not simply gone.
      force: Whether to publish even if every run keeps its UUID and split.
    """

    settings: Settings
    outcomes: list[Outcome]
    recipe: str | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)
    removals: dict[str, str] = dataclasses.field(default_factory=dict)
    force: bool = False
