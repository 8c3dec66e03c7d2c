"""When a new class shifts a table of labels, all runs are converted again, or a warning says so."""

import pathlib

import pytest

import runsets

BUILDER = """
import glob, os, random, tempfile, types

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds


def classes():
    return sorted(os.listdir("data"))


def unpacked():
    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(folder + "/data")
    return 0


class Classes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    TABLE = {{}}

    def __init__(self, **keywords):
        super().__init__(**keywords)
        {constructor}

    def _info(self):
        features = tfds.features.FeaturesDict({{"label": {feature}}})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        {splitting}
        return {{"train": self._generate_examples("data/*/*.txt")}}

    def _generate_examples(self, path):
        for file in glob.glob(path):
            name = file.split("/")[-2]
            yield name, {{"label": {label}}}
"""


@pytest.fixture(autouse=True)
def two_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add("cat", "dog")


def add(*names):
    for name in names:
        pathlib.Path("data", name).mkdir(parents=True)
        pathlib.Path("data", name, "0.txt").write_text(name)


def build(label, constructor="pass", splitting="pass", feature="np.int64", workers=0):
    text = BUILDER.format(
        label=label, constructor=constructor, splitting=splitting, feature=feature
    )
    pathlib.Path("classes.py").write_text(text)
    return runsets.build("data", kind="classes.py", data_dir="out", split="train", workers=workers)


def warnings(result):
    return [*result.warnings, *(text for run in result.runs for text in run.warnings)]


@pytest.mark.parametrize(
    "builder",
    [
        {
            "constructor": "self.found = dict(names=None)",
            "splitting": "self.found['names'] = classes()",
            "label": "self.found['names'].index(name)",
        },
        {
            "constructor": "self.encoder = types.SimpleNamespace()",
            "splitting": "self.encoder.names = classes()",
            "label": "self.encoder.names.index(name)",
        },
        {
            "splitting": "self.TABLE['names'] = classes()",
            "label": "self.TABLE['names'].index(name)",
        },
        {"feature": "tfds.features.ClassLabel(names=classes())", "label": "name"},
    ],
    ids=["dict", "object", "class", "features"],
)
@pytest.mark.parametrize("workers", [0, 1])
def test_a_new_class_converts_all_runs_again(builder, workers):
    assert not warnings(build(**builder, workers=workers))
    pathlib.Path("data/dog/1.txt").write_text("another dog")
    assert [run.status for run in build(**builder).runs] == ["reused", "reused", "built"]
    add("ant")
    result = build(**builder)
    labels = {each["origin"]["run"][:3]: each["label"] for each in runsets.open(result.path)}
    assert labels == {"ant": 0, "cat": 1, "dog": 2} and not warnings(result)


@pytest.mark.parametrize(
    "builder",
    [
        {"label": "classes().index(name)"},
        {"label": "self.names.index(name)", "constructor": "self.names = classes()"},
    ],
    ids=["generator", "constructor"],
)
def test_listing_the_folder_of_all_runs_is_warned_of(builder, tmp_path):
    assert f"The builder lists {tmp_path / 'data'}. " in warnings(build(**builder))[0]


def test_listing_nothing_else_than_the_run_is_not_warned_of():
    add("fox [1]")
    assert not warnings(build("len(name)"))


@pytest.mark.parametrize(
    "builder",
    [
        {"constructor": "self.all = classes()"},
        {"constructor": "self.groups = pd.DataFrame(dict(a=[1, 2])).groupby('a')"},
        {
            "constructor": "self.rng = random.Random()",
            "splitting": "self.rng.random()",
            "label": "int(self.rng.random())",
        },
        {
            "constructor": "self.tree = []; self.tree.append(self.tree)",
            "splitting": "assert self.tree",
            "label": "len(self.tree)",
        },
        {"splitting": "self.TABLE[len(self.TABLE)] = 0", "label": "len(self.TABLE)"},
        {"label": "unpacked()"},
    ],
    ids=["listing", "groupby", "chance", "cycle", "class", "scratch"],
)
@pytest.mark.parametrize("workers", [0, 1])
def test_other_state_is_no_table_of_the_runs(builder, workers):
    builder = {"label": "0", **builder}
    assert not warnings(build(**builder, workers=workers))
    add("ant")
    assert [run.status for run in build(**builder).runs] == ["built", "reused", "reused"]


def test_label_names_that_are_lost_in_another_folder_need_confirming(monkeypatch):
    build("0", feature="tfds.features.ClassLabel(names=['none', *sorted(glob.glob('data/*'))])")
    monkeypatch.chdir("out")
    with pytest.raises(runsets.ConfirmationError, match="own paths find no file"):
        runsets.build(name="data", data_dir=".", workers=0)
