"""Building or refreshing a dataset from its sources. `run` shows the whole build."""

import dataclasses
from typing import Unpack

from runsets.errors import NotFoundError, UsageError, suggestion
from runsets.executors.workers import Workers, executor_for
from runsets.fs import files
from runsets.pipeline import (
    carrying,
    failing_runs,
    growth,
    independence,
    lineage,
    stale_markers,
    transaction,
    unlike_encodings,
)
from runsets.pipeline.check import check
from runsets.pipeline.convert import convert
from runsets.pipeline.discover import discover
from runsets.pipeline.finding import sources
from runsets.pipeline.finding.sources import Sources
from runsets.pipeline.plan import Plan, make_plan
from runsets.pipeline.publish import publish
from runsets.pipeline.request import Request
from runsets.pipeline.results import BuildResult
from runsets.pipeline.settings import SETTINGS, Keywords
from runsets.pipeline.settings_help import lists_the_settings
from runsets.pipeline.transaction import Context
from runsets.store.dataset import Dataset, datasets
from runsets.store.manifest import Settings
from runsets.user_kinds import loading

_IMPORTED_TO_CONVERT = ("runsets.pipeline.convert_job", "runsets.store.cache")
_CHOOSING_SPLITS = (
    "split",
    "group_by",
    "assign",
    "preset",
    "assign_where",
    "exclude_where",
    "hold",
)


@lists_the_settings
def build(
    source: Sources | None = None,
    *,
    name: str | None = None,
    data_dir: files.PathLike | None = None,
    workers: int | None = None,
    runner: object = None,
    beam_options: object = None,
    dry_run: bool = False,
    yes: bool = False,
    progress: bool = True,
    **settings: Unpack[Keywords],
) -> BuildResult:
    """Converts the new and changed runs, and publishes a snapshot if anything changed.

    Settings that shape the data and are left out are inherited from the dataset's last build.
    Those that take `KEY=VALUE` on the command line take that text, a list of such, or a dict.
    docs/building.md has the details.

    Example:
      result = runsets.build("renders", name="scenes", split={"train": 0.8, "test": 0.2})
      train = tfds.load(result.dataset, split="train")
      runsets.build(name="scenes")  # Later: converts only what is new.

    Args:
      source: A run, a folder of runs, a glob or a bucket's URL; a list of those, or a dict of
        them by label. By default the dataset's own sources.
      name: The dataset's name. By default the first source's folder name.
      data_dir: Where datasets live. By default $TFDS_DATA_DIR, else ~/tensorflow_datasets.
      workers: How many processes convert; by default one for each core. 0 works in this one.
      runner: An Apache Beam runner, or its name, to convert on.
      beam_options: Beam's options, as a dict, flags or PipelineOptions.
      dry_run: Returns the plan, and writes nothing.
      yes: Confirms dropping or moving published runs.
      progress: Whether to show progress on stderr.
      **settings

    Raises:
      BuildError: Runs failed, and nothing was published. Its `result` lists every run.
      ConfirmationError: Published runs would be dropped or moved, and `yes` is not set.
      UsageError: An argument is wrong.
      NotFoundError: A source, or the dataset to refresh, does not exist.
      StorageError: The data directory cannot be written, or a bucket cannot be reached.
    """
    for keyword in settings:
        if keyword not in SETTINGS:
            raise TypeError(f"build() got an unexpected keyword argument {keyword!r}")
    request = Request.of(source, **settings)
    executor = executor_for(
        request.argument("workers", workers),
        request.argument("runner", runner),
        request.argument("beam_options", beam_options),
    )
    return run(
        request.dataset(name, data_dir),
        request,
        Workers(executor, request.argument("progress", progress, True)),
        dry_run=request.argument("dry_run", dry_run, False),
        yes=request.argument("yes", yes, False),
    )


def run(
    dataset: Dataset,
    request: Request,
    workers: Workers,
    *,
    dry_run: bool = False,
    yes: bool = False,
) -> BuildResult:
    """Builds as `build` does, on any executor."""
    _refuse_bad_arguments(request)
    with (
        transaction.begin(dataset, workers, dry_run=dry_run, yes=yes) as attempts,
        loading.for_one_build(request.code),
    ):
        while True:
            with attempts.next() as attempt:
                context = dataclasses.replace(
                    attempt, named_code=request.named_code, reshuffles=request.reshuffles
                )
                settings = request.settings_after(context.state)
                if not settings.sources:
                    return _refresh_without_sources(context, settings)

                if not context.previous:
                    workers.executor.warm_up(_IMPORTED_TO_CONVERT)
                found = discover(context, settings, request.code, rehash=request.rehashes)
                plan = make_plan(context, found, reset=request.resets_features)
                _ask_before_converting(context, plan)
                plan = growth.announced(context, plan)
                draft = convert(context, plan, dry_run=context.dry_run)
                draft = independence.checked(context, plan.jobs, draft)
                draft = stale_markers.checked(plan.jobs, draft)
                del found, plan  # The listings of many runs are large.
                draft = unlike_encodings.unified(context, draft, request.code)
                verdict = check(context, draft)
                failing_runs.note(context, draft, verdict)
                return publish(context, verdict)


def _refuse_bad_arguments(request: Request) -> None:
    """Raises for a bad setting or an absent source, before anything is written."""
    for source in request.merged_with(Settings()).sources:
        sources.expand(source.path)


def _refresh_without_sources(context: Context, settings: Settings) -> BuildResult:
    """Applies the settings to a dataset whose runs were all written or derived in Python."""
    dataset = context.dataset
    if not context.previous:
        names = [each.name for each in datasets(dataset.data_dir)]
        raise NotFoundError(
            f"No dataset {dataset.name} in {dataset.data_dir} to refresh. "
            f"{suggestion(dataset.name, names)} To start one, give a source."
        )
    if settings.preset or settings.edits():
        raise UsageError(
            f"The runs of {dataset.name} were written from Python, so no edit can apply to them. "
            "Use `runsets.derive`."
        )
    behind = tuple(lineage.moved_on(settings, dataset.data_dir))
    warnings = [
        f"{dataset.name} is derived, and {clause}. A build keeps its runs as they are: call "
        "`runsets.derive` again to bring them up to date."
        for clause in behind
    ]
    draft = dataclasses.replace(carrying.owned_draft(context, settings), warnings=warnings)
    return dataclasses.replace(publish(context, check(context, draft)), behind=behind)


def _ask_before_converting(context: Context, plan: Plan) -> None:
    """Raises ConfirmationError now if it would come later, to spare converting a wrong source."""
    if context.dry_run or context.confirmed or not _may_need_confirming(context, plan):
        return
    verdict = check(context, convert(context, plan, dry_run=True))
    if not verdict.errors and not verdict.is_provisional:
        verdict.require_confirmation(context)


def _may_need_confirming(context: Context, plan: Plan) -> bool:
    if not context.previous:
        return False
    if plan.draft.concerns:
        return True
    old, new = context.previous.manifest.settings, plan.draft.settings
    if any(getattr(old, name) != getattr(new, name) for name in _CHOOSING_SPLITS):
        return True
    found = {outcome.name for outcome in plan.draft.outcomes}
    found.update(job.found.name for job in plan.jobs)
    gone = [name for name, run in context.published.items() if run.source and name not in found]
    return len(gone) > 1
