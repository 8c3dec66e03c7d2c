"""For the contract suite: comparing an example that was read back with the one a reader gave."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs import image_files
from runsets.codecs.checked import Checked


def assert_equal(features: schema.Features, found: Any, given: Any, where: str) -> None:
    """Raises AssertionError unless `found` has the features' dtypes and the given values."""
    for name in features.keys() - {"origin"}:
        _compare(features[name], found[name], given[name], f"{where}: {name}")


def parsed_by_tfds(record: bytes, features: Any) -> Any:
    """Returns the values of a serialized example, which need not have an origin yet."""
    import tensorflow_datasets as tfds

    own = schema.without_origin(features)
    return tfds.as_numpy(tfds.features.FeaturesDict(own).deserialize_example(record))


def _compare(feature: schema.Feature, found: Any, given: Any, where: str) -> None:
    if isinstance(feature, Mapping):
        for name, child in feature.items():
            _compare(child, found[name], given[name], f"{where}/{name}")
    elif isinstance(feature, schema.Sequence):
        ours = _items(feature.feature, found)
        theirs = _items(feature.feature, given)
        assert len(ours) == len(theirs), f"{where}: found {len(ours)} items, not {len(theirs)}"
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            _compare(feature.feature, *pair, where=f"{where}[{index}]")
    elif feature.dtype == "string":
        np.testing.assert_equal(_texts(found), _texts(given), err_msg=where)
    else:
        _compare_numbers(feature, np.asarray(found), given, where)


def _compare_numbers(
    leaf: schema.Leaf, found: NDArray[np.generic], given: object, where: str
) -> None:
    assert found.dtype == leaf.dtype, f"{where}: found {found.dtype}, expected {leaf.dtype}"
    data = given.data if isinstance(given, Checked) else given
    # JPEG decoders round differently, though they are given the same bytes.
    lossy = isinstance(leaf, schema.Image) and leaf.format != "png"
    if isinstance(leaf, schema.Label) and isinstance(given, str):
        given = leaf.names.index(given)
    elif isinstance(leaf, schema.Image) and isinstance(data, bytes):
        given = image_files.decode(data).view(leaf.dtype)
    elif isinstance(leaf, schema.Tensor) and isinstance(given, Checked):
        raw = zlib.decompress(given.data) if leaf.encoding == "zlib" else given.data
        given = np.frombuffer(raw, leaf.dtype).reshape(found.shape)
    expected = np.asarray(given)
    if expected.size or found.size:
        assert found.shape == expected.shape, f"{where}: found {found.shape}, not {expected.shape}"
        if lossy:
            assert np.abs(found - expected.astype(float)).mean() < 4, f"{where}: pixels differ"
        else:
            np.testing.assert_array_equal(found, expected, err_msg=where)


def _items(feature: schema.Feature, value: Any) -> list[Any]:
    """Returns a sequence's items, whether it is a list of dicts or a dict of lists."""
    if not isinstance(value, Mapping):
        return list(value)
    while isinstance(feature, schema.Sequence):
        feature = feature.feature
    assert isinstance(feature, Mapping)
    columns = [_items(child, value[name]) for name, child in feature.items()]
    return [dict(zip(feature, row, strict=True)) for row in zip(*columns, strict=True)]


def _texts(value: Any) -> bytes | list[object]:
    """Returns text of any form as bytes, in nested lists."""
    if hasattr(value, "numpy"):  # `tfds.as_numpy` leaves ragged features as tensors.
        value = value.numpy()
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes):
        return bytes(value)
    return [_texts(item) for item in value]
