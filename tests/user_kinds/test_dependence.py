"""A builder whose values depend on other runs is warned of, and no other builder is."""

import pathlib

import pytest

import runsets

BUILDER = """
import glob, os, random, time

import numpy as np
import tensorflow_datasets as tfds


class Counting(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Put train/ there."

    def _info(self):
        features = {{"path": tfds.features.Text(), "meta": {{"id": np.int64, "luck": np.int64}}}}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {{"train": self._generate_examples({given})}}

    def _generate_examples(self, {parameter}):
        print("called")
        files = sorted({listing})
        for i, file in enumerate(files):
            yield i, {{"path": file, "meta": {{"id": {value}, "luck": {luck}}}}}
"""
IN_FOLDER = "glob.glob(f'{path}/*.txt')"
SHAPES = {
    "glob": ("'data/train/*.txt'", "path", "glob.glob(path)"),
    "list": ("glob.glob('data/train/*.txt')", "paths", "paths"),
    "folder": ("'data/train'", "path", IN_FOLDER),
    "manual_dir": ("dl_manager.manual_dir / 'train'", "path", IN_FOLDER),
}
OWN = "int(open(file).read())"


@pytest.fixture(autouse=True)
def two_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add("train/a.txt", "train/b.txt")


def add(*names):
    for number, name in enumerate(names):
        path = pathlib.Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(number))


def warnings(value, shape=SHAPES["glob"], *, luck="0", workers=0, **keywords):
    given, parameter, listing = shape
    text = BUILDER.format(given=given, parameter=parameter, listing=listing, value=value, luck=luck)
    pathlib.Path("counting.py").write_text(text)
    result = runsets.build("data", kind="counting.py", data_dir="out", workers=workers, **keywords)
    assert not any("builder lists" in text for run in result.runs for text in run.warnings)
    return "\n".join(each for each in result.warnings if "other runs" in each)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_number_from_enumerate_is_named(shape):
    assert warnings(OWN, SHAPES[shape]) == ""
    found = warnings("i", SHAPES[shape])
    assert "a.txt and " in found
    assert "each alone: meta/id. " in found


def test_a_worker_compares_too():
    assert "each alone: meta/id. " in warnings("i", workers=1)


def test_a_statistic_of_all_files_is_named():
    assert "each alone: meta/id. " in warnings(f"max({OWN} for file in files)")


def test_a_limit_on_the_files_is_named():
    shape = ("'data/train/*.txt'", "path", "glob.glob(path)[:1]")
    assert "each alone: the number of examples. " in warnings(OWN, shape)


def test_runs_of_one_name_in_several_folders_are_compared():
    add("x/run.dat", "y/run.dat")
    shape = ("'data/*/run.dat'", "path", "glob.glob(path)")
    label = "ord(file.split('/')[-2])"
    assert "each alone: meta/id. " in warnings("i", shape, luck=label, options={"runs": "*/*.dat"})


def test_a_builder_still_finds_the_files_beside_a_run():
    add("train/a.txt.id", "train/b.txt.id")
    assert "each alone: meta/id. " in warnings("i", luck="int(open(file + '.id').read())")


def test_numbering_the_files_inside_a_run_is_not_blamed():
    add("x/0.txt", "x/1.txt")
    shape = ("'elsewhere/episode'", "path", IN_FOLDER)
    assert warnings("i", shape, options={"runs": "*"}) == ""


@pytest.mark.parametrize("luck", ["random.getrandbits(1)", "time.time_ns()"])
def test_chance_is_not_blamed_and_hides_nothing(luck):
    assert warnings(OWN, luck=luck) == ""
    assert "each alone: meta/id. " in warnings("i", luck=luck)


def test_a_comparison_that_fails_is_a_warning():
    assert "not known" in warnings("1 // (2 - len(files))")


def test_later_builds_call_the_builder_only_for_new_runs(capsys):
    assert warnings("i")
    capsys.readouterr()
    for new in ([], ["train/c.txt"], ["train/d.txt", "train/e.txt"]):
        add(*new)
        assert warnings("i") == ""
        assert capsys.readouterr().out.count("called") == len(new)


LABELLED = """
import glob

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds


class Labelled(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = tfds.features.FeaturesDict({{"label": np.int64}})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        self.kept = {labels}
        return {{"train": self._generate_examples({given}, {labels}), {more}}}

    def _generate_examples(self, {parameter}, labels):
        files = sorted({listing})
        for file, label in {pairs}:
            yield file, {{"label": label}}
"""


def labelled(pairs, labels="[7, 7, 7, 9]", shape=SHAPES["list"], more=""):
    add("train/a.txt", "train/b.txt", "train/c.txt", "train/d.txt", "train/README.md")
    given, parameter, listing = shape
    text = LABELLED.format(
        given=given, parameter=parameter, listing=listing, pairs=pairs, labels=labels, more=more
    )
    pathlib.Path("labelled.py").write_text(text)
    options = {"argument": parameter}
    return runsets.build("data", kind="labelled.py", data_dir="out", workers=0, options=options)


@pytest.mark.parametrize(
    "builder",
    [
        {"pairs": "zip(files, labels)"},
        {"pairs": "zip(files, labels)", "shape": SHAPES["glob"]},
        {"pairs": "zip(files, labels)", "shape": SHAPES["folder"]},
        {"pairs": "zip(files, labels)", "labels": "(7, 7, 7, 9)"},
        {"pairs": "zip(files, labels.argmax(1))", "labels": "np.eye(2000)[[70, 70, 70, 90]]"},
        {"pairs": "zip(files, self.kept)"},
        {"pairs": "zip(files, self.kept['train'])", "labels": "dict(train=[7, 7, 7, 9])"},
        {"pairs": "zip(files, labels)", "labels": "pd.Series([7, 7, 7, 9])"},
        {"pairs": "zip(files, labels[1])", "labels": "pd.DataFrame(enumerate([7, 7, 7, 9]))"},
        {"pairs": "zip(files, labels)", "shape": ("np.array(glob.glob('data/*/*.txt'))", "p", "p")},
        {"pairs": "[(file, labels[i]) for i, file in enumerate(files)]"},
    ],
    ids=str,
)
def test_a_list_beside_the_files_is_named_though_its_first_items_are_equal(builder):
    assert "each alone: label. " in "\n".join(labelled(**builder).warnings)


@pytest.mark.parametrize("table", ["labels", "self.kept"])
def test_a_table_as_long_as_the_files_is_not_blamed_or_left_changed(table):
    pairs = f"[(file, {table}[{OWN}]) for file in files]"
    result = labelled(pairs)
    assert not result.warnings
    found = [runsets.open(result.path, run=run.name)[0]["label"] for run in result.runs]
    assert found == [7, 7, 7, 9]


def test_the_split_whose_labels_differ_is_the_one_that_is_tried():
    add("test/a.txt", "test/b.txt")
    more = "'test': self._generate_examples(glob.glob('data/test/*.txt'), [7, 7])"
    assert "each alone: label. " in "\n".join(labelled("zip(files, labels)", more=more).warnings)


def test_a_builder_that_refuses_its_lists_in_another_order_is_tried_without():
    pairs = f"[(file, {{'7779': 1}}[''.join(map(str, labels))] * {OWN}) for file in files]"
    assert not labelled(pairs).warnings


def test_a_split_that_is_chosen_by_place_and_stays_empty_is_named():
    more = "'test': self._generate_examples('data/train/*.txt', slice(3, 4))"
    result = labelled("[(file, 0) for file in files[labels]]", "slice(3)", SHAPES["glob"], more)
    assert "gave no example for test. " in "\n".join(result.warnings)
