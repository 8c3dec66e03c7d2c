"""The arguments that `write`, `annotate` and `derive` share, and their checks."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from runsets import schema
from runsets.errors import UsageError
from runsets.features import features_json
from runsets.fs import files
from runsets.pipeline.request import Request
from runsets.store.dataset import Dataset, parse
from runsets.store.manifest import Settings

ORIGIN_IS_TAKEN = "origin: runsets adds a field of this name to every example. Rename it."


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
            self.request.merged_with(old),
            description=old.description if self.description is None else self.description,
            metadata=old.metadata if self.metadata is None else _json(self.metadata, "metadata"),
        )


def target(name: str, data_dir: files.PathLike | None) -> Dataset:
    """Returns the dataset to write to."""
    dataset, version = parse(str(name), data_dir)
    if version is not None:
        raise UsageError(f"A snapshot never changes. Write to {dataset.name}, without a version.")
    return dataset


def declared_features(features: object) -> schema.Features:
    """Returns features that a user declared, without `origin`."""
    found = features_json.declared(features)
    if found.get("origin", schema.ORIGIN) != schema.ORIGIN:
        raise UsageError(ORIGIN_IS_TAKEN)
    return schema.without_origin(found)


def _json(value: object, path: str) -> Any:
    """Returns a copy of a value, or raises if JSON would change or refuse it."""
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise _not_json(value, path)
        return {key: _json(child, f"{path}/{key}") for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_json(child, f"{path}/{number}") for number, child in enumerate(value)]
    if hasattr(value, "tolist"):
        return _json(value.tolist(), path)
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise _not_json(value, path) from error


def _not_json(value: object, path: str) -> UsageError:
    return UsageError(
        f"{path}: found {value!r:.60}, expected JSON: text, finite numbers, lists, and dicts "
        "whose keys are text."
    )
