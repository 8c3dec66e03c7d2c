"""Step 3, convert: running the plan's jobs, which put new and changed runs into the cache."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from runsets.edits.misses import Pattern
from runsets.errors import UsageError
from runsets.executors.jobs import Failure
from runsets.fs import background_flush
from runsets.pipeline.built_sources import portions
from runsets.pipeline.convert_job import Convert, Deferred, failed
from runsets.pipeline.first_warnings import FirstWarnings
from runsets.pipeline.outcomes import Draft, Outcome
from runsets.pipeline.plan import Plan
from runsets.pipeline.transaction import Context
from runsets.store import layout

_Finished: TypeAlias = tuple[Convert, Outcome | Deferred | Failure]


def convert(context: Context, plan: Plan, *, dry_run: bool) -> Draft:
    """Returns the plan's draft with an outcome for every run. A dry run only hashes the runs.

    A run in which an edit's path matches nothing waits until another run shows the path to be
    right. So a mistyped one is refused before any run is converted.
    """
    results = _Results(set(plan.matched))
    try:
        jobs = plan.jobs if dry_run else portions.prepared(context, plan.jobs)
        results.add(context, jobs, dry_run=dry_run)
        if results.deferred:
            _refuse_mistyped_paths(results)
            again = [dataclasses.replace(job, allow_misses=True) for job, _ in results.deferred]
            results.add(context, again, dry_run=dry_run)
    finally:
        # Also after Ctrl-C, so that the next build need not hash the finished runs again.
        if not context.dry_run:
            plan.stamps.confirming(results.hashed).save()
    return dataclasses.replace(plan.draft, outcomes=[*plan.draft.outcomes, *results.outcomes])


@dataclasses.dataclass
class _Results:
    """What the jobs have given so far.

    Attributes:
      matched: The edits' paths that match a field of some run.
      hashed: The stamp and the digest of each run that was hashed, by name.
    """

    matched: set[Pattern]
    outcomes: list[Outcome] = dataclasses.field(default_factory=list)
    deferred: list[tuple[Convert, Deferred]] = dataclasses.field(default_factory=list)
    hashed: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def add(self, context: Context, jobs: Sequence[Convert], *, dry_run: bool) -> None:
        finished = _dry_run(context, jobs) if dry_run else _run(context, jobs)
        first_warnings = FirstWarnings()
        for done, (job, result) in enumerate(finished, 1):
            patterns = job.recipe.editing.patterns
            if isinstance(result, Failure):
                self.outcomes.append(failed(job.recipe, job.found, result))
            elif isinstance(result, Deferred):
                self.deferred.append((job, result))
                self.matched |= patterns - {miss.pattern for miss in result.misses}
            else:
                self.outcomes.append(result)
                if not dry_run and done < len(jobs):
                    first_warnings.note(result)
                if result.entry and result.entry.examples:
                    self.matched |= patterns
                if result.entry and job.found.stamp:
                    self.hashed[result.name] = [job.found.stamp, result.entry.digest]


def _dry_run(context: Context, jobs: Sequence[Convert]) -> Iterator[_Finished]:
    sent = (dataclasses.replace(job, dry_run=True) for job in jobs)
    for number, result in context.workers.run("Checking", sent, len(jobs)):
        yield jobs[number], result


def _run(context: Context, jobs: Sequence[Convert]) -> Iterator[_Finished]:
    """Yields each job with its result. When it ends, their runs would survive a loss of power."""
    data_dir = context.dataset.data_dir
    workers_flush = not context.workers.executor.is_local
    sent = (dataclasses.replace(job, flush=workers_flush) for job in jobs)
    with background_flush.flushing(data_dir) as flush:
        for number, result in context.workers.run("Converting", sent, len(jobs)):
            if isinstance(result, Outcome) and result.receipt and result.entry:
                # A run that is reused may be that of a killed build, which never flushed it.
                is_flushed = workers_flush and result.status == "built"
                if not is_flushed:
                    flush(layout.run_folder(data_dir, result.builder, result.entry.uuid))
            yield jobs[number], result


def _refuse_mistyped_paths(results: _Results) -> None:
    lines: dict[Pattern, str] = {}
    for job, deferred in sorted(results.deferred, key=lambda pair: pair[0].found.name):
        for pattern, hint in deferred.misses:
            if pattern not in results.matched and pattern not in lines:
                lines[pattern] = (
                    f"{pattern.flag} {pattern.path} matches no field of run {job.found.name}, "
                    f"nor of any other. {hint}"
                )
    if lines:
        raise UsageError("\n".join([*lines.values(), "Nothing was published."]))
