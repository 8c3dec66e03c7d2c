"""Saying beforehand that frames from video will take many times the room of their source."""

import dataclasses
from collections.abc import Sequence

from runsets import quoting
from runsets.errors import DataError, byte_size
from runsets.executors.jobs import Job
from runsets.executors.local import LocalExecutor
from runsets.fs.waiting import LOGGER
from runsets.pipeline.convert_job import Convert
from runsets.pipeline.plan import Plan
from runsets.pipeline.transaction import Context
from runsets.readers import video
from runsets.readers.blame import blaming_the_run
from runsets.readers.episodes.options import EpisodeOptions

_MOST_UNMENTIONED = 10


@dataclasses.dataclass(frozen=True)
class Sizes:
    """A run's bytes in its source, and about those of its frames once stored.

    Attributes:
      largest: The path of the field that takes the most.
      is_jpeg: Whether that is JPEG already.
      is_colour: Whether it could be.
    """

    source: int
    stored: int
    largest: str
    is_jpeg: bool
    is_colour: bool


@dataclasses.dataclass(frozen=True)
class Estimate(Job[Sizes | None]):
    """Encodes a few frames of a run, as its edits would. None if it has none, or is damaged."""

    job: Convert

    def __call__(self) -> Sizes | None:
        from runsets.edits import frame_sizes

        recipe, run = self.job.recipe, self.job.found.unpack()
        try:
            with blaming_the_run():
                source = recipe.reader._source_bytes(run)
                fields = frame_sizes.estimate(recipe.editing.steps, recipe.reader.read(run))
        except DataError:  # Converting it meets the same error, and reports it.
            return None
        if not fields:
            return None
        largest = max(fields, key=lambda field: field.size)
        stored = sum(field.size for field in fields)
        is_colour = largest.leaf.dtype == "uint8" and largest.leaf.shape[2] == 3
        return Sizes(source, stored, largest.path, largest.leaf.format == "jpeg", is_colour)


def announced(context: Context, plan: Plan) -> Plan:
    """Returns the plan with a warning for each source that would grow more than tenfold.

    A build also logs those at once, while it is still cheap to stop.
    """
    by_source: dict[int, list[Convert]] = {}
    for job in plan.jobs:
        if not job.published or job.published.recipe != job.recipe.digest:
            by_source.setdefault(job.found.source, []).append(job)
    warnings = []
    for number, jobs in by_source.items():
        ends = jobs[:1] + jobs[1:][-1:]
        sizes = _estimates(context, [job for job in ends if _has_video(job)])
        if sum(each.stored for each in sizes) > _MOST_UNMENTIONED * sum(s.source for s in sizes):
            path = plan.draft.settings.sources[number].path
            warnings.append(_notice(path, sizes, len(jobs)))
    for warning in [] if context.dry_run else warnings:
        LOGGER.warning("%s", quoting.printable(warning))
    draft = dataclasses.replace(plan.draft, warnings=[*plan.draft.warnings, *warnings])
    return dataclasses.replace(plan, draft=draft)


def _has_video(job: Convert) -> bool:
    # A user's reader may do anything, so it is never asked to read a run twice.
    if not isinstance(job.recipe.reader, EpisodeOptions):
        return False
    return any(name.lower().endswith(video.ENDINGS) for name in job.found.unpack().files)


def _estimates(context: Context, jobs: Sequence[Convert]) -> list[Sizes]:
    executor = context.workers.executor
    if not executor.is_local:  # A cluster takes longer to start than this does.
        executor = LocalExecutor(0)
    finished = executor.run(Estimate(job) for job in jobs)
    results = dict(finished)
    in_order = [results[number] for number in sorted(results)]
    return [sizes for sizes in in_order if isinstance(sizes, Sizes)]


def _notice(source: str, sizes: Sequence[Sizes], runs: int) -> str:
    stored = sum(each.stored for each in sizes)
    times = stored / max(1, sum(each.source for each in sizes))
    first = sizes[0]

    def flag(name: str, value: str) -> str:
        return quoting.command(name, f"{first.largest}={value}")

    remedy = f"`{flag('--resize', '224x224')}` stores fewer pixels"
    if first.is_jpeg:
        remedy += f", and `{flag('--encode', 'jpeg:80')}` a lower quality"
    elif first.is_colour:
        remedy = f"`{flag('--encode', 'jpeg:95')}` stores JPEG in place of PNG, and {remedy}"
    return (
        f"The frames of {source} will take about {byte_size(stored * runs // len(sizes))}, "
        f"{times:,.0f} times their source, since each is stored as a picture of its own. {remedy}."
    )
