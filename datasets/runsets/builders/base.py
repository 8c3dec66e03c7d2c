"""What the per-run builders and the master share."""

from typing import Any

import tensorflow_datasets as tfds

from runsets.builders import compat
from runsets.errors import UsageError, suggestion
from runsets.executors.executor import Executor
from runsets.executors.workers import executor_for

_ABOUT_DOWNLOADS = ("download_dir", "permissions")
_NOT_CALLED = ("_split_generators", "_generate_examples", "_download_and_prepare")


class Builder(compat.MovableBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A builder whose data is published by runsets' pipeline instead of TFDS's writer.

    The pipeline needs no TensorFlow, and passes stored images and records through undecoded.
    """

    VERSION = tfds.core.Version("1.0.0")

    def download_and_prepare(
        self, *, download_config: Any = None, file_format: Any = None, **unused: Any
    ) -> None:
        """Brings the data up to date. Nothing published is deleted, in any download mode.

        Example:
          builder = runsets.Runset(source="renders")
          builder.download_and_prepare(file_format="array_record")

        Args:
          download_config: A `tfds.download.DownloadConfig`. Its Beam runner and options are used.
          file_format: tfrecord or array_record, by name or as TFDS's enum.
          **unused: TFDS's other keywords, which concern downloads. Any other is refused.
        """
        unknown = sorted(unused.keys() - set(_ABOUT_DOWNLOADS))
        if unknown:
            known = ["download_config", "file_format", *_ABOUT_DOWNLOADS]
            raise UsageError(
                f"download_and_prepare takes no {unknown[0]}. {suggestion(unknown[0], known)} "
                "A setting of the build goes to the builder or its config."
            )
        overridden = self._overridden_method()
        if overridden:
            raise UsageError(
                f"{overridden} would have no effect, since runsets publishes stored records "
                "without calling it. Change examples with `map=`, or give a builder of your own "
                "as `kind=`."
            )
        config = download_config or tfds.download.DownloadConfig()
        if config.max_examples_per_split is not None:
            raise UsageError(
                "max_examples_per_split is refused: it would store a cut dataset under the whole "
                "one's name. Read a part, as split='train[:10]', or build from a glob of few runs."
            )
        if config.download_mode == tfds.download.GenerateMode.UPDATE_DATASET_INFO:
            raise UsageError(
                "update_metadata_only is refused: what runsets has published never changes. "
                "Build without it; a change gives a new snapshot."
            )
        workers = getattr(self.builder_config, "workers", 0)
        self._prepare(executor_for(workers, config.beam_runner, config.beam_options), file_format)

    def _overridden_method(self) -> str | None:
        """Returns a method by which a subclass changes how examples are made, if it has one."""
        for cls in type(self).__mro__:
            if not cls.__module__.startswith(("runsets.", "tensorflow_datasets.")):
                for name in _NOT_CALLED:
                    if name in vars(cls):
                        return f"{cls.__name__}.{name}"
        return None

    def _prepare(self, executor: Executor, file_format: Any) -> None:
        raise NotImplementedError

    def _info(self) -> Any:
        # Features come from the data, so TFDS reads them from the prepared folder.
        return tfds.core.DatasetInfo(builder=self)
