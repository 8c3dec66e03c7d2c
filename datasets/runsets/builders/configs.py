"""The builders' configs. Every setting lives here, since only the config survives pickling."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

import tensorflow_datasets as tfds

from runsets.arguments import Pairs
from runsets.errors import UsageError, suggestion
from runsets.fs import files
from runsets.pipeline.finding.sources import Sources
from runsets.pipeline.request import Request
from runsets.pipeline.settings import SETTINGS, TYPES
from runsets.store import layout

# `tfds build --config` is refused for a builder that lists no config, so each lists one that
# stands for "made from the arguments". No dataset or run can have this name.
PLACEHOLDER = "+source"

_Config = TypeVar("_Config", "RunConfig", "RunsetConfig")


@dataclasses.dataclass(eq=False, kw_only=True)
class RunConfig(tfds.core.BuilderConfig):  # type: ignore[misc]
    """One run, and how to read it.

    Attributes:
      name: The run's UUID. The builder works it out, and has it in its own `builder_config`.
      source: The run's folder or file.
      kind: Which of the builder's kinds; `movi_run` has six, and defaults to `movi_a`.
      options: The reader's options.
      part: Which run, in a file or store that holds several.
      run_name: What `origin/run` says; by default the source's base name, then `/part`.
    """

    name: str = PLACEHOLDER
    source: files.PathLike | None = None
    kind: str | None = None
    options: Pairs | None = None
    file_format: str | None = None
    part: str | None = None
    run_name: str | None = None


_WithSettings: Any = dataclasses.make_dataclass(
    "_WithSettings",
    [(name, TYPES[name], setting.default) for name, setting in SETTINGS.items()],
    eq=False,
    kw_only=True,
)


@dataclasses.dataclass(eq=False, kw_only=True)
class RunsetConfig(_WithSettings, tfds.core.BuilderConfig):  # type: ignore[misc]
    """A dataset. It has a field for each setting of `runsets.build`, which is inherited alike.

    `name` defaults to the source's folder name. A `version` pins a published snapshot.

    Example:
      config = runsets.RunsetConfig(name="scenes", source="renders", split="train=0.8,test=0.2")
      train = tfds.load("runset", builder_kwargs={"config": config}, split="train")
    """

    name: str = PLACEHOLDER
    source: Sources | None = None
    yes: bool = False
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.name == PLACEHOLDER and (self.source is not None or self.file):
            request = Request.of(self.source, file=self.file, preset=self.preset)
            self.name = request.dataset(None, None).name
        if self.name != PLACEHOLDER:
            layout.check_dataset_name(self.name)


def combine(cls: type[_Config], config: Any, arguments: Mapping[str, Any]) -> _Config:
    """Returns a new config from a builder's `config` (an object, a name or None) and keywords."""
    known = [field.name for field in dataclasses.fields(cls)]
    for key in arguments:
        if key not in known:
            raise UsageError(f"{cls.__name__} has no setting {key!r}. {suggestion(key, known)}")
    given = {key: value for key, value in arguments.items() if value is not None}
    if isinstance(given.get("source"), int | float):
        raise UsageError(
            f"TFDS read the source as the number {given['source']}. Start it with ./ instead."
        )
    if isinstance(config, cls):
        return dataclasses.replace(config, **given)
    if isinstance(config, Mapping):
        return combine(cls, None, {**config, **given})
    if config is not None and not isinstance(config, str):
        raise UsageError(f"Found a {type(config).__name__}, expected a {cls.__name__}.")
    return cls(**{"name": PLACEHOLDER if config is None else config, **given})
