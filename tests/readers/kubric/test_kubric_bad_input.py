"""A bad Kubric run fails by name, with the file or field, and what is not a run is left alone."""

import pickle
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kubric_samples as k
import runsets
from kubric_samples import ODD, SMALL
from runsets.errors import DataError
from runsets.readers.tiffs import TiffReader


def rewrite(name, change):
    return lambda run: (run / name).write_bytes(change((run / name).read_bytes()))


def remove(pattern):
    return lambda run: [path.unlink() for path in run.glob(pattern)]


def put(path, value, name="metadata.json"):
    def change(run):
        with k.editing(run, name) as target:
            for key in path[:-1]:
                target = target[key]
            target[path[-1]] = value

    return change


def replace(name, source):
    return rewrite(name, lambda _: source.read_bytes())


def short_stream(_):
    return k.png((64, 64, 16, 2, 0, 0, 0), zlib.compress(bytes(385 * 63)))


def flipped(data):
    return data[:100] + bytes([data[100] ^ 1]) + data[101:]


def third_channel(run):
    k.write_layer(run, "forward_flow", k.layer(run, "forward_flow") | 256)


FAULTS = {
    "cut_png": (rewrite("rgba_00003.png", lambda x: x[:900]), "rgba_00003.png: .*cut off"),
    "flipped_bit": (rewrite("normal_00002.png", flipped), "normal_00002.png: .*checksum"),
    "short_stream": (rewrite("normal_00005.png", short_stream), "normal_00005.png: .*cut off"),
    "empty_png": (rewrite("segmentation_00000.png", lambda _: b""), "_00000.png: .*empty file"),
    "cut_tiff": (rewrite("depth_00004.tiff", lambda x: x[:-9]), "depth_00004.tiff: .*cut off"),
    "not_a_tiff": (rewrite("depth_00000.tiff", lambda _: b"oops"), "depth_00000.tiff: .*corrupt"),
    "gap": (remove("depth_00002.tiff"), "depth_00002.tiff: missing. Found 5 .*expected 6"),
    "no_first": (remove("*_00000.*"), "_00000.png: missing"),
    "no_last": (remove("*_00005.*"), "_00005.png: missing.*num_frames in metadata.json"),
    "no_images": (remove("*_0*"), "found only data_ranges.json.*expected frames"),
    "no_ranges": (remove("data_ranges.json"), "data_ranges.json: missing"),
    "left_over": (put(["metadata", "num_frames"], 5), "_00005.png: beyond the last frame"),
    "absurd_count": (put(["metadata", "num_frames"], 2**31 - 1), "expected 2147483647"),
    "odd_frame": (
        replace("normal_00001.png", ODD / "non_square/normal_00001.png"),
        r"normal_00001.png: found uint16\[48,64,3\], but normal_00000.png is uint16\[64,64,3\]",
    ),
    "odd_resolution": (put(["metadata", "resolution"], [64.0, 32]), "found 64x64.*expected 32x64"),
    "third_channel": (third_channel, "forward_flow_00000.png: .*third channel"),
    "cut_json": (rewrite("events.json", lambda x: x[:999]), "events.json: found broken JSON"),
    "json_list": (rewrite("metadata.json", lambda _: b"[]"), "metadata.json: .*expected an object"),
    "null": (put(["instances", 1, "mass"], None), r"instances\[1\].mass: found None"),
    "deep_null": (
        put(["instances", 1, "bboxes_3d", 4, 7, 2], None),
        r"instances\[1\].bboxes_3d\[4\]\[7\]\[2\]: found None, expected float32\.",
    ),
    "text": (put(["camera", "focal_length"], "35"), "camera.focal_length: found '35'"),
    "huge": (put(["instances", 0, "mass"], 1e300), r"instances\[0\].mass: found 1e\+300"),
    "short": (
        put(["instances", 2, "positions"], [[0, 0, 0]]),
        r"instances\[2\].positions: found shape \[1, 3\], expected float32\[6,3\]",
    ),
    "fraction": (put(["instances", 0, "visibility", 0], 0.5), "visibility: found 0.5"),
    "box_frame": (put(["instances", 0, "bbox_frames", 5], 6), "found frame 6, expected 0 to 5"),
    "box_count": (put(["instances", 0, "bboxes"], []), r"bboxes: found shape \[0\]"),
    "no_time": (
        put(["collisions", 3, "frame"], float("nan"), "events.json"),
        r"collisions\[3\].frame: found nan",
    ),
    "bad_range": (
        put(["forward_flow", "max"], -9, "data_ranges.json"),
        "data_ranges.json: forward_flow: found min",
    ),
}


