"""Warning of a published run that has changed behind its `--ready` marker."""

import dataclasses
from collections.abc import Sequence

from runsets.errors import abridged
from runsets.pipeline.convert_job import Convert
from runsets.pipeline.finding import readiness
from runsets.pipeline.outcomes import Draft

# Each takes a listing. A farm renders only a few runs at a time.
_MOST_CHECKED = 200


def checked(jobs: Sequence[Convert], draft: Draft) -> Draft:
    """Returns the draft with the warning."""
    pattern = draft.settings.ready
    if not pattern or not any(job.published for job in jobs):
        return draft
    digests = {each.name: each.entry.digest for each in draft.outcomes if each.entry}
    changed = [
        job.found
        for job in jobs
        if job.published and digests.get(job.found.name) not in (None, job.published.digest)
    ]
    names = [
        found.name
        for found in changed[:_MOST_CHECKED]
        if readiness.is_newer_than_its_marker(found.unpack(), pattern)
    ]
    if not names:
        return draft
    warning = (
        f"These runs were written to after their {pattern}, and are taken as they are: "
        f"{abridged(names)}. If one was being made again, it may mix old and new files, and the "
        "dataset keeps that mix until the run is finished or excluded. Delete a run's marker "
        "before writing to it."
    )
    return dataclasses.replace(draft, warnings=[*draft.warnings, warning])
