"""Datasets written by stock TFDS, as sources for the `tfds` kind."""

import pathlib

import numpy as np


def write_dataset(folder, splits, features=None, *, file_format="tfrecord", shard_size=2):
    """Writes a dataset into a folder. `splits` holds a list of examples for each split."""
    import tensorflow_datasets as tfds

    folder = pathlib.Path(folder)
    folder.mkdir(parents=True)
    if features is None:
        features = {
            "id": np.int64,
            "label": tfds.features.ClassLabel(names=["cat", "dog"]),
            "pose": tfds.features.Tensor(shape=(None, 2), dtype=np.float64, encoding="bytes"),
        }
    if isinstance(features, dict):
        features = tfds.features.FeaturesDict(features)
    identity = tfds.core.DatasetIdentity(
        name="pets", version=tfds.core.Version("1.0.0"), data_dir=str(folder), module_name="pets"
    )
    info = tfds.core.DatasetInfo(builder=identity, features=features)
    writer = tfds.core.SequentialWriter(info, shard_size, file_format=file_format)
    writer.initialize_splits(list(splits))
    writer.add_examples(splits)
    writer.close_all()
    return folder


def pets(ids):
    """Returns examples for the default features of `write_dataset`."""
    return [{"id": i, "label": i % 2, "pose": np.full((i % 3, 2), i / 7)} for i in ids]
