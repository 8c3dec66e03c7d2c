"""Reads datasets with the trainers' old TFDS. It runs in their environment, which has no runsets.

Usage: python read_datasets.py DATA_ROOT RESULT.pickle
"""

import os
import pickle
import sys
import traceback

import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

gcs_utils._is_gcs_disabled = True  # This release may look for datasets in a public bucket.


def as_trainers_do(builder, split):
    """Returns episodes whose steps were not decoded, but for the pictures."""
    episodes = []
    for episode in builder.as_dataset(split, decoders={"steps": tfds.decode.SkipDecoding()}):
        observed = episode["steps"]["observation"]
        for name, feature in builder.info.features["steps"]["observation"].items():
            if isinstance(feature, tfds.features.Image):
                observed[name] = tf.stack([tf.io.decode_image(data) for data in observed[name]])
        episodes.append(plain(episode))
    return episodes


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tf.data.Dataset):
        return [plain(item) for item in value]
    return value.to_list() if isinstance(value, tf.RaggedTensor) else value.numpy()


def read(root, name):
    builder = tfds.builder(name, data_dir=root)
    if name.startswith("vla_"):
        return {split: as_trainers_do(builder, split) for split in builder.info.splits}
    return [plain(example) for example in builder.as_dataset("all")]


def main(root, result):
    found = {"versions": (tf.__version__, tfds.__version__)}
    for name in sorted(os.listdir(root)):
        if not name.startswith("."):
            try:
                found[name] = read(root, name)
            except Exception:
                found[name] = traceback.format_exc()
    with open(result, "wb") as file:
        pickle.dump(found, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
