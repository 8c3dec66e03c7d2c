"""`block=N` makes one run of several episodes."""

import h5py
import numpy as np
import pytest

from hdf5_builds import assert_same, build, failure, load, statuses, warnings
from hdf5_samples import add_episode, robomimic_episode, write_robomimic
from runsets.readers.hdf5 import tree

BLOCK = {"block": 4}


@pytest.fixture
def source(tmp_path):
    return write_robomimic(tmp_path / "demo.hdf5", [2 + index % 3 for index in range(10)])


def flat(value, path=""):
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: value}
    inner = (flat(item, f"{path}/{key}") for key, item in value.items() if key != "origin")
    return {key: item for each in inner for key, item in each.items()}


@pytest.mark.parametrize("options", [{}, {"clip": 2}, {"steps": True}])
@pytest.mark.parametrize("loaded", [0, tree.LOADED_BYTES])
def test_blocks_hold_the_same_examples_as_single_episodes(
    source, tmp_path, monkeypatch, options, loaded
):
    single = load(build(source, tmp_path / "single", options=options).path)
    monkeypatch.setattr(tree, "LOADED_BYTES", loaded)
    result = build(source, tmp_path / "joined", options=options | BLOCK)
    assert [run.name for run in result.runs] == [
        f"demo.hdf5/demo_{span}" for span in ("0-3", "4-7", "8-11")
    ]
    joined = {f"demo.hdf5/{key}": each for (_, key), each in load(result.path).items()}
    assert joined.keys() == {"/".join(origin) for origin in single}
    for origin, example in single.items():
        found, expected = flat(joined["/".join(origin)]), flat(example)
        assert found.keys() == expected.keys()
        for path, value in expected.items():
            assert_same(np.asarray(found[path]), np.asarray(value))


def test_adding_or_removing_an_episode_converts_only_its_own_block(source, tmp_path):
    build(source, tmp_path / "out", options=BLOCK)
    add_episode(source, "demo_10", robomimic_episode(3))
    with h5py.File(source, "a") as file:
        del file["data/demo_0"]
    result = build(source, tmp_path / "out")
    assert [run.reason for run in result.runs] == ["demo_0 removed", "unchanged", "demo_10 added"]


def test_masks_still_place_each_episode(tmp_path):
    masks = {"train": ["demo_0", "demo_2"], "valid": ["demo_1", "demo_9"]}
    source = write_robomimic(tmp_path / "demo.hdf5", masks=masks)
    result = build(source, tmp_path / "out", options=BLOCK)
    assert list(load(result.path, "valid")) == [("demo.hdf5/demo_0-3.valid", "demo_1/0")]
    assert result.splits == {"train": 2, "valid": 1}
    assert "mask/valid lists demo_9" in str(warnings(result))


def test_an_episode_without_a_number_stays_a_run(source, tmp_path):
    add_episode(source, "demo_extra", robomimic_episode(3))
    result = build(source, tmp_path / "out", options=BLOCK)
    assert statuses(result)["demo.hdf5/demo_extra"] == "built"
    assert sum(result.splits.values()) == 11


def test_a_fault_or_a_warning_names_its_episode(source, tmp_path):
    with h5py.File(source, "a") as file:
        file["data/demo_1"].attrs["num_samples"] = 99
    result = build(source, tmp_path / "out", options=BLOCK)
    assert "demo_1: The attribute num_samples is 99" in str(warnings(result))
    add_episode(source, "demo_10", robomimic_episode(3) | {"actions": np.zeros((3, 6))})
    expected = "demo_10 differs from demo_8: actions: found float64[?,6], expected float64[?,7]"
    assert expected in failure(source, tmp_path / "out")
