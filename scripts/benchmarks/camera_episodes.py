"""The builder that own_builder.py times. It has the usual form of an RLDS builder.

Run as a script, it builds data/ into the given folder with stock TFDS.
"""

import glob
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf  # noqa: F401  Such builders import it, so both sides pay for that.
import tensorflow_datasets as tfds


class CameraEpisodes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self) -> Any:
        kinds = tfds.features
        size = int(os.environ["CAMERA_SIZE"])
        camera = kinds.Image(shape=(size, size, 3), encoding_format=os.environ["CAMERA_FORMAT"])
        state = kinds.Tensor(shape=(10,), dtype=np.float32)
        step = {
            "observation": {"image": camera, "wrist_image": camera, "state": state},
            "action": kinds.Tensor(shape=(7,), dtype=np.float32),
            "reward": kinds.Scalar(np.float32),
            "is_first": kinds.Scalar(np.bool_),
            "is_last": kinds.Scalar(np.bool_),
            "language_instruction": kinds.Text(),
        }
        features = kinds.FeaturesDict({"steps": kinds.Dataset(step), "path": kinds.Text()})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {name: self._generate_examples(f"data/{name}/*.npy") for name in ("train", "val")}

    def _generate_examples(self, path: str) -> Iterator[tuple[str, Any]]:
        for file in glob.glob(path):
            recorded = np.load(file, allow_pickle=True)
            steps = [
                {
                    "observation": {
                        "image": step["image"],
                        "wrist_image": step["wrist_image"],
                        "state": step["state"].astype(np.float32),
                    },
                    "action": step["action"].astype(np.float32),
                    "reward": float(number == len(recorded) - 1),
                    "is_first": number == 0,
                    "is_last": number == len(recorded) - 1,
                    "language_instruction": "lift the cube",
                }
                for number, step in enumerate(recorded)
            ]
            yield file, {"steps": steps, "path": file}


if __name__ == "__main__":
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    CameraEpisodes(data_dir=sys.argv[1]).download_and_prepare(download_config=config)
