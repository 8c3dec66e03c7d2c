"""`--preset vla`. The trainers' own TFDS reads its output in another test."""

import pathlib
import re

import h5py
import numpy as np
import pytest

import hdf5_builds
import hdf5_samples
import runsets
from hdf5_builds import assert_same
from projects import DUMMY_DATA, command
from runsets import schema

VLA = {"preset": "vla", "set": {"steps/language_instruction": "lift"}}


def test_steps_are_usable_without_decoding(lab):
    import tensorflow_datasets as tfds

    result = lab.build(**VLA)
    builder = tfds.builder("made", data_dir=lab.data_dir / "runset")
    assert set(builder.info.splits) == {"train", "val"}
    read = builder.as_dataset("all", decoders={"steps": tfds.decode.SkipDecoding()})
    for episode in read:
        arrays, steps = lab.episodes[int(episode["origin"]["run"].numpy()[-1:])], episode["steps"]
        assert_same(steps["action"], arrays["actions"].astype(np.float32))
        assert_same(steps["observation"]["depth"], arrays["obs/depth"])
        assert steps["language_instruction"].numpy().tolist() == [b"lift"] * len(arrays["actions"])
    assert "steps/action is float32[?,7], in place of float64[?,7]" in result.notes


def test_it_ends_with_the_root_the_name_and_the_entry(lab):
    source = lab.folder / "My-Robot"
    hdf5_samples.write_aloha(source / "episode_0.hdf5")
    words = ["--set", "steps/language_instruction=lift", "--data-dir", lab.data_dir]
    done = command("build", source, "--preset", "vla", *words)
    assert done.returncode == 0, done.stderr
    assert "steps/observation/images/cam_high is named steps/observation/cam_high" in done.stdout
    assert f"--data_root_dir {lab.data_dir}/runset --dataset_name my_robot" in done.stdout
    assert 'OXE_DATASET_CONFIGS["my_robot"]' in done.stdout
    assert '"primary": "cam_high"' in done.stdout
    idle = command("build", "--name", "my_robot", *words)
    assert "is up to date" in idle.stdout and "OXE_DATASET_CONFIGS" not in idle.stdout
    assert "OXE_DATASET_CONFIGS" in command("build", source, "--preset", "vla", *words).stdout


def test_the_users_edits_see_the_presets_names(lab):
    source = lab.folder / "aloha"
    hdf5_samples.write_aloha(source / "episode_0.hdf5")
    lab.build(
        source=source, **VLA, rename={"steps/observation/cam_high": "steps/observation/image"}
    )
    assert isinstance(lab.fields()["steps/observation/image"].leaf, schema.Image)


@pytest.mark.parametrize("name", ["valid", "validation"])
def test_a_sources_validation_split_becomes_val(lab, name):
    with h5py.File(lab.source / "demo.hdf5", "a") as file:
        file["mask/train"], file[f"mask/{name}"] = [b"demo_0", b"demo_1"], [b"demo_2"]
    assert [run.split for run in lab.build(**VLA).runs] == ["train", "train", "val"]


def test_an_episode_without_an_instruction_is_an_error_that_says_how_to_give_it(lab):
    text = lab.refusal(preset="vla")
    assert "demo_0" in text and "--set 'steps/language_instruction=TEXT'" in text
    table = lab.folder / "tasks.csv"
    table.write_text("run,steps/language_instruction\ndemo.hdf5,lift\ndemo.hdf5/demo_1,\n")
    text = lab.refusal(preset="vla", table=table)
    assert "demo_1" in text and "instruction is empty" in text and "demo_0" not in text


def test_the_sources_instruction_wins_over_a_constant(lab):
    for arrays in lab.episodes[:2]:
        arrays["task"] = np.array([b"own"] * len(arrays["actions"]), h5py.string_dtype())
    lab.save()
    lab.build(**VLA, drop=["steps/task"])
    assert [e["steps"]["language_instruction"][0] for e in lab.examples()] == ["own", "own", "lift"]


def test_a_single_number_is_an_action_of_one(lab):
    lab.episodes = [{**each, "actions": np.arange(len(each["rewards"]))} for each in lab.episodes]
    lab.save()
    lab.build(**VLA)
    assert_same(lab.examples()[0]["steps"]["action"], np.arange(4, dtype=np.float32)[:, None])


def test_a_field_of_integers_and_floats_is_advised_a_type_that_trainers_read(lab):
    for number, arrays in enumerate(lab.episodes):
        arrays["grip"] = np.ones(len(arrays["actions"]), np.int64 if number else np.float64)
    lab.save()
    with pytest.raises(runsets.BuildError, match=r"steps/grip=float64.*for them write float32"):
        lab.build(**VLA)
    lab.build(**VLA, cast={"steps/grip": "float32"})
    assert_same(lab.examples()[1]["steps"]["grip"], lab.episodes[1]["grip"].astype(np.float32))


