"""The per-run builders: one class a kind, one config a run."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar

from runsets.arguments import pairs
from runsets.builders import base, configs, single_run
from runsets.builders.configs import PLACEHOLDER, RunConfig
from runsets.edits.code.names import Code
from runsets.errors import NotFoundError, UsageError, suggestion
from runsets.executors.executor import Executor
from runsets.executors.local import LocalExecutor
from runsets.features import features_json
from runsets.fs import files
from runsets.pipeline import setting_values
from runsets.pipeline.recipe import Recipe
from runsets.store import layout, receipts, tfds_files
from runsets.store.manifest import Settings
from runsets.user_kinds import loading


class RunBuilder(base.Builder, skip_registration=True):  # type: ignore[call-arg]
    """Converts one run into `<builder>/<UUID>/1.0.0`, with the one split `train`.

    Making one reads the run, to work out its UUID. A build finds the result there and
    reuses it. Keywords beside TFDS's own are fields of `RunConfig`.

    For a reader of your own, subclass this with the reader's `builder` as its TFDS name.

    Example:
      builder = runsets.KubricRun(source="renders/0")
      builder.download_and_prepare()
      examples = builder.as_dataset(split="train")

    Args:
      data_dir: Where the cache lives. By default TFDS's.
      config: A `RunConfig`, or the UUID of a run that is converted already.
      version: Always 1.0.0.

    Attributes:
      KINDS: The kinds that it reads. The first is the default.
    """

    KINDS: ClassVar[tuple[str, ...]]
    BUILDER_CONFIGS: ClassVar[list[RunConfig]] = [RunConfig()]

    def __init__(
        self,
        *,
        data_dir: files.PathLike | None = None,
        config: RunConfig | str | None = None,
        version: Any = None,
        **fields: Any,
    ) -> None:
        if str(version or layout.RUN_VERSION) not in (layout.RUN_VERSION, "1.*.*", "1.0.*"):
            raise NotFoundError(f"A run has only the version {layout.RUN_VERSION}, not {version}.")
        self._root = layout.data_dir(data_dir)
        self._choose(configs.combine(RunConfig, config, fields))

    def is_prepared(self) -> bool:
        """Returns whether the run is in the cache.

        Example:
          runsets.KubricRun(source="renders/0").is_prepared()
        """
        return self._receipt() is not None and not self._overridden_method()

    def _choose(self, config: RunConfig) -> None:
        self._run: single_run.SingleRun | None = None
        if config.source is not None:
            config = dataclasses.replace(config, source=files.normalize(config.source))
            folder = layout.run_folder(self._root, self.name, config.name)
            if config.name == PLACEHOLDER or not receipts.find(folder):
                self._run = self._find(config)
                uuid = self._run.identity.uuid
                if config.name not in (PLACEHOLDER, uuid):
                    raise UsageError(
                        f"A run's config is named by its UUID, which for {config.source} is now "
                        f"{uuid}, not {config.name}. Leave `name` out, or give `run_name`."
                    )
                config.name = uuid
        elif config.name != PLACEHOLDER:
            layout.check_dataset_name(config.name)
        self.point_at(self._root, config, layout.RUN_VERSION)

    def _find(self, config: RunConfig) -> single_run.SingleRun:
        kind = config.kind or self.KINDS[0]
        if kind not in self.KINDS:
            raise UsageError(f"{self.name} does not read {kind}. {suggestion(kind, self.KINDS)}")
        chosen = dict(pairs(config.options, "option"))
        reader = loading.reader(kind, chosen, Settings(), Code(may_load=True, data_dir=self._root))
        recipe = Recipe(reader, setting_values.file_format_name(config.file_format or "tfrecord"))
        return single_run.find(
            recipe, str(config.source), self._root, part=config.part, name=config.run_name
        )

    def _prepare(self, executor: Executor, file_format: Any) -> None:
        config = self.builder_config
        if file_format and config.source is not None:
            self._choose(dataclasses.replace(config, name=PLACEHOLDER, file_format=file_format))
        with contextlib.closing(executor):
            if self._run:
                self._run.convert(executor)
        if not self.is_prepared():
            which = "No run is named" if config.name == PLACEHOLDER else f"No run {config.name} is"
            raise NotFoundError(
                f"{which} in {self._root}/{self.name}. Give a `source` to convert, or a UUID "
                "from `runsets info DATASET --runs`."
            )
        self.point_at(self._root, self.builder_config, layout.RUN_VERSION)

    def _receipt(self) -> receipts.Receipt | None:
        return receipts.find(layout.run_folder(self._root, self.name, self.builder_config.name))

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[str, Any]]]:
        return {layout.RUN_SPLIT: self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[str, Any]]:
        self._prepare(LocalExecutor(0), None)
        receipt = self._receipt()
        assert receipt
        yield from _cached_examples(receipt, self._root)


def class_named(name: str) -> type[RunBuilder]:
    """Returns the per-run builder of a TFDS name. For a user's kind one is made."""
    waiting: list[type[RunBuilder]] = RunBuilder.__subclasses__()
    while waiting:
        cls = waiting.pop(0)
        if cls.name == name:
            return cls
        waiting += cls.__subclasses__()
    members = {"name": name, "KINDS": (), "__module__": __name__}
    made: type[RunBuilder] = type("OwnRun", (RunBuilder,), members, skip_registration=True)
    return made


def _cached_examples(receipt: receipts.Receipt, data_dir: str) -> Iterator[tuple[str, Any]]:
    """Yields a converted run's examples, keyed as TFDS's generators are."""
    from runsets.codecs.decoding import Decoder
    from runsets.shards.shard_reader import ShardReader

    stored = tfds_files.read_features(receipt.run.folder(data_dir))
    decode = Decoder(features_json.from_json(stored))
    for paths in receipt.shard_paths(data_dir):
        for example in map(decode, ShardReader(paths).records()):
            yield f"{receipt.run.uuid}/{example['origin']['key']}", example


class KubricRun(RunBuilder):
    """One Kubric render, with all that it holds."""

    KINDS = ("kubric",)


class MoviRun(RunBuilder):
    """One Kubric render, in the form of a MOVi dataset."""

    KINDS = tuple(f"movi_{letter}" for letter in "abcdef")


class KlevrRun(RunBuilder):
    """One folder of KLEVR frame pickles."""

    KINDS = ("klevr",)


class L5kitRun(RunBuilder):
    """One scene of an l5kit store."""

    name = "l5kit_run"
    KINDS = ("l5kit",)


class WomdRun(RunBuilder):
    """One shard of the Waymo Open Motion Dataset."""

    KINDS = ("womd",)


class Hdf5Run(RunBuilder):
    """One episode, or one block of examples, of an HDF5 file."""

    name = "hdf5_run"
    KINDS = ("hdf5",)


class LerobotRun(RunBuilder):
    """One episode of a LeRobot dataset."""

    KINDS = ("lerobot",)


class FilesRun(RunBuilder):
    """One folder or file of frames, videos, arrays and tables."""

    KINDS = ("files",)


class TfdsRun(RunBuilder):
    """One split of a dataset that TFDS has built."""

    KINDS = ("tfds",)
