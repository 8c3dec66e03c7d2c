"""One change to a dataset, from taking its lock to publishing. Every writer goes through here."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

from runsets.errors import DataError, StorageError, byte_size
from runsets.executors.executor import Executor, RemoteExecutor
from runsets.fs import files
from runsets.fs.filesystem import ConflictError
from runsets.fs.os_errors import storage_errors
from runsets.pipeline import publish, results
from runsets.pipeline.draft import Context, Draft
from runsets.pipeline.results import BuildError, BuildResult, ConfirmationError
from runsets.pipeline.review import Review
from runsets.store import integrity
from runsets.store.dataset import Dataset, State
from runsets.store.manifest import Manifest

_ATTEMPTS = 20
_MANY_SHARDS, _TINY_SHARD_BYTES = 1000, 4 * 2**20


def executor(workers: int | None, runner: Any, beam_options: Any) -> Executor:
    """Returns the executor that a caller's arguments ask for: Beam, given a runner or options.

    `runner` is a name or a PipelineRunner; `beam_options` are `Pairs`, flags or PipelineOptions.
    """
    if runner or beam_options:
        from runsets.executors.beam.executor import BeamExecutor

        return BeamExecutor(workers, runner, beam_options)
    from runsets.executors.local import LocalExecutor

    return LocalExecutor(workers)


def update(
    dataset: Dataset,
    propose: Callable[[Context], Draft],
    executor: Executor,
    *,
    dry_run: bool = False,
    yes: bool = False,
    reset: bool = False,
    progress: bool = False,
) -> BuildResult:
    """Publishes what `propose` makes of the dataset's present state, if that is any change.

    If another writer publishes first, `propose` is called again. The executor is closed.
    """
    if isinstance(executor, RemoteExecutor):
        dry_run = executor.begin(dataset.data_dir, dry_run=dry_run)
    lock = contextlib.nullcontext() if dry_run else dataset.locked()
    with storage_errors(dataset.data_dir), contextlib.closing(executor), lock:
        retried: set[str] = set()
        for _ in range(_ATTEMPTS):
            previous = dataset.latest()
            state = dataset.state(previous)
            context = Context(dataset, previous, state, executor, dry_run, yes, reset, progress)
            with contextlib.suppress(ConflictError):
                draft = propose(context)
                with _retrying_lost_runs(context, draft, retried):
                    return _finish(context, Review(context, draft))
    raise StorageError(f"Other builds kept publishing {dataset.name} first. Try again.")


def require_confirmation(context: Context, review: Review) -> None:
    """Raises ConfirmationError if the review has concerns that the user has not waved through."""
    if review.concerns and not context.confirmed and not context.dry_run:
        errors = [f"This build would {concern}." for concern in review.concerns]
        errors.append("Nothing was published. If that is meant, confirm it with --yes.")
        raise ConfirmationError(review.result(errors=tuple(errors), dry_run=True))


@contextlib.contextmanager
def _retrying_lost_runs(context: Context, draft: Draft, retried: set[str]) -> Iterator[None]:
    """Turns a failure into ConflictError if cached runs were removed or damaged under the build."""
    try:
        yield
    except (DataError, FileNotFoundError) as error:
        context.check_still_latest()
        data_dir = context.dataset.data_dir
        runs = [outcome.receipt.run for outcome in draft.outcomes if outcome.receipt]
        lost = [run for run in runs if not integrity.cached(run, data_dir)]
        if context.dry_run or retried.issuperset(run.uuid for run in lost):
            raise
        for run in lost:
            retried.add(run.uuid)
            files.system(data_dir).remove(run.folder(data_dir))
        raise ConflictError(f"The cached run {lost[0].name} was lost.") from error


def _finish(context: Context, review: Review) -> BuildResult:
    if review.errors:
        raise BuildError(review.result())
    require_confirmation(context, review)
    dataset, snapshot, changed = context.dataset, context.previous, review.changes_anything
    if not changed and (stray := _unfinished_above(context)):
        changed = True
        review.warnings.append(f"{stray} is unfinished. A new snapshot hides it from tfds.load.")
    if context.dry_run:
        review.warnings += [f"This build needs --yes: it would {c}." for c in review.concerns]
        version = snapshot.manifest.version if snapshot and not changed else None
        version = version or publish.next_version(context)
    else:
        if changed or not snapshot:
            parts = (review.included, review.features, review.left_out)
            snapshot = publish.publish(context, review.settings, *parts)
            review.warnings += _layout_advice(snapshot.manifest)
        else:
            context.check_still_latest()
        version = snapshot.manifest.version
        highest = max(version, context.state.highest_version)
        dataset.save_state(State(review.settings, highest))
    name = dataset.reference(version)
    result = review.result(dataset=name, path=dataset.path(version), published=changed)
    # A caller who ignores the result must still hear of skipped runs.
    skipped = [f"Skipped: {text}" for text in results.failures(result)]
    for message in [*results.cautions(result), *skipped]:
        logging.getLogger("runsets").warning("%s", message)
    return result


def _unfinished_above(context: Context) -> str | None:
    """Returns a bucket's highest version if it has no manifest, as after an interrupted `rm`."""
    dataset, previous = context.dataset, context.previous
    if not previous or not files.is_url(dataset.folder):
        return None
    highest = max(dataset.claimed_versions(), default=0)
    return dataset.path(highest) if highest > previous.manifest.version else None


def _layout_advice(manifest: Manifest) -> list[str]:
    sizes = [shard.size for shards in manifest.shards.values() for shard in shards]
    typical = sum(sizes) // len(sizes)
    if (
        manifest.settings.layout != "link"
        or len(sizes) < _MANY_SHARDS
        or typical > _TINY_SHARD_BYTES
    ):
        return []
    return [
        f"The dataset has {len(sizes):,} shards of about {byte_size(typical)} each. "
        "`--layout pack` joins them into large ones, which read faster, above all from a bucket."
    ]
