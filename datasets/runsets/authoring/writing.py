"""Changing a dataset from Python: adding a run of examples, a description or metadata."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from runsets import digests, schema
from runsets.authoring.spool import Spool
from runsets.codecs.encoding import Encoder, naming_the_example
from runsets.errors import DataError, UsageError
from runsets.features import exactness, features_json, inference, rewriting
from runsets.fs import files
from runsets.pipeline import carrying, update
from runsets.pipeline.draft import Context, Draft, Outcome
from runsets.pipeline.results import BuildResult
from runsets.pipeline.settings import Request, merge
from runsets.store import cache, integrity, run_names
from runsets.store.dataset import Dataset, parse
from runsets.store.layout import check_split_name
from runsets.store.manifest import Settings
from runsets.store.receipts import RunId

BUILDER = "written_run"


def write(
    name: str,
    examples: Iterable[Mapping[str, Any] | tuple[str | int, Mapping[str, Any]]],
    *,
    run: str | None = None,
    split: str | None = "train",
    features: Any = None,
    replace: bool = False,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    data_dir: files.PathLike | None = None,
    layout: str | None = None,
    file_format: str | None = None,
    yes: bool = False,
) -> BuildResult:
    """Adds a run of examples to a dataset, new or existing, and publishes a snapshot.

    The run has no source, so the snapshots own it. docs/writing.md has the details.

    Args:
      examples: Nested dicts, or (key, dict) pairs. They need not fit in memory.
      run: The run's name; by default one made from its content.
      split: None leaves the choice to the dataset's ratios.
      features: By default the dataset's, or for a new one inferred from the examples.
      replace: Whether other content may take the place of a written run of this name.
      yes: Confirms moving a published run to another split.
    """
    dataset = target(name, data_dir)
    changes = Changes(Request(layout=layout, file_format=file_format), description, metadata)
    if run is not None and (
        not isinstance(run, str) or not run.strip("/") or not run.isprintable()
    ):
        raise UsageError(f"run: found {run!r}, expected a name on one line.")
    split = None if split is None else check_split_name(split)
    declared = None if features is None else declared_features(features)
    with Spool() as spool:
        for keyed in _keyed(examples):
            spool.append(keyed)
        if not len(spool):
            raise UsageError("There are no examples to write.")
        propose = functools.partial(_Write(spool, run, split, declared, replace).propose, changes)
        return update.update(dataset, propose, update.executor(0, None, None), yes=yes)


def annotate(
    name: str,
    *,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    data_dir: files.PathLike | None = None,
) -> BuildResult:
    """Replaces a dataset's description or JSON metadata, in a new snapshot of the same runs.

    Later snapshots inherit both. TFDS shows them as `info.description` and `info.metadata`.
    """
    dataset, changes = target(name, data_dir), Changes(Request(), description, metadata)
    dataset.snapshot()

    def propose(context: Context) -> Draft:
        return carrying.draft(context, changes.applied(carrying.settings(context)))

    return update.update(dataset, propose, update.executor(None, None, None))


@dataclasses.dataclass(frozen=True)
class Changes:
    """Changes to a dataset's settings, checked on creation. What is None is inherited."""

    request: Request
    description: str | None
    metadata: Mapping[str, Any] | None

    def __post_init__(self) -> None:
        if not isinstance(self.description, str | None):
            raise UsageError(f"description: found {self.description!r:.60}, expected text.")
        if not isinstance(self.metadata, Mapping | None):
            raise UsageError(f"metadata: found {self.metadata!r:.60}, expected a dict.")
        self.applied(Settings())

    def applied(self, old: Settings) -> Settings:
        return dataclasses.replace(
            merge(self.request, old),
            description=old.description if self.description is None else self.description,
            metadata=old.metadata if self.metadata is None else _json(self.metadata, "metadata"),
        )


def target(name: str, data_dir: files.PathLike | None) -> Dataset:
    """Returns the dataset to write to."""
    dataset, version = parse(str(name), data_dir)
    if version is not None:
        raise UsageError(f"A snapshot never changes. Write to {dataset.name}, without a version.")
    return dataset


def declared_features(features: Any) -> schema.Features:
    """Returns features that a user declared, without `origin`."""
    found = features_json.declared(features)
    if found.get("origin", schema.ORIGIN) != schema.ORIGIN:
        raise UsageError("origin: runsets adds a field of this name to every example. Rename it.")
    return without_origin(found)


def without_origin(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key != "origin"}


