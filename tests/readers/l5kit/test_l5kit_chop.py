"""Chopping gives l5kit's evaluation set, and `write_gt_csv` its ground truth."""

import numpy as np
import pytest

import l5kit_samples as made
import runsets
from driving_builds import Builds, statuses
from l5kit_samples import FACES
from runsets.errors import DataError, UsageError
from runsets.l5kit import write_gt_csv
from runsets.readers.l5kit import chopping, scenes
from runsets.readers.l5kit.reader import L5kitReader
from runsets.readers.runs import Folder

SMALL = {"chop": 4, "future": 5, "min_future": 3}


@pytest.fixture
def build(tmp_path):
    return Builds(tmp_path / "data")


def read_csv(path):
    header, *lines, end = path.read_bytes().decode().split("\r\n")
    assert end == ""
    cells = np.array([line.split(",") for line in lines])
    steps = header.count("avail")
    return header, cells[:, : 2 + steps].tolist(), cells[:, 2 + steps :].astype(float)


@pytest.mark.parametrize(
    ("name", "totals"),
    [("single_scene", (100, 7_544, 2_196, 10)), ("multi_scene", (300, 22_632, 6_588, 20))],
)
def test_the_samples_are_chopped_as_l5kit_chops_them(build, samples, tmp_path, name, totals):
    expected = samples / f"l5kit/expected/{name}_chopped_100"
    found = build.examples(samples / f"l5kit/{name}.zarr", chop=100)
    columns = [("frames", "timestamp"), ("agents", "yaw"), (FACES, "face_id")]
    columns.append(("targets", "track_id"))
    assert tuple(sum(len(scene[a][f]) for scene in found) for a, f in columns) == totals
    mask = np.concatenate([scene["agents"]["mask"] for scene in found])
    np.testing.assert_array_equal(mask, np.load(expected / "mask.npz")["arr_0"], strict=True)
    targets = found[0]["targets"]
    assert targets["track_id"].tolist() == [1, 20, 26, 311, 337, 392, 419, 435, 584, 585]
    assert (targets["agent_index"] - 7400).tolist() == [69, 71, 72, 75, 76, 79, 83, 87, 118, 119]
    assert targets["availability"].sum(1).tolist() == [50, 50, 50, 13, 50, 50, 50, 42, 19, 50]
    assert set(targets["timestamp"].tolist()) == {1571846891402547046}

    assert write_gt_csv(reversed(found), tmp_path / "gt.csv") == totals[-1]
    ours, theirs = read_csv(tmp_path / "gt.csv"), read_csv(expected / "gt.csv")
    assert ours[:2] == theirs[:2]
    np.testing.assert_allclose(ours[2], theirs[2], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["single_scene", "multi_scene"])
def test_every_agents_usable_future_equals_l5kits_cached_mask(samples, name):
    (run,) = L5kitReader().find(Folder(str(samples / f"l5kit/{name}.zarr")))
    store, usual = scenes.Store(run), chopping.Thresholds(0.5, 50, 30, 1.1)
    found = [
        chopping.usable_frames_ahead(scene.table("frames"), scene.table("agents"), usual)
        for scene in map(store.scene, range(len(store)))
    ]
    expected = np.load(samples / f"l5kit/expected/{name}_chopped_100/source_agents_mask_0.5.npy")
    np.testing.assert_array_equal(np.concatenate(found), expected[:, 1])


def test_the_short_sample_scene_fails_and_can_be_skipped(build, samples):
    source = samples / "l5kit/multi_scene_short.zarr"
    assert "found 60 frames" in build.failures(source, chop=100)["multi_scene_short.zarr/1"]
    assert len(build.examples(source, chop=100, on_error="skip")) == 1


def test_a_scene_needs_more_frames_than_are_kept(build, tmp_path):
    store = made.write_store(tmp_path / "x.zarr", [made.scene(n, frames=n) for n in (3, 4, 5)])
    reasons = build.failures(store, **SMALL)
    assert list(reasons) == ["x.zarr/0", "x.zarr/1"]
    assert "too short to chop: found 4 frames, expected more than 4" in reasons["x.zarr/1"]
    (example,) = build.examples(store, on_error="skip", **SMALL)
    assert list(statuses(build.result).values())[:2] == ["failed", "failed"]
    assert example["targets"]["offsets"].shape == (0, 5, 2)


