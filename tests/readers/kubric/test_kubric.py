"""The `kubric` kind takes any worker's output and loses nothing."""

import json
import math
import pickle
import subprocess
import sys

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile

import kubric_samples as k
import runsets
from kubric_samples import FLOWS, ODD, SMALL, same
from runsets import kubric

# Run with each snapshot's data directory and name; writes what stock TFDS reads.
STOCK_READER = """
import pickle, sys
import tensorflow_datasets as tfds

found = {}
for data_dir in sys.argv[2:]:
    for x in tfds.as_numpy(tfds.load("runset/scenes", data_dir=data_dir, split="train")):
        for key in {"bboxes", "bbox_frames"} & x.get("instances", {}).keys():
            x["instances"][key] = [row.numpy() for row in x["instances"][key]]
        found[data_dir, x["origin"]["run"].decode()] = x
assert "runsets" not in sys.modules
pickle.dump(found, open(sys.argv[1], "wb"))
"""


def test_stock_tfds_alone_reads_the_renderers_arrays_and_movi_a(samples, tmp_path):
    root = samples / "kubric"
    sources = [root / "small", *sorted((root / "odd").iterdir())]
    for source in sources:
        k.build(source, tmp_path / source.name)
    for size in ("64x64", "32x32"):
        k.build(root / "small", tmp_path / size, "movi_a", size=size)
    folders = sorted(map(str, tmp_path.iterdir()))
    subprocess.run([sys.executable, "-c", STOCK_READER, tmp_path / "out", *folders], check=True)
    found = pickle.loads((tmp_path / "out").read_bytes())

    truths = sorted((root / "rendered_arrays").iterdir())
    for path in truths:
        group, name = path.stem.split("_", 1)
        check_rendered(found[str(tmp_path / (name if group == "odd" else group)), name], path)
    expectations = sorted((root / "expected_movi_a").iterdir())
    for path in expectations:
        name, size = path.stem.split("_")
        ours, expected = (
            k.flatten(found[str(tmp_path / size), name] | {"origin": {}}),
            np.load(path),
        )
        assert ours.keys() == set(expected)
        assert k.text(ours.pop("metadata/video_name").item()) == expected["metadata/video_name"]
        for key, array in ours.items():
            np.testing.assert_array_equal(array, expected[key], err_msg=key, strict=True)
    assert (len(truths), len(expectations)) == (21, 16)


def check_rendered(example, path):
    for name, truth in np.load(path).items():
        if name == "rgba":
            same(np.concatenate([example["video"], example["alpha"]], -1), truth)
        elif name == "segmentation":
            same(example["segmentations"].astype("uint32"), truth)
        elif name in FLOWS:
            step = np.ptp(example["metadata"][f"{name}_range"]) / 65535
            assert np.abs(kubric.flow(example, name) - truth).max() <= step + 1e-6
        else:
            same(example[name], truth)


@pytest.mark.parametrize("run", [SMALL / "0", *sorted(ODD.iterdir())], ids=lambda run: run.name)
def test_layers_hold_what_the_files_hold(run):
    example = k.example(run)
    same(np.concatenate([example["video"], example["alpha"]], -1), k.layer(run, "rgba"))
    same(example["segmentations"], k.layer(run, "segmentation"))
    for name in ("depth", "normal", "object_coordinates"):
        same(example[name], k.layer(run, name))
    for name in FLOWS:
        same(example[name], k.layer(run, name)[..., :2])
        span = k.document(run, "data_ranges.json")[name]
        same(example["metadata"][f"{name}_range"], np.float32([span["min"], span["max"]]))