def test_a_clock_that_float32_cannot_hold_is_warned_of_and_can_be_kept(lab):
    for arrays in lab.episodes:
        arrays["time"] = 1.7e9 + np.arange(len(arrays["actions"])) / 10
    lab.save()
    assert "`--cast steps/time=float64`" in hdf5_builds.warnings(lab.build(**VLA))
    lab.build(cast={"steps/time": "float64"})
    assert_same(lab.examples()[0]["steps"]["time"], lab.episodes[0]["time"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "my-data"}, "--name my_data"),
        ({"file_format": "array_record"}, "only tfrecord"),
        ({"source": DUMMY_DATA / "0"}, "needs episodes with a nested dataset called steps"),
        ({"drop": "steps/action"}, "--rename PATH=steps/action"),
        ({"rename": {"steps/actoin": "x"}}, "Did you mean steps/action"),
        ({"rename": {"steps/reward": "steps/_len"}}, "make steps/_len themselves"),
        ({"preset": "val"}, "Did you mean vla"),
    ],
)
def test_what_no_trainer_could_load_is_refused(lab, settings, message):
    assert message in lab.refusal(**VLA | settings)


def test_a_split_that_the_trainers_ignore_is_warned_of(lab):
    text = hdf5_builds.warnings(lab.build(**VLA, split="train=0.5,test=0.5"))
    assert "never read the split test" in text and "last 5% of train" in text


def test_one_run_is_not_advised_the_split_that_is_in_force(lab):
    del lab.episodes[1:]
    lab.save()
    text = hdf5_builds.warnings(lab.build(**VLA))
    assert "last 5% of train" in text and "--split" not in text


@pytest.mark.parametrize(("size", "last"), [(7, False), (10, False), (14, True)])
def test_octo_leaves_unnormalized_what_is_taken_for_the_gripper(lab, size, last):
    for arrays in lab.episodes:
        arrays["actions"] = np.zeros((len(arrays["actions"]), size))
    lab.save()
    text = lab.build(**VLA).trainer
    assert f'"action_normalization_mask": {[True] * (size - 1) + [last]},' in text
    assert ("taken for the gripper" in text) is not last
    assert ("taken for an end effector's motion" in text) is not last


def test_an_action_in_columns_is_advised_a_function(lab):
    for arrays in lab.episodes:
        arrays["log/dx"], arrays["log/dy"] = arrays.pop("actions").T[:2]
    lab.save()
    text = lab.refusal(**VLA)
    assert "`--map FILE.py:FUNCTION`. Its columns are steps/log/dx, steps/log/dy" in text
    assert "steps/observation/state" in text and "steps/observation/camera" not in text


def test_no_uint64_is_left_for_the_trainers_to_fail_on(lab):
    for arrays in lab.episodes:
        arrays["ticks"] = np.arange(len(arrays["actions"]), dtype=np.uint64)
        arrays["@seed"] = np.uint64(2**64 - 1)
    lab.save()
    lab.build(**VLA)
    first = lab.examples()[0]
    assert_same(first["steps"]["ticks"], np.arange(4))
    assert first["episode_metadata"]["attributes"]["seed"] == str(2**64 - 1)
    lab.episodes[1]["ticks"][0] = 2**63
    lab.save()
    assert f"found {2**63}, which is out of the range of int64" in lab.refusal(**VLA)


def test_info_shows_that_steps_are_a_nested_dataset(lab):
    lab.build(**VLA)
    lab.build(name="plain")
    assert runsets.info("made", data_dir=lab.data_dir).nested_datasets == ("steps",)
    assert runsets.info("plain", data_dir=lab.data_dir).nested_datasets == ()
    shown = command("info", "made", "--data-dir", lab.data_dir).stdout
    assert re.search(r"^  steps +a nested dataset$", shown, re.MULTILINE)


@pytest.mark.parametrize("removal", ["rm", "gc"])
def test_the_trainers_statistics_go_with_their_snapshot(lab, removal):
    first = pathlib.Path(lab.build(**VLA).path)
    (first / f"dataset_statistics_{'0a' * 32}.json").write_text("{}")
    assert runsets.verify("made", data_dir=lab.data_dir).ok
    lab.build(**VLA, drop=["steps/reward"])
    if removal == "rm":
        runsets.rm("made:1.0.0", data_dir=lab.data_dir)
    else:
        runsets.gc(keep=1, data_dir=lab.data_dir)
    assert not first.exists()
