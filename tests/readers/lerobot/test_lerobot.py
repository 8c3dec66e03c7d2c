"""The `lerobot` kind, against LeRobot's own loader, pyarrow and PyAV."""

import json
import os
import pathlib
import platform
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import lerobot_samples as samples
import runsets
import video_samples
from lerobot_samples import FRONT, TABLE, VIDEO, WRITTEN, build, episodes, warnings
from runsets.readers.video import frames
from runsets.store.snapshot import Snapshot


def at(example, key):
    for part in key.split("."):
        example = example[part]
    return example


def shared(name):
    folder = pathlib.Path(os.environ.get("RUNSETS_SAMPLES", "/absent"), "lerobot", name)
    if not folder.is_dir():
        pytest.skip("RUNSETS_SAMPLES does not hold the LeRobot samples")
    return folder


@pytest.mark.parametrize("release", ["0.3.3", "0.4.4"])
def test_what_lerobot_wrote_equals_what_its_loader_gave(tmp_path, release):
    result = build(WRITTEN / release, tmp_path)
    assert [run.name for run in result.runs] == [f"{release}/episode_00000{n}" for n in range(3)]
    assert {run.builder for run in result.runs} == {"lerobot_run"}
    found = episodes(result)
    with np.load(WRITTEN / f"{release}.npz") as loaded:
        assert len(loaded.files) == 14
        for key, expected in loaded.items():
            ours = np.concatenate([at(example, key) for example in found])
            assert ours.shape == expected.shape, key
            if key == FRONT and platform.machine() != "x86_64":
                assert np.abs(ours - expected.astype(int)).max() <= 3
            else:
                assert ours.tolist() == expected.tolist(), key
    assert found[0]["observation"]["depth"].dtype == np.uint16


def test_recording_into_the_same_files_converts_only_the_new_episode(tmp_path):
    source = shutil.copytree(WRITTEN / "0.4.4_earlier", tmp_path / "source")
    build(source, tmp_path / "data")
    shutil.copytree(WRITTEN / "0.4.4", source, dirs_exist_ok=True)
    assert [run.status for run in build(source, tmp_path / "data").runs] == [
        "reused",
        "reused",
        "built",
    ]


def test_a_change_converts_the_episodes_that_it_touches_and_names_the_field(tmp_path):
    source = samples.write(tmp_path / "source")
    build(source, tmp_path / "data")
    filmed = [video_samples.pictures(n, seed=seed) for n, seed in [(4, 0), (5, 1), (6, 9)]]
    samples.join(source / VIDEO, filmed)
    tasks = pa.table({"task_index": [0, 1], "task": [samples.TASKS[0], "shut the door"]})
    samples.save(source / "meta/tasks.parquet", tasks)
    first, second, third = build(source, tmp_path / "data").runs
    assert (first.status, second.reason) == ("reused", "task changed")
    assert third.reason == "observation/images/front changed"


def test_the_gr00t_sample_equals_what_pyarrow_and_pyav_give(tmp_path):
    source = shared("v2.0_gr00t_picknplace")
    result = build(source, tmp_path)
    assert "declares the camera observation.images.egoview, but no episode" in warnings(result)
    lines = (source / "meta/tasks.jsonl").read_text().splitlines()
    tasks = [json.loads(line)["task"] for line in lines]
    assert len(result.runs) == 5
    for index, example in enumerate(episodes(result)):
        table = parquet.read_table(source / f"data/chunk-000/episode_{index:06d}.parquet")
        for key, values in table.to_pydict().items():
            np.testing.assert_array_equal(at(example, key), np.array(values), strict=True)
        assert list(example["task"]) == [tasks[n] for n in table["task_index"].to_pylist()]
        video = source / f"videos/chunk-000/observation.images.ego_view/episode_{index:06d}.mp4"
        pixels = example["observation"]["images"]["ego_view"]
        assert np.array_equal(pixels, video_samples.decoded(video))


def test_metadata_without_its_tables_fails_each_episode_by_name(tmp_path):
    with pytest.raises(runsets.BuildError) as caught:
        build(shared("v3.0_meta_only"), tmp_path)
    assert [run.status for run in caught.value.result.runs] == ["failed"] * 50
    assert f"{TABLE}: the file is missing" in str(caught.value)


