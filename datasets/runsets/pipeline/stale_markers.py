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
    """Returns the draft with the warning. `--min-age` makes it needless."""
    pattern = draft.settings.ready
    if not pattern or draft.settings.min_age or not any(job.published for job in jobs):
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
        f"These runs were written to after their {pattern}, and were converted as they are: "
        f"{abridged(names)}. If they are being made again, they may mix old and new files until "
        "the next build. Delete a run's marker before writing to it, or add --min-age."
    )
    return dataclasses.replace(draft, warnings=[*draft.warnings, warning])
