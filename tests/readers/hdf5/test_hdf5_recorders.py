"""The files of ManiSkill, Minari, Isaac Lab, LIBERO and RoboCasa need no option."""

import json

import h5py
import imagecodecs
import numpy as np
import pytest

import episode_samples
import runsets
from hdf5_builds import assert_same, at, build, failure, statuses, warnings
from hdf5_samples import write_aloha, write_robomimic, write_vcr
from runsets.codecs import png

STEPS = {"steps": True}


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def examples(result):
    """Returns the examples by the last part of their run's name and their key."""
    found = runsets.open(result.path)
    return {(x["origin"]["run"].rpartition("/")[2], x["origin"]["key"]): x for x in found}


def test_maniskill_comes_with_what_its_json_says(source, out):
    episodes = episode_samples.write_maniskill(source)
    result = build(source, out)
    assert not warnings(result)
    example = examples(result)["traj_1", "0"]
    for path, array in episodes["traj_1"].items():
        assert_same(at(example, path), array)
    assert example["attributes"] == {
        "episode_id": 1,
        "episode_seed": 7,
        "success": True,
        "reset_kwargs": '{"seed": 7}',
    }
    assert json.loads(example["file_attributes"]["env_info"]) == {"env_id": "PickCube-v1"}
    description = next(source.glob("*.json"))
    description.write_text(description.read_text().replace('_seed": 14', '_seed": 150'))
    assert list(statuses(build(source, out)).values()) == ["reused", "reused", "built"]
    bundled = build(source, out / "bundled", options={"block": 10})
    assert sorted(runsets.open(bundled.path)["attributes/episode_seed"]) == [0, 7, 150]
    description.write_text("[]")
    assert "expected ManiSkill's list `episodes`" in failure(source, out)


def test_a_json_file_beside_another_recording_changes_nothing(source, out):
    write_aloha(source / "episode_0.hdf5")
    build(source, out)
    (source / "episode_0.json").write_text("not even JSON")
    assert not build(source, out).published


def test_minari_keeps_its_jpegs_and_tells_an_end_from_a_time_limit(source, out):
    episodes = episode_samples.write_minari(source)
    result = build(source, out, options=STEPS)
    found = examples(result)
    stored = b"".join(path.read_bytes() for path in out.glob("runset/made/*/*.tfrecord-*"))
    for name, arrays in episodes.items():
        assert all(data in stored for data in arrays["observations/image"])
        assert_same(found[name, "0"]["steps"]["observation"]["state"], arrays["observations/state"])
    assert found["episode_0", "0"]["steps"]["is_terminal"].tolist() == [False] * 4 + [True]
    assert not found["episode_1", "0"]["steps"]["is_terminal"].any()
    assert found["episode_1", "0"]["episode_metadata"]["attributes"]["seed"] == 2**63
    assert "red and blue" not in warnings(result)


@pytest.mark.parametrize("options", [{}, STEPS, {"clip": 2}])
def test_isaac_labs_initial_state_belongs_to_the_episode(source, out, options):
    episodes = episode_samples.write_isaac_lab(source, (4, 1, 2))
    result = build(source, out, options=options)
    assert not warnings(result)
    path = "initial_state/rigid_object/cube/root_pose"
    for (name, _), example in examples(result).items():
        found = at(example.get("episode_metadata", example), path)
        assert_same(found, episodes[f"data/{name}"][path])


@pytest.mark.parametrize("attributes", ["features", "json"])
def test_libero_gives_its_instruction(source, out, attributes):
    episode_samples.write_libero(source)
    result = build(source, out, options={**STEPS, "attributes": attributes})
    texts = examples(result)["demo_0", "0"]["steps"]["language_instruction"]
    assert list(texts) == [episode_samples.INSTRUCTION] * 4


