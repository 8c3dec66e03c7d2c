"""A builder that gives each split a list of paths decides the runs, and their splits."""

import pathlib
import pickle

import pytest

import runsets
from runsets.user_kinds.builder.finding import Finder
from runsets.user_kinds.builder.listed import Listed

BUILDER = """
import glob, os, pathlib

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds


class Listed(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = tfds.features.FeaturesDict({"path": tfds.features.Text()})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        paths = sorted(glob.glob("data/**/*.txt", recursive=True))
        return {split: self._generate_examples(each) for split, each in LISTS.items()}

    def _generate_examples(self, paths):
        for path in paths:
            yield os.fspath(path), {"path": os.fspath(path)}
"""
FLAT = ["a.txt", "b.txt", "c.txt"]
SLICES = "dict(train=paths[:-1], val=paths[-1:])"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(lists, names):
    pathlib.Path("listed.py").write_text(BUILDER.replace("LISTS", lists))
    for name in names:
        path = pathlib.Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)


def build(**keywords):
    return runsets.build("data", kind="listed.py", data_dir="out", workers=0, **keywords)


def splits_of(result):
    return {run.name: run.split for run in result.runs}


@pytest.mark.parametrize("options", [{}, {"runs": "**/*.txt"}])
@pytest.mark.parametrize(
    "expected",
    [
        {"a.txt": "train", "b.txt": "train", "c.txt": "val"},
        {"train/a.txt": "train", "train/b.txt": "train", "train/c.txt": "val"},
        {"day1/a.txt": "train", "day1/b.txt": "train", "day2/c.txt": "val"},
    ],
)
def test_a_run_has_the_split_that_lists_it(expected, options):
    write(SLICES, expected)
    assert splits_of(build(options=options)) == expected


def test_the_source_may_be_a_link_to_the_listed_folder():
    write(SLICES, FLAT)
    pathlib.Path("link").symlink_to("data")
    result = runsets.build("link", kind="listed.py", data_dir="out", workers=0)
    assert splits_of(result) == {"a.txt": "train", "b.txt": "train", "c.txt": "val"}


def test_a_file_that_no_list_has_is_no_run():
    write("dict(train=paths[:1], val=paths[2:])", FLAT)
    result = build()
    assert splits_of(result) == {"a.txt": "train", "c.txt": "val"}
    assert len(result.warnings) == 1
    assert "data: b.txt." in result.warnings[0]


@pytest.mark.parametrize(
    "holder",
    [
        "tuple",
        "set",
        "iter",
        "np.array",
        "pd.Series",
        "pd.array",
        "lambda own: dict.fromkeys(own).keys()",
        "lambda own: map(pathlib.Path, own)",
        "lambda own: (entry for entry in os.scandir('data') if entry.path in own)",
        "lambda own: [os.path.realpath(path) for path in own]",
        "lambda own: [path.replace('data', 'link') for path in own]",
        "lambda own: [path.replace('.txt', '*') for path in own]",
    ],
)
def test_any_kind_of_list_chooses_the_runs_and_their_splits(holder):
    pathlib.Path("disk").mkdir()
    for name in ("data", "link"):
        pathlib.Path(name).symlink_to("disk")
    write(f"dict(train=({holder})(paths[:2]), val=({holder})(paths[3:]))", [*FLAT, "d.txt"])
    result = build()
    assert splits_of(result) == {"a.txt": "train", "b.txt": "train", "d.txt": "val"}
    assert ["Not taken as runs" in each for each in result.warnings] == [True]
    assert runsets.open(result.path, split="val")[0]["path"].endswith("/d.txt")


@pytest.mark.parametrize(
    ("paths", "found"),
    [
        ("dict.fromkeys(paths)", "a dict"),
        ("pd.DataFrame(dict(path=paths))", "a DataFrame"),
        ("[(path, 0) for path in paths]", "items such as ('data/a.txt', 0)"),
        ("zip(paths, range(3))", "items such as ('data/a.txt', 0)"),
    ],
)
def test_paths_that_are_held_with_other_values_are_refused(paths, found):
    write(f"dict(train={paths})", FLAT)
    with pytest.raises(runsets.UsageError) as caught:
        build()
    assert f"parameter paths {found}, " in str(caught.value)


@pytest.mark.parametrize(
    ("lists", "split", "named"),
    [
        ("train=paths[:2], val=paths[2:], test=paths[2:]", "test", "c.txt (val, test)"),
        ("train=paths, val=paths[2:]", "val", "c.txt (train, val)"),
        ("train=paths[:2], val=paths[2:] * 2", "val", "c.txt (val, val)"),
        ("train=['data/*.txt'], val=['data/c*.txt']", "val", "c.txt (train, val)"),
    ],
)
def test_a_run_that_is_listed_twice_stays_held_out_and_is_named(lists, split, named):
    write(f"dict({lists})", FLAT)
    result = build()
    assert splits_of(result) == {"a.txt": "train", "b.txt": "train", "c.txt": split}
    assert [f"more than once: {named}." in each for each in result.warnings] == [True]


def test_lists_that_name_no_run_are_warned_of():
    write("dict(train=['a.txt', 'b.txt'], val=['c.txt'])", FLAT)
    assert "lists a.txt, b.txt, c.txt, which lead to nothing" in "".join(build().warnings)
    pathlib.Path("old.txt").touch()
    write("dict(train=['old.txt'])", [])
    assert "old.txt, and none of these is a run" in "".join(build().warnings)


def test_a_builder_with_one_list_leaves_the_splits_to_the_dataset():
    write("dict(train=paths)", FLAT)
    assert set(build().splits) == {"train", "test"}


def test_a_list_that_takes_in_a_held_out_run_needs_confirming():
    write(SLICES, FLAT)
    build()
    write(SLICES, ["d.txt"])
    with pytest.raises(runsets.ConfirmationError, match=r"c\.txt"):
        build()
    kept = splits_of(build(assign={"val": ["c.txt"]}))
    assert kept == {"a.txt": "train", "b.txt": "train", "c.txt": "val", "d.txt": "val"}


def test_lists_that_come_out_empty_in_another_folder_move_no_run(tmp_path, monkeypatch):
    write(SLICES, FLAT)
    build()
    monkeypatch.chdir("out")
    with pytest.raises(runsets.ConfirmationError, match=r"c\.txt"):
        runsets.build(name="data", data_dir=tmp_path / "out", workers=0)


def test_a_job_does_not_carry_the_lists():
    fixed = {"train": "", "val": ""}
    finder = Finder(None, fixed, False, Listed({"/data/a.txt": ["train"]}))
    assert pickle.loads(pickle.dumps(finder)) == Finder(None, fixed, False)
