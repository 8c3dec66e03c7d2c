"""`runsets.kubric` puts the floor at z = 0 and objects where Kubric saw them."""

import functools

import numpy as np
import pytest

import kubric_samples as k
import runsets
from kubric_samples import ODD, SMALL
from runsets import kubric

RUNS = [*sorted(SMALL.iterdir()), ODD / "non_square", ODD / "moving_camera"]
example_of = functools.cache(k.example)
close = functools.partial(np.testing.assert_allclose, rtol=0)


def floor_error(example, **arguments):
    height = kubric.world_points(example, **arguments)[..., 2:]
    return np.quantile(np.abs(height[example["segmentations"] == 0]), 0.9)


@pytest.mark.parametrize("kind", ["kubric", "movi_a"])
@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_the_floor_is_at_zero_and_objects_project_onto_their_image_positions(run, kind):
    example = example_of(run, kind)
    assert floor_error(example) < 0.001
    instances, metadata = example["instances"], example["metadata"]
    centres = instances["positions"].swapaxes(0, 1)
    pixels, z = kubric.project(example, centres)
    fractions = (pixels + 0.5) / (metadata["width"], metadata["height"])
    close(fractions, instances["image_positions"].swapaxes(0, 1), atol=1e-5)
    close(kubric.unproject(example, pixels, z), centres, atol=1e-4)


def test_shrunk_examples_unproject_as_exactly():
    assert floor_error(k.example(ODD / "non_square", size="24x32")) < 0.001
    movi = k.example(ODD / "non_square", "movi_a", size="24x32")
    assert floor_error(movi, downscale=2) < 0.001 < floor_error(movi)


def test_the_matrices_are_opencvs():
    example = example_of(ODD / "non_square", "kubric")
    matrix = kubric.intrinsics(example)
    k.same(matrix, np.float32([[70, 0, 31.5], [0, 70, 23.5], [0, 0, 1]]))
    poses, points = kubric.world_to_camera(example), kubric.world_points(example)
    close(np.linalg.det(poses), 1, atol=1e-5)
    local = np.einsum("sij,shwj->shwi", poses, np.insert(points, 3, 1, axis=-1))[..., :3]
    close(local[..., 2:], kubric.z_depth(example), atol=1e-4)
    close(np.linalg.norm(local, axis=-1, keepdims=True), kubric.depth(example), atol=1e-4)
    seen = local @ matrix.T
    close((seen / seen[..., 2:])[3, ..., :2], np.dstack(np.mgrid[:48, :64][::-1]), atol=1e-3)


def test_flow_is_in_pixels_down_then_right():
    example = example_of(ODD / "moving_camera", "kubric")
    points = kubric.world_points(example)[2].reshape(-1, 3)
    pixels, _ = kubric.project(example, points)
    floor = example["segmentations"][2].reshape(-1) == 0
    for layer, moved in (("forward", pixels[3] - pixels[2]), ("backward", pixels[2] - pixels[1])):
        flow = kubric.flow(example, f"{layer}_flow")[2].reshape(-1, 2)
        assert np.abs(moved[floor]).mean() > 0.1
        assert np.quantile(np.abs(flow[:, ::-1] - moved)[floor], 0.9) < 0.01


def test_open_sky_is_masked_and_near_depth_is_exact():
    run = ODD / "infinite_background"
    depth = k.layer(run, "depth")
    k.same(kubric.depth(k.example(run)), depth)
    assert 0 < (depth > 1e9).mean() < 1
    for kind in ("kubric", "movi_a"):
        k.same(kubric.sky_mask(k.example(run, kind)), depth > 1e9)


def everything(example):
    pixels, z = kubric.project(example, [[0, 0, 1], [1, 2, 0]])
    names = ("flow", "depth", "z_depth", "sky_mask", "intrinsics", "world_to_camera")
    results = {name: getattr(kubric, name)(example) for name in (*names, "world_points")}
    return results | {"pixels": pixels, "z": z, "back": kubric.unproject(example, pixels, z)}


@pytest.mark.parametrize(
    ("kind", "options"),
    [("kubric", {"clip": 3, "vary": "length,size"}), ("movi_a", {"per_frame": True})],
)
def test_tf_data_gives_the_same_for_examples_and_batches(tmp_path, kind, options):
    import tensorflow_datasets as tfds

    path = k.build(ODD / "moving_camera", tmp_path, kind, **options).path
    dataset = tfds.builder_from_directory(path).as_dataset(split="train")
    dataset = dataset.map(lambda x: {key: x[key] for key in x.keys() - {"events", "instances"}})
    expected = [everything(example) for example in tfds.as_numpy(dataset)]
    singly = list(tfds.as_numpy(dataset.map(everything)))
    (batch,) = tfds.as_numpy(dataset.batch(6).map(everything))
    for name in batch:
        wanted = np.stack([each[name] for each in expected])
        assert wanted.dtype == batch[name].dtype == ("bool" if name == "sky_mask" else "float32")
        for found in (batch[name], np.stack([each[name] for each in singly])):
            np.testing.assert_allclose(found, wanted, atol=1e-4, strict=True, err_msg=name)


def test_as_numpy_examples_give_numpy_although_their_boxes_stay_tensors():
    assert isinstance(kubric.world_points(k.example(SMALL / "0", stock=True)), np.ndarray)


def test_a_missing_part_is_named():
    with pytest.raises(runsets.UsageError, match="no camera/focal_length"):
        kubric.intrinsics(k.example(ODD / "crashed_before_metadata"))
