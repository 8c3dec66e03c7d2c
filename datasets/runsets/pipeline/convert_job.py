"""The job that converts one run. `write_to_cache` is where a reader's examples become records."""

import contextlib
import dataclasses
from collections.abc import Generator, Mapping

from runsets import digests, pickling
from runsets.edits.misses import Miss, MissError
from runsets.errors import DataError, abridged
from runsets.executors.jobs import Failure, Job
from runsets.pipeline.finding.found import Found
from runsets.pipeline.finding.relisting import change_since_listing, failure_of
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.recipe import Parts, Recipe
from runsets.pipeline.results import RunChange, Status
from runsets.readers import advice
from runsets.readers.blame import blamed, blaming_the_run
from runsets.readers.runs import Run
from runsets.store import integrity, layout, receipts
from runsets.store.manifest import RunEntry
from runsets.store.receipts import Receipt, RunId

# The driver needs no run's parts. One dict for all stays one when a batch is pickled.
_NO_PARTS: dict[str, str] = {}


@dataclasses.dataclass(frozen=True, slots=True)
class Deferred:
    """A run that was not converted, since some of the edits' paths match none of its fields."""

    misses: tuple[Miss, ...]


@pickling.by_fields
@dataclasses.dataclass(frozen=True, slots=True)
class Convert(Job[Outcome | Deferred]):
    """Hashes one run and, unless that shows it to be published or cached, converts it.

    Attributes:
      digest: Of its content, if its stamp vouches for one.
      published: The run of that name in the latest snapshot, if any.
      settings_change: What differs from the settings that `published` was read with, if anything.
      dry_run: Stops short of converting.
      allow_misses: Converts it even if an edit's path matches nothing in it.
      parts: Its fingerprint, if other jobs have just taken that.
      portions: Its consecutive portions, if other jobs have just converted those.
      flush: False if the driver flushes the run to disk.
    """

    recipe: Recipe
    found: Found
    data_dir: str
    digest: str | None = None
    published: RunEntry | None = None
    settings_change: str | None = None
    dry_run: bool = False
    allow_misses: bool = False
    parts: Mapping[str, str] | None = None
    portions: tuple[Receipt, ...] = ()
    flush: bool = True

    def __call__(self) -> Outcome | Deferred | Failure:
        if self.found.failure:
            return self.found.failure
        run = self.found.unpack()
        try:
            with advice.reading_with(self.recipe.reader):
                return self._outcome(run)
        except MissError as error:
            return Deferred(error.misses)
        except DataError as error:
            return failure_of(error, self.recipe.reader, run, patient=self.found.patient)

    def counter(self, result: Outcome | Deferred) -> str:
        return result.status if isinstance(result, Outcome) else "deferred"

    def _outcome(self, run: Run) -> Outcome:
        if self.digest:
            receipt = self._in_cache(self.recipe.identify(run.name, self.digest))
            if receipt:
                return self._reused(receipt)
        parts = self.parts or fingerprint(self.recipe, run)
        identity = self.recipe.identify(run.name, digests.of_json(parts))
        if self.published and identity.uuid == self.published.uuid:
            return unchanged(self.published, self.found)
        receipt = self._in_cache(identity)
        if receipt:
            return self._reused(receipt)
        if self.dry_run:
            return self._unconverted(identity, parts)
        receipt = self._convert(run, identity, parts)
        return self._cached(receipt, "built", self._reason(receipt.run, receipt.parts))

    def _convert(self, run: Run, identity: RunId, parts: Mapping[str, str]) -> Receipt:
        if self.portions:
            from runsets.store import cache  # It imports NumPy, which a driver does without.

            return cache.join(self.data_dir, identity, self.portions, parts)
        return write_to_cache(
            self.recipe,
            run,
            identity,
            parts,
            self.data_dir,
            allow_misses=self.allow_misses,
            flush=self.flush,
        )

    def _in_cache(self, identity: RunId) -> Receipt | None:
        return integrity.cached(identity, self.data_dir, checksums=not self.dry_run)

    def _reused(self, receipt: Receipt) -> Outcome:
        reason = self._reason(receipt.run, receipt.parts)
        return self._cached(receipt, "reused", f"{reason}, converted earlier")

    def _cached(self, receipt: Receipt, status: Status, reason: str) -> Outcome:
        return Outcome.cached(
            dataclasses.replace(receipt, parts=_NO_PARTS),
            status,
            self._change,
            reason,
            source=self.found.path,
            source_split=self.found.split,
        )

    def _unconverted(self, run: RunId, parts: Mapping[str, str]) -> Outcome:
        entry = RunEntry(
            name=run.name,
            builder=run.builder,
            uuid=run.uuid,
            split="",
            examples=1,
            shards=1,
            digest=run.digest,
            recipe=run.recipe,
            source=self.found.path,
            source_split=self.found.split,
        )
        reason = self._reason(run, parts)
        outcome = Outcome(
            run.name, run.builder, "built", self._change, reason, entry, source=entry.source
        )
        if self.found.members:
            return dataclasses.replace(outcome, member_digests=tuple(parts.values()))
        return outcome

    @property
    def _change(self) -> RunChange:
        return RunChange.CHANGED if self.published else RunChange.NEW

    def _reason(self, run: RunId, parts: Mapping[str, str]) -> str:
        """Returns why the run has another UUID than the published one."""
        if not self.published:
            return "new"
        if run.recipe != self.published.recipe:
            return self._recipe_change(Parts.parse(self.published.recipe))
        if run.digest != self.published.digest:
            return _content_change(parts_of(self.published, self.data_dir), parts)
        return "file format changed"

    def _recipe_change(self, old: Parts) -> str:
        new = self.recipe.parts
        if (old.reader, old.edits) != (new.reader, new.edits):
            what = "the edits" if old.reader == new.reader else "the reader's version"
            return self.settings_change or f"{what} changed"
        if old.code != new.code:
            return "the code or its inputs changed"
        return "its row in the table changed"


