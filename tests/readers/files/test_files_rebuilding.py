"""A folder of files gives one dataset, however it is named and whatever was built before."""

import numpy as np
import pytest
from PIL import Image

import runsets
from projects import splits_of


@pytest.fixture
def takes(project):
    for number, split in enumerate(["train", "test", "test"]):
        folder = project.source / f"{split}/day/take_{number}"
        (folder / "rgb").mkdir(parents=True)
        np.save(folder / "action.npy", np.full((2, 2), number))
        for step in range(2):
            Image.new("RGB", (8, 8), (number, step, 0)).save(folder / f"rgb/{step}.png")
    return project


@pytest.mark.parametrize("glob", ["*/day/take_*", "*/day", "*/day/*/action.npy"])
def test_runs_that_a_glob_matches_keep_their_folders_split(takes, glob):
    found = splits_of(takes.build(takes.source / glob, kind="files"))
    assert len(found) == 3
    assert all(name.startswith(f"{split}/") for name, split in found.items())


def test_a_source_that_is_one_run_keeps_the_split_of_the_folder_above(takes):
    for folder in list(takes.source.glob("*/day/*")):
        folder.rename(folder.parents[1] / folder.name)
    found = splits_of(takes.build(*sorted(takes.source.glob("*/take_*"))))
    assert found == {"take_0": "train", "take_1": "test", "take_2": "test"}


def test_converting_every_run_again_declares_their_new_format(takes):
    for name in ("jpeg", "png"):
        result = takes.build(encode={"rgb": name})
        assert runsets.open(result.path).features["rgb"].feature.format == name
