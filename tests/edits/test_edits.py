"""Each edit gives the values that plain NumPy or Pillow would, and refuses what it cannot do."""

import io

import numpy as np
import pytest
from PIL import Image

import edit_samples
import hdf5_builds
import hdf5_samples
import runsets
from hdf5_builds import assert_same
from projects import DUMMY_DATA, command
from runsets import schema

STEPS = {"steps": True}


def test_rename_moves_fields_groups_and_wildcards(lab):
    lab.build(rename={"actions": "control/u", "obs": "seen", "seen/*a*a": "cameras/*_*"})
    for example, arrays in zip(lab.examples(), lab.episodes, strict=True):
        assert_same(example["control"]["u"], arrays["actions"])
        assert_same(example["cameras"]["c_mer"], arrays["obs/camera"])
        assert example["seen"].keys() == {"mask", "depth", "state"}


def test_rename_into_and_out_of_steps(lab):
    for number, arrays in enumerate(lab.episodes):
        arrays["@task"] = f"task {number}"
        arrays["goal"] = np.arange(len(arrays["actions"]) * 2.0).reshape(-1, 2)
    lab.save()
    rename = {
        "episode_metadata/attributes/task": "steps/task",
        "episode_metadata/goal": "steps/goal",
        "steps/observation/camera": "video",
    }
    result = lab.build(options={"steps": True, "static": "goal"}, rename=rename)
    loaded = hdf5_builds.load(result.path)
    for number, arrays in enumerate(lab.episodes):
        example = loaded[f"demo.hdf5/demo_{number}", "0"]
        assert [step["task"] for step in example["steps"]] == [b"task %d" % number] * (4 + number)
        assert_same([step["goal"] for step in example["steps"]], arrays["goal"])
        assert_same(example["video"], arrays["obs/camera"])


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ({"actions": "rewards"}, "rewards is in the way"),
        ({"actions": "obs"}, "obs/.* is in the way"),
        ({"actions": "rewards/x"}, "rewards is in the way"),
        ({"obs/*": "one"}, "cannot all have one name.*or join them .*--map"),
        ({"actions": "origin/x"}, "keeps the field origin"),
        ({"actions": "a*"}, r"more \* than the old"),
    ],
)
def test_a_rename_that_would_lose_a_field_is_refused(lab, rename, message):
    with pytest.raises(runsets.RunsetsError, match=message):
        lab.build(rename=rename)


def test_rows_that_move_into_steps_must_be_one_for_each(lab):
    lab.episodes = [{**lab.episodes[0], "goal": np.zeros((2, 3))}]
    lab.save()
    options = {"steps": True, "static": "goal"}
    text = lab.refusal(options=options, rename={"episode_metadata/goal": "steps/goal"})
    assert "demo_0" in text and "has 2 items, expected 4" in text


def test_set_adds_only_where_absent_and_repeats_in_steps(lab):
    lab.episodes[1]["@robot"] = "own"
    lab.save()
    texts = [
        "episode_metadata/attributes/robot=a b",
        "steps/n=3",
        "steps/v=[1.5,2]",
        'x={"y":true}',
    ]
    lab.build(options=STEPS, set=[*texts, 'code="007"'])
    examples = lab.examples()
    assert [e["episode_metadata"]["attributes"]["robot"] for e in examples] == ["a b", "own", "a b"]
    assert_same(examples[1]["steps"]["n"], np.full(5, 3))
    assert_same(examples[1]["steps"]["v"], np.tile([1.5, 2], (5, 1)))
    assert examples[0]["x"]["y"] is np.True_ and examples[0]["code"] == "007"
    assert lab.view().features["steps"].dataset


@pytest.mark.parametrize("text", ["x=null", "x=[1,", "x=[]", "x=[[1],[1,2]]", "obs=1", "x=NaN"])
def test_a_constant_that_cannot_be_stored_is_refused(lab, text):
    assert lab.refusal(set=text)


def test_drop_takes_fields_groups_and_wildcards(lab):
    lab.build(drop=["rewards", "obs/[md]*"])
    assert {p for p in lab.fields() if "origin" not in p} == {"actions", "obs/camera", "obs/state"}
    assert "leaves no field" in lab.refusal(drop="*")


