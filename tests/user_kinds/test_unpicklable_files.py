"""Code named as FILE.py reaches the workers also when the file holds what cannot be pickled."""

import pytest

import runsets

FILE = "notes_dataset_builder.py"
LOCKED = """
import threading

LOCK = threading.Lock()


def parse(text):
    with LOCK:
        return int(text)
"""
READER = """
import runsets


class Notes(runsets.Reader):
    kind = "notes"

    def find(self, folder):
        return [folder.run(name) for name in folder.files]

    def read(self, run):
        return runsets.Contents([(0, {"n": parse(run.read())})])
"""
BUILDER = """
import dataclasses, pathlib
import numpy as np
import tensorflow_datasets as tfds


@dataclasses.dataclass
class Config(tfds.core.BuilderConfig):
    shift: int = 0


class Builder(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = [Config(name="plain")]

    def _info(self):
        return self.dataset_info_from_configs(features=tfds.features.FeaturesDict({"n": np.int64}))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(path="notes/*.txt")}

    def _generate_examples(self, path):
        yield 0, {"n": parse(pathlib.Path(path).read_text()) + self.builder_config.shift}
"""
FUNCTION = """
def double(example):
    return {"n": 2 * parse(example["n"])}
"""


def build(folder, kind, **keywords):
    source = folder / "notes"
    source.mkdir()
    for number in (1, 2):
        (source / f"{number}.txt").write_text(str(number))
    (folder / FILE).write_text(LOCKED + kind)
    where = {"name": "notes", "data_dir": folder / "data"}
    runsets.build(source, kind=str(folder / FILE), **where, workers=1, **keywords)
    return sorted(example["n"] for example in runsets.open("notes", data_dir=folder / "data"))


@pytest.mark.parametrize("kind", [READER, BUILDER], ids=["reader", "builder"])
def test_a_kind_with_a_lock_converts_in_workers(tmp_path, kind):
    assert build(tmp_path, kind) == [1, 2]


def test_a_mapped_function_with_a_lock_runs_in_workers(tmp_path):
    (tmp_path / "edit.py").write_text(LOCKED + FUNCTION)
    assert build(tmp_path, READER, map=f"{tmp_path}/edit.py:double") == [2, 4]


def test_a_file_that_runs_differently_in_a_worker_is_refused_by_its_name(tmp_path):
    by_process = READER.replace("parse(run.read())", "parse(PID)") + "import os; PID = os.getpid()"
    with pytest.raises(runsets.BuildError, match=rf"imported from \S+/{FILE} is not what"):
        build(tmp_path, by_process)
