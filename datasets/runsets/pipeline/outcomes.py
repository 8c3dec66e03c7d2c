"""What became of each run, and the draft of a snapshot that these outcomes make."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence

from runsets import pickling
from runsets.errors import UserCodeError
from runsets.pipeline.results import RunChange, Status
from runsets.store.manifest import RunEntry, Settings
from runsets.store.receipts import Receipt


@pickling.by_fields
@dataclasses.dataclass(frozen=True, slots=True)
class Outcome:
    """One run of a build. `status`, `change` and `reason` are as in `RunResult`.

    Attributes:
      entry: What would be published; None if nothing would. `check` chooses its split.
      receipt: Its place in the cache. None means that `entry` is in the previous snapshot or,
        in a dry run, is not converted yet.
      source: Where it was found, for messages.
      raised: As in `Failure`.
      problem: Of a failed run: its reason without its name, which other runs may share.
      member_digests: Of a bundle that is not converted yet, and so has no receipt to tell them.
    """

    name: str
    builder: str
    status: Status
    change: RunChange
    reason: str
    entry: RunEntry | None = None
    receipt: Receipt | None = None
    source: str | None = None
    raised: UserCodeError | None = None
    problem: str = ""
    member_digests: tuple[str, ...] = ()

    @classmethod
    def carried(cls, entry: RunEntry) -> "Outcome":
        """Returns the outcome of a published run that stays as it is."""
        unchanged = RunChange.UNCHANGED
        return cls(
            entry.name, entry.builder, "reused", unchanged, "unchanged", entry, source=entry.source
        )

    @classmethod
    def cached(
        cls,
        receipt: Receipt,
        status: Status,
        change: RunChange,
        reason: str,
        *,
        source: str | None = None,
        source_split: str | None = None,
    ) -> "Outcome":
        """Returns the outcome of a run in the cache. Without `source`, the snapshots own it."""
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
            source_split=source_split,
            codecs=receipt.codecs,
            warnings=receipt.warnings,
        )
        return cls(run.name, run.builder, status, change, reason, entry, receipt, source)

    @classmethod
    def failed(
        cls,
        name: str,
        builder: str,
        source: str | None,
        problem: str,
        raised: UserCodeError | None = None,
    ) -> "Outcome":
        """Returns the outcome of a bad run. `problem` ends a sentence that begins with its name."""
        subject = f"Run {name} ({source})" if source else f"Run {name}"
        reason = f"{subject} {problem}"
        return cls(
            name, builder, "failed", RunChange.CHANGED, reason, None, None, source, raised, problem
        )

    @classmethod
    def waiting(cls, name: str, builder: str, source: str | None, reason: str) -> "Outcome":
        """Returns the outcome of a run that is still being written."""
        return cls(name, builder, "waiting", RunChange.NEW, reason, source=source)

    @property
    def awaits_conversion(self) -> bool:
        """Whether only a dry run kept it from being converted. Its entry's counts are made up."""
        return self.status == "built" and self.receipt is None

    @property
    def is_carried(self) -> bool:
        """Whether its records are those in the previous snapshot."""
        return self.entry is not None and self.receipt is None and not self.awaits_conversion


class Binding(enum.Enum):
    """When runs must have the published features. Otherwise they must have the commonest."""

    ALWAYS = enum.auto()
    WHILE_A_RUN_HAS_THEM = enum.auto()
    WHILE_COMMONEST = enum.auto()


@dataclasses.dataclass(frozen=True)
class Draft:
    """A proposal for a dataset's next snapshot. A published run without an outcome is removed.

    Attributes:
      binding: How far the published features bind.
      may_stay: The published runs that are kept if they fail or wait, since their recipe holds.
      removals: Why a published run has no outcome, by name, where its source is not simply gone.
      force: Whether to publish even if every run keeps its UUID and split.
      written_last: The files that only a finished run has, as the readers name them.
      known_by: The parts of a fingerprint that outlast renumbering, by the runs' builder.
      members: The episodes in each run that bundles several, by their names inside its file.
      concerns: Why it needs confirming, whatever becomes of the runs.
    """

    settings: Settings
    outcomes: Sequence[Outcome]
    binding: Binding = Binding.ALWAYS
    may_stay: frozenset[str] = frozenset()
    warnings: Sequence[str] = ()
    removals: Mapping[str, str] = dataclasses.field(default_factory=dict)
    force: bool = False
    written_last: frozenset[str] = frozenset()
    known_by: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    members: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    concerns: Sequence[str] = ()
    remarks: Sequence[str] = ()
