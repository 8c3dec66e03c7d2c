"""Building or refreshing a dataset from its sources."""

import functools
from collections.abc import Sequence
from typing import Any

from runsets.arguments import Pairs
from runsets.errors import NotFoundError, suggestion
from runsets.executors.executor import Executor
from runsets.fs import files
from runsets.pipeline import carrying, sources, update
from runsets.pipeline.draft import Context, Draft, Outcome
from runsets.pipeline.plan import Plan
from runsets.pipeline.results import BuildResult
from runsets.pipeline.review import Review
from runsets.pipeline.settings import Request, Sources, merge
from runsets.store import run_names
from runsets.store.dataset import Dataset, datasets
from runsets.store.layout import data_dir as resolve_data_dir
from runsets.store.manifest import Settings


def build(
    source: Sources | None = None,
    *,
    name: str | None = None,
    data_dir: files.PathLike | None = None,
    add: bool = False,
    kind: str | None = None,
    options: Pairs | None = None,
    split: Pairs | None = None,
    group_by: str | None = None,
    assign: Pairs | None = None,
    exclude: str | Sequence[str] | None = None,
    on_error: str | None = None,
    layout: str | None = None,
    file_format: str | None = None,
    seed: int | None = None,
    workers: int | None = None,
    runner: Any = None,
    beam_options: Any = None,
    dry_run: bool = False,
    reset: bool = False,
    yes: bool = False,
    progress: bool = True,
) -> BuildResult:
    """Converts the new and changed runs, and publishes a snapshot if anything changed.

    The keywords are the options of `runsets build`, which docs/building.md describes. Settings
    that shape the data and are left out here are inherited from the dataset's last build.
    `options`, `split`, `assign` and `beam_options` take a dict or the command line's text.

    Raises:
      BuildError: Runs failed, and nothing was published. Its `result` lists every run.
      ConfirmationError: Published runs would be dropped or moved, and `yes` is not set.
      UsageError, NotFoundError, StorageError: As their names say.
    """
    request = Request(
        source=source,
        add=add,
        kind=kind,
        options=options,
        split=split,
        group_by=group_by,
        assign=assign,
        exclude=exclude,
        on_error=on_error,
        layout=layout,
        file_format=file_format,
        seed=seed,
        reset=reset,
    )
    name = sources.default_name(request.sources()) if name is None else name
    dataset = Dataset(resolve_data_dir(data_dir), name)
    executor = update.executor(workers, runner, beam_options)
    return run(dataset, request, executor, dry_run=dry_run, yes=yes, progress=progress)


def run(dataset: Dataset, request: Request, executor: Executor, **flags: bool) -> BuildResult:
    """Builds as `build` does, on any executor. `flags` are those of `update.update`."""
    for source in merge(request, Settings()).sources:
        sources.expand(source.path)  # Bad arguments are refused before anything is written.
    propose = functools.partial(_propose, request)
    return update.update(dataset, propose, executor, reset=request.reset, **flags)


def _propose(request: Request, context: Context) -> Draft:
    settings = merge(request, context.state.settings)
    if not settings.sources:
        if not context.previous:
            dataset = context.dataset
            names = [each.name for each in datasets(dataset.data_dir)]
            raise NotFoundError(
                f"No dataset {dataset.name} in {dataset.data_dir} to refresh. "
                f"{suggestion(dataset.name, names)} To start one, give a source."
            )
        return _with_owned(context, Draft(settings, carrying.left_out(context, settings)))
    plan = Plan(context, settings)
    if not context.dry_run and not context.confirmed and _may_need_confirming(context, plan):
        # Asking now spares converting a wrong source in full.
        review = Review(context, _with_owned(context, plan.draft(dry_run=True)))
        if not review.errors:
            update.require_confirmation(context, review)
    return _with_owned(context, plan.draft(dry_run=context.dry_run))


def _may_need_confirming(context: Context, plan: Plan) -> bool:
    if not context.previous:
        return False
    old, new = context.previous.manifest.settings, plan.settings
    names = {found.name for found in plan.runs}
    gone = (run.source and name not in names for name, run in context.published.items())
    return (old.split, old.group_by, old.assign) != (new.split, new.group_by, new.assign) or (
        sum(map(bool, gone)) > 1
    )


def _with_owned(context: Context, draft: Draft) -> Draft:
    """Adds the published runs that have no source, which only --exclude removes."""
    excluded = run_names.matcher(draft.settings.exclude)
    owned = [run for run in context.published.values() if run.source is None]
    draft.removals.update((run.name, "excluded") for run in owned if excluded(run.name))
    draft.outcomes += [Outcome.carried(run) for run in owned if not excluded(run.name)]
    return draft
