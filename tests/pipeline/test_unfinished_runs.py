"""Runs that are still being written wait, and never set the features."""

import datetime
import os
import time

import numpy as np
import pytest

import notes
import runsets
from projects import Project, statuses
from runsets.cli.main import run as command


class Logs(runsets.Reader):
    """Each line of a .log is a run. A last line `open` or `grows` shows its writer at work."""

    kind = "logs"
    detected = False

    upper: bool = False

    def find(self, folder):
        return [folder.run(name) for name in folder.files if name.endswith(".log")]

    def divide(self, run):
        words = run.read().decode().split()
        if words[-1] == "open":
            raise runsets.UnfinishedError("its writer has it open")
        return [run.piece(word) for word in words]

    def read(self, run):
        if run.part == "later":
            raise runsets.UnfinishedError("it has no end yet")
        if run.part == "grows":
            with open(run.path, "a") as file:
                file.write(" ")
        return runsets.Contents([(0, {"word": run.part})])


runsets.register_reader(Logs)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def age(folder, seconds):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - seconds,) * 2)


def published(project):
    return sorted(e["origin"]["run"] for e in runsets.open("scenes", data_dir=project.data_dir))


def unfinish(project, *names):
    for name in names:
        (project.source / name / "metadata.json").unlink()
        (project.source / name / "events.json").unlink()


def finish(project, *names):
    project.remove(*names)
    project.add(*names)


def test_a_run_waits_for_its_marker_and_is_no_reason_for_a_snapshot(project):
    project.add("a")
    (project.source / "a/DONE").touch()
    project.build(ready="DONE", split="train")
    project.add("b")
    result = project.refresh()
    assert statuses(result) == {"a": "reused", "b": "waiting"}
    assert result.runs[1].reason == "it has no DONE yet"
    assert not result.published and not result.errors
    (project.source / "b/DONE").touch()
    assert statuses(project.refresh()) == {"a": "reused", "b": "built"}


@pytest.mark.parametrize("min_age", [None, "5s"])
def test_a_run_that_changes_behind_its_marker_is_warned_of(project, min_age):
    project.add("a", "b", "c")
    for name in "abc":
        (project.source / name / "DONE").touch()
    age(project.source, 100)
    project.build(ready="DONE", split="train", min_age=min_age)
    project.edit("a")
    project.edit("b")
    (project.source / "c/metadata.json").touch()
    age(project.source, 10)
    for name in "ac":
        os.utime(project.source / name / "DONE", (0, 0))
    (warning,) = project.refresh().warnings
    assert "written to after their DONE, and are taken as they are: a. " in warning
    assert not project.refresh().warnings


def test_each_file_needs_its_own_marker(project):
    notes.write(project.source, "ep_1", "ep_10", "ep_2")
    (project.source / "ep_10.done").touch()
    (project.source / "ep_2.note.done").touch()
    result = project.build(kind="notes", ready="*.done")
    assert statuses(result) == {"ep_1.note": "waiting", "ep_2.note": "built", "ep_10.note": "built"}


@pytest.mark.parametrize("given", ["10m", "600", 600, datetime.timedelta(minutes=10)])
def test_a_published_run_that_is_written_to_keeps_its_last_conversion(project, given):
    age(notes.write(project.source, "a", "b"), 700)
    first = project.build(kind="notes", min_age=given)
    (project.source / "a.note").write_text("half")
    result = project.refresh()
    assert statuses(result) == {"a.note": "waiting", "b.note": "reused"}
    assert result.runs[0].uuid == first.runs[0].uuid
    assert not result.published
    assert statuses(project.refresh(min_age=0))["a.note"] == "built"


@pytest.mark.parametrize("setting", [{"min_age": "soon"}, {"min_age": -1}, {"ready": "../DONE"}])
def test_bad_values_are_refused(project, setting):
    with pytest.raises(runsets.UsageError, match="expected"):
        project.add("a").build(**setting)


def test_a_reader_can_say_that_a_file_or_a_run_in_it_is_unfinished(project, capsys):
    (project.source / "a.log").write_text("x y later")
    assert statuses(project.build(kind="logs"))["a.log/later"] == "waiting"
    (project.source / "a.log").write_text("x y z open")
    result = project.refresh()
    assert statuses(result) == dict.fromkeys(["a.log", "a.log/x", "a.log/y"], "waiting")
    assert not result.published
    flags = ["--name", "scenes", "--data-dir", str(project.data_dir), "--workers", "0"]
    assert command(["build", *flags]) == 0
    assert "its writer has it open" in capsys.readouterr().out


def test_a_waiting_run_is_not_kept_under_other_options(project):
    (project.source / "a.log").write_text("x")
    (project.source / "b.log").write_text("y")
    project.build(kind="logs")
    (project.source / "b.log").write_text("y open")
    project.refresh(options={"upper": True})
    assert published(project) == ["a.log/x"]


def test_a_run_that_changes_while_it_is_read_waits_only_if_asked_to(project):
    (project.source / "a.log").write_text("x")
    (project.source / "b.log").write_text("grows")
    age(project.source, 100)
    assert statuses(project.build(kind="logs", min_age="1m"))["b.log/grows"] == "waiting"
    with pytest.raises(runsets.BuildError, match="changed while it was being read"):
        project.refresh(min_age="")


def test_a_first_build_says_that_nothing_is_ready(project):
    with pytest.raises(runsets.BuildError, match=r"No run is ready.*it has no DONE yet"):
        project.add("a").build(ready="DONE")


def test_a_finished_render_wins_over_more_unfinished_ones(project):
    unfinish(project.add(0, 1, 2), "1", "2")
    assert statuses(project.build(on_error="skip")) == {"0": "built", "1": "failed", "2": "failed"}


def test_a_finished_render_wins_over_published_unfinished_ones(project):
    unfinish(project.add(0, 1), "0", "1")
    project.build(on_error="skip", split="train")
    project.add(2)
    assert statuses(project.refresh(yes=True)) == {"0": "failed", "1": "failed", "2": "built"}
    finish(project, 0, 1)
    project.refresh()
    assert published(project) == ["0", "1", "2"]


def test_published_runs_that_gain_a_layer_change_the_features(project):
    for path in project.add(0, 1).source.glob("*/depth_*"):
        path.unlink()
    project.build(split="train")
    finish(project, 0, 1)
    assert set(statuses(project.refresh()).values()) == {"built"}
    assert "depth" in runsets.open("scenes", data_dir=project.data_dir)[0]


def test_failing_every_run_is_a_failure_and_features_reset_alone(project):
    project.add(0, 1).build(on_error="skip", split="train", assign={"hard": "1"})
    for path in project.source.glob("*/depth_*"):
        path.unlink()
    with pytest.raises(runsets.BuildError, match=r"(?s)--reset-features.*Every run that was read"):
        project.refresh()
    assert project.refresh(reset_features=True).splits == {"train": 1, "hard": 1}


def test_a_folder_of_files_is_ready_by_a_marker_inside_it(project):
    for number in range(2):
        (project.source / f"take_{number}").mkdir()
        np.save(project.source / f"take_{number}/action.npy", np.full((3, 2), number))
    (project.source / "take_0/DONE").touch()
    (project.source / "DONE").touch()
    assert statuses(project.build(ready="DONE")) == {"take_0": "built", "take_1": "waiting"}