@pytest.mark.parametrize(
    "edit",
    [
        {"drop": "obs/camrea"},
        {"rename": {"obs/camrea": "x"}},
        {"cast": {"obs/camrea": "float32"}},
        {"resize": {"obs/camrea": "4x4"}},
        {"encode": {"obs/camrea": "png"}},
    ],
)
@pytest.mark.parametrize("on_error", ["fail", "skip"])
def test_a_mistyped_path_is_refused_before_anything_is_converted(lab, edit, on_error):
    text = lab.refusal(**edit, on_error=on_error)
    assert "obs/camrea matches no field of run demo.hdf5/demo_0" in text
    assert "Did you mean obs/camera" in text
    assert not list(lab.data_dir.glob("hdf5_run/*/*"))


def test_a_path_that_only_some_runs_have_is_no_typo(lab):
    lab.episodes[2]["extra"] = np.ones(6)
    lab.save()
    assert {run.status for run in lab.build(drop="extra").runs} == {"built"}
    lab.episodes.append(edit_samples.episode(9))
    lab.save()
    assert [run.status for run in lab.refresh().runs] == ["reused"] * 3 + ["built"]


def test_cast_rounds_to_the_nearest_and_passes_over_pictures(lab):
    lab.build(cast={"*": "float16", "rewards": "int8"})
    for example, arrays in zip(lab.examples(), lab.episodes, strict=True):
        assert_same(example["actions"], arrays["actions"].astype(np.float16))
        assert_same(example["rewards"], np.rint(arrays["rewards"]).astype(np.int8))
        assert_same(example["obs"]["camera"], arrays["obs/camera"])


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1e39, "float32"),
        (70000, "float16"),
        (255.5, "uint8"),
        (-1, "uint64"),
        (2.0**63, "int64"),
        (np.uint64(2**63), "int64"),
        (np.nan, "int32"),
        (2, "bool"),
    ],
)
def test_a_cast_out_of_range_names_the_run_the_field_and_the_value(lab, value, dtype):
    for number, arrays in enumerate(lab.episodes):
        arrays["x"] = np.full(len(arrays["actions"]), value * (number == 1), type(value))
        arrays["x"][np.isnan(arrays["x"]) & (number != 1)] = 0
    lab.save()
    text = lab.refusal(cast={"x": dtype})
    assert "demo_1" in text and "demo_0" not in text
    assert f"x: found {value}, which is out of the range of {dtype}" in text


def test_resize_filters_colour_and_keeps_the_values_of_masks_and_depth(lab):
    lab.build(resize={"obs/*": "6x8"})
    for example, arrays in zip(lab.examples(), lab.episodes, strict=True):
        frames = [Image.fromarray(f).resize((8, 6), Image.LANCZOS) for f in arrays["obs/camera"]]
        assert np.abs(example["obs"]["camera"].astype(int) - np.array(frames)).max() <= 1
        assert_same(example["obs"]["mask"], arrays["obs/mask"][:, 1::2, 1::2])
        assert_same(example["obs"]["depth"], arrays["obs/depth"][:, 1::2, 1::2])
        assert_same(example["obs"]["state"], arrays["obs/state"])


def test_a_fine_pattern_shrinks_to_grey(lab):
    stripes = np.zeros((4, 32, 32, 3), np.uint8)
    stripes[:, :, ::2] = 255
    lab.episodes = [{"actions": np.zeros(4), "camera": stripes}]
    lab.save()
    lab.build(resize={"camera": (8, 8)})
    assert np.abs(lab.examples()[0]["camera"][:, :, 2:6].astype(int) - 128).max() <= 2


def test_encode_stores_the_jpeg_that_pillow_would(lab):
    lab.build(encode={"obs/camera": "jpeg:80"})
    blob = lab.stored("obs/camera")["demo.hdf5/demo_0"][0]
    expected = io.BytesIO()
    Image.fromarray(lab.episodes[0]["obs/camera"][0]).save(expected, "JPEG", quality=80)
    assert_same(Image.open(io.BytesIO(blob)), Image.open(expected))
    assert lab.fields()["obs/camera"].leaf == schema.Image((12, 16, 3), format="jpeg")


def test_stored_pictures_pass_through_unless_asked_otherwise(lab):
    source = lab.folder / "aloha"
    hdf5_samples.write_aloha(source / "episode_0.hdf5", jpeg=True)
    path = "observations/images/cam_high"
    lab.build(source=source)
    original, pixels = lab.stored(path), lab.view()[path, 0]
    lab.build(source=source, rename={path: "top"}, encode={"top": "jpeg"}, cast={"*": "float16"})
    assert lab.stored("top") == original
    lab.build(source=source, encode={"top": "jpeg:10"})
    assert lab.stored("top") != original
    lab.build(source=source, encode={"top": "png"})
    assert lab.stored("top")["episode_0.hdf5"][0].startswith(b"\x89PNG")
    assert_same(lab.view()["top", 0], pixels)