@pytest.mark.parametrize("version", [1, 2])
def test_chopping_keeps_the_first_frames_and_gives_the_future(build, tmp_path, version):
    scene = made.scene(frames=8, version=version)
    grid = scene["agents"].reshape(8, 5)
    grid["track_id"][7, 1] = 99  # Track 2 is gone from the last frame.
    grid["label_probabilities"][7, 2] = 0  # Track 3 is unusable there, but present.
    grid["track_id"][5, 4] = 98  # Track 5 has a gap too early.
    store = made.write_store(tmp_path / "x.zarr", [made.scene(1, version=version), scene])
    example = build.examples(store, **SMALL)[1]
    assert example["scene"]["frame_index_interval"].tolist() == [0, 4]
    assert example["frames"]["timestamp"].tolist() == scene["frames"]["timestamp"][:4].tolist()
    np.testing.assert_array_equal(example["agents"]["centroid"], scene["agents"]["centroid"][:20])
    assert len(example[FACES]["face_id"]) == 4 if version == 2 else FACES not in example
    targets = example["targets"]
    assert np.flatnonzero(example["agents"]["mask"]).tolist() == [15, 16, 17, 18]
    assert targets["agent_index"].tolist() == [15, 16, 17, 18]
    available = np.array([[1, 1, 1, 1, 0], [1, 1, 1, 0, 0], [1, 1, 1, 1, 0], [1, 1, 1, 1, 0]], bool)
    np.testing.assert_array_equal(targets["availability"], available, strict=True)
    centroids = grid["centroid"][:, :4].astype(np.float64)
    offsets = np.zeros((4, 5, 2))
    offsets[:, :4] = (centroids[4:] - centroids[3]).swapaxes(0, 1)
    np.testing.assert_array_equal(targets["offsets"], offsets * available[..., None], strict=True)


@pytest.mark.parametrize(
    ("field", "value", "relaxed"),
    [
        (
            "label_probabilities",
            np.eye(17)[[2, 3, 16]].T @ [0.3, 0.5, 0.2],
            {"min_probability": 0.4},
        ),
        ("centroid", (60, 0), {"max_distance": 70}),
        ("yaw", np.radians(-40), {"max_yaw_change": 50}),
        ("extent", (2.3, 2, 2), {"max_area_ratio": 1.2}),
        ("extent", (0, 0, 0), {"min_future": 2}),
        ("yaw", np.nan, {"min_future": 2}),
    ],
)
def test_each_threshold_drops_an_agent_and_is_an_option(build, tmp_path, field, value, relaxed):
    scene = made.scene()
    grid = scene["agents"].reshape(12, 5)
    grid[field][6, 1] = value
    grid["yaw"][:, 2] = np.resize([3.1, -3.1], 12)  # A small turn, once wrapped.
    grid["extent"][:, 3] = 0.05  # Steady, but too small.
    store = made.write_store(tmp_path / "x.zarr", [scene])
    assert build.examples(store, **SMALL)[0]["targets"]["track_id"].tolist() == [1, 3, 5]
    assert build.examples(store, **relaxed)[0]["targets"]["track_id"].tolist() == [1, 2, 3, 5]


def test_a_store_without_a_field_that_chopping_needs_is_named(build, tmp_path):
    store = made.write_store(tmp_path / "x.zarr", [made.scene()])
    layout = store / "agents/.zarray"
    layout.write_text(layout.read_text().replace("yaw", "heading"))
    assert "yaw: found nothing, but chopping needs" in build.failures(store, chop=4)["x.zarr/0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chop": 0}, "Option chop: found 0, expected 1 to"),
        ({"chop": 4, "max_distance": "nan"}, "Option max_distance: found nan"),
        ({"future": 30}, "Option future applies to chopping. Add `--option chop=100`"),
    ],
)
def test_options_that_make_no_sense_are_refused(build, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        build(made.write_store(tmp_path / "x.zarr", [made.scene()]), **options)


def test_gt_csv_has_l5kits_columns_and_order_from_either_reader(build, tmp_path):
    import tensorflow_datasets as tfds

    source = [made.scene(seed, frames=6, agents=1) for seed in range(11)]
    for scene in source:
        scene["agents"]["track_id"] = 2**64 - 1
        scene["agents"]["centroid"] = np.arange(6)[:, None] * [0.5, -1 / 3]
    build(made.write_store(tmp_path / "validate.zarr", source), chop=4, future=3, min_future=1)
    where = {"split": "validate", "data_dir": build.data_dir}
    runsets.l5kit.write_gt_csv(runsets.open("logs", **where), tmp_path / "ours.csv")
    write_gt_csv(tfds.as_numpy(tfds.load("runset/logs", **where)), tmp_path / "stock.csv")
    header = "timestamp,track_id,avail_0,avail_1,avail_2,"
    header += "coord_x00,coord_y00,coord_x01,coord_y01,coord_x02,coord_y02\r\n"
    rest = "18446744073709551615,1.0,1.0,0.0,0.50000,-0.33333,1.00000,-0.66667,0.00000,0.00000\r\n"
    expected = header + "".join(f"{scene['frames']['timestamp'][3]},{rest}" for scene in source)
    assert (tmp_path / "ours.csv").read_bytes().decode() == expected
    assert (tmp_path / "stock.csv").read_bytes().decode() == expected


def test_gt_csv_refuses_what_is_not_one_chopped_dataset(build, tmp_path):
    store, path = made.write_store(tmp_path / "x.zarr", [made.scene()]), tmp_path / "gt.csv"
    with pytest.raises(UsageError, match="Build the dataset with `--option chop=100`"):
        write_gt_csv(build.examples(store), path)
    with pytest.raises(UsageError, match="no examples"):
        write_gt_csv([], path)
    found = build.examples(store, **SMALL) + build.examples(store, future=6)
    with pytest.raises(DataError, match=r"found \[5, 6\] future steps"):
        write_gt_csv(found, path)
    with pytest.raises(UsageError, match="not batches"):
        write_gt_csv([{"targets": {k: v[None] for k, v in found[0]["targets"].items()}}], path)
    assert not path.exists()
