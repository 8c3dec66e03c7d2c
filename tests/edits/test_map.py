"""`--map`, and what it shares with `derive`: RLDS stays RLDS."""

import numpy as np
import pytest

import hdf5_builds
import hdf5_samples
import runsets
from edit_samples import reasons
from hdf5_builds import assert_same
from projects import command
from runsets import schema

SCRIPT = """
import numpy as np

def clean(example):
    if len(example["actions"]) == 5:
        return None
    example["actions"] = example["actions"] * {factor}
    return [example, example] if len(example["actions"]) == 6 else example

def divide(example):
    return helper(example)

def helper(example):
    return 1 / 0
"""


def script(lab, factor=2):
    path = lab.folder / "tidy.py"
    path.write_text(SCRIPT.format(factor=factor))
    return path


def test_a_function_changes_drops_and_multiplies_examples(lab):
    lab.build(map=f"{script(lab)}:clean", drop="rewards", cast={"actions": "float32"})
    examples = lab.examples()
    assert [example["origin"]["key"] for example in examples] == ["0", "0#0", "0#1"]
    assert_same(examples[2]["actions"], (lab.episodes[2]["actions"] * 2).astype(np.float32))
    assert_same(examples[2]["obs"]["camera"], lab.episodes[2]["obs/camera"])


def test_editing_the_function_converts_again(lab):
    lab.build(map=f"{script(lab)}:clean")
    assert not lab.refresh().published
    script(lab, factor=3)
    assert set(reasons(lab.refresh()).values()) == {"the code or its inputs changed"}
    assert_same(lab.examples()[0]["actions"], lab.episodes[0]["actions"] * 3)


def test_a_function_without_a_name_must_be_given_again(lab):
    lab.build(map=lambda example: {"n": len(example["actions"])}, workers=2)
    assert [example["n"] for example in lab.examples()] == [4, 5, 6]
    with pytest.raises(runsets.UsageError, match="Pass it again"):
        lab.refresh()


@pytest.mark.parametrize("flags", [["--workers", "2"], ["--runner", "FnApiRunner"]])
def test_an_exception_shows_its_own_traceback_once(lab, flags):
    words = ["--map", f"{script(lab)}:divide", "--data-dir", lab.data_dir, *flags]
    done = command("build", lab.source, *words)
    assert done.returncode == 1
    assert done.stderr.count("Traceback") == done.stderr.count("return 1 / 0") == 1
    assert done.stderr.count('File "') == 2 and "in divide" in done.stderr
    assert all(f"demo_{number}" in done.stderr for number in range(3))
    assert not list(lab.data_dir.glob("runset/*/*.0.0"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("tidy.py:clan", "Did you mean clean"), ("tidy.py", "no function"), ("no.py:f", "not exist")],
)
def test_a_function_that_is_not_there_is_named(lab, name, message):
    script(lab)
    assert message in lab.refusal(map=f"{lab.folder}/{name}")


def test_pictures_that_a_function_leaves_keep_their_bytes(lab):
    source = lab.folder / "aloha"
    hdf5_samples.write_aloha(source / "episode_0.hdf5", jpeg=True)
    lab.build(source=source, name="plain")
    lab.build(source=source, map=lambda example: {"top": example["observations"]["images"]})
    assert lab.stored("top/cam_high") == lab.stored("observations/images/cam_high", "plain")


def added(episode):
    episode["steps"]["text"] = "lift"
    episode["steps"]["pose"] = np.ones((len(episode["steps"]["action"]), 4, 4), np.float32)
    return episode


def renamed(episode):
    seen = episode["steps"]["observation"]
    seen["flipped"] = [frame[::-1] for frame in seen.pop("camera")]
    return episode


def narrowed(episode):
    del episode["steps"]["reward"]
    episode["steps"]["action"] = episode["steps"]["action"].astype(np.float32)
    return episode


def as_list(episode):
    steps = episode["steps"]
    pairs = zip(steps["action"], steps["observation"]["camera"], strict=True)
    return {"steps": [{"action": a, "observation": {"camera": c // 2}} for a, c in pairs][1:]}


def through(lab, way, function, **more):
    if way == "map":
        return lab.build(options={"steps": True}, map=function)
    lab.build(options={"steps": True}, name="parent")
    return runsets.derive(lab.view("parent"), function, name="made", workers=0, **more)


@pytest.mark.parametrize("way", ["map", "derive"])
@pytest.mark.parametrize(
    ("function", "path", "leaf"),
    [
        (added, "text", schema.Text()),
        (added, "pose", schema.Tensor((4, 4), "float32")),
        (renamed, "observation/flipped", schema.Image((12, 16, 3))),
        (narrowed, "action", schema.Tensor((7,), "float32")),
        (as_list, "observation/camera", schema.Image((12, 16, 3))),
    ],
)
def test_steps_stay_a_nested_dataset(lab, way, function, path, leaf):
    result = through(lab, way, function)
    assert lab.view().features["steps"].dataset
    assert lab.fields()[f"steps/{path}"].leaf == leaf
    if function is as_list:
        steps = hdf5_builds.load(result.path)["demo.hdf5/demo_1", "0"]["steps"]
        cameras = [step["observation"]["camera"] for step in steps]
        assert_same(cameras, lab.episodes[1]["obs/camera"][1:] // 2)


JPEG = schema.Image((12, 16, 3), format="jpeg")


@pytest.mark.parametrize(
    "steps",
    [
        {"observation": {"flipped": JPEG}},
        {"observation": {"flipped": schema.Sequence(JPEG)}},
        schema.Sequence({"observation": {"flipped": JPEG}}, dataset=True),
    ],
)
def test_features_may_cover_part_of_the_steps(lab, steps):
    through(lab, "derive", renamed, features={"steps": steps})
    assert lab.view().features["steps"].dataset
    assert lab.fields()["steps/observation/flipped"].leaf == JPEG
    assert_same(lab.examples()[0]["steps"]["action"], lab.episodes[0]["actions"])


def test_steps_of_unequal_length_are_no_dataset_and_that_is_said(lab):
    def uneven(episode):
        episode["steps"]["reward"] = episode["steps"]["reward"][1:]
        return episode

    result = through(lab, "derive", uneven)
    assert "steps/reward has another length" in hdf5_builds.warnings(result)
    assert_same(lab.examples()[0]["steps"]["reward"], lab.episodes[0]["rewards"][1:])


def test_deriving_from_jpeg_loses_nothing_more(lab):
    lab.build(name="parent", encode={"obs/camera": "jpeg:50"})
    frames = lab.view("parent").select("obs/camera")[:, 1:3]
    runsets.derive(frames, lambda example: example, name="made", workers=0)
    for new, old in zip(lab.examples(), lab.examples("parent"), strict=True):
        assert_same(new["obs"]["camera"], old["obs"]["camera"][1:3])
