"""Step 2, plan: which runs are known to be unchanged, and a job for each of the others."""

import dataclasses
from collections.abc import Sequence

from runsets.errors import UsageError
from runsets.pipeline import carrying
from runsets.pipeline.convert_job import Convert, failed, unchanged
from runsets.pipeline.discover import Discovery
from runsets.pipeline.finding.found import Found
from runsets.pipeline.finding.stamps import Stamps
from runsets.pipeline.outcomes import Binding, Draft, Outcome
from runsets.pipeline.transaction import Context
from runsets.store import layout, run_names
from runsets.store.manifest import Settings


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a build has left to do.

    Attributes:
      draft: With the outcomes that are known without reading a run.
      jobs: One for each other run.
      stamps: What has been confirmed so far.
    """

    draft: Draft
    jobs: Sequence[Convert]
    stamps: Stamps


def make_plan(context: Context, found: Discovery, *, reset: bool) -> Plan:
    """Decides from the listings alone. It reads no run and writes nothing."""
    owned = carrying.owned_runs(context, found.settings)
    outcomes = list(owned)
    jobs = []
    vouched = {}
    settings_change = _settings_change(context, found.settings)
    for run in found.runs:
        digest = found.stamps.content(run)
        if digest:
            vouched[run.name] = [run.stamp, digest]
        outcome = _known_outcome(context, found, run, digest)
        if outcome:
            outcomes.append(outcome)
            continue
        job = Convert(
            recipe=found.recipe,
            found=run,
            data_dir=context.dataset.data_dir,
            digest=digest,
            published=context.published.get(run.name),
            settings_change=settings_change,
        )
        jobs.append(job)
    draft = Draft(
        settings=found.settings,
        outcomes=outcomes,
        binding=_binding(context, found, reset),
        recipe=found.recipe.digest,
        warnings=found.warnings,
        removals=dict.fromkeys(_newly_excluded(context, found), "excluded"),
    )
    return Plan(draft, jobs, found.stamps.confirming(vouched))


def _known_outcome(
    context: Context, found: Discovery, run: Found, digest: str | None
) -> Outcome | None:
    """Returns a run's outcome if it is bad on its face, or its stamp vouches for its UUID."""
    entry = context.published.get(run.name)
    if entry and entry.source is None:
        raise UsageError(
            f"The run {run.path} has the name of one that was written from Python, "
            f"{run.name}. Give its source a label, as LABEL=PATH."
        )
    if run.failure:
        return failed(found.recipe, run, run.failure.reason)
    if run.split is not None and not layout.SPLIT_NAME.fullmatch(run.split):
        problem = (
            f"its source puts it in the split {run.split!r}, which is not a name that TFDS allows"
        )
        return failed(found.recipe, run, problem)
    if entry and digest and context.previous:
        published = entry.identity(context.previous.manifest.settings.file_format)
        if found.recipe.identify(run.name, digest) == published:
            return unchanged(entry, run)
    return None


def _settings_change(context: Context, new: Settings) -> str | None:
    """Returns the change of kind or options that makes every published run convert again."""
    if not context.previous:
        return None
    old = context.previous.manifest.settings
    if old.kind != new.kind:
        return f"kind changed from {old.kind} to {new.kind}"
    names = sorted(old.options.keys() | new.options.keys())
    changed = [name for name in names if old.options.get(name) != new.options.get(name)]
    return f"option {', '.join(changed)} changed" if changed else None


def _binding(context: Context, found: Discovery, reset: bool) -> Binding:
    if reset:
        return Binding.WHILE_COMMONEST
    read_as_before = any(run.recipe == found.recipe.digest for run in context.published.values())
    return Binding.ALWAYS if read_as_before else Binding.WHILE_A_RUN_HAS_THEM


def _newly_excluded(context: Context, found: Discovery) -> list[str]:
    """Returns the published runs that are excluded now, by their own name or by their file's."""
    if not found.settings.exclude:
        return []
    is_excluded = run_names.matcher(found.settings.exclude)
    return [
        name
        for name in context.published
        if is_excluded(name) or not found.excluded.isdisjoint(run_names.containers(name))
    ]
