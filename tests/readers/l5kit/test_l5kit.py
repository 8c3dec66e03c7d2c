"""The l5kit kind: scenes come back exactly, and a damaged store is named, never zeros."""

import json
import shutil

import numpy as np
import pytest

import bucket_servers
import l5kit_samples as made
from driving_builds import Builds, statuses, texts, warnings
from l5kit_samples import FACES


@pytest.fixture
def build(tmp_path):
    return Builds(tmp_path / "data")


@pytest.fixture
def scenes():
    return [made.scene(0), made.scene(1, frames=20), made.scene(2, frames=9, agents=7)]


@pytest.fixture
def store(tmp_path, scenes):
    return made.write_store(tmp_path / "x.zarr", scenes)


def assert_holds(example, scene):
    assert example.keys() == {"origin", "labels", "scene", *scene.keys() - {"scenes"}}
    for array, rows in scene.items():
        table, rows = (example["scene"], rows[0]) if array == "scenes" else (example[array], rows)
        assert sorted(table) == sorted(rows.dtype.names)
        for field in rows.dtype.names:
            found, expected = np.asarray(table[field]), np.asarray(rows[field])
            if expected.dtype.kind == "U":
                assert texts(found) == texts(expected)
            else:
                native = expected.astype(expected.dtype.newbyteorder("="))
                np.testing.assert_array_equal(found, native, strict=True)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "frames", "totals"),
    [
        ("single_scene", [248], (20_802, 3_216)),
        ("multi_scene", [150, 248, 101], (39_632, 7_638)),
    ],
)
def test_the_samples_give_the_reference_numbers(build, samples, name, frames, totals):
    found = build.examples(samples / f"l5kit/{name}.zarr")
    assert [len(scene["frames"]["timestamp"]) for scene in found] == frames
    agents = [len(scene["agents"]["track_id"]) for scene in found]
    faces = [len(scene[FACES]["face_id"]) for scene in found]
    assert (sum(agents), sum(faces)) == totals
    whole = found[frames.index(248)]
    assert whole["frames"]["agent_index_interval"][[0, -1], [0, 1]].tolist() == [0, 20_802]
    assert (np.diff(whole["frames"][f"{FACES}_index_interval"]) == 0).sum() == 46
    assert whole["labels"][3] == "PERCEPTION_LABEL_CAR"


@pytest.mark.parametrize("version", [1, 2])
def test_scenes_come_back_exactly_in_the_types_of_the_files(build, tmp_path, version):
    scenes = [made.scene(seed, frames=9 + seed, version=version) for seed in range(6)]
    found = build.examples(made.write_store(tmp_path / "x.zarr", scenes))
    assert list(statuses(build.result)) == [f"x.zarr/{row}" for row in range(6)]
    assert not warnings(build.result)
    for example, scene in zip(found, scenes, strict=True):
        assert_holds(example, scene)


def test_stock_tfds_returns_float64_uint64_text_and_empty_arrays_unchanged(build, tmp_path):
    import tensorflow_datasets as tfds

    scenes = [made.scene(0), made.scene(1, agents=0, faces=0)]
    scenes[0]["agents"]["track_id"][:2] = 2**64 - 1, 2**63
    scenes[0][FACES]["face_id"][:3] = "", "é🚦", "sixteen letters!"
    ours = build.examples(made.write_store(tmp_path / "train.zarr", scenes))
    stock = tfds.as_numpy(tfds.load("runset/logs", split="train", data_dir=build.data_dir))
    for found in (ours, sorted(stock, key=lambda example: example["origin"]["run"])):
        for example, scene in zip(found, scenes, strict=True):
            assert_holds(example, scene)


@pytest.mark.parametrize("compressor", [None, {"id": "zlib"}, {"id": "gzip"}, {"id": "zstd"}])
def test_other_compressors_and_byte_orders_are_read(build, tmp_path, compressor):
    scene = {name: rows.astype(rows.dtype.newbyteorder(">")) for name, rows in made.scene().items()}
    (example,) = build.examples(made.write_store(tmp_path / "x", [scene], compressor=compressor))
    assert_holds(example, scene)


def test_the_stores_names_give_the_splits(build, tmp_path):
    for seed, name in enumerate(["train", "validate", "test"]):
        made.write_store(tmp_path / f"scenes/{name}.zarr", [made.scene(seed)] * (3 - seed))
    assert build(tmp_path / "scenes").splits == {"train": 3, "validate": 2, "test": 1}


def test_appending_scenes_or_changing_the_chunks_converts_only_what_is_new(build, store, scenes):
    build(store)
    made.write_store(store, [*scenes, made.scene(3)])
    assert list(statuses(build(store)).values()) == ["reused"] * 3 + ["built"]
    shutil.rmtree(store)
    made.write_store(store, [*scenes, made.scene(3)], chunks=(2, 5, 1000, 3), compressor=None)
    assert set(statuses(build(store)).values()) == {"reused"}


def test_an_edit_converts_its_scene_alone_though_later_rows_move(build, store, scenes):
    build(store)
    made.write_store(store, [scenes[0], made.scene(1, frames=20, agents=6), scenes[2]])
    result = build(store)
    assert list(statuses(result).values()) == ["reused", "built", "reused"]
    assert "agents" in result.runs[1].reason


