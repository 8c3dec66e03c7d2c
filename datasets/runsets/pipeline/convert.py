"""Step 3, convert: running the plan's jobs, which put new and changed runs into the cache."""

import dataclasses

from runsets.executors.jobs import Failure
from runsets.pipeline.convert_job import failed
from runsets.pipeline.outcomes import Draft
from runsets.pipeline.plan import Plan
from runsets.pipeline.transaction import Context


def convert(context: Context, plan: Plan, *, dry_run: bool) -> Draft:
    """Returns the plan's draft with an outcome for every run. A dry run only hashes the runs."""
    title = "Checking" if dry_run else "Converting"
    jobs = (dataclasses.replace(job, dry_run=True) if dry_run else job for job in plan.jobs)
    outcomes = list(plan.draft.outcomes)
    hashed = {}
    try:
        for number, result in context.workers.run(title, jobs, len(plan.jobs)):
            job = plan.jobs[number]
            if isinstance(result, Failure):
                outcomes.append(failed(job.recipe, job.found, result.reason))
                continue
            outcomes.append(result)
            if result.entry and job.found.stamp:
                hashed[result.name] = [job.found.stamp, result.entry.digest]
    finally:
        # Also after Ctrl-C, so that the next build need not hash the finished runs again.
        if not context.dry_run:
            plan.stamps.confirming(hashed).save()
    return dataclasses.replace(plan.draft, outcomes=outcomes)
