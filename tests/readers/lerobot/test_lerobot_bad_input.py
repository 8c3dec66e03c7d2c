"""What converters, merges and broken recordings do to LeRobot datasets."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import lerobot_samples as samples
import runsets
import video_samples
from lerobot_samples import EPISODES, FRONT, TABLE, VIDEO, build, episodes, set_columns, warnings
from runsets import limits

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
FROM, TO = (f"videos/{FRONT}/{end}_timestamp" for end in ("from", "to"))


@pytest.fixture
def v3(tmp_path):
    return samples.write(tmp_path / "source")


@pytest.fixture
def v2(tmp_path):
    return samples.write(tmp_path / "source", version="v2.1")


def built(source, **settings):
    return build(source, source.parent / "data", **settings)


def failures(source, **settings):
    """Returns the reason of each run that failed, by the last part of its name."""
    with pytest.raises(runsets.BuildError) as caught:
        built(source, **settings)
    runs = caught.value.result.runs
    return {run.name.rpartition("/")[2]: run.reason for run in runs if run.status == "failed"}


def only_failure(source, name, **settings):
    found = failures(source, **settings)
    assert list(found) == [name]
    return found[name]


def fronts(result):
    return [example["observation"]["images"]["front"] for example in episodes(result)]


def split_table(source):
    table = parquet.read_table(source / TABLE)
    samples.save(source / TABLE, table[:4])
    samples.save(source / "data/chunk-001/file-000.parquet", table[4:])
    set_columns(source / EPISODES, {"data/chunk_index": [0, 0, 1]})


def cut_through_an_episode(source):
    table = parquet.read_table(source / TABLE)
    samples.save(source / TABLE, table[:6])
    samples.save(source / "data/chunk-000/file-001.parquet", table[6:])
    set_columns(source / EPISODES, {"data/file_index": [0, 1, 7]})


def scramble_indexes(source):
    set_columns(source / EPISODES, {"dataset_from_index": [9, 0, 4], "dataset_to_index": [1, 2, 3]})


def drift(source):
    set_columns(source / EPISODES, {FROM: [0, 0.4004, 0.8993], TO: [0.4004, 0.8993, 1.5011]})


def split_list(source):
    table = parquet.read_table(source / EPISODES)
    samples.save(source / EPISODES, table[:1])
    samples.save(source / "meta/episodes/chunk-001/file-000.parquet", table[1:])
    (source / "meta/episodes/chunk-001/._file-000.parquet").write_bytes(b"\0\5")


def unnamed_task_column(source):
    set_columns(source / "meta/tasks.parquet", {"task": None, "__index_level_0__": samples.TASKS})


def one_row_group(source):
    set_columns(source / TABLE, {})


@pytest.mark.parametrize(
    "change",
    [
        split_table,
        cut_through_an_episode,
        scramble_indexes,
        drift,
        split_list,
        unnamed_task_column,
        one_row_group,
    ],
)
def test_wrong_or_other_bookkeeping_gives_the_same_episodes(v3, change):
    clean = built(v3)
    change(v3)
    again = build(v3, v3.parent / "other")
    assert [run.uuid for run in again.runs] == [run.uuid for run in clean.runs]
    assert np.array_equal(np.concatenate(fronts(again)), video_samples.decoded(v3 / VIDEO))
    assert np.concatenate([each["index"] for each in episodes(again)]).tolist() == list(range(15))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (
            {FROM: [0, 0.4, 1.2], TO: [0.4, 0.9, 1.8]},
            "found 3 frames from 1.2 s to 1.8 s, expected 6",
        ),
        ({FROM: [0, 0.4, 90], TO: [0.4, 0.9, 90.6]}, "found 0 frames from 90 s"),
        ({TO: [0.4, 0.9, 1.4]}, "has 5 frames, expected 6, one for each row"),
        ({f"videos/{FRONT}/file_index": [0, 0, 3]}, "file-003.mp4: the file is missing"),
        ({f"videos/{FRONT}/file_index": [0, 0, None]}, f"names no video for {FRONT}"),
        ({"length": [4, 5, 7]}, "found 6 rows of episode 2, expected 7"),
    ],
)
def test_a_wrong_entry_in_the_list_fails_its_episode_alone(v3, columns, cause):
    set_columns(v3 / EPISODES, columns)
    assert cause in only_failure(v3, "episode_000002")


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"frame_index": [0, 1, 3, 4]}, "found frame_index 3 in row 2 of the episode, expected 2"),
        ({"timestamp": [0, 0.1, 0, 0.1]}, "found timestamp 0 after 0.1 in row 2"),
        ({"timestamp": [0, 0.1, np.nan, 0.3]}, "found timestamp nan"),
        ({"task_index": [0, 0, 5, 0]}, "meta/tasks.jsonl: found no task 5"),
        ({"x": [1.0, None, 2.0, 3.0]}, "x: found no value in row 1. `--option drop=x`"),
        ({"x": [[1], [2], [3, None], [4]]}, "found 2 values in row 2, expected 1 as in row 0"),
        ({"x": [{"bytes": None, "path": "a.png"}] * 4}, "found no picture in row 0"),
        ({"x": [{"bytes": b"GIF89a", "path": ""}] * 4}, "x, row 0: "),
        ({"x": pa.array([1, 2, 3, 4], pa.timestamp("s"))}, "found values of timestamp"),
        ({"next/done": [1, 2, 3, 4]}, "would both be the field next/done"),
    ],
)
def test_a_bad_column_fails_its_episode_by_name(v2, columns, cause):
    set_columns(v2 / samples.own_table(0), columns)
    assert cause in only_failure(v2, "episode_000000")


def test_what_is_dropped_is_neither_read_nor_checked(v2):
    set_columns(v2 / samples.own_table(0), {"frame_index": [0, 1, 3, 4], "x": [None] * 4})
    (v2 / samples.own_video(1)).write_bytes(b"")
    drop = "frame_index,x,observation/images/front,task_index"
    example = episodes(built(v2, options={"drop": drop}))[0]
    assert example["observation"]["images"].keys() == {"wrist"}
    assert {"frame_index", "x", "task_index"}.isdisjoint(example) and "task" in example


def test_a_video_with_fewer_frames_than_rows_fails(v2):
    video_samples.write(v2 / samples.own_video(1), video_samples.pictures(4))
    reason = only_failure(v2, "episode_000001")
    assert f"{samples.own_video(1)}: found 4 frames from 0 s to 0.5 s, expected 5" in reason


@pytest.mark.parametrize(
    ("times", "frames", "first", "warning"),
    [
        ([0, 0.1, 0.2, 0.3], 6, 0, "more frames than rows"),
        ([0.2, 0.3, 0.4, 0.5], 7, 2, "more frames than rows"),
        ([0.1, 0.2, 0.3, 0.4], 4, 0, None),
        ([0, 0.1, 0.3, 0.45], 4, 0, "paired in order"),
    ],
)
def test_rows_and_frames_are_paired_where_that_is_clear(v2, times, frames, first, warning):
    set_columns(v2 / samples.own_table(0), {"timestamp": np.float32(times)})
    video = video_samples.write(v2 / samples.own_video(0), video_samples.pictures(frames))
    result = built(v2)
    assert np.array_equal(fronts(result)[0], video_samples.decoded(video)[first : first + 4])
    assert warning in warnings(result) if warning else FRONT not in warnings(result)


def test_uneven_rows_and_spare_frames_are_not_paired(v2):
    set_columns(v2 / samples.own_table(0), {"timestamp": np.float32([0, 0.1, 0.3, 0.4])})
    video_samples.write(v2 / samples.own_video(0), video_samples.pictures(5))
    assert "cannot be paired" in only_failure(v2, "episode_000000")


def test_a_camera_that_no_episode_has_is_a_warning_and_one_that_some_lack_an_error(v2):
    with samples.editing_info(v2) as info:
        info["features"] |= {"observation.images.top": {"dtype": "video"}, "force": {}}
    said = warnings(built(v2))
    assert "the camera observation.images.top, but no episode has its video" in said
    assert "declares force, which the table lacks" in said
    (v2 / samples.own_video(2)).unlink()
    assert f"{samples.own_video(2)}: the file is missing" in only_failure(v2, "episode_000002")


def test_episodes_that_the_list_lacks_are_mentioned(v3):
    samples.save(v3 / EPISODES, parquet.read_table(v3 / EPISODES)[:2])
    (v3 / "data/chunk-000/file-001.parquet").write_bytes(b"PAR1 and no footer")
    said = warnings(built(v3))
    assert "lacks episode 2, data/chunk-000/file-001.parquet, whose rows are left out" in said
    assert "counts 3 episodes, but meta/ lists only 2" in said


@pytest.mark.parametrize("name", [TABLE, EPISODES])
def test_a_recording_that_was_never_finalized_says_so(v3, name):
    (v3 / name).write_bytes((v3 / name).read_bytes()[:-300])
    for reason in failures(v3).values():
        assert f"{name}: the table has no footer" in reason and "finalize()" in reason


@pytest.mark.parametrize("name", [TABLE, VIDEO, EPISODES, "meta/info.json", "meta/tasks.parquet"])
def test_a_git_lfs_pointer_is_named(v3, name):
    (v3 / name).write_bytes(POINTER)
    for reason in failures(v3).values():
        assert f"{name}: it is a Git LFS pointer" in reason


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"storage_format": "lance"}, "found the storage format 'lance'"),
        ({"codebase_version": "v4.0"}, "found codebase_version 'v4.0', expected v2.0, v2.1, v3.0"),
        ({"fps": "30"}, "found fps = '30', expected a number"),
        ({"fps": 0}, "found fps = 0"),
        ({"data_path": "../{file_index}.parquet"}, "expected one inside the dataset"),
        (
            {"data_path": "{file_index.__class__}"},
            "expected only the fields chunk_index, file_index",
        ),
        ({"video_path": "{file_index:999999999d}"}, "expected only the fields"),
        ({"video_path": None}, "found video_path = None, expected text"),
    ],
)
def test_info_that_cannot_be_followed_fails_the_dataset(v3, values, cause):
    with samples.editing_info(v3) as info:
        info.update(values)
    assert cause in only_failure(v3, "source")


def test_format_1_is_refused_by_name(tmp_path):
    (tmp_path / "source/meta_data").mkdir(parents=True)
    for name in ("info.json", "episode_data_index.safetensors"):
        (tmp_path / "source/meta_data" / name).write_text("{}")
    assert "found LeRobot's format v1" in only_failure(tmp_path / "source", "source")


def test_json_as_windows_saves_it_gives_the_same_episodes(v2):
    clean = built(v2)
    for path in (v2 / "meta").iterdir():
        text = path.read_text().replace("\n", "\r\n\r\n").replace('"length": 4', '"length": 4.0')
        path.write_bytes(text.encode("utf-8-sig"))
    assert [run.uuid for run in built(v2).runs] == [run.uuid for run in clean.runs]


def test_a_bad_line_is_named(v2):
    with (v2 / "meta/episodes.jsonl").open("a") as file:
        file.write(json.dumps({"episode_index": 1, "length": 9}))
    assert "episodes.jsonl, line 4: episode 1 is listed twice" in only_failure(v2, "source")


def test_cameras_of_two_sizes_name_the_option_that_unites_them(tmp_path):
    for name, size in {"a": (32, 48), "b": (16, 16)}.items():
        samples.write(tmp_path / "source" / name, [2], size=size)
    with pytest.raises(runsets.BuildError, match="vary=observation/images/front"):
        built(tmp_path / "source")
    result = built(tmp_path / "source", options={"vary": "observation/images/front"})
    assert [each.shape[1:3] for each in fronts(result)] == [(32, 48), (16, 16)]


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("VIDEO_PIXELS", "pixels in one frame"), ("ARRAY_BYTES", "bytes that the table unpacks to")],
)
def test_input_past_a_limit_is_refused(v2, monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 1000)
    assert cause in failures(v2)["episode_000002"]
