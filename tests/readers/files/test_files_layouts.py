"""The layouts that people have: the RLDS template, raw BridgeData and BlenderProc."""

import pickle

import numpy as np
import pytest

import files_samples
import hdf5_builds
import video_samples
from hdf5_builds import assert_same
from projects import splits_of


def assert_as_saved(example, steps):
    assert example.keys() == {*steps[0], "origin"}
    for key in steps[0].keys() - {"language_instruction"}:
        assert_same(example[key], np.stack([step[key] for step in steps]))
    assert list(example["language_instruction"]) == [s["language_instruction"] for s in steps]


def test_the_templates_real_episodes_equal_what_numpy_loads(bench, samples):
    source = samples / "npy/rlds_template"
    assert len(bench.build(source).runs) == 3
    for example in bench.examples():
        assert_as_saved(example, np.load(source / example["origin"]["run"], allow_pickle=True))


def test_a_real_table_and_video_equal_what_pyarrow_and_pyav_give(bench, samples):
    import pyarrow.parquet as pq

    source = samples / "lerobot/v2.0_gr00t_picknplace"
    table, video = min(source.rglob("*.parquet")), min(source.rglob("*.mp4"))
    example = bench.read({"log.parquet": table.read_bytes(), "ego.mp4": video.read_bytes()})
    assert_same(example["ego"], video_samples.decoded(video))
    expected = pq.read_table(table).to_pydict()
    assert {name: column.tolist() for name, column in example["log"].items()} == expected


def test_the_template_keeps_its_splits(bench):
    episodes = {
        f"{split}/episode_{n}.npy": files_samples.template_steps(2 + n, n)
        for n, split in enumerate(["train", "train", "val"])
    }
    bench.write({f"data/{name}": steps for name, steps in episodes.items()})
    assert splits_of(bench.build()) == {f"data/{name}": name.split("/")[0] for name in episodes}
    for example, steps in zip(bench.examples(), episodes.values(), strict=True):
        assert_as_saved(example, steps)


def test_raw_bridge_data_gives_steps_with_the_last_observation(bench):
    group = bench.source / "2023-01-02_10-00-00/raw/traj_group0"
    for seed in range(2):
        files_samples.write_bridge(group / f"traj{seed}", seed=seed)
    result = bench.build(options={"steps": True})
    assert len(result.runs) == 2
    assert "agent_data.pkl" in hdf5_builds.warnings(result)
    steps = bench.examples()[0]["steps"]
    actions = [
        step["actions"] for step in pickle.loads((group / "traj0/policy_out.pkl").read_bytes())
    ]
    assert_same(steps["action"], [*actions, np.zeros(7)])
    assert steps["observation"]["full_state"].shape == (4, 7)
    assert steps["images0"]["im"].shape == (4, 6, 8, 3)
    assert list(steps["language_instruction"]) == ["put the spoon in the pot"] * 4


def test_settings_belong_to_the_episode_and_not_to_its_steps(bench):
    files_samples.write_recording(bench.source / "take_1")
    example = bench.read({}, steps=True)
    assert_same(example["episode_metadata"]["meta"]["gravity"], [0.0, -9.8])
    assert_same(example["steps"]["joints"]["time"], [0.0, 0.1, 0.2])


def test_windows_cut_the_steps_and_keep_the_settings(bench):
    files_samples.write_recording(bench.source / "take_1", length=5)
    whole = bench.read({})
    window = bench.view().windows(2)[3]
    assert_same(window["wrist"], whole["wrist"][3:])
    assert_same(window["joints"]["time"], [0.3, 0.4])
    assert_same(window["meta"]["gravity"], [0.0, -9.8])


def write_template(folder, seed):
    files_samples.write(
        folder.parent, {f"{folder.name}.npy": files_samples.template_steps(3, seed)}
    )


@pytest.mark.parametrize(
    ("write", "cameras", "width"),
    [
        (write_template, {"image": b"\x89P", "wrist_image": b"\x89P"}, 10),
        (files_samples.write_recording, {"rgb": b"\x89P", "wrist": b"\xff\xd8"}, 7),
        (files_samples.write_bridge, {"images0_im": b"\xff\xd8"}, 7),
    ],
    ids=["template", "folders", "bridge"],
)
def test_the_preset_gives_what_the_trainers_read(bench, write, cameras, width):
    import tensorflow_datasets as tfds

    for seed in range(2):
        write(bench.source / f"episode_{seed}", seed=seed)
    bench.build(preset="vla")
    builder = tfds.builder("made", data_dir=bench.data_dir / "runset")
    assert set(builder.info.splits) == {"train", "val"}
    (episode,) = builder.as_dataset("train", decoders={"steps": tfds.decode.SkipDecoding()})
    steps = tfds.as_numpy(episode["steps"])
    assert (steps["action"].dtype, steps["action"].shape[1]) == (np.float32, width)
    assert all(steps["language_instruction"])
    assert {name: steps["observation"][name][0][:2] for name in cameras} == cameras
