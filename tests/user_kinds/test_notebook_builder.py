"""A builder that no file holds, in an interpreter where TFDS has made no lazy import yet."""

import subprocess
import sys

import numpy as np

import runsets

CELL = """
import glob

import numpy as np
import tensorflow_datasets as tfds

import runsets


class Heights(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        z = tfds.features.Tensor(shape=(3,), dtype=np.int64)
        return self.dataset_info_from_configs(features=tfds.features.FeaturesDict({"z": z}))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples("data/train/*.npy")}

    def _generate_examples(self, path):
        for file in glob.glob(path):
            yield file, {"z": np.load(file)}


runsets.build("data", kind=Heights, name="heights", data_dir="out", workers=0)
"""


def test_a_builder_from_a_notebooks_first_cell_builds(tmp_path):
    (tmp_path / "data/train").mkdir(parents=True)
    np.save(tmp_path / "data/train/0.npy", [3, 5, 8])
    subprocess.run([sys.executable, "-c", CELL], cwd=tmp_path, check=True)
    view = runsets.open("heights", split="train", data_dir=tmp_path / "out")
    assert [example["z"].tolist() for example in view] == [[3, 5, 8]]