def test_every_recorded_key_is_a_feature_or_in_json_text():
    run = ODD / "custom_metadata"
    example, recorded = k.example(run, stock=True), k.document(run)

    def check(original, features, extra):
        own = json.loads(extra)
        for key, value in original.items():
            if key in own:
                assert json.dumps(own[key], sort_keys=True) == json.dumps(value, sort_keys=True)
            else:
                found = np.asarray(features[key])
                same(found, np.array(value, found.dtype).reshape(found.shape))

    assert recorded["metadata"].pop("resolution") == [64, 64]
    check(recorded["metadata"], example["metadata"], example["metadata"]["extra"])
    check(recorded["camera"], example["camera"], example["camera"]["extra"])
    check(recorded["flags"], {}, example["metadata"]["flags"])
    for index, instance in enumerate(recorded["instances"]):
        row = {key: column[index] for key, column in example["instances"].items()}
        check(instance, row, row["extra"])
    assert {"seed", "frame_rate", "gravity"} <= example["metadata"].keys()
    assert {"K", "R"} <= example["camera"].keys()
    assert json.loads(example["metadata"]["extra"])["limit"] == math.inf


def test_collisions_keep_their_time_and_gain_their_video_frame():
    run = ODD / "frame_start_5"
    found = k.example(run)["events"]["collisions"]
    recorded = k.document(run, "events.json")["collisions"]
    assert found["frame"].tolist() == [each["frame"] for each in recorded]
    assert found["video_frame"].tolist() == [math.floor(each["frame"]) - 5 for each in recorded]
    assert found["instances"].tolist() == [each["instances"] for each in recorded]
    assert found["instances"].min() == -1
    same(found["position"], np.float32([each["position"] for each in recorded]))


def test_an_unrecorded_frame_start_is_a_warning_until_it_is_given(tmp_path):
    run = k.copy(tmp_path / "run", ODD / "frame_start_5")
    with k.editing(run) as document:
        del document["flags"]
    assert "frame_start" in k.convert(run)[1]
    (example,), warnings = k.convert(run, frame_start=5)
    assert not warnings
    assert example["events"]["collisions"]["video_frame"][0] == -2


def test_accidents_of_a_scene_do_not_change_the_features(tmp_path):
    k.copy(tmp_path / "a_usual")
    k.copy(tmp_path / "b_own_keys", ODD / "custom_metadata")
    empty = k.copy(tmp_path / "c_empty")
    with k.editing(empty) as document, k.editing(empty, "events.json") as events:
        document["instances"], events["collisions"] = [], []
    with k.editing(k.copy(tmp_path / "d_crowded")) as document:
        document["instances"][0].update(asset_id="x", visibility=[70_000] * 6)
        document["instances"][1].update(bboxes=[], bbox_frames=[])
    (_, _, nothing, crowded), _ = k.convert(tmp_path, stock=True)
    assert nothing["instances"]["positions"].shape == (0, 6, 3)
    assert nothing["events"]["collisions"]["position"].shape == (0, 3)
    assert nothing["events"]["collisions"]["frame"].shape == (0,)
    assert crowded["instances"]["visibility"][0].tolist() == [70_000] * 6
    assert [len(boxes) for boxes in crowded["instances"]["bboxes"]] == [6, 0, 6]


