"""Converting one run by itself, into the very bytes that a dataset's build would make."""

import dataclasses

from runsets.errors import DataError, UsageError, abridged
from runsets.executors.executor import Executor
from runsets.executors.jobs import Failure
from runsets.fs import files
from runsets.fs.os_errors import storage_errors
from runsets.pipeline.convert_job import Convert, Deferred
from runsets.pipeline.finding import division, search
from runsets.pipeline.finding.found import Found
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.recipe import Recipe
from runsets.store import layout
from runsets.store.manifest import Source
from runsets.store.receipts import RunId


@dataclasses.dataclass(frozen=True)
class SingleRun:
    """A run that has been found and hashed, and the job that converts it."""

    identity: RunId
    job: Convert

    def convert(self, executor: Executor) -> None:
        """Puts the run in the cache, unless it is there."""
        job = self.job
        executor.check_visible("source", job.found.path)
        if executor.begin(job.data_dir, dry_run=False):
            raise UsageError("The Beam option dry_run is for whole datasets, not one run.")
        lock = f"{layout.private_folder(job.data_dir)}/lock"
        with storage_errors(job.data_dir), files.system(lock).lock(lock, shared=True):
            ((_, result),) = executor.run([job])
        if _identity(job, result) != self.identity:
            raise _error(job.found, "it has changed since its builder was made. Make it again")


def find(
    recipe: Recipe, source: str, data_dir: str, *, part: str | None = None, name: str | None = None
) -> SingleRun:
    """Returns the one run in a source, or its `part`, under its own name or `name`."""
    found = _only_run(recipe, source, data_dir, part)
    if name:
        found = found._replace(name=name)
    hashing = Convert(recipe, found, data_dir, dry_run=True)
    identity = _identity(hashing, found.failure or hashing())
    return SingleRun(identity, Convert(recipe, found, data_dir, digest=identity.digest))


def _only_run(recipe: Recipe, source: str, data_dir: str, part: str | None) -> Found:
    wholes = search.search(Source(source), recipe.reader, data_dir).runs
    named = [whole for whole in wholes if whole.path == source]
    runs = []
    for whole in named or wholes:
        pieces = whole.failure or division.Divide(recipe.reader, whole)()
        runs += division.runs_inside(recipe.reader, whole, pieces)
    chosen = [run for run in runs if part is None or run.failure or run.name.endswith(f"/{part}")]
    if len(chosen) != 1:
        which = "" if part is None else f" with the part {part}"
        raise UsageError(
            f"{source} holds the runs {abridged(run.name for run in runs)}; expected exactly one"
            f"{which}. Give one run's path or its `part`, or build them all with the builder "
            "`runset`."
        )
    return chosen[0]


def _identity(job: Convert, result: Outcome | Deferred | Failure) -> RunId:
    if isinstance(result, Failure):
        raise _error(job.found, result.reason)
    assert isinstance(result, Outcome) and result.entry  # A single run has no edits.
    return result.entry.identity(job.recipe.file_format)


def _error(found: Found, reason: str) -> DataError:
    return DataError(f"Run {found.name} ({found.path}) failed: {reason}")
