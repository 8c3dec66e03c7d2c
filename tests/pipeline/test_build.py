"""Incremental builds, inherited settings, and bad runs."""

import json
import os
import pathlib
import shutil

import pytest

import runsets
from projects import DUMMY_DATA, ROOT, records, splits_of, statuses, text_field, tree
from runsets.readers.kubric.reader import KubricReader


def reasons(result):
    return {run.name: run.reason for run in result.runs if run.reason != "unchanged"}


def cut(path):
    path.write_bytes(path.read_bytes()[:-40])


def test_only_new_and_changed_runs_are_converted_and_the_plan_says_why(project):
    first = project.add("a", "b", "c").build()
    assert (first.dataset, first.published) == ("runset/scenes:1.0.0", True)
    before = tree(first.path)
    shutil.copy(project.source / "a/depth_00002.tiff", project.source / "a/depth_00003.tiff")
    project.add("d").remove("c")
    second = project.refresh()
    assert statuses(second) == {"a": "built", "b": "reused", "c": "removed", "d": "built"}
    assert reasons(second) == {
        "a": "depth_00003.tiff changed",
        "c": "no longer in the sources",
        "d": "new",
    }
    assert second.dataset == "runset/scenes:2.0.0"
    assert tree(first.path) == before


def test_touching_stray_files_and_moving_convert_and_publish_nothing(project):
    first = project.add("a", "b").build()
    os.utime(project.source / "a/rgba_00000.png", (1, 1))
    for stray in ("a/.DS_Store", "a/scene.blend", "a/notes.txt", "README.md", "preview.png"):
        (project.source / stray).write_text("stray")
    moved = project.source.rename(project.source.with_name("moved"))
    with pytest.raises(runsets.NotFoundError, match="If it has moved, give its new path"):
        project.refresh()
    for result in (project.build(moved), project.refresh()):
        assert set(statuses(result).values()) == {"reused"}
        assert (result.dataset, result.published) == (first.dataset, False)


def test_an_edit_that_keeps_size_and_time_is_noticed(project):
    project.add("a").build()
    project.refresh()
    path = project.source / "a/metadata.json"
    old = path.stat()
    project.edit("a")
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert path.stat().st_size == old.st_size
    assert reasons(project.refresh()) == {"a": "metadata.json changed"}


def test_an_idle_build_reads_no_run(project, monkeypatch):
    project.build(DUMMY_DATA)
    monkeypatch.setattr(KubricReader, "fingerprint", lambda *_: pytest.fail("read a run"))
    assert not project.refresh().published


@pytest.mark.parametrize("layout", ["link", "pack"])
def test_losing_the_cache_the_stamps_and_the_state_costs_only_time(project, layout):
    first = project.add("a", "b").build(layout=layout)
    for lost in ("kubric_run", ".runsets"):
        shutil.rmtree(project.data_dir / lost)
    (project.data_dir / "runset/scenes/.state.json").unlink()
    assert not project.refresh().published
    second = project.add("c").refresh()
    assert statuses(second) == {"a": "reused", "b": "reused", "c": "built"}
    assert records(first.path).items() <= records(second.path).items()


def test_other_options_or_another_reader_version_convert_again(project, monkeypatch):
    project.add("a").build()
    assert reasons(project.refresh(options={"size": "32x32"})) == {"a": "option size changed"}
    back = project.refresh(options=["size="])
    assert (statuses(back), back.dataset) == ({"a": "reused"}, "runset/scenes:3.0.0")
    monkeypatch.setattr(KubricReader, "version", KubricReader.version + 1)
    assert reasons(project.refresh()) == {"a": "the reader's version changed"}


def test_settings_are_inherited_merged_and_reset(project):
    project.add("a", "b", "c", "d")
    project.build(kind="movi_a", options="size=32x32", exclude="a", assign="val=b", layout="pack")
    project.refresh(options={"frames": "0:2"}, exclude="c", assign={"extra": "d"}, yes=True)
    info = runsets.info("scenes", data_dir=project.data_dir)
    assert info.features["video"] == "uint8[2,32,32,3]"
    assert info.splits == {"val": 1, "extra": 1}
    assert (info.settings["kind"], info.settings["layout"]) == ("movi_a", "pack")
    project.refresh(reset=True, yes=True)
    info = runsets.info("runset/scenes:3.0.0", data_dir=project.data_dir)
    assert (info.settings["kind"], info.settings["layout"], len(info.runs)) == ("kubric", "link", 4)


