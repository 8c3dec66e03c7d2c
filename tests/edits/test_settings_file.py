"""A settings file, with a kind, options and edits for each source."""

import h5py
import numpy as np
import pytest

import edit_samples
import hdf5_samples
import runsets
from hdf5_builds import assert_same
from projects import command

KITCHEN = """
name = "kitchen"
data_dir = "data"
preset = "vla"
resize = { "steps/observation/*image" = "8x8" }
set = { "steps/language_instruction" = "lift" }
drop = ["episode_metadata"]

[[sources]]
path = "source/"
label = "sim"
options = { drop = "obs/depth,obs/mask,rewards" }
rename = { "steps/observation/camera" = "steps/observation/image" }

[[sources]]
path = "real"
label = "real"
kind = "hdf5"
map = "arm.py:one_arm"
table = "tasks.csv"
rename = { "steps/observation/cam_high" = "steps/observation/image" }
"""
ARM = """
def one_arm(episode):
    steps = episode["steps"]
    seen = steps["observation"]
    steps["action"] = steps["action"][:, :7]
    steps["observation"] = {"image": seen["image"], "state": seen["qpos"][:, :3]}
    return episode
"""


@pytest.fixture
def file(lab):
    hdf5_samples.write_aloha(lab.folder / "real" / "episode_0.hdf5")
    (lab.folder / "arm.py").write_text(ARM)
    (lab.folder / "tasks.csv").write_text("run,steps/language_instruction\nepisode_0.hdf5,pour\n")
    path = lab.folder / "kitchen.toml"
    path.write_text(KITCHEN)
    return path


def check_kitchen(lab):
    real, sim, *_ = examples = lab.examples("kitchen")
    assert [e["steps"]["language_instruction"][0] for e in examples] == ["pour"] + ["lift"] * 3
    assert real["steps"]["observation"]["image"].shape == (4, 8, 8, 3)
    assert_same(sim["steps"]["action"], lab.episodes[0]["actions"].astype(np.float32))


def test_two_robots_make_one_dataset_from_any_folder(lab, file):
    done = command("build", "--file", file, cwd="/")
    assert done.returncode == 0, done.stderr
    check_kitchen(lab)
    assert not runsets.build(file=file, workers=0).published
    assert not lab.refresh(name="kitchen").published


def test_info_shows_what_holds_for_each_source(lab, file):
    runsets.build(file=file, workers=0)
    shown = command("info", "kitchen", "--data-dir", lab.folder / "data").stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert lines[lines.index("Settings of sim") : lines.index("Features")] == [
        "Settings of sim",
        "rename steps/observation/camera=steps/observation/image",
        "options drop=obs/depth,obs/mask,rewards",
        "Settings of real",
        "rename steps/observation/cam_high=steps/observation/image",
        f"table {lab.folder}/tasks.csv",
        f"map {lab.folder}/arm.py:one_arm",
        "kind hdf5",
    ]


def test_a_file_works_on_beam(lab, file):
    runsets.build(file=file, runner="FnApiRunner")
    check_kitchen(lab)


def test_a_file_works_through_tfds_load(lab, file):
    import tensorflow_datasets as tfds

    config = runsets.RunsetConfig(file=file, workers=0)
    tfds.load("runset", builder_kwargs={"config": config}, split="train")
    check_kitchen(lab)


def test_a_sources_edit_converts_only_its_runs(lab, file):
    runsets.build(file=file, workers=0)
    file.write_text(KITCHEN.replace('label = "sim"', 'label = "sim"\ncast.steps = "float32"'))
    with pytest.raises(runsets.BuildError, match="--cast steps/is_first=float32"):
        runsets.build(file=file, workers=0)
    file.write_text(KITCHEN.replace('"sim"', '"sim"\nencode."steps/observation/image" = "jpeg"'))
    result = runsets.build(file=file, workers=0)
    assert [run.reason for run in result.runs] == ["unchanged"] + ["--encode changed"] * 3


def test_nothing_is_inherited_and_flags_apply_on_top(lab):
    lab.build(drop="rewards", exclude="*demo_0")
    file = lab.folder / "plain.toml"
    file.write_bytes(b'\xef\xbb\xbfsource = "source"\r\ncast = { actions = "float32" }\r\n')
    lab.refresh(file=file, drop="obs")
    assert len(lab.view()) == 3
    assert {path for path in lab.fields() if "origin" not in path} == {"actions", "rewards"}
    lab.refresh(file=file)
    assert "obs/camera" in lab.fields()


def test_sources_of_two_kinds_are_detected(lab):
    options = {"preset": "vla", "set": {"steps/language_instruction": "lift"}}
    edit_samples.write(lab.folder / "old" / "old.hdf5", [edit_samples.episode(7)])
    built = lab.build(source=lab.folder / "old", data_dir=lab.folder / "built", **options)
    result = lab.build(source={"new": lab.source, "old": built.path}, drop="source_*", **options)
    assert {run.builder for run in result.runs} == {"hdf5_run", "tfds_run"}
    assert len(lab.view()) == 4 and not lab.refresh().published


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'source = "source"\nresise = {}', "'resise' is no key. Did you mean resize"),
        (b'[[sources]]\npath = "source"\nsplit = "train"', "above the first [[sources]]"),
        (b'[[sources]]\nlabel = "a"', "a source has no path"),
        (b'name = "x"', "names no source"),
        (b'source = "source"\nseed = "1"', "seed: found '1', expected a whole number"),
        (b'source = "source"\ndrop = { a = 1 }', "drop: found"),
        (b'source = "source"\nresize = { a = 224 }', "such as 224x224"),
        (b"source = C:\\data", "not valid TOML"),
        ('source = "source"'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(lab, content, message):
    file = lab.folder / "bad.toml"
    file.write_bytes(content)
    with pytest.raises(runsets.UsageError) as caught:
        lab.refresh(file=file)
    assert str(file) in str(caught.value) and message in str(caught.value)


def test_the_list_and_the_card_name_each_kind_of_a_mixed_dataset(tmp_path):
    for name in ("arrays/episode_0.npz", "tables/episode_0.h5"):
        (tmp_path / name).parent.mkdir()
    np.savez(tmp_path / "arrays/episode_0.npz", action=np.zeros((3, 2)))
    with h5py.File(tmp_path / "tables/episode_0.h5", "w") as stored:
        stored["action"] = np.zeros((3, 2))
    (tmp_path / "mixed.toml").write_text(
        'name = "mixed"\ndata_dir = "data"\n'
        '[[sources]]\npath = "arrays"\nlabel = "a"\nkind = "files"\n'
        '[[sources]]\npath = "tables"\nlabel = "t"\nkind = "hdf5"\noptions.examples = "/"\n'
    )
    result = runsets.build(file=tmp_path / "mixed.toml", workers=0)
    assert [each.kind for each in runsets.ls(data_dir=tmp_path / "data")] == ["files, hdf5"]
    runsets.export(result.path, tmp_path / "shared", format="parquet")
    assert "| kind | `files, hdf5` |" in (tmp_path / "shared/README.md").read_text()
