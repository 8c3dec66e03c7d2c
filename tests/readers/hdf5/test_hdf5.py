"""Robot episodes: robomimic, robosuite and ALOHA."""

import json
import subprocess
import sys

import h5py
import imagecodecs
import numpy as np
import pytest

from hdf5_builds import assert_same, at, build, failure, load, statuses, warnings
from hdf5_samples import add_episode, robomimic_episode, write_aloha, write_robomimic
from runsets.readers.episodes import columns
from runsets.readers.hdf5 import tree

FORMATS = ["tfrecord", "array_record"]
MASKS = {"train": ["demo_0", "demo_2"], "valid": ["demo_1"]}


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def datasets(group):
    found = {}
    group.visititems(lambda n, x: found.update({n: x[()]}) if hasattr(x, "dtype") else None)
    return found


def splits(result):
    return {run.name.partition("/")[2]: run.split for run in result.runs}


def test_the_real_robosuite_recording_comes_back_bit_for_bit(samples, out):
    result = build(samples / "hdf5/robosuite", out)
    example = load(result.path)["wipe_panda_demo.hdf5/demo_1", "0"]
    with h5py.File(samples / "hdf5/robosuite/wipe_panda_demo.hdf5") as file:
        arrays = datasets(file["data/demo_1"])
        attributes = {key: value.encode() for key, value in file["data"].attrs.items()}
    assert sorted(arrays) == ["actions", "joint_torques", "states"]
    for path, array in arrays.items():
        assert_same(example[path], array)
    assert example["file_attributes"] == {"data": attributes}
    assert example["attributes"] == {"model_file": b"model_1.xml"}


def test_the_other_samples_need_no_settings(samples, tmp_path):
    assert build(samples / "hdf5/robomimic", tmp_path / "a").splits == {"train": 3, "valid": 1}
    examples = load(build(samples / "hdf5/aloha", tmp_path / "b").path)
    shapes = [at(examples[key], "observations/images/cam_low").shape for key in sorted(examples)]
    assert shapes == [(4, 24, 32, 3), (6, 24, 32, 3), (5, 24, 32, 3)]


@pytest.mark.parametrize("file_format", FORMATS)
def test_episodes_of_any_length_come_back_exactly(source, out, file_format):
    # TFDS's NumPy reader gives every empty sequence as float64, whatever is stored.
    lengths = (3, 1, 0, 7) if file_format == "tfrecord" else (3, 1, 7)
    path = write_robomimic(source / "demo.hdf5", lengths)
    with h5py.File(path, "a") as file:
        for episode in file["data"].values():
            episode["left_dpos"] = np.empty((len(episode["actions"]), 0))
    examples = load(build(source, out, file_format=file_format).path)
    with h5py.File(path) as file:
        for name, episode in file["data"].items():
            example = examples[f"demo.hdf5/{name}", "0"]
            for key, array in datasets(episode).items():
                assert_same(at(example, key), array)
            assert example["attributes"] == {"num_samples": len(episode["actions"])}
            assert example["file_attributes"] == {"data": {"env_args": b'{"env_name": "MadeUp"}'}}


def test_names_sort_as_numbers(source, out):
    write_robomimic(source / "demo.hdf5", [1] * 12, image_size=0)
    assert list(splits(build(source, out))) == [f"demo_{index}" for index in range(12)]


def test_adding_or_editing_an_episode_converts_only_that_one(source, out):
    path = write_robomimic(source / "demo.hdf5")
    build(source, out)
    add_episode(path, "demo_3", robomimic_episode(6))
    with h5py.File(path, "a") as file:
        file["data/demo_1/actions"][2, 3] = 0.5
    result = build(source, out)
    assert list(statuses(result).values()) == ["reused", "built", "reused", "built"]
    assert "actions" in result.runs[1].reason
    with h5py.File(path, "a") as file:
        file["data"].attrs["env_args"] = "{}"
    assert set(statuses(build(source, out)).values()) == {"built"}


def test_large_datasets_are_read_in_slabs_to_the_same_result(source, tmp_path, monkeypatch):
    write_robomimic(source / "demo.hdf5", (9,))
    at_once = build(source, tmp_path / "a")
    monkeypatch.setattr(columns, "SLAB_BYTES", 400)
    monkeypatch.setattr(tree, "LOADED_BYTES", 0)
    in_slabs = build(source, tmp_path / "b")
    assert in_slabs.runs[0].uuid == at_once.runs[0].uuid
    shards = [next(tmp_path.glob(f"{n}/runset/*/*/*.tfrecord-*-of-00001")) for n in "ab"]
    assert shards[0].read_bytes() == shards[1].read_bytes()


