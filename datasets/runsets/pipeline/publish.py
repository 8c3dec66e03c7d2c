"""Step 5, publish: making the next snapshot out of runs that are converted and checked."""

import contextlib
import dataclasses
import datetime
import functools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence

from runsets import quoting
from runsets.edits.vla import trainer_lines
from runsets.errors import byte_size
from runsets.features import features_json
from runsets.fs import files, markers
from runsets.fs.filesystem import ConflictError, temporary
from runsets.fs.os_errors import missing_as_damage
from runsets.pipeline import results, retention, transaction
from runsets.pipeline.checks import splits
from runsets.pipeline.layouts import linking, regrouping, restore
from runsets.pipeline.layouts.regrouping import Fresh, Kept
from runsets.pipeline.layouts.run_shards import shards_of
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.results import BuildError, BuildResult
from runsets.pipeline.transaction import Context
from runsets.pipeline.verdict import Verdict
from runsets.store import held_out, layout, run_names, snapshot_files
from runsets.store.dataset import State
from runsets.store.manifest import Manifest, Settings

_MANY_SHARDS = 1000
_TINY_SHARD_BYTES = 4 * 2**20


def publish(context: Context, verdict: Verdict) -> BuildResult:
    """Publishes a snapshot if anything changed, and keeps the settings for the next build.

    Raises:
      BuildError: The verdict has errors, or concerns that were not confirmed.
      ConflictError: Another writer published first.
    """
    if verdict.errors:
        raise BuildError(verdict.result(context))
    verdict.require_confirmation(context)
    warnings = list(verdict.warnings)
    remarks = list(verdict.remarks)
    changed = verdict.changes_anything
    unfinished = None if changed else _unfinished_version(context)
    if unfinished:
        changed = True
        warnings.append(f"{unfinished} is unfinished. A new snapshot hides it from tfds.load.")
    if changed or not context.previous:
        version = _next_version(context)
    else:
        version = context.previous.manifest.version

    if context.dry_run:
        warnings += [f"This build needs --yes: it would {each}." for each in verdict.concerns]
    else:
        if changed:
            kept = _kept_groups(context, verdict)
            outcomes = _with_shards_at_hand(context, verdict, kept)
            verdict = dataclasses.replace(verdict, outcomes=outcomes)
            with (
                _remembering(context, verdict),
                transaction.reading_the_cache(context, verdict.outcomes),
            ):
                warnings += _layout_advice(_write_snapshot(context, verdict, kept, version))
        else:
            context.check_still_latest()
        highest = max(version, context.state.highest_version)
        context.dataset.save_state(State(verdict.settings, highest, _named_code(context, verdict)))
    keep = verdict.settings.keep
    pruning = retention.apply(context.dataset, keep, newest=version, dry_run=context.dry_run)
    warnings += pruning.warnings
    remarks += pruning.remarks

    result = dataclasses.replace(
        verdict.result(context),
        dataset=context.dataset.reference(version),
        path=context.dataset.path(version),
        published=changed,
        warnings=tuple(warnings),
        remarks=tuple(remarks),
        trainer=_trainer_lines(context, verdict),
    )
    _log(result)
    return result


@contextlib.contextmanager
def _remembering(context: Context, verdict: Verdict) -> Iterator[None]:
    """Records the held-out runs that leave, so that a crash in the block forgets none."""
    before, after = set(verdict.moves.remembered), verdict.moves.to_remember
    leaving = [run for run in after if run not in before]
    if leaving:
        held_out.save(context.dataset, [*verdict.moves.remembered, *leaving])
    yield
    if not before.issubset(after):
        held_out.save(context.dataset, after)


def _named_code(context: Context, verdict: Verdict) -> tuple[str, ...]:
    named = {*context.state.named_code, *context.named_code}
    return tuple(name for name in verdict.settings.code_names() if name in named)


def _trainer_lines(context: Context, verdict: Verdict) -> str | None:
    if not verdict.settings.preset or context.dry_run:
        return None
    # Under this root the dataset is found by its bare name, which is all that OFT takes.
    root = f"{context.dataset.data_dir}/{layout.MASTER}"
    return trainer_lines.text(context.dataset.name, root, features_json.from_json(verdict.features))


def _kept_groups(context: Context, verdict: Verdict) -> dict[str, list[Kept]]:
    if not context.previous or verdict.is_forced:
        return {}
    return regrouping.kept(context.previous, verdict.outcomes, verdict.settings)


def _names(groups: Iterable[Kept]) -> set[str]:
    return {name for group in groups for name in group.names}


