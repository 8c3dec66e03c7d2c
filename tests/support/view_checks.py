"""Comparing what a view gives with expected values, and with stock TFDS."""

import numpy as np

import runsets
from runsets.store.snapshot import Snapshot

STORES = [
    {"layout": layout, "file_format": file_format}
    for layout in ("link", "pack")
    for file_format in ("tfrecord", "array_record")
]


def assert_same(found, expected, path=""):
    """Compares nested values exactly: keys, types, shapes, dtypes and every number."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), path
        for key in expected:
            assert_same(found[key], expected[key], f"{path}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(ours, theirs, path)
    elif isinstance(expected, str | bytes):
        assert (type(found), found) == (type(expected), expected), path
    else:
        assert isinstance(found, np.ndarray | np.generic), path
        np.testing.assert_array_equal(found, expected, err_msg=path, strict=True)


def from_tf(value):
    """Returns what tf.data gave in the forms of a view."""
    import tensorflow as tf

    if isinstance(value, dict):
        return {key: from_tf(child) for key, child in value.items()}
    if isinstance(value, tf.data.Dataset):
        # tf.data sets aside room for a whole batch, so it must be no larger than needed.
        return from_tf(next(iter(value.batch(sum(1 for _ in value)))))
    if isinstance(value, tf.RaggedTensor):
        rows = from_tf(value.values)
        edges = value.row_splits.numpy()
        return [rows[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    array = value.numpy()
    if value.dtype == tf.string:
        return np.frompyfunc(bytes.decode, 1, 1)(array)
    return array


def stock_examples(path, split):
    """Returns a split's examples as stock TFDS decodes them with TensorFlow, in stored order."""
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(path)
    if Snapshot(str(path)).manifest.settings.file_format == "tfrecord":
        in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
        return [from_tf(each) for each in builder.as_dataset(split=split, read_config=in_order)]
    # TFDS's NumPy decoder damages some images, so its ArrayRecord reader feeds TensorFlow's.
    raw = builder.as_data_source(
        split=split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
    )
    return [from_tf(builder.info.features.deserialize_example(record)) for record in raw]


def assert_reads_as_stock(path):
    for split in Snapshot(str(path)).manifest.splits:
        view = runsets.open(path, split=split)
        assert len(view)
        assert_same([view[i] for i in range(len(view))], stock_examples(path, split))


def write_numbers(data_dir, name="numbers", sizes=(7, 1, 12, 5), start=0, **options):
    """Writes runs r0, r1, ... whose examples count upwards. The last run is in `test`."""
    for number, size in enumerate(sizes):
        examples = [
            {
                "n": n,
                "text": f"é{n}",
                "deep": {"tokens": list(range(n % 4)), "x": np.full(2, n / 2)},
            }
            for n in range(start, start + size)
        ]
        split = "test" if number == len(sizes) - 1 else "train"
        runsets.write(name, examples, run=f"r{number}", split=split, data_dir=data_dir, **options)
        start += size
    return runsets.open(name, data_dir=data_dir)


def numbers(view):
    return [int(n) for n in view["n"]]