@pytest.mark.parametrize("kind", ["kubric", "movi_a"])
def test_all_bad_runs_are_named_at_once_with_the_fault_and_a_next_step(tmp_path, kind):
    k.copy(tmp_path / "good")
    for name, (damage, _) in FAULTS.items():
        damage(k.copy(tmp_path / name))
    found = k.failures(tmp_path, kind)
    assert found.keys() == FAULTS.keys()
    for name, (_, message) in FAULTS.items():
        assert k.matches(message, found[name]), (name, found[name])
        assert k.matches("render the run again|Remove what", found[name]), found[name]


def test_a_run_that_lacks_what_its_siblings_have_is_named(tmp_path):
    for name in "0123456":
        k.copy(tmp_path / name, SMALL / name)
    for name in ("crashed_before_metadata", "non_square", "one_frame"):
        k.copy(tmp_path / name, ODD / name)
    k.copy(tmp_path / "no_events", without=["events.json"])
    k.copy(tmp_path / "no_normal", without=["normal*"])
    found = k.failures(tmp_path)
    expected = {
        "crashed_before_metadata": r"failed: events.json, metadata.json: missing, unlike in run 0, "
        r"so it lacks camera, events, extra, instances\. Let the run finish, or make it again\.",
        "non_square": r"found \w+\[6,48,64,\d\], expected \w+\[6,64,64,\d\]",
        "one_frame": r"found \w+\[1,64,64,\d\], expected \w+\[6,64,64,\d\]",
        "no_events": "events.json: missing, unlike in run 0, so it lacks events",
        "no_normal": "normal_00002.png and 3 more: missing, .* lacks normal",
    }
    assert found.keys() == expected.keys()
    for name, message in expected.items():
        assert k.matches(message, found[name]), found[name]


def test_a_group_of_fields_that_one_side_lacks_takes_one_line(tmp_path):
    for name in "ab":
        k.copy(tmp_path / name, SMALL / "0")
    settings = tmp_path / "both.toml"
    settings.write_text('[[sources]]\npath = "a"\ndrop = "camera"\n[[sources]]\npath = "b"\n')
    with pytest.raises(runsets.BuildError, match=r"camera: found nothing, expected 8 fields\n"):
        runsets.build(file=settings, data_dir=tmp_path / "out", workers=0)


def test_a_lone_half_written_run_fails(tmp_path):
    run = k.copy(tmp_path / "run", without=["*.json", "*flow*", "normal_0000[345].png"])
    assert k.matches("normal_00003.png, .*missing. Found 3 .*expected 6", k.failure(run))


def test_stray_files_and_other_folders_change_nothing(tmp_path):
    run, picture = k.copy(tmp_path / "source/0"), (SMALL / "0/rgba_00000.png").read_bytes()
    before = k.build(tmp_path / "source", tmp_path / "data")
    strays = ["preview.png", "rgba_00000 copy.png", "._rgba_00001.png", "rgba_00009.png.bak"]
    for name in [*strays, "scene.blend", ".DS_Store", "video.gif", "debug_00003.png"]:
        (run / name).write_bytes(picture)
    others = {
        "previews": ["preview.png", "shot_00000.png", "shot_00001.png"],
        "vcr": ["1.jpg", "1.json", "metadata.json"],
        "tfds": ["metadata.json", "features.json", "x-train.tfrecord-00000-of-00001"],
        "klevr": ["frame_0001.pkl", "metadata.pkl"],
        "started": ["scene.blend"],
    }
    for folder, names in others.items():
        (tmp_path / "source" / folder).mkdir()
        for name in names:
            (tmp_path / "source" / folder / name).write_bytes(pickle.dumps(1))
    after = k.build(tmp_path / "source", tmp_path / "data")
    assert [(each.name, each.status) for each in after.runs] == [("0", "reused")]
    assert after.path == before.path
    warnings = "\n".join(after.warnings)
    assert "debug_00003.png is ignored" in warnings
    assert "started holds a scene but no frames" in warnings


DEPTH = (SMALL / "0/depth_00000.tiff").read_bytes()


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 367), st.integers(0, 255)), max_size=3), st.booleans())
def test_a_damaged_tiff_reads_the_same_whatever_was_read_before(edits, cut):
    data = bytearray(DEPTH[: len(DEPTH) - cut])
    for at, byte in edits:
        data[at] = byte
    used, results = TiffReader(), []
    used.read(DEPTH)
    for reader in (TiffReader(), used):
        try:
            results.append(np.ascontiguousarray(reader.read(bytes(data))).tobytes())
        except DataError:
            results.append(None)
    assert results[0] == results[1]
    if not edits:
        assert results[0] == (None if cut else DEPTH[368:])
