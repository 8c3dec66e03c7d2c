"""Deriving a dataset from a view with a user's function, one run at a time."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from runsets import digests, schema
from runsets.arguments import listed
from runsets.authoring import derive_inputs, parent_runs
from runsets.authoring.arguments import Changes, declared_features, target
from runsets.authoring.derive_inputs import Inputs
from runsets.authoring.derived_runs import BUILDER, DerivedRuns
from runsets.edits.code.user_function import UserFunction
from runsets.edits.mapping import nested_datasets
from runsets.errors import UsageError, abridged
from runsets.executors.workers import Workers, executor_for
from runsets.features import exactness, features_json
from runsets.fs import files
from runsets.pipeline import failing_runs, lineage, source_info, transaction
from runsets.pipeline.check import check
from runsets.pipeline.checks import safeguards
from runsets.pipeline.outcomes import Draft
from runsets.pipeline.publish import publish
from runsets.pipeline.request import Request
from runsets.pipeline.results import BuildResult
from runsets.pipeline.transaction import Context
from runsets.store.about import About
from runsets.store.manifest import Settings
from runsets.store.snapshot import Snapshot
from runsets.views.view import View

# Raise these when the same function would give other records. The second is for nested datasets.
_VERSION = 1
_VERSION_WITH_STEPS = 2


def derive(
    view: View,
    function: Callable[[Any], Any],
    *,
    name: str,
    version: str | int | None = None,
    depends: files.PathLike | Sequence[files.PathLike] = (),
    features: object = None,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    data_dir: files.PathLike | None = None,
    on_error: str | None = None,
    layout: str | None = None,
    file_format: str | None = None,
    workers: int | None = None,
    runner: object = None,
    beam_options: object = None,
    yes: bool = False,
    progress: bool = True,
) -> BuildResult:
    """Applies a function to each example of a view, and publishes the results as a dataset.

    Results keep their origin and split. Only runs whose examples or function have changed are
    processed. docs/writing.md has the details.

    Example:
      view = runsets.open("scenes").select("video")
      runsets.derive(view, lambda example: {"first": example["video"][0]}, name="stills")

    Args:
      view: The examples, as `runsets.open` gives them.
      function: Takes an example. Returns a dict, None to drop it, or any number of dicts.
      name: The new dataset's name.
      version: Stands for what the function uses and runsets cannot see. Change it to redo all runs.
      depends: Files or folders that the function reads. A change in them redoes all runs.
      features: For some or all fields of the results. The others are inherited or inferred.
      description: As for `annotate`.
      metadata: As for `annotate`.
      data_dir: By default the one that holds the view's dataset.
      on_error: As for `build`.
      layout: As for `build`; at first the parent's.
      file_format: As for `build`; at first the parent's.
      workers: As for `build`.
      runner: As for `build`.
      beam_options: As for `build`.
      yes: As for `build`.
      progress: As for `build`.

    Raises:
      BuildError: The function failed. The message names each such run and its example.
    """
    _check_view(view)
    dataset = target(name, data_dir or _data_dir(view))
    request = Request.of(on_error=on_error, layout=layout, file_format=file_format)
    changes = Changes(request, description, metadata)
    declared = exactness.exact(declared_features(features or {}))
    user_function = UserFunction(function, version, _paths(depends))
    function_digest = user_function.digest
    user_function.clear_caches()
    here = workers == 0 and not runner and not beam_options
    if not here:
        _ = user_function.pickled  # Refuses now what cannot be sent.
    recipe = _recipe(function_digest, view, declared)
    surroundings = user_function.identity.surroundings
    unseen = sorted({*surroundings.unseen, *user_function.probes}) if version is None else []
    inputs = Inputs(surroundings.packages, bool(unseen), user_function.covered)
    runs = DerivedRuns(parent_runs.runs_of(view), user_function, declared, recipe, inputs)
    snapshots = {part.snapshot.path: part.snapshot for part in view._examples.parts}.values()
    parents = tuple(map(lineage.parent, snapshots))
    credits = [_credit(snapshot) for snapshot in snapshots]
    leaks = safeguards.leaks([parent.run for parent in runs.parents.values()])
    pool = Workers(executor_for(workers, runner, beam_options), progress)
    running = user_function.running_here() if here else contextlib.nullcontext()
    with running, transaction.begin(dataset, pool, yes=yes) as attempts:
        while True:
            with attempts.next() as context:
                settings = changes.applied(_inherited_settings(context, view))
                settings = source_info.joined(settings, credits).settings
                draft = runs.draft(context, settings, parents)
                draft = dataclasses.replace(draft, warnings=[*_warnings(draft, unseen), *leaks])
                verdict = check(context, draft)
                failing_runs.note(context, draft, verdict)
                return publish(context, verdict)


def _check_view(view: object) -> None:
    if not isinstance(view, View):
        raise UsageError(f"Found {view!r:.60}, expected a view, as `runsets.open` gives.")
    foreign = [part.snapshot.path for part in view._examples.parts if part.snapshot.is_foreign]
    if foreign:
        raise UsageError(
            f"{foreign[0]} is read in place, and its examples have no origin to keep. Change it "
            "with `runsets.build(path, kind='tfds', map=function)`."
        )


def _recipe(function_digest: str, view: View, declared: schema.Features) -> str:
    has_steps = any(nested_datasets.find(view.features)) or any(nested_datasets.find(declared))
    own_version = _VERSION_WITH_STEPS if has_steps else _VERSION
    return digests.of_json([own_version, function_digest, features_json.to_json(declared)])


def _credit(parent: Snapshot) -> About:
    # A description tells of the parent's examples, and need not be true of the derived ones.
    return dataclasses.replace(parent.manifest.settings.published_about(), description="")


def _paths(depends: object) -> list[str]:
    paths = listed(depends)
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError(f"depends: found {depends!r:.60}, expected a list of files or folders.")
    return [files.normalize(path) for path in paths]


def _warnings(draft: Draft, unseen: Sequence[str]) -> list[str]:
    assert draft.settings.derivation
    if unseen:
        return [
            f"The function uses {abridged(unseen)}, behind which a change would go unnoticed, so "
            "every call derives all runs again. To keep them, pass version=, and change it "
            "whenever that code changes."
        ]
    if derive_inputs.UNSEEN in draft.settings.derivation.inputs:
        return [
            f"The function reads more than {derive_inputs.MOST_FILES} files, so every call derives "
            "all runs again. To keep them, name the files' folder in depends=, or pass version=."
        ]
    return []


def _inherited_settings(context: Context, view: View) -> Settings:
    """Returns the dataset's settings or, for a new one, its parent's layout and file format."""
    old, parts = context.state.settings, view._examples.parts
    name = context.dataset.name
    if any(files.parent(part.snapshot.path) == context.dataset.folder for part in parts):
        raise UsageError(f"{name} is the parent. Give the result another name.")
    derived = any(run.builder == BUILDER for run in context.published.values())
    if old.sources or (context.previous and not derived):
        raise UsageError(f"{name} is not a derived dataset. Give the result another name.")
    for part in parts:
        context.workers.executor.check_visible("parent dataset", part.snapshot.path)
    if context.previous:
        return old
    parent = parts[0].snapshot.manifest.settings
    return dataclasses.replace(old, file_format=parent.file_format, layout=parent.layout)


def _data_dir(view: View) -> str | None:
    snapshot = view._examples.parts[0].snapshot
    inside = "/" + snapshot.manifest.dataset.replace(":", "/")
    return snapshot.path.removesuffix(inside) if snapshot.path.endswith(inside) else None
