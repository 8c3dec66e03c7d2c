"""Converting a large split on all workers: its portions are hashed, then converted, then joined.

The run keeps its name, UUID and records. A portion waits in the cache under a UUID of its own, so
a build that is stopped goes on from there.
"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypeVar

from runsets import digests
from runsets.edits.misses import MissError
from runsets.errors import DataError
from runsets.executors.jobs import Failure, Job
from runsets.pipeline import convert_job
from runsets.pipeline.built_sources.choosing import KIND
from runsets.pipeline.convert_job import Convert
from runsets.pipeline.finding.relisting import failure_of
from runsets.pipeline.recipe import Recipe
from runsets.pipeline.transaction import Context
from runsets.readers.runs import Run
from runsets.readers.tfds import splits
from runsets.store import integrity
from runsets.store.receipts import Receipt

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class HashPortion(Job[dict[str, str]]):
    recipe: Recipe
    portion: Run

    def __call__(self) -> dict[str, str] | Failure:
        # A copy, since a run keeps the bytes that were hashed, and this one outlives the job.
        run = dataclasses.replace(self.portion)
        try:
            return convert_job.fingerprint(self.recipe, run)
        except DataError as error:
            return Failure.of(error)


@dataclasses.dataclass(frozen=True)
class ConvertPortion(Job[Receipt | None]):
    """Gives None if an edit's path matches nothing. `digest` is of the whole run's content."""

    recipe: Recipe
    portion: Run
    digest: str
    data_dir: str
    patient: bool

    def __call__(self) -> Receipt | Failure | None:
        run = self.portion
        whole = self.recipe.identify(run.name, self.digest)
        shards = digests.of_json(sorted(run.files))
        place = dataclasses.replace(whole, recipe=f"{whole.recipe}+{shards}")
        try:
            receipt = integrity.cached(place, self.data_dir)
            return receipt or convert_job.write_to_cache(
                self.recipe, run, whole, {}, self.data_dir, place=place, allow_misses=False
            )
        except MissError:
            return None
        except DataError as error:
            return failure_of(error, self.recipe.reader, run, patient=self.patient)


def prepared(context: Context, jobs: Sequence[Convert]) -> Sequence[Convert]:
    """Returns the jobs, with those of large splits left only to join their converted portions."""
    large = {}
    for number, job in enumerate(jobs):
        if job.recipe.reader.kind == KIND and not (job.digest and _is_done(job, job.digest)):
            portions = splits.portions(job.found.unpack())
            if len(portions) > 1:
                large[number] = portions
    if not large:
        return jobs
    result = list(jobs)
    hashing = {n: [HashPortion(jobs[n].recipe, each) for each in large[n]] for n in large}
    converting = {}
    for number, found in _run(context, "Hashing", hashing).items():
        hashed = [each for each in found if not isinstance(each, Failure)]
        if len(hashed) < len(found):
            continue  # The run's own job says what is wrong.
        parts = {name: digest for each in hashed for name, digest in each.items()}
        job = dataclasses.replace(jobs[number], parts=parts)
        result[number] = job
        digest = digests.of_json(parts)
        if not _is_done(job, digest):
            converting[number] = [
                ConvertPortion(job.recipe, each, digest, job.data_dir, job.found.patient)
                for each in large[number]
            ]
    for number, receipts in _run(context, "Converting", converting).items():
        result[number] = _with_portions(result[number], receipts)
    return result


def _is_done(job: Convert, digest: str) -> bool:
    run = job.recipe.identify(job.found.name, digest)
    is_published = job.published is not None and job.published.uuid == run.uuid
    return is_published or integrity.receipt_of(run, job.data_dir) is not None


def _with_portions(job: Convert, results: Sequence[Receipt | Failure | None]) -> Convert:
    """Portions to which a user's function gave different features are converted again, as one."""
    failure = next((each for each in results if isinstance(each, Failure)), None)
    if failure:
        return dataclasses.replace(job, found=job.found._replace(failure=failure))
    receipts = tuple(each for each in results if isinstance(each, Receipt))
    features = {receipt.features for receipt in receipts if receipt.examples}
    if len(receipts) < len(results) or len(features) > 1:
        return job
    warnings = tuple(splits.check_missing(job.found.unpack()))
    first = dataclasses.replace(receipts[0], warnings=warnings + receipts[0].warnings)
    return dataclasses.replace(job, portions=(first, *receipts[1:]))


def _run(
    context: Context, title: str, jobs: Mapping[int, Sequence[Job[_T]]]
) -> dict[int, list[_T | Failure]]:
    """Runs lists of jobs all at once, and returns each list's results in order."""
    flat = [(number, job) for number, each in jobs.items() for job in each]
    if not flat:
        return {}
    each_job = [job for _, job in flat]
    done: dict[int, _T | Failure] = {}
    for position, result in context.workers.run(title, each_job, len(flat), "portions"):
        done[position] = result
    results = collections.defaultdict(list)
    for position, (number, _) in enumerate(flat):
        results[number].append(done[position])
    return results