@pytest.mark.parametrize(
    ("name", "value"), [("ep_meta", '{"lang": "open it", "layout_id": 3}'), ("task", "open it")]
)
def test_an_episodes_own_instruction_comes_before_its_files(source, out, name, value):
    episode_samples.write_libero(source, (2,))
    with h5py.File(source / "stove_demo.hdf5", "a") as file:
        file["data/demo_0"].attrs[name] = value
    [example] = examples(build(source, out, options=STEPS)).values()
    assert list(example["steps"]["language_instruction"]) == ["open it"] * 2


def test_float64_stays_exact_with_a_warning_until_it_is_cast(source, out):
    episodes = episode_samples.write_libero(source)
    result = build(source, out, options=STEPS)
    assert_same(
        examples(result)["demo_0", "0"]["steps"]["action"], episodes["data/demo_0"]["actions"]
    )
    assert "`--cast steps/action=float32`" in warnings(result)
    partly = warnings(build(source, out, cast={"steps/action": "float32"}))
    assert "float64" in partly and "steps/action" not in partly
    wide = ("steps/action", "steps/*states", "steps/observation/*states")
    assert "float64" not in warnings(build(source, out, cast=dict.fromkeys(wide, "float32")))
    assert "float64" not in warnings(build(source, out / "preset", preset="vla"))


def test_frames_that_an_edit_replaces_are_never_made_png(source, out, monkeypatch):
    episode_samples.write_libero(source)
    monkeypatch.delattr(png, "encode")
    edits = {"drop": "obs/eye_in_hand_rgb", "resize": "*_rgb=8x8", "encode": "*_rgb=jpeg:90"}
    edits = {flag: value.replace("*", "obs/*") for flag, value in edits.items()}
    example = examples(build(source, out, **edits))["demo_0", "0"]
    assert example["obs"]["agentview_rgb"].shape == (4, 8, 8, 3)


def test_swapped_frames_are_compressed_once_as_the_warning_advises(source, out, monkeypatch):
    jpegs = write_aloha(source / "episode_0.hdf5", jpeg=True)
    said = warnings(build(source, out, options={"swap_red_blue": "true"}))
    assert "`--encode observations/images=jpeg:95`" in said
    monkeypatch.delattr(png, "encode")
    result = build(source, out, encode="observations/images=jpeg:95")
    assert "swap_red_blue" not in warnings(result)
    expected = np.array([imagecodecs.jpeg8_decode(data)[..., ::-1] for data in jpegs["cam_low"]])
    found = runsets.open(result.path)[0]["observations"]["images"]["cam_low"]
    assert np.abs(found.astype(int) - expected).mean() < 2


@pytest.mark.parametrize("form", ["strings", "lists"])
def test_alohas_jpegs_are_warned_of_however_they_are_held(source, out, form):
    jpegs = write_aloha(source / "episode_0.hdf5", 2, jpeg=True)["cam_low"]
    with h5py.File(source / "episode_0.hdf5", "a") as file:
        del file["observations/images"], file["compress_len"]
        if form == "strings":
            file["observations/top"] = np.array(jpegs)
        else:
            stored = file.create_dataset("observations/top", 2, h5py.vlen_dtype("u1"))
            stored[0], stored[1] = (np.frombuffer(data, np.uint8) for data in jpegs)
    assert "swap_red_blue=true" in warnings(build(source, out))


def test_a_drop_that_matches_nothing_is_warned_of(source, out):
    write_robomimic(source / "episodes/demo.hdf5")
    sound = "next_obs,next_obs/robot0_eef_pos,mask,attributes/num_*,file_attributes/data/env_args"
    assert not warnings(build(source / "episodes", out, options={"drop": sound}))
    said = warnings(build(source / "episodes", out, options={"drop": "nextobs"}))
    assert "drop=nextobs matches nothing. Did you mean next_obs" in said
    write_vcr(source / "vcr", {"val": 2})
    for options, sound in (({}, "image,bert_da"), ({"jsonl": "*.jsonl"}, "line/movie,ctx*")):
        options = {**options, "drop": f"{sound},imgae"}
        said = warnings(build(source / "vcr", out / sound[:4], options=options))
        assert said.count("matches nothing") == 1 and "drop=imgae" in said
