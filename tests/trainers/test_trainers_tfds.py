"""Datasets load in the environment of OpenVLA and Octo: TensorFlow 2.15 and TFDS 4.9.3.

scripts/test.sh installs that. All datasets are read by one process, since it is slow to start.
"""

import dataclasses
import functools
import operator
import os
import pathlib
import pickle
import subprocess

import numpy as np
import pytest

import kind_suites
import runsets
import trainer_samples
from hdf5_builds import assert_same, at
from projects import ROOT
from runsets import schema

KINDS = {name.removeprefix("Test").lower(): suite for name, suite in kind_suites.SUITES.items()}
# TFDS 4.9.3 cannot decode uint64, as docs/fine-tuning.md says.
CASTS = {"l5kit": {"*track_id": "int64"}}
QUIETLY = {"workers": 0, "progress": False}


@dataclasses.dataclass(frozen=True)
class Read:
    data_dir: pathlib.Path
    samples: dict
    found: dict

    def examples(self, name):
        if isinstance(self.found[name], str):
            pytest.fail(self.found[name], pytrace=False)
        return self.found[name]


def trainers_python():
    """CI names the interpreter, so that it fails there if that is absent."""
    named = os.environ.get("RUNSETS_TRAINER_PYTHON")
    usual = ROOT / ".venv/trainers"
    if not named and not (usual / "installed.txt").exists():
        pytest.skip(
            "The trainers' environment is absent. scripts/test.sh makes it with Python 3.11"
        )
    return named or usual / "bin/python"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    python = trainers_python()
    data_dir = tmp_path_factory.mktemp("data")
    made_up = trainer_samples.MADE_UP.items()
    samples = {name: make(tmp_path_factory.mktemp(name)) for name, make in made_up}
    if os.environ.get("RUNSETS_SAMPLES"):
        real = pathlib.Path(os.environ["RUNSETS_SAMPLES"])
        samples |= {name: make(real) for name, make in trainer_samples.REAL.items()}
    for name, sample in samples.items():
        settings = {"preset": "vla", **sample.settings, **QUIETLY}
        runsets.build(sample.source, name=f"vla_{name}", data_dir=data_dir, **settings)
    for name, suite in KINDS.items():
        source = tmp_path_factory.mktemp(name)
        suite().write_source(source, 1)
        settings = {"kind": suite.kind, "options": dict(suite.options), **QUIETLY}
        settings["cast"] = CASTS.get(suite.kind, {})
        runsets.build(source, name=f"kind_{name}", data_dir=data_dir, **settings)
    script = pathlib.Path(__file__).with_name("read_datasets.py")
    result = data_dir / "read.pickle"
    subprocess.run([python, "-E", script, data_dir / "runset", result], check=True, timeout=600)
    return Read(data_dir, samples, pickle.loads(result.read_bytes()))


def test_the_environment_is_the_trainers(read):
    assert read.found["versions"] == ("2.15.0", "4.9.3")


@pytest.mark.parametrize("name", [*trainer_samples.MADE_UP, *trainer_samples.REAL])
def test_undecoded_steps_have_the_right_numbers_pictures_and_text(read, name):
    if name not in read.samples:
        pytest.skip("RUNSETS_SAMPLES is not set")
    sample, splits = read.samples[name], read.examples(f"vla_{name}")
    assert set(splits) == ({"train", "val"} if len(sample.steps) > 1 else {"train"})
    episodes = [episode for each in splits.values() for episode in each]
    names = [episode["origin"]["run"].decode().rpartition("/")[2] for episode in episodes]
    assert sorted(names) == sorted(sample.steps)
    for run, episode in zip(names, episodes, strict=True):
        steps = episode["steps"]
        for path, expected in sample.steps[run].items():
            assert_right(at(steps, path), np.asarray(expected), sample.picture_error)
        if sample.instruction:
            texts = [sample.instruction.encode()] * len(steps["action"])
            assert steps["language_instruction"].tolist() == texts


def assert_right(found, expected, picture_error):
    if expected.dtype.kind == "f":
        assert_same(found, expected.astype(np.float32))
    elif expected.dtype.kind in "OSU":
        assert found.tolist() == np.char.encode(expected.astype(str)).tolist()
    elif expected.ndim == 4:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert np.abs(found.astype(int) - expected).mean() <= picture_error
    else:
        assert_same(found, expected)


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_loads_with_the_values_that_a_view_gives(read, name):
    view = runsets.open(f"kind_{name}", data_dir=read.data_dir)
    expected = {(x["origin"]["run"], x["origin"]["key"]): x for x in view}
    examples = read.examples(f"kind_{name}")
    assert len(examples) == len(expected) > 0
    for example in examples:
        wanted = expected[example["origin"]["run"].decode(), example["origin"]["key"].decode()]
        for path, field in schema.fields(view.features).items():
            # A nested dataset and nested sequences come as lists.
            is_array = len(field.lengths) < 2 and not isinstance(example[field.keys[0]], list)
            if is_array and field.leaf.dtype != "string":
                found, right = (
                    functools.reduce(operator.getitem, field.keys, each)
                    for each in (example, wanted)
                )
                if isinstance(field.leaf, schema.Image) and field.leaf.dtype == "uint8":
                    # JPEG decoders differ a little.
                    assert np.abs(np.asarray(found, int) - right).mean() <= 2, path
                else:
                    np.testing.assert_array_equal(found, right, path)


def test_a_seed_of_64_bits_arrives_whole(read):
    episodes = [each for split in read.examples("vla_minari").values() for each in split]
    seeds = sorted(int(each["episode_metadata"]["attributes"]["seed"]) for each in episodes)
    assert seeds == [2**63 - 1 + number for number in range(len(episodes))]
