"""Converting one run by itself, into the very bytes that a dataset's build would make."""

import dataclasses

from runsets.errors import DataError, UsageError, abridged
from runsets.executors.executor import Crash, Executor, RemoteExecutor
from runsets.fs import files
from runsets.fs.os_errors import storage_errors
from runsets.pipeline import discovery, jobs, plan
from runsets.pipeline.discovery import Found
from runsets.readers.reader import Reader
from runsets.store import layout
from runsets.store.manifest import Source


class SingleRun:
    """A run that has been found and fingerprinted. `identity` gives its UUID."""

    def __init__(
        self,
        reader: Reader,
        source: str,
        data_dir: str,
        *,
        file_format: str,
        part: str | None = None,
        name: str | None = None,
    ) -> None:
        found = _the_run(reader, source, data_dir, part)
        found.name = name or found.name
        self._job = jobs.Convert(reader, found, data_dir, file_format)
        result = None if found.error else dataclasses.replace(self._job, dry_run=True)()
        if not result or not result.run:
            raise _failure(found, result.error if result else found.error)
        self.identity = result.run

    def convert(self, executor: Executor) -> None:
        """Puts the run in the cache, unless it is there."""
        job = dataclasses.replace(self._job, digest=self.identity.digest)
        if isinstance(executor, RemoteExecutor):
            executor.check_visible("source", job.found.path)
            if executor.begin(job.data_dir, dry_run=False):
                raise UsageError("The Beam option dry_run is for whole datasets, not one run.")
        lock = f"{layout.private_folder(job.data_dir)}/lock"
        with storage_errors(job.data_dir), files.system(lock).lock(lock, shared=True):
            ((_, result),) = executor.run([job])
        if isinstance(result, Crash) or not result.run:
            raise _failure(job.found, result.reason if isinstance(result, Crash) else result.error)
        if result.run != self.identity:
            raise _failure(job.found, "it has changed since its builder was made. Make it again")


def _the_run(reader: Reader, source: str, data_dir: str, part: str | None) -> Found:
    wholes = discovery.discover(Source(source), reader, data_dir, [])
    runs = []
    for whole in [whole for whole in wholes if whole.path == source] or wholes:
        runs += plan.divided(whole, whole.error or jobs.Divide(reader, whole)())
    chosen = [run for run in runs if part is None or run.error or run.name.endswith(f"/{part}")]
    if len(chosen) != 1:
        raise UsageError(
            f"{source} holds the runs {abridged(run.name for run in runs)}; expected exactly one"
            f"{'' if part is None else f' with the part {part}'}. Give one run's path or its "
            "`part`, or build them all with the builder `runset`."
        )
    return chosen[0]


def _failure(found: Found, reason: str | None) -> DataError:
    return DataError(f"Run {found.name} ({found.path}) failed: {reason}")
