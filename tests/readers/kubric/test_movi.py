"""The MOVi kinds have the published datasets' features, and refuse what those cannot hold."""

import numpy as np
import pytest

import kubric_samples as k
from kubric_samples import ODD, SMALL, same

TOP = {"video", "segmentations", "depth", "forward_flow", "backward_flow", "normal", "origin"} | {
    *("object_coordinates", "metadata", "camera", "instances", "events")
}
INSTANCE = {"mass", "friction", "restitution", "positions", "quaternions", "velocities"} | {
    *("angular_velocities", "bboxes_3d", "image_positions", "visibility", "bboxes", "bbox_frames")
}
SCANNED = {"asset_id": "Toy_1", "category": 15, "scale": np.float32(1.1)}
COLOUR = np.float32([42, 75, 215]) / 255


@pytest.fixture
def run(tmp_path):
    """A run with the keys of every MOVi worker."""
    folder = k.copy(tmp_path / "run")
    with k.editing(folder) as document:
        document["metadata"]["background"] = "#3366ff"
        for instance in document["instances"]:
            instance.update(asset_id="Toy_1", category="Stuffed Toys", scale=1.1, is_dynamic=True)
    return folder


def test_movi_a_quantises_depth_and_truncates_collision_times():
    example, depth = k.example(SMALL / "0", "movi_a"), k.layer(SMALL / "0", "depth")
    low, high = depth.min(), depth.max()
    same(example["depth"], np.round((depth - low) / (high - low) * 65535).astype("uint16"))
    same(example["metadata"]["depth_range"], np.array([low, high]))
    same(example["video"], k.layer(SMALL / "0", "rgba")[..., :3])
    same(example["metadata"]["num_instances"], np.uint16(3))
    found = example["events"]["collisions"]
    recorded = k.document(SMALL / "0", "events.json")["collisions"]
    same(found["frame"], np.int32([int(each["frame"]) for each in recorded]))
    same(found["instances"], np.uint16(np.array([each["instances"] for each in recorded]) % 65536))
    assert found["instances"].max() == 65535


@pytest.mark.parametrize(
    ("kind", "instance", "top"),
    [
        (
            "movi_a",
            {"shape_label": 0, "size_label": 1, "color_label": 0, "material_label": 1}
            | {"color": COLOUR},
            {},
        ),
        (
            "movi_b",
            {"shape_label": 0, "material_label": 1, "color": COLOUR},
            {"background_color": np.float32([0.2, 0.4, 1])},
        ),
        ("movi_c", SCANNED, {"background": "#3366ff"}),
        *((f"movi_{x}", SCANNED | {"is_dynamic": True}, {"background": "#3366ff"}) for x in "def"),
    ],
)
def test_each_kind_adds_its_own_features(run, kind, instance, top):
    example = k.example(run, kind)
    assert example.keys() == TOP | top.keys()
    assert example["instances"].keys() == INSTANCE | instance.keys()
    assert ("motion_blur" in example["metadata"]) == (kind == "movi_f")
    first = {key: example["instances"][key][0] for key in instance}
    for key, expected in (instance | top).items():
        found = (first | example)[key]
        same(k.text(found) if isinstance(expected, str) else found, expected)


def test_movi_b_knows_more_shapes_than_movi_a(run):
    with k.editing(run) as document:
        document["instances"][1]["shape"] = "suzanne"
        document["metadata"]["background"] = "#36f"
    example = k.example(run, "movi_b")
    assert example["instances"]["shape_label"][1] == 10
    same(example["background_color"], np.float32([0.2, 0.4, 1]))
    message = r"instances\[1\].shape: found the unknown label 'suzanne', expected one of cube, "
    assert k.matches(message, k.failure(run, "movi_a"))


def test_another_workers_run_fails_by_key():
    assert "no key 'asset_id', which movi_c expects" in k.failure(SMALL / "0", "movi_c")
    assert "background: found 'clevr', expected a hex" in k.failure(SMALL / "0", "movi_b")
    assert "metadata.json: missing" in k.failure(ODD / "crashed_before_metadata", "movi_a")


def test_unrecorded_motion_blur_is_nan_with_a_warning(run):
    (example,), warnings = k.convert(run, "movi_f")
    assert np.isnan(example["metadata"]["motion_blur"])
    assert "motion_blur" in warnings
    with k.editing(run) as document:
        document["metadata"]["motion_blur"] = 0.5
    (example,), warnings = k.convert(run, "movi_f")
    assert (example["metadata"]["motion_blur"], warnings) == (0.5, "")


def test_visibility_above_65535_fails_and_points_to_kubric(run):
    with k.editing(run) as document:
        document["instances"][2]["visibility"][4:] = [65535, 65536]
    message = r"instances\[2\].visibility: found 65536, expected 0 to 65535.*--kind kubric"
    assert k.matches(message, k.failure(run, "movi_a"))
    assert k.example(run, "movi_a", frames=":5")["instances"]["visibility"][2, 4] == 65535


def test_sky_gives_a_warning_that_points_to_kubric():
    assert k.matches("sky.*--kind kubric", k.convert(ODD / "infinite_background", "movi_a")[1])
    assert not k.convert(SMALL / "0", "movi_a")[1]


def test_a_16_bit_mask_is_taken_only_while_its_ids_fit(run):
    ids = k.layer(run, "segmentation")
    k.write_layer(run, "segmentation", ids.astype("uint16"))
    same(k.example(run, "movi_a")["segmentations"], ids)
    k.write_layer(run, "segmentation", ids.astype("uint16") * 100)
    assert k.matches("found id 300, expected at most 255.*--kind kubric", k.failure(run, "movi_a"))


def test_flat_depth_is_zero_and_depth_that_is_not_finite_fails(run):
    depth = np.full((6, 64, 64, 1), 7, "float32")
    k.write_layer(run, "depth", depth, "tiff")
    example = k.example(run, "movi_a")
    assert not example["depth"].any()
    assert example["metadata"]["depth_range"].tolist() == [7, 7]
    depth[3, 0, 0] = np.nan
    k.write_layer(run, "depth", depth, "tiff")
    assert k.matches("depth_00003.tiff: .*finite.*--kind kubric", k.failure(run, "movi_a"))
    same(k.example(run)["depth"], depth)