@pytest.mark.parametrize("version", ["v2.0", "v3.0"])
def test_clips_decode_each_frame_once_and_pictures_keep_their_bytes(tmp_path, monkeypatch, version):
    source = samples.write(tmp_path / "source", [11], version=version)
    checked = []
    check = frames._check
    monkeypatch.setattr(frames, "_check", lambda *args: checked.append(args[1]) or check(*args))
    monkeypatch.setattr("runsets.pipeline.growth.announced", lambda context, plan: plan)
    result = build(source, tmp_path / "data", options={"clip": 4})
    assert checked == list(range(11))
    clips = [each["observation"]["images"]["front"] for each in runsets.open(result.path)]
    (video,) = source.rglob("*.mp4")
    assert [len(clip) for clip in clips] == [4, 4, 3]
    assert np.array_equal(np.concatenate(clips), video_samples.decoded(video))
    stored = b"".join(path.read_bytes() for path in pathlib.Path(result.path).glob("*.tfrecord-*"))
    for picture in samples.rows(0, 11)["observation.images.wrist"].to_pylist():
        assert picture["bytes"] in stored


def test_steps_have_rlds_names_and_the_task_of_each_row(tmp_path):
    steps = episodes(build(WRITTEN / "0.4.4", tmp_path, options={"steps": True}))[2]["steps"]
    assert list(steps["language_instruction"]) == ["lift the cube"] * 3 + ["öffne die Tür"] * 3
    assert steps["reward"].tolist() == [0, 0.25, 0.5, 0.75, 1, 1.25]
    assert steps["is_terminal"].tolist() == [False] * 5 + [True]


def test_portable_colours_are_those_of_a_processor_without_vector_instructions(tmp_path):
    source = WRITTEN / "0.4.4"
    found = episodes(build(source, tmp_path, options={"portable": True}))
    ours = np.concatenate([at(example, FRONT) for example in found])
    script = """if True:
        import ctypes, sys, av
        maps = open("/proc/self/maps").read().split()
        ctypes.CDLL(next(word for word in maps if "libavutil" in word)).av_force_cpu_flags(0)
        for frame in av.open(sys.argv[1]).decode(video=0):
            sys.stdout.buffer.write(frame.to_ndarray(format="rgb24").tobytes())
    """
    if sys.platform != "linux":
        pytest.skip("FFmpeg's library is found through /proc")
    assert ours.tobytes() == subprocess.check_output([sys.executable, "-c", script, source / VIDEO])


@pytest.mark.parametrize(
    ("told", "metres"),
    [
        ({"is_depth_map": True}, lambda u: 3.51 * (13.5 / 3.51) ** u - 3.5),
        (
            {"video.is_depth_map": True, "video.use_log": False, "video.depth_max": 2},
            lambda u: 0.01 + u * 1.99,
        ),
    ],
)
def test_depth_video_becomes_metres(tmp_path, told, metres):
    source = samples.write(tmp_path / "source", [3], version="v2.1", size=(128, 128))
    codes = np.random.default_rng(0).integers(0, 4096, (3, 128, 128), "uint16")
    encoding = {"codec": "libx265", "options": {"x265-params": "lossless=1:log-level=none"}}
    video = source / samples.own_video(0)
    video_samples.write(video, codes, stored="gray12le", given="gray12le", **encoding)
    with samples.editing_info(source) as info:
        info["features"][FRONT]["info"] = told
    (example,) = episodes(build(source, tmp_path / "data", preset="vla"))
    depth = example["steps"]["observation"]["front"]
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth[..., 0], metres(codes / 4095), rtol=1e-6)


def test_depth_in_ordinary_video_never_becomes_jpeg(tmp_path):
    source = samples.write(tmp_path / "source", [3])
    with samples.editing_info(source) as info:
        info["features"][FRONT]["video_info"] = {"video.is_depth_map": True}
    (example,) = episodes(build(source, tmp_path / "data", preset="vla"))
    found = example["steps"]["observation"]["front"]
    assert np.array_equal(found, video_samples.decoded(source / VIDEO))