def test_an_array_becomes_pictures_by_cast_and_encode(lab):
    for arrays in lab.episodes:
        arrays["obs/camera"] = arrays["obs/camera"].astype(np.float32)
    lab.save()
    lab.build(cast={"obs/camera": "uint8"}, encode={"obs/camera": "png"})
    assert isinstance(lab.fields()["obs/camera"].leaf, schema.Image)
    assert_same(lab.examples()[2]["obs"]["camera"], lab.episodes[2]["obs/camera"].astype(np.uint8))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"encode": {"actions": "jpeg"}}, "actions (float64[?,7]), expected pictures"),
        ({"encode": {"obs/camera": "jpeg:0"}}, "jpeg:QUALITY from 1 to 100"),
        ({"resize": {"rewards": "4x4"}}, "rewards (float64[?]), expected pictures"),
        ({"resize": {"obs/camera": "224"}}, "such as 224x224"),
        ({"resize": {"obs/camera": "99999x99999"}}, "at most"),
        ({"cast": {"actions": "flaot32"}}, "Did you mean float32"),
    ],
)
def test_an_edit_that_does_not_fit_is_refused(lab, edit, message):
    assert message in lab.refusal(**edit)


def test_edits_apply_in_order_whatever_the_order_of_the_flags(lab):
    words = ["--encode", "c=jpeg", "--resize", "c=4x6", "--cast", "k=uint8", "--drop", "obs"]
    words += ["--set", "k=3", "--rename", "obs/camera=c", "--workers", "2"]
    done = command("build", lab.source, "--name", "made", "--data-dir", lab.data_dir, *words)
    assert done.returncode == 0, done.stderr
    assert lab.fields()["c"].leaf == schema.Image((4, 6, 3), format="jpeg")
    assert_same(lab.examples()[0]["k"], np.uint8(3))


def test_edits_are_inherited_and_unset_and_reset(lab):
    plain = [run.uuid for run in lab.build().runs]
    result = lab.refresh(cast={"actions": "float32"})
    assert set(edit_samples.reasons(result).values()) == {"--cast changed"}
    assert not lab.refresh().published
    lab.refresh(drop="rewards")
    assert lab.fields()["actions"].leaf.dtype == "float32"
    lab.refresh(cast="actions=")
    assert lab.fields()["actions"].leaf.dtype == "float64" and "rewards" not in lab.fields()
    assert [run.uuid for run in lab.refresh(reset=True).runs] == plain


def test_repair_converts_an_edited_run_again(lab):
    result = lab.build(resize={"obs/camera": "6x8"}, drop="rewards")
    expected = lab.examples()
    for shard in lab.data_dir.rglob("*.tfrecord-*"):
        if shard.suffix != ".index":
            shard.write_bytes(b"damaged")
    runsets.verify(result.dataset, data_dir=lab.data_dir, repair=True, workers=0)
    np.testing.assert_equal(lab.examples(), expected)


def test_renders_are_edited_too_and_stock_tfds_reads_them(lab):
    lab.build(source=DUMMY_DATA / "0", name="plain")
    edits = {"rename": {"instances": "objects"}, "resize": {"*": "32x32"}, "drop": "events"}
    result = lab.build(source=DUMMY_DATA / "0", cast={"objects/mass": "float16"}, **edits)
    [plain], [edited] = lab.examples("plain"), hdf5_builds.load(result.path).values()
    assert_same(edited["objects"]["mass"], plain["instances"]["mass"].astype(np.float16))
    assert_same(edited["segmentations"], plain["segmentations"][:, 1::2, 1::2])
    assert_same(edited["forward_flow"], plain["forward_flow"][:, 1::2, 1::2])
    assert_same(edited["camera"]["R"], plain["camera"]["R"])
    assert edited["video"].shape == (6, 32, 32, 3)


def test_an_image_declared_as_jpeg_takes_arrays(lab):
    frame = lab.episodes[0]["obs/camera"][0]
    features = {"photo": schema.Image(format="jpeg")}
    runsets.write("made", [{"photo": frame}], features=features, data_dir=lab.data_dir)
    [[blob]] = lab.stored("photo").values()
    assert blob.startswith(b"\xff\xd8")
    assert np.abs(lab.examples()[0]["photo"].astype(int) - frame).mean() < 3
