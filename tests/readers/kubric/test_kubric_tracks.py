"""Point tracks follow the renderer's flow, and a crop keeps all that describes the picture true."""

import copy
import functools

import numpy as np
import pytest

import kubric_samples as k
import runsets
from kubric_samples import ODD, SMALL
from runsets import kubric

close = functools.partial(np.testing.assert_allclose, rtol=0)
example_of = functools.cache(k.example)
WINDOW = {"top": 14, "left": 27, "height": 21, "width": 30}
CASES = [
    (SMALL / "0", "kubric", None),
    (SMALL / "5", "movi_a", None),
    (ODD / "non_square", "kubric", None),
    (ODD / "non_square", "kubric", "24x32"),
    (ODD / "moving_camera", "movi_a", None),
]


def sample(run, kind, size):
    return example_of(run, kind, **({"size": size} if size else {}))


def flow_errors(example, found):
    frames, rows, columns = found["query_points"].astype(int).T
    moving = np.flatnonzero(frames < len(example["depth"]) - 1)
    targets = found["target_points"]
    steps = targets[moving, frames[moving] + 1] - targets[moving, frames[moving]]
    flow = kubric.flow(example)[frames, rows, columns][moving, ::-1]
    assert np.abs(flow).max() > 0.3
    return np.linalg.norm(steps - flow, axis=1)


@pytest.mark.parametrize(("run", "kind", "size"), CASES)
def test_tracks_pass_through_their_queries_and_follow_the_flow(run, kind, size):
    example = sample(run, kind, size)
    found = kubric.tracks(example, count=300, seed=1)
    frames, rows, columns = found["query_points"].astype(int).T
    every = np.arange(300)
    assert len(np.unique(found["query_points"], axis=0)) == 300
    close(found["target_points"][every, frames], found["query_points"][:, :0:-1], atol=1e-3)
    assert not found["occluded"][every, frames].any()
    assert (found["instance_ids"] == example["segmentations"][frames, rows, columns, 0]).all()
    assert (found["instance_ids"] > 0).mean() > (example["segmentations"] > 0).mean()
    assert np.quantile(flow_errors(example, found), 0.9) < 0.05
    pixels, _ = kubric.project(example, found["world_points"].swapaxes(0, 1))
    close(pixels.swapaxes(0, 1) + 0.5, found["target_points"], atol=1e-2)


def test_a_seed_or_the_queries_give_the_same_tracks():
    example = example_of(SMALL / "0", "kubric")
    found = kubric.tracks(example, seed=3)
    for again in (
        kubric.tracks(example, seed=3),
        kubric.tracks(example, queries=found["query_points"]),
    ):
        for name in found:
            k.same(again[name], found[name])
    assert (kubric.tracks(example, seed=4)["query_points"] != found["query_points"]).any()
    assert kubric.tracks(example, count=0)["target_points"].shape == (0, 6, 2)


def test_the_floor_is_occluded_where_objects_cover_it():
    example = example_of(SMALL / "5", "kubric")
    masks = example["segmentations"][..., 0]
    rows, columns = np.nonzero(masks[0] == 0)
    found = kubric.tracks(example, queries=np.stack([0 * rows, rows + 0.5, columns + 0.5], 1))
    covered = masks[:, rows, columns].T > 0
    assert not found["occluded"][~covered].any()
    assert found["occluded"][covered].mean() > 0.4
    inner = np.all([np.roll(masks, (y, x), (1, 2)) for y in (-1, 0, 1) for x in (-1, 0, 1)], 0)
    assert found["occluded"][inner[:, rows, columns].T].all()


def test_queries_between_pixels_land_on_the_surface():
    example = example_of(ODD / "moving_camera", "kubric")
    queries = np.random.default_rng(0).uniform(1, 63, (500, 3)) * (0, 1, 1)
    found = kubric.tracks(example, queries=queries)
    heights = found["world_points"][found["instance_ids"] == 0, :, 2]
    assert np.quantile(np.abs(heights), 0.8) < 0.001


def test_sky_is_never_drawn_and_depth_lost_to_it_is_refused():
    example = example_of(ODD / "infinite_background", "kubric")
    assert np.abs(kubric.tracks(example)["world_points"]).max() < 1e4
    with pytest.raises(runsets.DataError, match="--kind kubric"):
        kubric.tracks(example_of(ODD / "infinite_background", "movi_a"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"queries": [[0, 1]]}, r"expected \(N, 3\)"),
        ({"queries": [[0, 1, 1], [6, 1, 1]]}, r"queries\[1\].*t below 6"),
        ({"queries": [[0.5, 1, 1]]}, "whole t"),
        ({"queries": [[0, np.nan, 1]]}, "y from 0 to 64"),
        ({"count": -1}, "count: found -1"),
        ({"count": 10**9}, "only 24576 pixels"),
    ],
)
def test_bad_queries_are_refused(arguments, message):
    with pytest.raises(runsets.UsageError, match=message):
        kubric.tracks(example_of(SMALL / "0", "kubric"), **arguments)


def test_examples_whose_parts_disagree_have_no_tracks():
    example = example_of(SMALL / "5", "kubric")
    masks = example["segmentations"]
    for renumbered in (masks + 1, np.where(masks, masks % masks.max() + 1, 0)):
        with pytest.raises(runsets.DataError, match="adjust_segmentation_idxs"):
            kubric.tracks({**example, "segmentations": renumbered})
    with pytest.raises(runsets.UsageError, match="depth has 3"):
        kubric.tracks({**example, "depth": example["depth"][:3]})


