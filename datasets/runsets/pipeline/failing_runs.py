"""Noting the published runs whose sources now fail, for the report to show."""

from runsets.pipeline.outcomes import Draft
from runsets.pipeline.transaction import Context
from runsets.pipeline.verdict import Verdict
from runsets.store import failing_sources, run_names


def note(context: Context, draft: Draft, verdict: Verdict) -> None:
    """Stores why each failed. A failure under other settings says nothing of the source."""
    if context.dry_run:
        return
    failed = {each.name: each.reason for each in verdict.outcomes if each.status == "failed"}
    reasons = {}
    for name in sorted(draft.may_stay):
        # A file that failed as a whole stands for the runs in it.
        found = [failed[each] for each in run_names.containers(name) if each in failed]
        if found:
            reasons[context.published[name].uuid] = found[0]
    failing_sources.save(context.dataset, reasons)