def _with_shards_at_hand(
    context: Context, verdict: Verdict, kept: Mapping[str, list[Kept]]
) -> Sequence[Outcome]:
    """Makes sure that the shards of the runs kept from the latest snapshot can be had."""
    if not context.previous:
        return verdict.outcomes
    old, new = context.previous.manifest.settings, verdict.settings
    packed = _names(group for groups in kept.values() for group in groups)
    carried = [each for each in verdict.outcomes if each.is_carried and each.name not in packed]
    with transaction.reading_the_cache(context, verdict.outcomes):
        if old.layout == "link" and old.file_format == new.file_format:
            # A linked snapshot holds its runs' own shards, so it needs no cache to build on.
            if new.layout == "pack":
                linking.check_sizes(context, shards_of(context, carried))
            return verdict.outcomes
        # Packing checks each record that it reads, and linking reads none.
        restored = restore.into_cache(context, carried, new.file_format, check=new.layout == "link")
    return [restored.get(outcome.name, outcome) for outcome in verdict.outcomes]


def _write_snapshot(
    context: Context, verdict: Verdict, kept: Mapping[str, list[Kept]], version: int
) -> Manifest:
    dataset, settings = context.dataset, verdict.settings
    included = [outcome for outcome in verdict.outcomes if outcome.entry]
    # In the order of a hash, so that the start of a linked split is a fair sample of it.
    included.sort(key=lambda run: (run_names.position(run.name, purpose="order"), run.name))
    by_split = _by_split(settings, included)
    system = files.system(dataset.data_dir)
    scratch = f"{dataset.data_dir}/{layout.MASTER}"
    with contextlib.ExitStack() as stack:
        stage = stack.enter_context(system.stage(dataset.path(version), scratch=scratch))
        if settings.layout == "pack":
            from runsets.pipeline.layouts import packing  # It imports NumPy.

            folder = temporary(scratch)
            stack.callback(system.remove, folder)
            groups = {
                split: _groups(context, runs, kept.get(split, []), settings.seed)
                for split, runs in by_split.items()
            }
            with missing_as_damage():
                packed = packing.pack(context.workers, settings, groups, stage, folder)
            shards, shuffle_groups = packed.shards, packed.shuffle_groups
            if shuffle_groups:
                places = {name: place for place, name in enumerate(packed.names)}
                included.sort(key=lambda run: places.get(run.name, len(places)))
        else:
            shards, shuffle_groups = linking.link(context, by_split, stage), {}
        manifest = Manifest(
            name=dataset.name,
            version=version,
            created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            settings=settings,
            features=verdict.features,
            runs=tuple(outcome.entry for outcome in included if outcome.entry),
            shards=shards,
            left_out=verdict.left_out,
            shuffle_groups=shuffle_groups,
        )
        snapshot_files.describe(stage, manifest)
        check_turn = functools.partial(_check_turn, context, version)
        with missing_as_damage():  # A bucket copies linked files only now.
            stage.commit(last=(markers.DATASET_INFO, markers.MANIFEST), check=check_turn)
    return manifest


def _groups(
    context: Context, runs: Sequence[Outcome], kept: Sequence[Kept], seed: int
) -> list[Kept | Fresh]:
    """Returns the shuffle groups of one split."""
    packed = _names(kept)
    loose = {run.name: list(shards_of(context, [run])) for run in runs if run.name not in packed}
    return regrouping.in_order([*kept, *regrouping.fresh(loose, seed, as_one=context.reshuffles)])


def _by_split(settings: Settings, outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    found: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.entry and outcome.entry.shards:
            found.setdefault(outcome.entry.split, []).append(outcome)
    return {split: found[split] for split in splits.in_order(found, settings)}


def _next_version(context: Context) -> int:
    used = [*context.dataset.claimed_versions(), *context.dataset.abandoned_versions()]
    return 1 + max([context.state.highest_version, *used])


def _check_turn(context: Context, version: int) -> None:
    context.check_still_latest()
    if version in context.dataset.abandoned_versions():
        raise ConflictError(f"Another build began {context.dataset.reference(version)}.")


def _unfinished_version(context: Context) -> str | None:
    """Returns a bucket's highest version if it has no manifest, as after an interrupted `rm`."""
    dataset, previous = context.dataset, context.previous
    if not previous or not files.is_url(dataset.folder):
        return None
    highest = max(dataset.claimed_versions(), default=0)
    return dataset.path(highest) if highest > previous.manifest.version else None


def _layout_advice(manifest: Manifest) -> list[str]:
    sizes = [shard.size for shards in manifest.shards.values() for shard in shards]
    typical = sum(sizes) // len(sizes)
    many_and_tiny = len(sizes) >= _MANY_SHARDS and typical <= _TINY_SHARD_BYTES
    if manifest.settings.layout != "link" or not many_and_tiny:
        return []
    return [
        f"The dataset has {len(sizes):,} shards of about {byte_size(typical)} each. "
        "`--layout pack` joins them into large ones, which read faster, above all from a bucket."
    ]


def _log(result: BuildResult) -> None:
    """Tells a caller who ignores the result of its warnings, and of runs left out."""
    skipped = [f"Skipped: {text}" for text in results.failures(result)]
    for message in [*results.cautions(result), *skipped, *results.waits(result)]:
        logging.getLogger("runsets").warning("%s", quoting.printable(message, keep="\n\t"))