def test_masks_give_the_splits_and_subsets_are_passed_over(source, out):
    masks = {**MASKS, "20_percent": ["demo_0", "demo_1"], "valid": ["demo_1", "demo_9"]}
    write_robomimic(source / "demo.hdf5", (2, 2, 2, 2), masks=masks)
    result = build(source, out)
    assert list(splits(result).values()) == ["train", "valid", "train", "unassigned"]
    assert "mask/valid lists demo_9, which the file lacks" in warnings(result)


def test_masks_can_be_chosen_and_must_not_overlap(source, out):
    write_robomimic(source / "demo.hdf5", masks={**MASKS, "better": ["demo_0"]})
    message = failure(source, out, options={"masks": "better,train"})
    assert "found demo_0 in both mask/better and mask/train" in message
    assert "Did you mean better?" in failure(source, out, options={"masks": "beter"})
    result = build(source, out, options={"masks": "better,valid"})
    assert list(splits(result).values()) == ["better", "valid", "unassigned"]


def test_an_episode_of_another_width_is_named_with_the_field(source, out):
    path = write_robomimic(source / "demo.hdf5")
    add_episode(path, "demo_3", robomimic_episode(2) | {"actions": np.zeros((2, 6))})
    message = failure(source, out)
    assert "actions: found float64[?,6], expected float64[?,7]" in message
    examples = load(build(source, out, options={"vary": "actions"}).path)
    assert examples["demo.hdf5/demo_3", "0"]["actions"].shape == (2, 6)


def test_attributes_that_differ_between_episodes_fit_as_json(source, out):
    path = write_robomimic(source / "demo.hdf5")
    with h5py.File(path, "a") as file:
        file["data/demo_1"].attrs.update(note="café", gain=np.array([0.1, np.inf]))
    assert "attributes/note: found text, expected nothing" in failure(source, out)
    examples = load(build(source, out, options={"attributes": "json"}).path)
    attributes = json.loads(examples["demo.hdf5/demo_1", "0"]["attributes"])
    assert attributes == {"gain": [0.1, np.inf], "note": "café", "num_samples": 5}


def test_lengths_that_disagree_are_named(source, out):
    path = write_robomimic(source / "demo.hdf5", (3, 3))
    add_episode(path, "demo_2", robomimic_episode(4) | {"states": np.zeros((5, 32))})
    with h5py.File(path, "a") as file:
        file["data/demo_0"].attrs["num_samples"] = 8
    fault = "found 5 rows in states, expected 4 as in actions"
    assert fault in failure(source, out, options={"steps": True})
    said = warnings(build(source, out))
    assert fault in said
    assert "num_samples is 8, but the datasets have 3 rows" in said


@pytest.mark.parametrize("file_format", FORMATS)
def test_steps_have_the_form_of_rlds(source, out, file_format):
    path = write_robomimic(source / "lift/demo.hdf5", (3, 1))
    with h5py.File(path, "a") as file:
        for episode in file["data"].values():
            episode["left_dpos"] = np.empty((len(episode["actions"]), 0))
            del episode["states"]
            episode["states"] = np.empty(0)
    result = build(source, out, options={"steps": True}, file_format=file_format)
    example = load(result.path)["lift/demo.hdf5/demo_0", "0"]
    arrays = robomimic_episode(3) | {"left_dpos": np.empty((3, 0))}
    for new, old in {
        "action": "actions",
        "reward": "rewards",
        "dones": "dones",
        "left_dpos": "left_dpos",
        "observation/agentview_image": "obs/agentview_image",
        "next_obs/robot0_eef_pos": "next_obs/robot0_eef_pos",
    }.items():
        assert_same([at(step, new) for step in example["steps"]], arrays[old])
    flags = [[step[f"is_{f}"] for f in ("first", "last", "terminal")] for step in example["steps"]]
    assert flags == [[True, False, False], [False, False, False], [False, True, True]]
    metadata = example["episode_metadata"]
    assert metadata["file_path"] == b"lift/demo.hdf5"
    assert metadata["attributes"] == {"num_samples": 3}
    assert metadata["states"].shape == (0,)


def test_clips_keep_every_step(source, out):
    write_robomimic(source / "demo.hdf5", (5,))
    examples = load(build(source, out, options={"clip": 2}).path)
    clips = [examples["demo.hdf5/demo_0", key] for key in "024"]
    for path, array in robomimic_episode(5).items():
        assert_same(np.concatenate([at(clip, path) for clip in clips]), array)