@pytest.mark.parametrize(("run", "kind", "size"), [CASES[1], CASES[2], CASES[4]])
def test_a_crop_keeps_geometry_boxes_and_counts_true(run, kind, size):
    example = sample(run, kind, size)
    before = copy.deepcopy(example)
    part = kubric.crop(example, top=4, left=7, height=40, width=55)
    part = kubric.crop(part, top=10, left=20, height=21, width=30)
    k.same_examples(example, before)
    k.same(part["video"], example["video"][:, 14:35, 27:57])
    close(kubric.world_points(part), kubric.world_points(example)[:, 14:35, 27:57], atol=1e-4)
    instances = part["instances"]
    pixels, _ = kubric.project(part, instances["positions"].swapaxes(0, 1))
    close((pixels + 0.5) / (30, 21), instances["image_positions"].swapaxes(0, 1), atol=1e-4)
    assert 0 < instances["visibility"].sum() < example["instances"]["visibility"].sum()
    for index, boxes in enumerate(instances["bboxes"]):
        masks = part["segmentations"][..., 0] == index + 1
        assert instances["visibility"][index].tolist() == masks.sum((1, 2)).tolist()
        frames = np.flatnonzero(masks.any((1, 2)))
        assert instances["bbox_frames"][index].tolist() == frames.tolist()
        for box, frame in zip(boxes, frames, strict=True):
            rows, columns = np.nonzero(masks[frame])
            tight = [rows.min(), columns.min(), rows.max() + 1, columns.max() + 1]
            close(box * (21, 30, 21, 30), tight, atol=1e-3)
    assert np.quantile(flow_errors(part, kubric.tracks(part)), 0.9) < 0.05


def test_a_crop_moves_kubrics_own_matrix_and_the_collisions():
    example = example_of(SMALL / "5", "kubric")
    part = kubric.crop(example, **WINDOW)
    seen, seen_in_part = (each["camera"]["K"] @ (0.3, -0.2, -5) for each in (example, part))
    expected = (seen[:2] / seen[2] * 64 - (27, 14)) / (30, 21)
    close(seen_in_part[:2] / seen_in_part[2], expected, atol=1e-5)
    hits, hits_in_part = (x["events"]["collisions"]["image_position"] for x in (example, part))
    assert len(hits)
    close(hits_in_part * (30, 21) + (27, 14), hits * 64, atol=1e-3)


def test_single_frames_are_cropped_like_the_frames_of_a_run():
    frames, _ = k.convert(SMALL / "5", per_frame=True)
    whole = kubric.crop(example_of(SMALL / "5", "kubric"), **WINDOW)["instances"]
    single = kubric.crop(frames[2], **WINDOW)["instances"]
    k.same(single["visibility"], whole["visibility"][:, 2])
    for index, boxes in enumerate(single["bboxes"]):
        close(boxes, whole["bboxes"][index][whole["bbox_frames"][index] == 2], atol=1e-6)


def test_a_crop_by_hand_or_beyond_the_picture_is_refused():
    example = example_of(SMALL / "0", "kubric")
    layers = {name for name, value in example.items() if np.ndim(value) == 4}
    by_hand = example | {name: example[name][:, 8:40, 8:40] for name in layers}
    for function in (kubric.world_points, kubric.z_depth, kubric.intrinsics, kubric.tracks):
        with pytest.raises(runsets.UsageError, match=r"is 32x32.*kubric\.crop"):
            function(by_hand)
    small_video = example | {"video": by_hand["video"]}
    k.same(kubric.world_points(small_video), kubric.world_points(example))
    for wrong in ({"top": -1}, {"width": 38}, {"height": 0}, {"left": 1.5}):
        with pytest.raises(runsets.UsageError, match=r"beyond the picture|whole number"):
            kubric.crop(example, **WINDOW | wrong)


def test_tf_data_crops_alike_and_refuses_a_crop_by_hand(tmp_path):
    import tensorflow as tf
    import tensorflow_datasets as tfds

    path = k.build(SMALL / "5", tmp_path, "movi_a").path
    dataset = tfds.builder_from_directory(path).as_dataset(split="train")
    expected = kubric.crop(example_of(SMALL / "5", "movi_a"), **WINDOW)
    cropped = dataset.map(
        lambda x: kubric.crop(x, **WINDOW | {"top": tf.random.uniform((), 14, 15, "int32")})
    )
    assert cropped.element_spec["video"].shape == (6, 21, 30, 3)
    (as_numpy,) = tfds.as_numpy(dataset)
    for found in (*tfds.as_numpy(cropped), kubric.crop(as_numpy, **WINDOW)):
        found = k.flatten({name: found[name] for name in ("video", "camera", "instances")})
        for name, value in found.items():
            np.testing.assert_allclose(value, k.flatten(expected)[name], atol=1e-5, strict=True)
    eager = kubric.tracks(next(iter(cropped)))
    close(eager["target_points"], kubric.tracks(expected)["target_points"], atol=1e-3)
    by_hand = dataset.map(lambda x: kubric.world_points(x | {"depth": x["depth"][:, 8:]}))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"kubric\.crop"):
        list(by_hand)