def test_l5kits_cache_of_masks_is_no_part_of_a_store(build, store):
    first = build(store)
    (store / "agents_mask/0.5").mkdir(parents=True)
    (store / "agents_mask/0.5/0.0").write_bytes(b"cached")
    assert build(store).path == first.path


@pytest.mark.parametrize(
    ("file", "rows", "failed"),
    [
        ("agents/1", "50 to 99", [0, 1]),
        ("agents/4", "200 to 222", [2]),
        ("frames/0", "0 to 15", [0, 1]),
        (f"{FACES}/2", "40 to 53", [1, 2]),
    ],
)
def test_a_missing_chunk_fails_the_scenes_that_need_it(build, store, file, rows, failed):
    content = (store / file).read_bytes()
    (store / file).unlink()
    reasons = build.failures(store)
    assert list(reasons) == [f"x.zarr/{row}" for row in failed]
    for reason in reasons.values():
        assert f"{file}: the chunk that holds rows {rows} is missing" in reason
        assert "copy or unpack it again" in reason
    assert sum(build(store, on_error="skip").splits.values()) == 3 - len(failed)
    assert "between scenes" not in warnings(build.result)
    (store / file).write_bytes(content)
    assert sum(build(store).splits.values()) == 3


@pytest.mark.parametrize("file", ["scenes/0", "frames/1", "agents/2", f"{FACES}/0"])
def test_a_cut_off_chunk_is_named_with_both_lengths(build, store, file):
    content = (store / file).read_bytes()
    (store / file).write_bytes(content[:-7])
    reason = next(iter(build.failures(store).values()))
    assert f"{file}: the chunk cannot be read: it is cut off" in reason
    assert f"found {len(content) - 7:,} bytes, expected {len(content):,}" in reason


@pytest.mark.parametrize("file", [".zattrs", "agents/.zarray", f"{FACES}/.zarray", "scenes/0"])
def test_a_partly_copied_store_fails_as_a_whole(build, store, file):
    (store / file).unlink()
    (reason,) = build.failures(store).values()
    assert f"{file}: the " in reason and "is missing" in reason


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        (".zattrs", {"format_version": 3}, "format_version: found 3, expected 1 or 2"),
        (".zattrs", {"labels": 17}, "labels: found 17, expected a list of names"),
        ("scenes/.zarray", {"shape": [0]}, "found no scenes"),
        ("scenes/.zarray", {"shape": [2**60]}, "found 41 frames for 1,152,921,504,606,846,976"),
        ("scenes/.zarray", {"shape": [4]}, "scenes, row 3: found no frames"),
        ("agents/.zarray", {"shape": [222]}, "[216, 223], expected a range within the 222 rows"),
        ("agents/.zarray", {"chunks": [60]}, "holds 5,800 bytes of rows, expected 6,960"),
        ("frames/.zarray", {"dtype": [["a", "<i8"]]}, "agent_index_interval: found nothing"),
    ],
)
def test_metadata_that_does_not_fit_the_rows_is_named(build, store, file, changes, message):
    edit_json(store / file, **changes)
    assert message in next(iter(build.failures(store).values()))


def test_intervals_that_do_not_tile_are_named(build, tmp_path, scenes):
    scenes[1]["frames"]["agent_index_interval"][4, 0] += 1
    reasons = build.failures(made.write_store(tmp_path / "x.zarr", scenes))
    assert list(reasons) == ["x.zarr/1"]
    expected = "frames, row 16: agent_index_interval: found [81, 85], expected it to start at 80"
    assert expected in reasons["x.zarr/1"]


def test_rows_outside_every_scene_are_reported(build, store):
    edit_json(store / "scenes/.zarray", shape=[2])
    assert "Rows 32 to 40 of frames lie between scenes, or after the last" in warnings(build(store))


def test_text_that_is_not_unicode_is_named(build, tmp_path):
    scene = made.scene()
    scene[FACES].view(np.uint32)[0] = 0x110000
    (reason,) = build.failures(made.write_store(tmp_path / "x.zarr", [scene])).values()
    assert f"{FACES}: face_id: found the code point 0x110000" in reason


def test_a_version_1_store_among_version_2_is_named_with_its_differences(build, store, tmp_path):
    shutil.move(store, tmp_path / "all/x.zarr")
    made.write_store(tmp_path / "all/old.zarr", [made.scene(version=1)])
    reasons = build.failures(tmp_path / "all")
    assert list(reasons) == ["old.zarr/0"]
    assert "agents/centroid: found float32[?,2], expected float64[?,2]" in reasons["old.zarr/0"]


def test_a_store_on_a_bucket_is_the_same_store_and_an_edit_is_seen(build, store, scenes, servers):
    first, url = build(store), f"{servers.url('gs')}/x.zarr"
    bucket_servers.upload(store, url)
    assert build(url).path == first.path
    scenes[2]["agents"]["yaw"] += 1
    bucket_servers.upload(made.write_store(store, scenes), url)
    assert_holds(build.examples(url)[2], scenes[2])
    assert list(statuses(build.result).values()) == ["reused", "reused", "built"]
