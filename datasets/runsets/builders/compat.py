"""Where our builders lean on TFDS's insides. tests/builders/test_builders.py covers each use."""

import functools
import logging
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from etils import epath
from google.protobuf import json_format

from runsets import libraries


class MovableBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[misc,call-arg]
    """A builder that learns its config and version late, and whose data TFDS cannot delete."""

    def point_at(self, data_dir: str, config: Any, version: str) -> None:
        """Initializes the builder, or does so again for another version.

        Example:
          builder.point_at(data_dir, builder.builder_config, "2.0.0")

        Args:
          data_dir: Where datasets live.
          config: The builder's config, which names the dataset or the run.
          version: The one to point at, in full.
        """
        for cls in type(self).__mro__:
            for name, attribute in vars(cls).items():
                if isinstance(attribute, functools.cached_property):
                    self.__dict__.pop(name, None)
        self.VERSION = tfds.core.Version(version)
        try:
            super().__init__(data_dir=data_dir, config=config)
        except json_format.ParseError as error:
            if "bboxFormat" in str(error):
                why = "an earlier release of runsets wrote its boxes in a form that needs that"
                use = f"Opening {self.data_dir}"
                libraries.require_version("tensorflow-datasets", "4.9.7", use=use, why=why)
            raise

    @functools.cached_property
    def info(self) -> Any:
        # TFDS memoizes this for the instance's whole life, and keeps every instance alive.
        info = self._info()
        info.initialize_from_bucket = lambda: None  # TFDS 4.9.3 would ask its public bucket.
        return info

    @property
    def data_path(self) -> Any:
        # `tfds build --overwrite` calls `data_path.rmtree()` before the builder has any say.
        path = epath.Path(self.data_dir)
        return _undeletable(path.__class__)(path)

    def _create_builder_config(self, builder_config: Any, version: Any = None) -> Any:
        # TFDS would log a warning for each config that the class does not list.
        return builder_config


def mend_thumbnails() -> None:
    """Lets a notebook show `tfds.as_dataframe` of depth images. test_show.py covers it.

    TFDS asks Pillow for a mode that Pillow 13 refuses for grey images of 16 or 32 bits. Only a
    thumbnail that has failed is made another way.
    """
    stock = tfds.core.utils.create_thumbnail

    @functools.wraps(stock)
    def thumbnail(ex: Any, **options: Any) -> Any:
        try:
            return stock(ex, **options)
        except ValueError:
            # By rank, since the sky would leave all else one shade.
            shades, ranks = np.unique(ex, return_inverse=True)
            grey = ranks.reshape(ex.shape) * 255 // max(len(shades) - 1, 1)
            return stock(grey.astype(np.uint8), **options)

    tfds.core.utils.create_thumbnail = thumbnail


@functools.cache
def _undeletable(base: Any) -> Any:
    class Path(base):  # type: ignore[misc]
        def rmtree(self, missing_ok: bool = False) -> None:
            logging.getLogger("runsets").warning(
                "%s is kept: what runsets has published is never overwritten. "
                "`runsets rm` and `runsets gc` remove it.",
                self,
            )

        def __reduce__(self) -> Any:
            return base, (str(self),)

    return Path