def test_a_failed_build_leaves_no_setting_behind(project):
    project.add("a", "b").build()
    with pytest.raises(runsets.BuildError):
        project.refresh(options={"size": "48x48"})
    assert not project.refresh().published


def test_a_dry_run_writes_nothing_and_foretells_the_build(project):
    plan = project.add("a", "b", "c").build(dry_run=True)
    assert not project.data_dir.exists()
    real = project.build()
    assert [(r.uuid, r.split, r.status) for r in plan.runs] == [
        (r.uuid, r.split, r.status) for r in real.runs
    ]
    project.edit("b")
    before = tree(project.data_dir)
    plan = project.refresh(dry_run=True)
    assert (plan.dataset, reasons(plan)) == ("runset/scenes:2.0.0", {"b": "metadata.json changed"})
    assert tree(project.data_dir) == before


def test_equal_input_gives_equal_bytes_wherever_it_lies(project, tmp_path):
    copy = shutil.copytree(DUMMY_DATA, tmp_path / "elsewhere")
    a = tree(project.build(DUMMY_DATA, workers=2).path)
    b = tree(project.build(copy, data_dir=tmp_path / "other").path)
    del a["manifest.json"], b["manifest.json"]  # It has the time and the sources' paths.
    assert a == b


def test_linking_rewrites_nothing(project):
    result = project.add("a", "b").build()
    shards = list(pathlib.Path(result.path).glob("*.tfrecord-*"))
    assert [shard.stat().st_nlink for shard in shards] == [2, 2]


def test_run_names_stay_as_they_are(project):
    names = ["0012", "1234e56", "a b", "a,b", "deep/er/7", "größe", "x[1]", "y=2"]
    result = project.add(*names).build()
    found = records(result.path)
    assert sorted(found) == names
    assert all(text_field(found[name][0], "origin/run") == name for name in names)
    assert statuses(project.refresh(exclude="x[1]"))["x[1]"] == "removed"


def test_all_bad_runs_are_named_at_once_and_good_ones_cached(project):
    project.add("good", "image", "frame", "json", "label", "fine")
    cut(project.source / "image/rgba_00002.png")
    (project.source / "frame/depth_00003.tiff").unlink()
    cut(project.source / "json/events.json")
    metadata = project.source / "label/metadata.json"
    changed = json.loads(metadata.read_text())
    changed["instances"][0]["shape"] = "cone"
    metadata.write_text(json.dumps(changed))
    with pytest.raises(runsets.BuildError) as caught:
        project.build(kind="movi_a")
    failed = {run.name: run.reason for run in caught.value.result.runs if run.status == "failed"}
    expected = {
        "image": "rgba_00002.png",
        "frame": "depth_00003.tiff",
        "json": "events.json",
        "label": "cone",
    }
    assert failed.keys() == expected.keys()
    for name, cause in expected.items():
        assert failed[name].startswith(f"Run {name} ({project.source / name})")
        assert cause in failed[name]
    assert "--on-error skip" in str(caught.value)
    assert not (project.data_dir / "runset/scenes").exists()

    result = project.build(kind="movi_a", on_error="skip")
    assert statuses(result)["good"] == statuses(result)["fine"] == "reused"
    left_out = runsets.info("scenes", data_dir=project.data_dir).left_out
    assert {run["name"]: run["reason"] for run in left_out} == failed
    assert not project.refresh().published


def test_skipping_is_logged_and_a_newly_skipped_run_is_recorded(project, caplog):
    project.add("a", "b").build(on_error="skip")
    cut(project.add("c").source / "c/rgba_00000.png")
    assert project.refresh().published
    assert [run["name"] for run in runsets.info("scenes", data_dir=project.data_dir).left_out] == [
        "c"
    ]
    assert "Skipped: Run c" in caplog.text