@dataclasses.dataclass(frozen=True)
class _Write:
    examples: Spool
    run: str | None
    split: str | None
    declared: schema.Features | None
    replace: bool

    def propose(self, changes: Changes, context: Context) -> Draft:
        settings = changes.applied(carrying.settings(context))
        draft = carrying.draft(context, settings, but=self.run)
        # The published features bind unless this run is all that will be left.
        bound = any(outcome.entry and outcome.entry.examples for outcome in draft.outcomes)
        features = self._features(context, bound=bound)
        with Spool() as records:
            digest = self._encode(features, records, context.dataset.name if bound else None)
            run = RunId(
                BUILDER, self.run or f"written-{digest[:12]}", digest, "", settings.file_format
            )
            self._check_name(context, settings, run)
            cached = integrity.cached(run, context.dataset.data_dir)
            receipt = cached or cache.write(
                context.dataset.data_dir, run, *cache.serialize(run, records, features)
            )
        old = context.published.get(run.name)
        same = old is not None and old.digest == digest
        reason = "unchanged" if same else "replaced" if old else "new"
        outcome = Outcome.converted(
            receipt, "reused" if same else "built", reason, split=self.split
        )
        draft.outcomes = [*(each for each in draft.outcomes if each.name != run.name), outcome]
        draft.recipe = None if bound else "unbound"
        return draft

    def _features(self, context: Context, *, bound: bool) -> schema.Features:
        declared = self.declared and exactness.exact(self.declared)
        if bound and context.previous:
            published = without_origin(context.previous.features)
            if declared and (lines := schema.differences(declared, published)):
                raise DataError(
                    f"The declared features do not match those of {context.dataset.name}:\n"
                    + "".join(f"  {line}\n" for line in lines)
                    + "Leave `features` out to use the dataset's, or write to another dataset."
                )
            return published
        return declared or exactness.exact(inference.infer(self.examples))

    def _encode(self, features: schema.Features, records: Spool, owner: str | None) -> str:
        """Fills `records`, and returns their digest."""
        encode, digest = Encoder(rewriting.with_stored_dtypes(features)), digests.hasher()
        digest.update(repr(schema.fields(features)).encode())
        for key, example in self.examples:
            try:
                with naming_the_example(key):
                    record = encode(example)
            except DataError as error:
                why = f"the features that {owner} already has" if owner else "the features"
                raise DataError(
                    f"{error}. Nothing was written: each example must fit {why}. An axis that "
                    "varies must be declared as None when the dataset is first written."
                ) from error
            digest.update(json.dumps([key, digests.of_bytes(record)]).encode())
            records.append((key, record))
        return digest.hexdigest()

    def _check_name(self, context: Context, settings: Settings, run: RunId) -> None:
        old, dataset = context.published.get(run.name), context.dataset.name
        if run_names.matcher(settings.exclude)(run.name):
            raise UsageError(f"{dataset} excludes the run {run.name}. Choose another name.")
        if old and old.builder != BUILDER:
            raise UsageError(
                f"{dataset} has a run {run.name} that was not written from Python. "
                "Choose another name."
            )
        if old and old.digest != run.digest and not self.replace:
            raise UsageError(
                f"{dataset} already has a run {run.name}, with other content. "
                "Choose another name, or pass replace=True."
            )


def _keyed(examples: Iterable[Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if isinstance(examples, Mapping | str) or not isinstance(examples, Iterable):
        raise UsageError(f"Found {examples!r:.60}, expected a list of examples, each a dict.")
    for number, item in enumerate(examples):
        key, example = item if isinstance(item, tuple) and len(item) == 2 else (number, item)
        if not isinstance(example, Mapping):
            raise DataError(f"example {number}: found {item!r:.60}, expected a dict.")
        origin = example.get("origin", schema.ORIGIN)
        if not isinstance(origin, Mapping) or origin.keys() != schema.ORIGIN.keys():
            raise DataError(
                "origin: runsets adds a field of this name to every example. Rename it."
            )
        yield str(key), without_origin(example)


def _json(value: Any, path: str) -> Any:
    """Returns a copy of a value, or raises if JSON would change or refuse it."""
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _json(child, f"{path}/{key}") for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_json(child, f"{path}/{number}") for number, child in enumerate(value)]
    if hasattr(value, "tolist"):
        return _json(value.tolist(), path)
    if not isinstance(value, Mapping):
        with contextlib.suppress(TypeError, ValueError):
            return json.loads(json.dumps(value, allow_nan=False))
    raise UsageError(
        f"{path}: found {value!r:.60}, expected JSON: text, finite numbers, lists, and dicts "
        "whose keys are text."
    )
