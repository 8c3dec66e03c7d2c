"""Runs share a form only if their features are the same in every stored detail."""

import enum

import numpy as np
import tensorflow_datasets as tfds

from runsets import schema
from runsets.features import features_json
from runsets.store import forms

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
