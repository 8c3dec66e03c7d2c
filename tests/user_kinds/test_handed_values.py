"""What `_split_generators` gives the generator: its own paths, and tables made of all runs."""

import collections
import dataclasses
import glob
import pathlib

import numpy as np
import pytest

import runsets
from runsets.user_kinds.builder import handed_values

BUILDER = """
import functools, glob, os, random

import tensorflow_datasets as tfds


def names_of(builder):
    return builder.names


class Told(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, **keywords):
        self.names = []
        super().__init__(**keywords)

    @functools.cached_property
    def kept_names(self):
        return self.names

    def _scan(self):
        self.all = sorted(glob.glob("data/*/*.txt"))

    def _info(self):
        features = tfds.features.FeaturesDict({{"value": tfds.features.Text()}})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        self._scan()
        self.names = sorted({{open(path).read()[4] for path in self.all}})
        return {{"train": self._generate_examples({arguments})}}

    def _generate_examples(self, paths, table=None):
        for path in glob.glob(paths, recursive=True) if isinstance(paths, str) else paths:
            yield str(path), {{"value": str({value})}}
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add("mon/b1.txt", "tue/c1.txt")


def add(*names):
    for name in names:
        path = pathlib.Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)


def build(arguments, value, workers=0, **keywords):
    pathlib.Path("told.py").write_text(BUILDER.format(arguments=arguments, value=value))
    return runsets.build(
        "data", kind="told.py", data_dir="out", split="train", workers=workers, **keywords
    )


def values():
    view = runsets.open("data", data_dir="out")
    return {example["origin"]["run"]: example["value"] for example in view}


def built(result):
    return [run.name for run in result.runs if run.status == "built"]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("paths", ["self.all", "'data/*/*.txt'"])
def test_a_relative_path_reaches_the_generator_as_the_builder_spells_it(paths, workers):
    assert not build(paths, "path.split('/')[1]", workers).warnings
    assert values() == {"mon/b1.txt": "mon", "tue/c1.txt": "tue"}


@pytest.mark.parametrize("start", ["./data/*", "data/../data/*", "data/**/*/**", "link/*"])
def test_any_glob_gives_the_paths_that_it_matches(start):
    pathlib.Path("link").symlink_to("data")
    build(f"'{start}/*.txt'", "path.split('/')", options={"runs": "*/*.txt"})
    paths = sorted(glob.glob(f"{start}/*.txt", recursive=True))
    assert sorted(values().values()) == [str(path.split("/")) for path in paths]


def test_a_listed_name_with_brackets_is_no_glob():
    add("fri/a [1].txt")
    build("self.all", "open(path).read()")
    assert values()["fri/a [1].txt"] == "fri/a [1].txt"


def test_a_table_that_is_empty_in_another_folder_needs_confirming(tmp_path, monkeypatch):
    build("'data/*/*.txt', self.names", "len(table)", workers=1)
    monkeypatch.chdir("out")
    with pytest.raises(runsets.ConfirmationError, match="own paths find no file"):
        runsets.build(name="data", data_dir=".", workers=0)
    monkeypatch.chdir(tmp_path)
    assert set(values().values()) == {"2"}


def test_reading_all_files_for_a_table_is_not_warned_of():
    result = build("self.all, self.names", "table", workers=1)
    assert not any(run.warnings for run in result.runs)


def test_a_listed_folder_keeps_its_one_slash():
    build("sorted(glob.glob('data/*/'))", "path.split('/')")
    assert values() == {"mon": "['data', 'mon', '']", "tue": "['data', 'tue', '']"}


def test_a_table_is_found_by_the_builders_own_paths():
    result = build("self.all, {path: n for n, path in enumerate(self.all)}", "table[path]")
    assert values() == {"mon/b1.txt": "0", "tue/c1.txt": "1"} and not result.warnings


def test_from_another_folder_the_generator_gets_a_path_that_works(tmp_path, monkeypatch):
    build("'data/*/*.txt'", "open(path).read() + ' in ' + path")
    add("tue/d1.txt")
    monkeypatch.chdir("out")
    runsets.build(name="data", data_dir=".", workers=0)
    monkeypatch.chdir(tmp_path)
    assert values()["tue/d1.txt"] == "tue/d1.txt in data/tue/d1.txt"


@pytest.mark.parametrize(
    ("arguments", "table"),
    [
        ("self.all, self.names", "table"),
        ("self.all, dict.fromkeys(self.names).keys()", "list(table)"),
        ("self.all", "self.names"),
        ("self.all", "self.kept_names"),
        ("self.all", "names_of(self)"),
    ],
)
def test_all_runs_are_converted_again_only_when_a_table_of_labels_changes(arguments, table):
    code = arguments, f"{table}.index(os.path.basename(path)[0])"
    build(*code)
    add("tue/b2.txt")
    assert built(build(*code)) == ["tue/b2.txt"]
    add("tue/a1.txt")
    result = build(*code)
    assert values() == {"mon/b1.txt": "1", "tue/a1.txt": "0", "tue/b2.txt": "1", "tue/c1.txt": "2"}
    assert result.runs[0].reason == "the code or its inputs changed"
    assert not any(run.warnings for run in result.runs)


@pytest.mark.parametrize("extra", ["dl_manager", "dl_manager.download_dir", "self._scan"])
def test_the_temporary_folder_of_a_build_converts_nothing_again(extra):
    code = f"self.all, {extra}", "1"
    build(*code)
    assert not build(*code).published


def test_values_that_differ_in_each_process_are_warned_of():
    result = build("self.all, random.random()", "table", workers=1)
    assert all("may not agree with each other" in run.warnings[0] for run in result.runs)


@dataclasses.dataclass
class Scale:
    factor: float


def test_a_digest_tells_plain_values_apart():
    def digest(value):
        return handed_values.digest([{"table": value}])

    large = np.zeros(5000)
    apart = [1, 1.0, "1", b"1", [1], {1}, {1: 2}, {1: 3}, None, Scale(2.0), Scale(3.0), large]
    apart += [np.where(np.arange(5000) == 2500, 1.0, large), large.reshape(50, 100)]
    apart += [{"a": 1, "b": 2}, {"b": 2, "a": 1}, collections.deque("a"), collections.deque("b")]
    apart += [np.float32]
    assert len(set(map(digest, apart))) == len(apart)
    assert handed_values.digest([{}]) == ""