def test_a_published_run_that_now_fails_keeps_its_last_good_conversion(project):
    first = project.add("a", "b", "c").build(on_error="skip")
    (project.source / "a/metadata.json").unlink()
    cut(project.source / "b/rgba_00000.png")
    assert not project.refresh().published
    second = project.add("d").refresh()
    assert statuses(second) == {"a": "failed", "b": "failed", "c": "reused", "d": "built"}
    assert "last good conversion is kept" in second.runs[0].reason
    assert records(first.path).items() <= records(second.path).items()
    assert splits_of(first).items() <= splits_of(second).items()


def without_layer(project, *names):
    for name in names:
        for path in (project.source / name).glob("normal_*"):
            path.unlink()


def test_the_odd_run_is_named_with_the_field(project):
    project.add("a", "b", "c")
    without_layer(project, "a")
    message = r"Run a .* normal_00000.png, .* missing, unlike in run b, so it lacks normal\."
    with pytest.raises(runsets.BuildError, match=message):
        project.build()


def test_published_features_outvote_any_number_of_newcomers(project):
    project.add("a").build(on_error="skip")
    without_layer(project.add("b", "c"), "b", "c")
    assert statuses(project.refresh()) == {"a": "reused", "b": "failed", "c": "failed"}


def test_rendering_everything_anew_needs_reset(project):
    project.add("a", "b").build()
    without_layer(project, "a", "b")
    with pytest.raises(runsets.BuildError, match="build with --reset"):
        project.refresh()
    assert project.refresh(reset=True).dataset == "runset/scenes:2.0.0"


def test_in_a_tie_both_sides_are_shown_and_nothing_is_skipped(project):
    without_layer(project.add("a", "b"), "b")
    for path in project.source.glob("a/depth_*"):
        path.unlink()
    with pytest.raises(runsets.BuildError, match=r"Found in a, against expected from b:\n  depth"):
        project.build(on_error="skip")


def test_no_dataset_is_ever_empty(project):
    for source in (project.source, project.source / "missing", project.source / "*"):
        with pytest.raises(runsets.NotFoundError, match=str(project.source)):
            project.build(source)
    cut(project.add("a").source / "a/rgba_00000.png")
    for options in ({"on_error": "skip"}, {"exclude": "*"}):
        with pytest.raises(runsets.BuildError, match="cannot be empty"):
            project.build(**options)
    assert project.versions() == []


def test_a_folder_not_yet_rendered_into_is_mentioned(project):
    (project.add("1", "2").source / "3").mkdir()
    assert "hold no run, and were ignored: 3." in project.build().warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "../x"}, "not a valid dataset name"),
        ({"kind": "kubrik"}, "Did you mean kubric"),
        ({"options": {"sise": "1"}}, "Did you mean size"),
        ({"options": "size"}, "KEY=VALUE"),
        ({"split": "train=0.5,test=0.1"}, "add up to 0.6"),
        ({"split": "train=nan"}, "add up to nan"),
        ({"split": "train=x"}, "train=0.9,test=0.1"),
        ({"split": "all=1"}, "not a valid split name"),
        ({"assign": "a/b=*"}, "not a valid split name"),
        ({"group_by": "("}, "not a regular expression"),
        ({"layout": "packed"}, "Did you mean pack"),
        ({"workers": -1}, "0 or more"),
    ],
)
def test_bad_usage_is_refused(project, options, message):
    with pytest.raises(runsets.UsageError, match=message):
        project.build(DUMMY_DATA, **options)
    assert not (project.data_dir / "runset").exists()


def test_building_imports_neither_tfds_nor_tensorflow(tmp_path):
    import subprocess
    import sys

    script = tmp_path / "unguarded.py"
    script.write_text(
        "import sys, runsets\n"
        "print('started')\n"
        f"print(runsets.build('dummy_data', data_dir={str(tmp_path)!r}).splits)\n"
        "assert not {'tensorflow', 'tensorflow_datasets'} & set(sys.modules)\n"
    )
    output = subprocess.check_output([sys.executable, script], cwd=ROOT, text=True)
    assert output == "started\n{'train': 7, 'test': 1}\n"
