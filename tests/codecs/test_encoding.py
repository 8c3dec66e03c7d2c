"""We write TFDS's formats without TFDS, so each is compared here with what TFDS does."""

import json

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import runsets
from runsets import schema
from runsets.codecs import encoding
from runsets.codecs.arrays import as_dtype
from runsets.features import exactness, features_json
from runsets.shards import permutation
from runsets.store import layout

F = tfds.features
PNG = tf.io.encode_png(np.arange(24, dtype=np.uint8).reshape(2, 4, 3)).numpy()
OURS = {
    "image": schema.Sequence(schema.Image((None, 4, 3)), 2),
    "text": schema.Text(),
    "numbers": {
        "few": schema.Tensor((2,), "int64"),
        "many": schema.Tensor((None,), "int64"),
        "flag": schema.Tensor((), "bool"),
        "raw": schema.Tensor((None, None), "float64", "bytes"),
        "half": schema.Tensor((None, 2), "float16"),
    },
    "objects": schema.Sequence(
        {"label": schema.Label(["a", "b"]), "boxes": schema.Sequence(schema.BBox())}
    ),
    "steps": schema.Sequence({"words": schema.Tensor((2,), "string")}, dataset=True),
}
STOCK = F.FeaturesDict(
    {
        "image": F.Sequence(F.Image(shape=(None, 4, 3), encoding_format="png"), length=2),
        "text": F.Text(),
        "numbers": {
            "few": F.Tensor(shape=(2,), dtype=np.int64),
            "many": F.Tensor(shape=(None,), dtype=np.int64),
            "flag": np.bool_,
            "raw": F.Tensor(shape=(None, None), dtype=np.float64, encoding="bytes"),
            "half": F.Tensor(shape=(None, 2), dtype=np.float16),
        },
        "objects": F.Sequence(
            {"label": F.ClassLabel(names=["a", "b"]), "boxes": F.Sequence(F.BBoxFeature())}
        ),
        "steps": F.Dataset({"words": F.Tensor(shape=(2,), dtype=np.str_)}),
    }
)


def example(size):
    edges = [sign * (2**bits + step) for sign in (1, -1) for bits in range(62) for step in (-1, 0)]
    return {
        "image": [PNG, PNG],
        "text": "größe" * size,
        "numbers": {
            "few": np.array([-(2**63), 2**63 - 1]),
            "many": np.array(edges * size, np.int64),
            "flag": True,
            "raw": np.full((size, 3), 0.1),
            "half": np.full((size, 2), 0.1, np.float16),
        },
        "objects": [{"label": "b", "boxes": [F.BBox(0.0, 0.0, 0.5, 1.0)] * i} for i in range(size)],
        "steps": [{"words": ["x", ""]}] * size,
    }


@pytest.mark.parametrize("size", [0, 1, 3])
def test_records_are_those_of_tfds_s_own_serializer(size):
    serializer = tfds.core.example_serializer.ExampleSerializer(STOCK.get_serialized_info())
    expected = serializer.get_tf_example(STOCK.encode_example(example(size)))
    assert type(expected).FromString(encoding.Encoder(OURS)(example(size))) == expected


def test_features_are_stored_as_tfds_stores_them(tmp_path):
    STOCK.save_config(tmp_path)
    stored = features_json.to_json(OURS)
    assert stored["features"] == json.loads((tmp_path / "features.json").read_text())
    assert stored["labels"] == {"objects-label": ["a", "b"]}
    assert (tmp_path / "objects-label.labels.txt").exists()
    assert features_json.from_json(stored) == features_json.declared(STOCK) == OURS


@pytest.mark.parametrize("count", [1, 99_999, 100_000, 100_001])
def test_shards_are_named_as_tfds_names_them(count):
    template = tfds.core.ShardedFileTemplate(
        data_dir="/d", dataset_name="runset", split="train", filetype_suffix="tfrecord"
    )
    expected = template.sharded_filepath(shard_index=0, num_shards=count).name
    assert layout.shard_names("runset", "train", "tfrecord", 0, count).data == expected


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (0.1, "float32"),
        (1.5, "int32"),
        (-1, "uint8"),
        (256, "uint8"),
        (2, "bool"),
        (float("nan"), "int64"),
        (1e39, "float32"),
        (np.int64(2**53 + 1), "float64"),
        (np.int8(-1), "uint64"),
        (np.uint64(2**63), "int64"),
        ([2**53 + 1, 0.5], "float64"),
        (2**64, "uint64"),
        ("1", "int32"),
        (None, "float32"),
        ([[1], [1, 2]], "int32"),
    ],
)
def test_a_cast_that_would_change_a_value_is_refused(value, dtype):
    with pytest.raises(runsets.DataError, match="found"):
        as_dtype(value, dtype)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [([0.5, np.nan, -np.inf], "float16"), ([255.0], "uint8"), ([2**64 - 1, 0], "uint64")],
)
def test_a_cast_that_keeps_every_value_is_made(value, dtype):
    np.testing.assert_array_equal(as_dtype(value, dtype), np.array(value, dtype), strict=True)


@pytest.mark.parametrize("count", [1, 2, 5, 16, 17, 1000])
def test_the_shuffle_is_a_permutation_with_an_inverse(count):
    order = permutation.packed_to_linked(range(count), count, 7)
    assert sorted(order) == list(range(count))
    assert permutation.linked_to_packed(order, count, 7).tolist() == list(range(count))


@pytest.mark.parametrize("dtype", sorted(schema.DTYPES))
def test_a_fast_path_gives_the_same_bytes_or_error_as_the_long_way(dtype, monkeypatch):
    def outcome(encode, value):
        try:
            return encode({"x": value})
        except runsets.DataError as error:
            return str(error)

    grid = np.arange(-3, 3).reshape(3, 2)
    values = ["", "a", "é", "\udcff", b"a", True, -1, 300, 2**63 - 1, -(2**63), 2**63, 0.5, []]
    for kind in sorted(schema.DTYPES - {"string"}):
        array = grid.astype(kind)
        swapped = array.astype(array.dtype.newbyteorder())
        values += [array, array.T, array[:0], array[:, 0], array[0, 0], array[0, 0, ...], swapped]
    leaves = [
        schema.Tensor(shape, dtype, chosen)
        for shape in [(), (3,), (None,), (3, 2), (None, 2), (2, None)]
        for chosen in (["none"] if dtype == "string" else ["none", "bytes", "zlib"])
    ]
    features = [exactness.exact({"x": leaf}) for leaf in [*leaves, schema.Text()]]
    quick = [encoding.Encoder(each) for each in features]
    monkeypatch.setattr(encoding, "_fast_path", lambda field, codec: None)
    for each, encode in zip(features, quick, strict=True):
        slow = encoding.Encoder(each)
        for value in values:
            assert outcome(encode, value) == outcome(slow, value), (each, value)
