"""Converting published runs again, from their sources and under the same UUIDs."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

from runsets import digests
from runsets.errors import DataError, RunsetsError
from runsets.executors.jobs import Failure, Job
from runsets.executors.workers import Workers
from runsets.fs import files
from runsets.pipeline import convert_job
from runsets.pipeline.discover import discover
from runsets.pipeline.finding import sources
from runsets.pipeline.finding.found import Found
from runsets.pipeline.recipe import Recipe
from runsets.pipeline.transaction import Context
from runsets.readers import options, registry
from runsets.store import integrity
from runsets.store.dataset import Dataset, State
from runsets.store.manifest import RunEntry, Settings, Source
from runsets.store.receipts import Receipt
from runsets.store.snapshot import Snapshot

_BUILD = "`runsets build` publishes a snapshot of the sources as they are now"


def receipts(
    dataset: Dataset, snapshot: Snapshot, workers: Workers, names: Sequence[str]
) -> dict[str, Receipt | Failure]:
    """Returns, for each run, its sound copy in the cache, or why there can be none."""
    file_format = snapshot.manifest.settings.file_format
    found: dict[str, Receipt | Failure] = {}
    by_other_codecs: dict[str, Receipt] = {}
    wanted = []
    for name in names:
        run = snapshot.runs[name]
        receipt = integrity.cached(run.identity(file_format), dataset.data_dir)
        if receipt and receipt.codecs == run.codecs:
            found[name] = receipt
            continue
        if receipt:
            by_other_codecs[name] = receipt
        if run.source is not None:
            wanted.append(run)
        elif run.recipe:
            found[name] = Failure(
                "it was derived in Python. Derive it again, with another `version`"
            )
        else:
            found[name] = Failure("it was written from Python and has no source. Write it again")
    if wanted:
        found |= _converted(Context(dataset, snapshot, State(), workers), snapshot, wanted)
    for name, receipt in by_other_codecs.items():
        if isinstance(found[name], Failure):  # Such a copy is better than none.
            found[name] = receipt
    return found


@dataclasses.dataclass(frozen=True)
class Reconvert(Job[Receipt]):
    """Replaces a cached run by a fresh conversion, if its content still has this `digest`."""

    recipe: Recipe
    found: Found
    digest: str
    data_dir: str

    def __call__(self) -> Receipt | Failure:
        run = self.found.unpack()
        try:
            parts = convert_job.fingerprint(self.recipe, run)
            if digests.of_json(parts) != self.digest:
                return Failure(f"its source, {run.path}, has changed. {_BUILD}")
            folder = self.recipe.identify(run.name, self.digest).folder(self.data_dir)
            files.system(folder).remove(folder)
            commit = convert_job.write_to_cache(self.recipe, run, parts, self.data_dir)
            return commit()
        except DataError as error:
            return Failure(f"its source, {run.path}, failed: {error}")


def _converted(
    context: Context, snapshot: Snapshot, runs: Sequence[RunEntry]
) -> dict[str, Receipt | Failure]:
    settings = snapshot.manifest.settings
    try:
        reader = options.configure(registry.reader_class(settings.kind or ""), settings.options)
    except RunsetsError as error:
        return {run.name: Failure(str(error).rstrip(".")) for run in runs}
    recipe = Recipe(reader, settings.file_format)
    found: dict[str, Receipt | Failure] = {}
    waiting = {}
    for run in runs:
        if run.recipe == recipe.digest:
            waiting[run.name] = run
            reason = f"its source, {run.source}, is gone. Put it back; or {_BUILD}"
        else:
            reason = f"another version of its reader converted it. {_BUILD}"
        found[run.name] = Failure(reason)
    for present in _searches(context, settings):
        jobs = [
            Reconvert(recipe, each, waiting[each.name].digest, context.dataset.data_dir)
            for each in present
            if each.name in waiting and not each.failure
        ]
        for number, result in context.workers.run("Converting", jobs, len(jobs)):
            name = jobs[number].found.name
            found[name] = result
            if isinstance(result, Receipt):
                del waiting[name]
        if not waiting:
            break
    return found


def _searches(context: Context, settings: Settings) -> Iterator[Sequence[Found]]:
    """Yields the runs in the snapshot's own sources, then in the dataset's present ones."""
    yield _runs(context, settings, settings.sources)
    with contextlib.suppress(DataError):
        now = context.dataset.state(context.dataset.latest()).settings.sources
        if now != settings.sources:
            yield _runs(context, settings, now)


def _runs(context: Context, settings: Settings, given: Sequence[Source]) -> Sequence[Found]:
    present = []
    for source in given:
        with contextlib.suppress(RunsetsError):
            sources.expand(source.path)
            present.append(source)
    try:
        return discover(context, dataclasses.replace(settings, sources=tuple(present))).runs
    except RunsetsError:  # A source that holds no runs any more.
        if len(present) < 2:
            return []
        return [run for source in present for run in _runs(context, settings, [source])]