@pytest.mark.parametrize("key", ["objects", "object"])
def test_older_spellings_give_the_same_example(tmp_path, key):
    run = k.copy(tmp_path / "non_square", ODD / "non_square")
    with k.editing(run) as document:
        document[key] = document.pop("instances")
        scene = document["metadata"]
        scene["width"], scene["height"] = scene.pop("resolution")
    k.same_examples(k.example(run), k.example(ODD / "non_square"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-8"])
def test_json_saved_on_windows_gives_the_same_example(tmp_path, encoding):
    run = k.copy(tmp_path / "custom_metadata", ODD / "custom_metadata")
    for path in run.glob("*.json"):
        content = json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False)
        path.write_bytes(content.replace("\n", "\r\n").encode(encoding))
    k.same_examples(k.example(run), k.example(ODD / "custom_metadata"))


def test_parts_that_a_worker_did_not_write_are_not_features(tmp_path):
    bare = k.example(k.copy(tmp_path / "bare", without=["*.json", "*flow*", "[dno]*"]))
    assert bare.keys() == {"video", "alpha", "segmentations", "metadata", "origin"}
    run = k.copy(tmp_path / "partial", without=["events.json"])
    with k.editing(run) as document:
        del document["camera"], document["instances"][0]["mass"]
        document["metadata"]["seed"] = "abc"
        document["lights"] = [{"watts": 5}]
    (example,), warnings = k.convert(run)
    assert {"camera", "events"}.isdisjoint(example)
    assert "mass" not in example["instances"]
    assert "only some have mass" in warnings
    assert "metadata.seed is not int64" in warnings
    assert json.loads(example["metadata"]["extra"])["seed"] == "abc"
    assert json.loads(example["instances"]["extra"][1])["mass"] == 7.4087999999999985
    assert json.loads(example["extra"]) == {"lights": [{"watts": 5}]}


def test_own_keys_of_events_survive_and_follow_the_clip(tmp_path):
    run = k.copy(tmp_path / "run")
    with k.editing(run, "events.json") as events:
        events["grasps"] = [1, None]
        for each in events["collisions"]:
            each["sound"] = each["frame"]
    for example in k.convert(run, clip=3)[0]:
        extra = json.loads(example["events"]["extra"])
        assert extra["grasps"] == [1, None]
        times = example["events"]["collisions"]["frame"].tolist()
        assert times
        assert extra["collisions"] == [{"sound": time} for time in times]


def test_the_renderers_paths_stay_out(tmp_path):
    run = k.copy(tmp_path / "run")
    with k.editing(run) as document:
        document["flags"].update(
            job_dir="/farm/ada/out", assets="gs://public/a.json", cache="C:\\ada\\x", n=3
        )
        document["metadata"].update(call="run --out=/home/ada/7 -v", noun="/m/01g317")
        document["instances"][0].update(mesh="/farm/ada/cube.obj", asset_dir=["/farm/ada/a"])
    example = k.example(run, typed="metadata/call")
    assert not any(
        "ada" in k.text(x) for leaf in k.flatten(example).values() for x in leaf.flat[:1]
    )
    flags = json.loads(example["metadata"]["flags"])
    assert (flags["job_dir"], flags["assets"], flags["n"]) == ("<path>", "gs://public/a.json", 3)
    assert json.loads(example["metadata"]["extra"])["noun"] == "/m/01g317"
    assert k.text(example["metadata"]["call"]) == "run --out=<path> -v"
    assert json.loads(example["instances"]["extra"][0])["mesh"] == "<path>/cube.obj"


def test_layers_of_the_users_own_come_through(tmp_path):
    run = k.copy(tmp_path / "run", without=["segmentation*"])
    random = np.random.default_rng(0)
    pngs = {
        "rgb": random.integers(256, size=(6, 64, 64, 3), dtype="uint8"),
        "uv": random.integers(65536, size=(6, 64, 64, 3), dtype="uint16"),
        "segmentation": random.integers(65536, size=(6, 64, 64, 1), dtype="uint16"),
        "soft edges": random.integers(256, size=(6, 64, 64, 2), dtype="uint8"),
        "video": random.integers(256, size=(6, 64, 64, 1), dtype="uint8"),
        "depth": random.integers(256, size=(6, 64, 64, 1), dtype="uint8"),
    }
    tiffs = {
        "heat": random.random((6, 64, 64, 1)),
        "albedo": random.random((6, 64, 64, 3), "float32"),
        "offsets": random.random((6, 64, 64, 2), "float32"),
        "ids": random.integers(2**32, size=(6, 64, 64, 1), dtype="uint32"),
    }
    for suffix, layers in (("png", pngs), ("tiff", tiffs)):
        for name, frames in layers.items():
            k.write_layer(run, name, frames, suffix)
    example = k.example(run, stock=True)
    renamed = {"segmentation": "segmentations", "video": "video_layer", "depth": "depth_png"}
    for name, frames in (pngs | tiffs).items():
        same(example[renamed.get(name, name)], frames)
    same(example["video"], k.layer(run, "rgba")[..., :3])


def test_rgb_is_the_video_where_there_is_no_rgba(tmp_path):
    frames = k.layer(SMALL / "0", "rgba")[..., :3]
    k.write_layer(tmp_path, "rgb", frames)
    example = k.example(tmp_path)
    assert example.keys() == {"video", "metadata", "origin"}
    same(example["video"], frames)


def test_files_saved_again_by_other_tools_give_the_same_example(tmp_path):
    run = k.copy(tmp_path / "0")
    k.write_layer(run, "normal", k.layer(run, "normal"))
    k.write_layer(run, "forward_flow", k.layer(run, "forward_flow"))
    for path in run.glob("segmentation*"):
        PIL.Image.open(path).save(path, bits=2, transparency=0)
    for number, frame in enumerate(k.layer(run, "depth")):
        style = {"compression": "zlib"} if number < 2 else {"byteorder": ">"}
        tifffile.imwrite(run / f"depth_{number:05}.tiff", frame[..., 0], **style)
    k.same_examples(k.example(run), k.example(SMALL / "0"))


def test_the_tutorials_single_frame_is_a_run(tmp_path):
    codes = np.arange(64 * 64, dtype="uint16").reshape(64, 64) * 16
    for name in ("hello", "other"):
        (tmp_path / f"{name}.png").write_bytes((SMALL / "0/rgba_00000.png").read_bytes())
        (tmp_path / f"{name}_depth.png").write_bytes(imagecodecs.png_encode(codes))
    (first, second), warnings = k.convert(tmp_path)
    assert [k.text(x["origin"]["run"]) for x in (first, second)] == ["hello.png", "other.png"]
    (tmp_path / "other.png").unlink()
    example = k.example(tmp_path)
    same(example["video"], k.layer(SMALL / "0", "rgba")[:1, ..., :3])
    same(example["depth"], codes[None, ..., None])
    assert "scale was not saved" in warnings
    with pytest.raises(runsets.UsageError, match="metadata/depth_range"):
        kubric.depth(example)


def test_typed_keys_become_features(tmp_path):
    run = k.copy(tmp_path / "run", ODD / "custom_metadata")
    with k.editing(run) as document:
        document["camera"]["zoom"] = [0, 1, 2, 3, 4, 5]
    typed = [
        *("metadata/weather", "metadata/difficulty:int32", "metadata/lab/ok"),
        *("metadata/light_temp", "camera/zoom:uint8:s", "instances/nested/w", "instances/tags"),
        *("instances/category", "instances/score", "instances/velocities2:float32:sx3"),
    ]
    with k.editing(run) as document:
        for instance in document["instances"]:
            instance["velocities2"] = instance["velocities"]
    example = k.example(run, typed=typed, frames="1::2", stock=True)
    scene, instances = example["metadata"], example["instances"]
    assert (scene["weather"], scene["lab"]["ok"]) == (b"fog", True)
    same(scene["difficulty"], np.int32(3))
    same(scene["light_temp"], np.float64([5600, 3200]))
    same(example["camera"]["zoom"], np.uint8([1, 3, 5]))
    same(instances["nested"]["w"][:2], np.float64([1, 1]))
    same(instances["score"][:2], np.float64([0.2, np.nan]))
    same(instances["velocities2"], instances["velocities"])
    assert instances["category"][0].decode() == "größe"
    assert instances["tags"].to_list()[:2] == [[b"a", b"b"], []]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("metadata/wether", "no key 'wether'.*Did you mean weather"),
        ("instances/only_on_one", r"instances\[1\]: found no key 'only_on_one'"),
        ("instances/maybe", r"instances\[\d\].maybe: found None, expected float64"),
        ("instances/score:int32", r"instances\[0\].score: found 0.2"),
        ("metadata/lab", "Name a key inside it"),
        ("metadata/seed", "a feature already"),
    ],
)
def test_a_typed_key_that_does_not_fit_fails_the_run(typed, message):
    assert k.matches(message, k.failure(ODD / "custom_metadata", typed=typed))


def test_finding_runs_imports_no_array_library():
    code = (
        "import sys, runsets.readers.kubric.movi, runsets.readers.klevr.reader;"
        "assert not {'numpy', 'imagecodecs', 'tifffile'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
