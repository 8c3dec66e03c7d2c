"""Reading exports with the real `datasets` and `webdataset`, and comparing them with views."""

import json
import pathlib

import numpy as np
import PIL.Image

import runsets
from runsets import schema


def export(dataset, folder, format, **options):
    return runsets.export(dataset, folder, format=format, progress=False, **options)


def load_dataset(folder, **options):
    import datasets

    return datasets.load_dataset(str(folder), **options)


def tar_samples(folder, split, *decoding):
    import webdataset

    shards = sorted(map(str, pathlib.Path(folder).glob(f"data/{split}-[0-9]*.tar")))
    samples = webdataset.WebDataset(shards, shardshuffle=False)
    return list(samples.decode(*decoding) if decoding else samples)


def assert_parquet_equals(folder, snapshot):
    """Compares all that `datasets` gives with a view's values, bit for bit, and the dtypes."""
    loaded = load_dataset(folder)
    assert {split: len(rows) for split, rows in loaded.items()} == _splits(snapshot)
    for split, rows in loaded.items():
        view = runsets.open(snapshot, split=split)
        fields = schema.fields(view.features)
        features = rows.features.flatten()
        assert set(features) == {".".join(field.keys) for field in fields.values()}
        for field in fields.values():
            feature = features[".".join(field.keys)]
            while hasattr(feature, "feature"):
                feature = feature.feature
            assert feature.dtype in (field.leaf.dtype, "PIL.Image.Image", "binary"), field.path
        for row, example in zip(rows, view, strict=True):
            for field in fields.values():
                _assert_equal(_at(row, field.keys), _at(example, field.keys), field.path)


def assert_tars_equal(folder, snapshot):
    """As `assert_parquet_equals`, for what the stock decoders of `webdataset` give."""
    members = json.loads(pathlib.Path(folder, "fields.json").read_text())
    for split in _splits(snapshot):
        view = runsets.open(snapshot, split=split)
        fields = schema.fields(view.features)
        assert members.keys() == fields.keys()
        by_mode = {}
        for path, field in fields.items():
            is_picture = isinstance(field.leaf, schema.Image)
            mode = {1: "l8", 4: "rgba8"}.get(field.shape[-1], "rgb8") if is_picture else "rgb8"
            if mode not in by_mode:
                by_mode[mode] = tar_samples(folder, split, mode)
            for sample, example in zip(by_mode[mode], view.select(path), strict=True):
                found = _member(sample, members[path]["member"])
                _assert_equal(found, _at(example, field.keys), path)


def _splits(snapshot):
    return dict(runsets.info(snapshot).splits)


def _at(tree, keys):
    for key in keys:
        tree = tree[key]
    return tree


def _member(sample, name):
    value = sample[name]
    if name.endswith(".list.json"):
        return _listed(sample, value)
    if name.endswith(".npz"):
        return _rows({tuple(map(int, index.split("/"))): item for index, item in value.items()})
    return value


def _listed(sample, names):
    return sample[names] if isinstance(names, str) else [_listed(sample, name) for name in names]


def _rows(by_index):
    if () in by_index:
        return by_index[()]
    return [
        _rows({index[1:]: item for index, item in by_index.items() if index[0] == number})
        for number in range(len({index[0] for index in by_index}))
    ]


def _assert_equal(found, expected, path):
    if isinstance(expected, str | bytes):
        # A field of text is exported as bytes if any of it is not UTF-8.
        wanted = expected.encode() if type(found) is bytes and type(expected) is str else expected
        assert (type(found), found) == (type(wanted), wanted), path
    elif isinstance(found, list) and (isinstance(expected, list) or _holds_objects(found)):
        assert len(found) == len(expected), path
        for ours, theirs in zip(found, expected, strict=True):
            _assert_equal(ours, theirs, path)
    else:
        _assert_same_bits(found, np.asarray(expected), path)


def _holds_objects(found):
    """Returns whether nested lists end in something else than Python's numbers, or in nothing."""
    while isinstance(found, list) and found:
        found = found[0]
    return not isinstance(found, int | float)


def _assert_same_bits(found, expected, path):
    if isinstance(found, PIL.Image.Image | np.ndarray):
        array = np.asarray(found)
        if expected.ndim == 3 and array.ndim == 2:  # A grey picture has no axis of channels.
            array = array[..., None]
    else:
        array = np.array(found, expected.dtype)
        if array.dtype.kind == "f":  # That must not have rounded.
            np.testing.assert_array_equal(array, np.array(found), err_msg=path)
    assert (array.dtype, array.shape) == (expected.dtype, expected.shape), path
    assert array.tobytes() == expected.tobytes(), path
