"""Converting published runs again, from their sources and under the same UUIDs."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

from runsets import digests
from runsets.errors import DataError, RunsetsError
from runsets.executors.executor import Crash
from runsets.fs import files
from runsets.pipeline import jobs, sources
from runsets.pipeline.discovery import Found
from runsets.pipeline.draft import Context
from runsets.pipeline.plan import Plan
from runsets.readers import options, registry
from runsets.readers.reader import Reader
from runsets.store import integrity
from runsets.store.manifest import RunEntry, Settings, Source
from runsets.store.receipts import Receipt, RunId
from runsets.store.snapshot import Snapshot

_BUILD = "`runsets build` publishes a snapshot of the sources as they are now"


def receipts(
    context: Context, snapshot: Snapshot, names: Sequence[str]
) -> dict[str, Receipt | str]:
    """Returns, for each run, its sound copy in the cache, or why there can be none."""
    data_dir, settings = context.dataset.data_dir, snapshot.manifest.settings
    found: dict[str, Receipt | str] = {}
    cached: dict[str, Receipt | None] = {}
    for run in (snapshot.runs[name] for name in names):
        receipt = cached[run.name] = integrity.cached(run.identity(settings.file_format), data_dir)
        if receipt and receipt.codecs == run.codecs:
            found[run.name] = receipt
        elif run.source is None and run.recipe:
            found[run.name] = "it was derived in Python. Derive it again, with another `version`"
        elif run.source is None:
            found[run.name] = "it was written from Python and has no source. Write it again"
    if wanted := [snapshot.runs[name] for name in names if name not in found]:
        found.update(_converted(context, snapshot, wanted))
    # A copy by other codecs is better than none.
    return {n: cached[n] or r if isinstance(r, str) else r for n, r in found.items()}


@dataclasses.dataclass(frozen=True)
class Reconvert:
    """Replaces a cached run by a fresh conversion. Returns its receipt, or why it cannot."""

    reader: Reader
    found: Found
    identity: RunId
    data_dir: str

    def __call__(self) -> Receipt | str:
        run = self.found.unpack()
        try:
            parts = jobs.fingerprint(self.reader, run)
            if digests.of_json(parts) != self.identity.digest:
                return f"its source, {run.path}, has changed. {_BUILD}"
            files.system(self.data_dir).remove(self.identity.folder(self.data_dir))
            return jobs.convert(self.reader, run, self.identity, parts, self.data_dir)()
        except DataError as error:
            return f"its source, {run.path}, failed: {error}"


def _converted(
    context: Context, snapshot: Snapshot, runs: Sequence[RunEntry]
) -> dict[str, Receipt | str]:
    settings, data_dir = snapshot.manifest.settings, context.dataset.data_dir
    try:
        reader = options.configure(registry.reader_class(settings.kind or ""), settings.options)
    except RunsetsError as error:
        return {run.name: str(error).rstrip(".") for run in runs}
    found: dict[str, Receipt | str] = {
        run.name: f"its source, {run.source}, is gone. Put it back; or {_BUILD}"
        if run.recipe == jobs.recipe(reader)
        else f"another version of its reader converted it. {_BUILD}"
        for run in runs
    }
    waiting = {run.name: run for run in runs if run.recipe == jobs.recipe(reader)}
    for present in _searches(context, settings):
        pending = [
            Reconvert(reader, each, waiting[each.name].identity(settings.file_format), data_dir)
            for each in present
            if each.name in waiting and not each.error
        ]
        for number, result in context.run("Converting", pending, len(pending)):
            name = pending[number].found.name
            found[name] = result.reason if isinstance(result, Crash) else result
            if isinstance(result, Receipt):
                del waiting[name]
        if not waiting:
            break
    return found


def _searches(context: Context, settings: Settings) -> Iterator[list[Found]]:
    """Yields the runs in the snapshot's own sources, then in the dataset's present ones."""
    yield _runs(context, settings, settings.sources)
    with contextlib.suppress(DataError):
        now = context.dataset.state(context.dataset.latest()).settings.sources
        if now != settings.sources:
            yield _runs(context, settings, now)


def _runs(context: Context, settings: Settings, given: Sequence[Source]) -> list[Found]:
    present = []
    for source in given:
        with contextlib.suppress(RunsetsError):
            sources.expand(source.path)
            present.append(source)
    try:
        return Plan(context, dataclasses.replace(settings, sources=tuple(present))).runs
    except RunsetsError:  # A source that holds no runs any more.
        if len(present) < 2:
            return []
        return [run for source in present for run in _runs(context, settings, [source])]