@pytest.mark.parametrize(
    ("dtype", "file_format"),
    [("uint16", "png"), ("uint16", "tiff"), ("float32", "tiff"), ("int32", "tiff")],
)
def test_depth_pictures_in_the_table_are_exact(tmp_path, dtype, file_format):
    source = samples.write(tmp_path / "source", [3])
    depth = (np.random.default_rng(0).random((3, 5, 6)) * 60_000).astype(dtype)
    depth[:, -1] = 0
    files = [samples.picture_file(each, file_format) for each in depth]
    samples.set_columns(source / TABLE, {"observation.depth": files})
    (example,) = episodes(build(source, tmp_path / "data"))
    np.testing.assert_array_equal(example["observation"]["depth"], depth[..., None], strict=True)


def test_the_columns_of_other_writers_keep_their_values(tmp_path):
    source = samples.write(tmp_path / "source", [2])
    events = [[{"role": "user", "content": "hält"}], []]
    columns = {
        "action.gripper": [0.1, 0.2],
        "grid": [[[1, 2], [3, 4]], [[5, 6], [7, 8]]],
        "words": [["a", "b"], ["c", "d"]],
        "task": pa.array(["x", "y"]).dictionary_encode(),
        "language_events": events,
        "timestamp": [[0.0], [0.1]],
        "episode_index": [[0], [0]],
        FRONT: [{"path": "a.mp4", "timestamp": 0.0}] * 2,
    }
    samples.set_columns(source / TABLE, columns)
    (example,) = episodes(build(source, tmp_path / "data"))
    assert example["action"].shape == (2, 7)
    assert example["action_gripper"].tolist() == [0.1, 0.2]
    for key in ("grid", "words", "timestamp"):
        assert example[key].tolist() == columns[key]
    assert (list(example["source_task"]), example["task"][0]) == (["x", "y"], "lift the cube")
    assert [json.loads(text) for text in example["language_events"]] == events
    assert at(example, FRONT).shape == (2, 32, 48, 3)


@pytest.mark.parametrize(
    ("splits", "expected", "warning"),
    [
        ({"train": "0:100"}, [None] * 3, None),
        ({"train": "0:1", "test": "1:2"}, ["train", "test", None], None),
        ({"train": "0:3", "test": "2:3"}, [None] * 3, "train and test overlap"),
        ({"train": "0:2", "test": "rest"}, [None] * 3, "'rest' is not of the form START:STOP"),
    ],
)
def test_splits_count_where_the_owner_chose_them(tmp_path, splits, expected, warning):
    source = samples.write(tmp_path / "source")
    with samples.editing_info(source) as info:
        info["splits"] = splits
    result = build(source, tmp_path / "data")
    manifest = Snapshot(str(result.path)).manifest
    assert [run.source_split for run in sorted(manifest.runs, key=lambda r: r.name)] == expected
    assert warning in warnings(result) if warning else "are not used" not in warnings(result)


def test_a_folder_of_datasets_is_read_without_their_staged_frames(tmp_path):
    for name in ("a", "a/trial", "b"):
        samples.write(tmp_path / "source" / name, [2 + len(name)])
    (tmp_path / "source/a/images").mkdir()
    (tmp_path / "source/a/images/frame_000000.png").write_bytes(b"half")
    (tmp_path / "source/other/meta").mkdir(parents=True)
    (tmp_path / "source/other/meta/info.json").write_text("{}")
    names = [run.name for run in build(tmp_path / "source", tmp_path / "data").runs]
    assert names == ["a/episode_000000", "a/trial/episode_000000", "b/episode_000000"]


def test_one_episode_has_a_builder_of_its_own(tmp_path):
    config = runsets.RunConfig(source=str(WRITTEN / "0.4.4"), part="episode_000001")
    builder = runsets.LerobotRun(config=config, data_dir=tmp_path / "alone")
    builder.download_and_prepare()
    (example,) = builder.as_dataset(split="all").as_numpy_iterator()
    assert example["episode_index"].tolist() == [1] * 5
    assert builder.builder_config.name == build(WRITTEN / "0.4.4", tmp_path / "data").runs[1].uuid
