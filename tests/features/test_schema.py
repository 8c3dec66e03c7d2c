"""Features are compared, stored and inferred in the ways that stored datasets rely on."""

import subprocess
import sys
import typing

import pytest

from runsets import schema
from runsets.codecs.leaves.registry import codec_for
from runsets.features import features_json, inference

# Each `repr` is part of written runs' UUIDs.
LEAVES = {
    "Tensor(shape=(None, 2), dtype='int8', encoding='zlib')": schema.Tensor(
        (None, 2), "int8", "zlib"
    ),
    "Image(shape=(None, None, 3), dtype='uint8', format='png')": schema.Image(),
    "Text()": schema.Text(),
    "Label(names=('a',), num_classes=1)": schema.Label(["a"]),
    "BBox()": schema.BBox(),
}


@pytest.mark.parametrize("kind", typing.get_args(schema.Leaf))
def test_each_kind_of_leaf_has_a_codec_a_pinned_repr_and_json_that_reads_back(kind):
    (leaf,) = [leaf for leaf in LEAVES.values() if type(leaf) is kind]
    assert LEAVES[repr(leaf)] is leaf
    assert codec_for(leaf).exact(in_sequence=False) is leaf
    assert features_json.from_json(features_json.to_json({"x": leaf})) == {"x": leaf}


def test_a_comparison_gives_each_side_and_the_same_as_lines():
    found = {"a": schema.Text(), "b": schema.Label(["x, expected y"]), "same": schema.BBox()}
    expected = {"b": schema.Label(["z"]), "c": schema.BBox(), "same": schema.BBox()}
    assert schema.compare(found, expected) == [
        schema.Difference("a", "text", None),
        schema.Difference("b", "label (1 classes: x, expected y)", "label (1 classes: z)"),
        schema.Difference("c", None, "float32[4]"),
    ]
    assert schema.differences(found, expected) == [
        "a: found text, expected nothing",
        "b: found label (1 classes: x, expected y), expected label (1 classes: z)",
        "c: found nothing, expected float32[4]",
    ]


@pytest.mark.parametrize(
    ("value", "description"),
    [
        ([], "The lists were all empty, so this type is a guess."),
        ([1], "Python integers."),
        ([b"a"], "Bytes, not text."),
    ],
)
def test_what_inference_leaves_open_is_stored_in_the_same_words(value, description):
    stored = features_json.to_json({"x": inference.guess(value)})
    assert schema.fields(features_json.from_json(stored))["x"].leaf.stock["description"] == (
        description
    )


def test_reading_features_imports_no_numpy():
    code = "import sys, runsets.features.features_json; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