def fingerprint(recipe: Recipe, run: Run) -> dict[str, str]:
    """Returns the digests of a run's parts, or raises DataError."""
    with blaming_the_run():
        parts = dict(recipe.reader.fingerprint(run))
    _refuse_if_changed(recipe, run)
    return parts


def write_to_cache(
    recipe: Recipe,
    run: Run,
    identity: RunId,
    parts: Mapping[str, str],
    data_dir: str,
    *,
    place: RunId | None = None,
    allow_misses: bool = True,
    flush: bool = True,
) -> Receipt:
    """Reads, edits and writes a run whose fingerprint is `parts`, or raises DataError.

    A portion of a run is cached at a `place` of its own, and has the whole as its `identity`.
    """
    # They import NumPy, which a driver does without.
    from runsets.codecs import image_checks
    from runsets.store import cache

    notes: tuple[str, ...] = ()
    with blaming_the_run(), image_checks.collecting_warnings() as early:
        contents = recipe.reader.read(run)
        if recipe.editing.steps:
            from runsets.edits import chain

            edited = chain.apply(recipe.editing.steps, contents, allow_misses=allow_misses)
            contents, notes = edited.contents, edited.notes
        form, records = cache.serialize(
            identity, contents.examples, contents.features, checked=contents.checked
        )

    def checked() -> Generator[bytes, None, None]:
        with image_checks.collecting_warnings() as late:
            yield from blamed(records)
        contents.warnings.extend(dict.fromkeys(early + late))
        _refuse_if_changed(recipe, run)

    with contextlib.closing(checked()) as checked_records:
        return cache.write(
            data_dir,
            place or identity,
            form,
            checked_records,
            parts=parts,
            warnings=contents.warnings,
            notes=notes,
            flush=flush,
        )


def unchanged(entry: RunEntry, found: Found) -> Outcome:
    """Returns the outcome of a published run that keeps its UUID, wherever it lies now."""
    if (entry.source, entry.source_split) != (found.path, found.split):
        entry = dataclasses.replace(entry, source=found.path, source_split=found.split)
    return Outcome.carried(entry)


def failed(recipe: Recipe, found: Found, failure: Failure) -> Outcome:
    """Returns the outcome of a run that could not be converted, or not yet."""
    if failure.waits:
        return Outcome.waiting(found.name, recipe.builder, found.path, failure.reason)
    problem = f"failed: {failure.reason}"
    return Outcome.failed(found.name, recipe.builder, found.path, problem, failure.raised)


def parts_of(entry: RunEntry, data_dir: str) -> Mapping[str, str]:
    """Returns a converted run's fingerprint; an empty one if the cache no longer has it."""
    try:
        receipt = receipts.find(layout.run_folder(data_dir, entry.builder, entry.uuid))
    except DataError:
        return {}
    return receipt.parts if receipt else {}


def _refuse_if_changed(recipe: Recipe, run: Run) -> None:
    change = change_since_listing(recipe.reader, run)
    if change:
        raise DataError(change.reason)


def _content_change(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    if not old or not new:
        return "content changed"
    names = {
        "changed": [name for name in new if name in old and old[name] != new[name]],
        "added": sorted(new.keys() - old.keys()),
        "removed": sorted(old.keys() - new.keys()),
    }
    return "; ".join(f"{abridged(each, 3)} {verb}" for verb, each in names.items() if each)
