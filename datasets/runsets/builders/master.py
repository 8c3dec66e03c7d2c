"""The master builder, whose configs are datasets and whose versions are snapshots."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NoReturn

import tensorflow_datasets as tfds

from runsets.builders import base, configs
from runsets.builders.configs import PLACEHOLDER, RunsetConfig
from runsets.builders.run import RunBuilder, class_named
from runsets.errors import NotFoundError, RunsetsError, UsageError
from runsets.executors.executor import Executor
from runsets.executors.local import LocalExecutor
from runsets.executors.workers import Workers
from runsets.fs import files, markers
from runsets.pipeline import build
from runsets.pipeline.finding import sources
from runsets.pipeline.layouts import restore
from runsets.pipeline.request import Request, with_absolute_paths
from runsets.pipeline.results import BuildResult
from runsets.pipeline.settings import SETTINGS
from runsets.store import layout, receipts
from runsets.store.dataset import Dataset
from runsets.store.manifest import RunEntry
from runsets.store.snapshot import Snapshot


class Runset(base.Builder):
    """Joins runs into splits. Preparing it builds or refreshes the dataset, as `runsets.build`.

    It stands for the latest snapshot, and after preparing for the one then current. With a
    `version` it stands for that snapshot, and never builds again. Keywords beside TFDS's own
    are fields of `RunsetConfig`.

    Example:
      builder = runsets.Runset(source="renders", name="scenes")
      builder.download_and_prepare()
      train = builder.as_dataset(split="train")

    Args:
      data_dir: Where datasets live. By default TFDS's.
      config: A `RunsetConfig`, or a dataset's name.
      version: A snapshot's, such as `2.0.0`.

    Attributes:
      result: The `BuildResult` of the last `download_and_prepare`, if that built.
    """

    BUILDER_CONFIGS: ClassVar[list[RunsetConfig]] = [RunsetConfig()]

    def __init__(
        self,
        *,
        data_dir: files.PathLike | None = None,
        config: RunsetConfig | str | None = None,
        version: Any = None,
        **fields: Any,
    ) -> None:
        chosen = configs.combine(RunsetConfig, config, fields)
        # Made absolute now, so that the config means the same in another process.
        chosen.source = sources.absolute(chosen.source)
        absolute: Any = with_absolute_paths(_keywords(chosen))
        chosen = dataclasses.replace(chosen, **absolute)
        self.name = layout.MASTER  # Also for a subclass, since that is where datasets lie.
        self._root = layout.data_dir(Request.of(file=chosen.file).argument("data_dir", data_dir))
        self._wanted = version or chosen.version
        if self._wanted == "experimental_latest":
            self._wanted = None
        self._dataset = None if chosen.name == PLACEHOLDER else Dataset(self._root, chosen.name)
        self.result: BuildResult | None = None
        self.point_at(self._root, chosen, f"{self._initial_version(chosen)}.0.0")

    def __getstate__(self) -> dict[str, Any]:
        # A copy in a worker must read the snapshot that this one does, not a later one.
        version = str(self.version) if self._is_published() else self._wanted
        return {"data_dir": self._root, "config": self.builder_config, "version": version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Runset.__init__(self, **state)

    def is_prepared(self) -> bool:
        """Returns whether the snapshot is published and, going by file listings alone, current.

        Example:
          runsets.Runset(config="scenes").is_prepared()
        """
        if not self._dataset or not self._is_published() or self._overridden_method():
            return False
        if self._wanted:
            return True
        request = self._request(None)
        try:
            settings = request.merged_with(self._dataset.state(self._dataset.latest()).settings)
            if set(settings.code_names()) - set(request.named_code):
                return False  # Only running that code could tell, and only a build does so.
            plan = build.run(self._dataset, request, Workers(_NoWork()), dry_run=True)
        except RunsetsError:
            return False
        return not plan.published and plan.path == self._dataset.path(self.version.major)

    def _initial_version(self, config: RunsetConfig) -> int:
        published = self._dataset.versions() if self._dataset else []
        if self._wanted is None:
            return published[-1] if published else 1
        candidates = published
        may_build = config.source or config.file
        if may_build and not published and self._never_had_a_snapshot():
            candidates = [1]  # The pin may be the version that is about to be built.
        wanted = str(self._wanted)
        matching = [n for n in candidates if tfds.core.Version(f"{n}.0.0").match(wanted)]
        if not matching:
            has = ", ".join(f"{number}.0.0" for number in published) or "none"
            raise NotFoundError(
                f"{config.name} has no snapshot {wanted} in {self._root}. It has: {has}."
            )
        return matching[-1]

    def _never_had_a_snapshot(self) -> bool:
        return self._dataset is not None and not self._dataset.state(None).highest_version

    def _is_published(self) -> bool:
        return files.exists(f"{self.data_dir}/{markers.MANIFEST}")

    def _request(self, file_format: Any) -> Request:
        config = self.builder_config
        keywords = _keywords(config)
        if file_format:
            keywords["file_format"] = file_format
        return Request.of(config.source, **keywords)

    def _prepare(self, executor: Executor, file_format: Any) -> None:
        if not self._dataset:
            raise UsageError(
                "Name a dataset, as runset/scenes, or give a source to build from, as "
                "builder_kwargs={'source': 'renders/'}."
            )
        if self._wanted and self._is_published():
            return
        if self._wanted:
            self._check_pin(self._dataset)
        config, request = self.builder_config, self._request(file_format)
        workers = Workers(executor, show_progress=True)
        self.result = build.run(self._dataset, request, workers, yes=config.yes)
        version = files.base_name(str(self.result.path))
        if self._wanted and version != str(self.version):
            raise NotFoundError(f"Another build came first, so this one gave {version}.")
        self.point_at(self._root, dataclasses.replace(config, version=None), version)

    def _check_pin(self, dataset: Dataset) -> None:
        """Raises unless the pinned version, which is absent, is the one that a build would make."""
        highest = dataset.state(dataset.latest()).highest_version
        if highest or dataset.claimed_versions():
            raise NotFoundError(
                f"{dataset.reference(self.version.major)} is not in {self._root}, and a build "
                "would give another version. Leave out `version` to build that."
            )

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[str, Any]]]:
        """Makes the runs' own builders, and chains their generators for each split."""
        self._prepare(LocalExecutor(self.builder_config.workers), None)
        snapshot = Snapshot(self.data_dir)
        builders: dict[str, list[RunBuilder]] = {split: [] for split in snapshot.manifest.splits}
        for entry in snapshot.manifest.runs:
            if entry.examples:
                builders[entry.split].append(self._run_builder(snapshot, entry))
        return {split: self._generate_examples(own, dl_manager) for split, own in builders.items()}

    def _generate_examples(
        self, builders: Sequence[RunBuilder], dl_manager: Any
    ) -> Iterator[tuple[str, Any]]:
        for builder in builders:
            for examples in builder._split_generators(dl_manager).values():
                yield from examples

    def _run_builder(self, snapshot: Snapshot, entry: RunEntry) -> RunBuilder:
        file_format = snapshot.manifest.settings.file_format
        if not receipts.find(entry.identity(file_format).folder(self._root)):
            restore.Restore.of(snapshot, entry, file_format, self._root)()
        return class_named(entry.builder)(config=entry.uuid, data_dir=self._root)


def _keywords(config: RunsetConfig) -> Any:
    return {name: getattr(config, name) for name in SETTINGS}


class _NoWork(LocalExecutor):
    """An executor for asking whether a build has anything to read: it refuses the first job."""

    is_local = False  # So that it is not asked to help with listing.

    def run(self, jobs: object) -> NoReturn:
        raise RunsetsError("The dataset may be out of date.")
