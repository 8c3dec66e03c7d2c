"""A plain TFDS builder that knows nothing of runsets, for the manual's tutorial."""

import glob

import numpy as np
import tensorflow_datasets as tfds


class Throws(tfds.core.GeneratorBasedBuilder):
    """The heights of a thrown ball, from one text file for each throw."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        heights = tfds.features.Tensor(shape=(3,), dtype=np.int64)
        features = tfds.features.FeaturesDict({"heights": heights})
        return self.dataset_info_from_configs(features=features)

    def _split_generators(self, dl_manager):
        return {
            "train": self._generate_examples("throws/train/*.txt"),
            "val": self._generate_examples("throws/val/*.txt"),
        }

    def _generate_examples(self, path):
        for file in glob.glob(path):
            yield file, {"heights": np.loadtxt(file, dtype=np.int64)}
