"""Warning if a user's builder makes a run's values from other runs, which here it never sees."""

import dataclasses
from collections.abc import Mapping, Sequence

from runsets.errors import DataError
from runsets.executors.jobs import Failure, Job
from runsets.pipeline.convert_job import Convert
from runsets.pipeline.outcomes import Draft
from runsets.pipeline.recipe import Parts
from runsets.pipeline.transaction import Context
from runsets.readers.blame import blaming_the_run
from runsets.readers.runs import Run
from runsets.user_kinds.user_reader import StandIn


@dataclasses.dataclass(frozen=True)
class _Compare(Job[list[str]]):
    reader: StandIn
    runs: Sequence[Run]

    def __call__(self) -> list[str] | Failure:
        try:
            with blaming_the_run():
                return self.reader.dependence_warnings(self.runs)
        except DataError as error:
            return Failure(str(error))


def checked(context: Context, jobs: Sequence[Convert], draft: Draft) -> Draft:
    """Returns the draft with the warnings. Code that has two published runs is not tried again."""
    by_code: dict[tuple[str, str], list[Convert]] = {}
    for job in jobs:
        if isinstance(job.recipe.reader, StandIn) and job.recipe.reader.is_builder:
            by_code.setdefault(_code(job.recipe.parts), []).append(job)
    by_code = {code: own for code, own in by_code.items() if len(own) > 1}
    if context.dry_run or not by_code:
        return draft
    published = [_code(Parts.parse(run.recipe)) for run in context.published.values()]
    sizes = {
        each.name: sum(shard.size for shard in each.receipt.shards)
        for each in draft.outcomes
        if each.receipt and each.receipt.examples
    }
    warnings = list(draft.warnings)
    for code, own in by_code.items():
        if published.count(code) >= 2:
            continue
        warnings += _empty_splits(own, sizes, draft)
        comparison = _cheapest(own, sizes)
        if comparison:
            warnings += _warnings(context, comparison)
    return dataclasses.replace(draft, warnings=warnings)


def _code(parts: Parts) -> tuple[str, str]:
    return parts.reader, parts.code


def _empty_splits(jobs: Sequence[Convert], sizes: Mapping[str, int], draft: Draft) -> list[str]:
    converted = {each.name for each in draft.outcomes if each.receipt}
    runs = [job.found for job in jobs if job.found.name in converted]
    filled = {run.split for run in runs if run.name in sizes}
    empty = sorted({run.split for run in runs if run.split} - filled)
    if not empty or not filled:
        return []
    return [
        f"The builder gave no example for {', '.join(empty)}. runsets gives it one run at a time, "
        "so it cannot choose a split by a file's place among the others, as files[:n] does. Choose "
        "by the file's name or content, or use --split."
    ]


def _cheapest(jobs: Sequence[Convert], sizes: Mapping[str, int]) -> _Compare | None:
    """Returns the job for the smallest two converted runs that the builder could take at once."""
    converted = [job for job in jobs if job.found.name in sizes]
    seen: dict[object, Run] = {}
    for job in sorted(converted, key=lambda job: (*_rank(job, sizes), job.found.name)):
        reader, run = job.recipe.reader, job.found.unpack()
        assert isinstance(reader, StandIn)
        company = reader.company(run)
        if company is None:
            continue
        other = seen.setdefault((job.found.source, company), run)
        if other.path != run.path:
            return _Compare(reader, sorted([other, run], key=lambda each: each.path))
    return None


def _rank(job: Convert, sizes: Mapping[str, int]) -> tuple[bool, int]:
    assert isinstance(job.recipe.reader, StandIn)
    return not job.recipe.reader.is_telling(job.found.split), sizes[job.found.name]


def _warnings(context: Context, job: _Compare) -> list[str]:
    if context.workers.executor.is_local:
        [(_, result)] = context.workers.run("Comparing", [job], 1, "pairs")
    else:
        result = job()  # Another pipeline may take minutes to start.
    if not isinstance(result, Failure):
        return result
    return [
        "Whether the builder's values depend on other runs is not known, since trying it on "
        f"{job.runs[0].name} and {job.runs[1].name} failed: {result.reason}. See that none does, "
        "as a number from enumerate(files) would."
    ]
