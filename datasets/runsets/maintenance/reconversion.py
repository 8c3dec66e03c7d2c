"""Converting published runs again, from their sources and under the same UUIDs."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from runsets import digests
from runsets.codecs import quick_deflate
from runsets.edits.code.names import Code
from runsets.errors import DataError, RunsetsError, abridged
from runsets.executors.jobs import Failure, Job
from runsets.executors.workers import Workers
from runsets.fs import files
from runsets.pipeline import convert_job
from runsets.pipeline.discover import discover
from runsets.pipeline.finding import sources
from runsets.pipeline.finding.found import Found
from runsets.pipeline.recipe import Parts, Recipe
from runsets.pipeline.recipes import Recipes
from runsets.pipeline.transaction import Context
from runsets.store import integrity
from runsets.store.dataset import Dataset, State
from runsets.store.manifest import RunEntry, Settings, Source
from runsets.store.receipts import Receipt
from runsets.store.snapshot import Snapshot

_Runs: TypeAlias = list[tuple[Found, Recipe]]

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
    """Replaces a cached run by a fresh conversion, if its content is still the published one."""

    recipe: Recipe
    found: Found
    published: RunEntry
    data_dir: str

    def __call__(self) -> Receipt | Failure:
        run = self.found.unpack()
        try:
            parts = convert_job.fingerprint(self.recipe, run)
            if digests.of_json(parts) != self.published.digest:
                return Failure(f"its source, {run.path}, has changed. {_BUILD}")
            identity = self.recipe.identify(run.name, self.published.digest)
            folder = identity.folder(self.data_dir)
            files.system(folder).remove(folder)
            with quick_deflate.as_in(self.published.codecs):
                return convert_job.write_to_cache(self.recipe, run, identity, parts, self.data_dir)
        except DataError as error:
            return Failure(f"its source, {run.path}, failed: {error}")


def _converted(
    context: Context, snapshot: Snapshot, runs: Sequence[RunEntry]
) -> dict[str, Receipt | Failure]:
    settings = snapshot.manifest.settings
    if settings.code_names():
        reason = (
            f"it takes the code {abridged(settings.code_names())}, which only a build runs. "
            f"Remove the snapshot with `runsets rm {snapshot.manifest.dataset}`, and build again"
        )
        return {run.name: Failure(reason) for run in runs}
    try:
        Recipes(settings, Code())  # Raises if the kind or an edit can no longer be made.
    except RunsetsError as error:
        return {run.name: Failure(str(error).rstrip(".")) for run in runs}
    waiting = {run.name: run for run in runs}
    found: dict[str, Receipt | Failure] = {
        run.name: Failure(f"its source, {run.source}, is gone. Put it back; or {_BUILD}")
        for run in runs
    }
    for present in _searches(context, settings):
        jobs = []
        for each, recipe in present:
            run = waiting.get(each.name)
            if run and run.recipe == recipe.digest:
                jobs.append(Reconvert(recipe, each, run, context.dataset.data_dir))
            elif run and Parts.parse(run.recipe).reader != recipe.parts.reader:
                found[run.name] = Failure(f"another version of its reader converted it. {_BUILD}")
            elif run:
                found[run.name] = Failure(f"its edits have changed. {_BUILD}")
        for number, result in context.workers.run("Converting", jobs, len(jobs)):
            name = jobs[number].found.name
            found[name] = result
            if isinstance(result, Receipt):
                del waiting[name]
        if not waiting:
            break
    return found


def _searches(context: Context, settings: Settings) -> Iterator[_Runs]:
    """Yields the runs in the snapshot's own sources, then in the dataset's present ones."""
    yield _runs(context, settings, settings.sources)
    with contextlib.suppress(DataError):
        now = context.dataset.state(context.dataset.latest()).settings.sources
        if now != settings.sources:
            yield _runs(context, settings, now)


def _runs(context: Context, settings: Settings, given: Sequence[Source]) -> _Runs:
    present = []
    for source in given:
        with contextlib.suppress(RunsetsError):
            sources.expand(source.path)
            present.append(source)
    if not present:
        return []
    try:
        found = discover(context, dataclasses.replace(settings, sources=tuple(present)), Code())
    except RunsetsError:  # A source that holds no runs any more.
        if len(present) < 2:
            return []
        return [run for source in present for run in _runs(context, settings, [source])]
    runs = []
    for run in found.runs:
        with contextlib.suppress(DataError):  # A table has no row for it.
            if not run.failure:
                runs.append((run, found.recipes.of(run)))
    return runs