@pytest.mark.parametrize("file_format", FORMATS)
def test_aloha_files_with_and_without_jpeg_make_one_dataset(source, out, file_format):
    raw = write_aloha(source / "train/episode_0.hdf5", 4)
    jpegs = write_aloha(source / "val/episode_1.hdf5", 3, jpeg=True)
    result = build(source, out, file_format=file_format)
    assert result.splits == {"train": 1, "val": 1}
    assert "red and blue" in warnings(result)
    plain, compressed = (example for _, example in sorted(load(result.path).items()))
    assert plain["attributes"] == {"sim": True, "compress": False}
    assert compressed["attributes"] == {"sim": False, "compress": True}
    assert_same(at(plain, "observations/images/cam_low"), raw["cam_low"])
    decoded = np.array([imagecodecs.jpeg8_decode(data) for data in jpegs["cam_low"]], int)
    # JPEG decoders round differently, so the exact check is on the stored bytes.
    assert np.abs(at(compressed, "observations/images/cam_low") - decoded).mean() < 2
    stored = next(out.glob(f"runset/*/*/*-val.{file_format}-*-of-00001")).read_bytes()
    assert all(data in stored and data + b"\0\0\0" not in stored for data in jpegs["cam_low"])


def test_red_and_blue_can_be_exchanged_back(source, out):
    jpegs = write_aloha(source / "episode_0.hdf5", jpeg=True)
    result = build(source, out, options={"swap_red_blue": True})
    [example] = load(result.path).values()
    expected = [imagecodecs.jpeg8_decode(data)[..., ::-1] for data in jpegs["cam_high"]]
    assert_same(at(example, "observations/images/cam_high"), expected)
    assert "red and blue" not in warnings(result)


def test_jpeg_rows_can_stay_as_they_are(source, out):
    write_aloha(source / "episode_0.hdf5", 3, jpeg=True)
    write_aloha(source / "episode_1.hdf5", 5, jpeg=True, seed=4)
    options = {"images": False, "vary": "observations/images"}
    example = load(build(source, out, options=options).path)["episode_1.hdf5", "0"]
    with h5py.File(source / "episode_1.hdf5") as file:
        assert_same(example["compress_len"], file["compress_len"][()].T)
        path = "observations/images/cam_low"
        assert_same(at(example, path), file[path][()])


def test_a_cut_jpeg_is_named_with_its_row(source, out):
    write_aloha(source / "episode_0.hdf5", jpeg=True)
    with h5py.File(source / "episode_0.hdf5", "a") as file:
        file["observations/images/cam_low"][2, 640:] = 0
    message = failure(source, out)
    assert "cam_low: found 640 bytes of JPEG in row 2, but compress_len says" in message
    message = failure(source, out, options={"drop": "compress_len"})
    assert "observations/images/cam_low, row 2: the JPEG is cut off" in message


def test_looking_for_runs_imports_no_heavy_library():
    code = (
        "import sys, runsets.readers.hdf5.reader, runsets.readers.tfds.reader;"
        "print({'h5py', 'numpy', 'tensorflow_datasets'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("holds", ["file", "dataset"])
def test_a_file_that_the_caller_has_open_is_read_as_it_is_now(source, out, holds):
    path = write_robomimic(source / "demo.hdf5", [3])
    held = h5py.File(path, locking=False)
    actions = held["data/demo_0/actions"]
    before = actions[()]
    if holds == "dataset":
        del held
    grown = write_robomimic(source.parent / "grown.hdf5", [3, 4], seed=5)
    path.write_bytes(grown.read_bytes())
    examples = load(build(source, out).path)
    assert_same(
        examples["demo.hdf5/demo_0", "0"]["actions"], robomimic_episode(3, seed=5)["actions"]
    )
    assert len(examples) == 2
    assert actions.shape == before.shape and actions.id.valid


@pytest.mark.parametrize("chunks", [(1, 3), None])
def test_what_was_never_written_or_filled_reads_as_zeros(source, out, chunks):
    source.mkdir()
    with h5py.File(source / "demo.hdf5", "w") as file:
        file["data/demo_0/x"] = np.full((4, 3), 100)  # Its buffer is free for the next run.
        x = file.create_dataset("data/demo_1/x", (4, 3), "i8", chunks=chunks, fill_time="never")
        if chunks:
            x[0] = 5
    found = load(build(source, out).path)["demo.hdf5/demo_1", "0"]["x"]
    assert found.tolist() == [[5 if chunks else 0] * 3, *[[0] * 3] * 3]


def test_a_name_that_is_not_utf_8_is_escaped_for_an_attribute_and_refused_for_a_link(source, out):
    path = write_robomimic(source / "demo.hdf5", [3])
    with h5py.File(path, "a") as file:
        file["data/demo_0"].attrs[b"temp\xe9rature"] = 21
    example = load(build(source, out).path)["demo.hdf5/demo_0", "0"]
    assert example["attributes"] == {"num_samples": 3, "temp\\xe9rature": 21}
    with h5py.File(path, "a") as file:
        file["data/demo_0"].create_dataset(b"\xe9", data=[1, 2, 3])
    assert "demo.hdf5: data/demo_0: cannot be read" in failure(source, out)
