"""Changing a dataset from Python: adding a run of examples, a description or metadata."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias, cast

from runsets import schema
from runsets.authoring.arguments import (
    ORIGIN_IS_TAKEN,
    Changes,
    declared_features,
    target,
)
from runsets.authoring.written_features import Given
from runsets.authoring.written_runs import Part, Write, naming_the_run
from runsets.edits.mapping.spool import Spool
from runsets.errors import DataError, UsageError
from runsets.executors.local import LocalExecutor
from runsets.executors.workers import Workers
from runsets.fs import files
from runsets.pipeline import carrying, transaction
from runsets.pipeline.check import check
from runsets.pipeline.outcomes import Draft
from runsets.pipeline.publish import publish
from runsets.pipeline.request import Request
from runsets.pipeline.results import BuildResult
from runsets.store.dataset import Dataset
from runsets.store.layout import check_split_name
from runsets.views.view import View

Examples: TypeAlias = Iterable[Mapping[str, Any] | tuple[str | int, Mapping[str, Any]]]


def write(
    name: str,
    examples: Examples,
    *,
    run: str | None = None,
    split: str | None = "train",
    features: object = None,
    replace: bool = False,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    data_dir: files.PathLike | None = None,
    layout: str | None = None,
    file_format: str | None = None,
    keep: int | None = None,
    yes: bool = False,
) -> BuildResult:
    """Adds a run of examples to a dataset, new or existing, and publishes a snapshot.

    The run has no source files; later builds keep it. docs/writing.md has the details.

    Example:
      runsets.write("squares", ({"x": x, "y": x * x} for x in range(100)), run="first")

    Args:
      name: The dataset's name.
      examples: Nested dicts, or (key, dict) pairs. They need not fit in memory.
      run: The run's name; by default one made from its content.
      split: The run's split. None leaves the choice to the dataset's ratios.
      features: By default the dataset's, or for a new one inferred from the examples. For RLDS
        episodes they may list only some fields.
      replace: Whether other content may take the place of a written run of this name.
      description: The dataset's description, as for `annotate`.
      metadata: The dataset's metadata, as for `annotate`.
      data_dir: Where datasets live, as for `build`.
      layout: As for `build`.
      file_format: As for `build`.
      keep: How many snapshots the dataset keeps from now on, as for `build`.
      yes: Confirms moving a published run to another split.
    """
    request = Request.of(layout=layout, file_format=file_format, keep=keep)
    changes = Changes(request, description, metadata)
    dataset = target(name, data_dir)
    return _publish(dataset, [(run, examples)], split, features, changes, replace=replace, yes=yes)


def write_runs(
    name: str,
    runs: Mapping[str, Examples] | Iterable[tuple[str, Examples]],
    *,
    split: str | Mapping[str, str] | None = "train",
    features: object = None,
    replace: bool = False,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    data_dir: files.PathLike | None = None,
    layout: str | None = None,
    file_format: str | None = None,
    keep: int | None = None,
    yes: bool = False,
) -> BuildResult:
    """Adds many runs as `write` adds one, and publishes one snapshot with all or none of them.

    Example:
      runs = ((f"seed_{seed}", simulate(seed)) for seed in range(1000))
      runsets.write_runs("rollouts", runs, split=None)

    Args:
      name: The dataset's name.
      runs: Each run's examples by its name, as a dict or as pairs. They need not fit in memory.
      split: One split for all runs, or a dict by run name. None leaves it to the dataset's ratios.
      features: By default the dataset's, or for a new one inferred from all the runs.
      replace: As for `write`.
      description: As for `write`.
      metadata: As for `write`.
      data_dir: As for `write`.
      layout: As for `write`.
      file_format: As for `write`.
      keep: As for `write`.
      yes: As for `write`.
    """
    request = Request.of(layout=layout, file_format=file_format, keep=keep)
    changes = Changes(request, description, metadata)
    dataset = target(name, data_dir)
    return _publish(dataset, _named(runs), split, features, changes, replace=replace, yes=yes)


def annotate(
    name: str,
    *,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    data_dir: files.PathLike | None = None,
) -> BuildResult:
    """Replaces a dataset's description or JSON metadata, in a new snapshot of the same runs.

    Later snapshots inherit both. TFDS shows them as `info.description` and `info.metadata`.

    Example:
      runsets.annotate("scenes", description="Falling toys.", metadata={"fps": 12})

    Args:
      name: The dataset's name.
      description: Text. None keeps the present one.
      metadata: A dict of JSON values. None keeps the present one.
      data_dir: Where datasets live, as for `build`.
    """
    dataset = target(name, data_dir)
    changes = Changes(Request.of(), description, metadata)
    dataset.snapshot()  # Raises unless there is one.
    with transaction.begin(dataset, Workers(LocalExecutor())) as attempts:
        while True:
            with attempts.next() as context:
                settings = changes.applied(carrying.settings(context))
                draft = Draft(settings, carrying.all_runs(context, settings))
                return publish(context, check(context, draft))


def _publish(
    dataset: Dataset,
    runs: Iterable[tuple[str | None, Examples]],
    split: str | Mapping[str, str] | None,
    features: object,
    changes: Changes,
    *,
    replace: bool,
    yes: bool,
) -> BuildResult:
    declared = {} if features is None else declared_features(features)
    of_view: schema.Features = {}
    parts: dict[str | None, Part] = {}
    with Spool() as spool:
        for run, examples in runs:
            if run is not None and not _is_run_name(run):
                raise UsageError(f"run: found {run!r}, expected a name on one line.")
            if run in parts:
                raise UsageError(f"The run {run} is given twice.")
            if isinstance(examples, View) and isinstance(examples.features, Mapping):
                of_view = examples.features
            chosen, before = _split_of(run, split), len(spool)
            with naming_the_run(run):
                for keyed in _keyed(examples):
                    spool.append(keyed)
            if len(spool) == before:
                where = f" in {run}" if run else ""
                raise UsageError(f"There are no examples to write{where}.")
            parts[run] = Part(run, len(spool) - before, chosen)
        if not parts:
            raise UsageError("There are no runs to write.")
        written = Write(Given(spool, declared, of_view), list(parts.values()), replace)
        with transaction.begin(dataset, Workers(LocalExecutor(0)), yes=yes) as attempts:
            while True:
                with attempts.next() as context:
                    settings = changes.applied(carrying.settings(context))
                    return publish(context, check(context, written.draft(context, settings)))


def _named(runs: object) -> Iterator[tuple[str, Examples]]:
    pairs = runs.items() if isinstance(runs, Mapping) else runs
    if not isinstance(pairs, Iterable):
        raise UsageError(f"runs: found {runs!r:.60}, expected a dict of examples by name.")
    for pair in pairs:
        if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str)):
            raise UsageError(f"runs: found {pair!r:.60}, expected a name and its examples.")
        yield pair


def _split_of(run: str | None, split: str | Mapping[str, str] | None) -> str | None:
    if run is not None and isinstance(split, Mapping):
        if run not in split:
            raise UsageError(f"split: found no {run}, expected the name of every run.")
        split = split[run]
    return None if split is None else check_split_name(cast(str, split))


def _is_run_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip("/")) and name.isprintable()


def _keyed(examples: Iterable[Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if isinstance(examples, Mapping | str) or not isinstance(examples, Iterable):
        raise UsageError(f"Found {examples!r:.60}, expected a list of examples, each a dict.")
    for number, item in enumerate(examples):
        key, example = item if isinstance(item, tuple) and len(item) == 2 else (number, item)
        if not isinstance(example, Mapping):
            raise DataError(f"example {number}: found {item!r:.60}, expected a dict.")
        origin = example.get("origin", schema.ORIGIN)
        if not isinstance(origin, Mapping) or origin.keys() != schema.ORIGIN.keys():
            raise DataError(ORIGIN_IS_TAKEN)
        yield str(key), schema.without_origin(example)
