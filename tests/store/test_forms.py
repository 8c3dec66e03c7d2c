"""Runs share a form only if their features are the same in every stored detail."""

import enum

import numpy as np
import pytest
import tensorflow_datasets as tfds

from runsets import digests, schema
from runsets.features import features_json
from runsets.store import forms, tfds_files

F = tfds.features


def test_features_that_differ_only_in_description_do_not_share_their_files():
    for doc in ("metres", "feet"):
        features = features_json.declared({"x": F.Scalar(np.int64, doc=doc)})
        assert doc.encode() in forms.of(features, raw=False).files["features.json"]


def test_label_names_need_not_pickle():
    class Fruit(enum.StrEnum):
        FIG = "fig"

    form = forms.of({"fruit": schema.Label(list(Fruit))}, raw=False)
    assert form.files["fruit.labels.txt"] == b"fig\n"


def test_equal_features_share_one_form():
    first, second = ({"x": schema.Sequence({"y": schema.Label(["a"])})} for _ in range(2))
    assert forms.of(first, raw=False) is forms.of(second, raw=False)


def test_images_that_differ_only_in_their_labels_do_not_share_their_files():
    for name in ("sky", "road"):
        features = features_json.declared({"x": F.LabeledImage(labels=[name], shape=(2, 2, 1))})
        assert forms.of(features, raw=True).files["x.labels.txt"] == f"{name}\n".encode()


def test_changing_the_features_afterwards_leaves_their_form_alone():
    features = {"inner": {"kept": schema.Text()}}
    form = forms.of(features, raw=False)
    record = form.encode({"inner": {"kept": "a"}})
    features["inner"]["added"] = schema.Text()
    assert form.encode({"inner": {"kept": "a"}}) == record
    assert forms.of(features, raw=False).digest != form.digest


def stored_in(folder, form):
    for name, data in form.files.items():
        (folder / name).write_bytes(data)
    return tfds_files.read_features(str(folder))


@pytest.mark.parametrize("box_format", ["REL_YXYX", "XYWH"])
def test_a_run_s_boxes_are_spelled_for_an_old_tfds_and_keep_their_digest(tmp_path, box_format):
    box = F.BBoxFeature(bbox_format=box_format, doc="A crate.")
    features = features_json.declared({"x": F.Sequence({"box": box})})
    form = forms.of(features, raw=True)
    original = features_json.to_json({**features, "origin": schema.ORIGIN})
    assert b"bboxFormat" not in form.files["features.json"]
    assert stored_in(tmp_path, form) == original
    assert form.digest == digests.of_json(original)
    assert F.FeatureConnector.from_config(str(tmp_path))["x"]["box"].bbox_format == box.bbox_format


def test_a_box_with_unusual_json_keeps_its_digest(tmp_path):
    stored = features_json.to_json({"box": schema.BBox()})
    del stored["features"]["featuresDict"]["features"]["box"]["boundingBox"]["dtype"]
    form = forms.of(features_json.from_json(stored), raw=True)
    assert digests.of_json(stored_in(tmp_path, form)) == form.digest
