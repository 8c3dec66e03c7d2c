"""Saying beforehand that frames from video will take many times the room of their source."""

import dataclasses
from collections.abc import Iterator, Sequence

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
# Of each source. Runs differ in length and in scene, far more than the frames of one do.
_MOST_SAMPLED = 8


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
    """Tells of each source that would grow more than tenfold, and returns the plan.

    A build logs that at once, while it is still cheap to stop. A dry run's plan gets a warning.
    """
    notices = list(_notices(context, plan))
    if context.dry_run:
        draft = dataclasses.replace(plan.draft, warnings=[*plan.draft.warnings, *notices])
        return dataclasses.replace(plan, draft=draft)
    for notice in notices:
        LOGGER.warning("%s", quoting.printable(notice))
    return plan


def _notices(context: Context, plan: Plan) -> Iterator[str]:
    by_source: dict[int, list[Convert]] = {}
    for job in plan.jobs:
        if not job.published or job.published.recipe != job.recipe.digest:
            by_source.setdefault(job.found.source, []).append(job)
    for number, jobs in by_source.items():
        sample = _evenly_spread(jobs)
        sizes = _estimates(context, [job for job in sample if _has_video(job)])
        stored = sum(each.stored for each in sizes)
        in_source = sum(each.source for each in sizes)
        if stored > _MOST_UNMENTIONED * in_source:
            path = plan.draft.settings.sources[number].path
            total = stored * len(jobs) // len(sample)
            yield (
                f"The frames of {path} will take about {byte_size(total)}, "
                f"{stored / max(1, in_source):,.0f} times their source, since each is stored as a "
                f"picture of its own. {_remedy(sizes[0])}."
            )


def _evenly_spread(jobs: Sequence[Convert]) -> list[Convert]:
    count = min(len(jobs), _MOST_SAMPLED)
    return [jobs[number * len(jobs) // count] for number in range(count)]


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


def _remedy(sizes: Sizes) -> str:
    def flag(name: str, value: str) -> str:
        return quoting.command(name, f"{sizes.largest}={value}")

    remedy = f"`{flag('--resize', '224x224')}` stores fewer pixels"
    if sizes.is_jpeg:
        remedy += f", and `{flag('--encode', 'jpeg:80')}` a lower quality"
    elif sizes.is_colour:
        remedy = f"`{flag('--encode', 'jpeg:95')}` stores JPEG in place of PNG, and {remedy}"
    return remedy
