"""What looks like a run's data is stored, or a warning names it."""

import shutil

import pytest

import notes
import runsets
from projects import splits_of, statuses

NOTES = {"kind": "notes", "split": "train"}


@pytest.mark.parametrize("glob", ["", "/*", "/**/*.note"])
def test_a_dead_link_is_named_until_it_is_excluded(project, glob):
    notes.write(project.source, "a")
    (project.source / "batch").symlink_to(project.source / "unmounted")
    (project.source / ".#lock").symlink_to("an editor's")
    (warning,) = project.build(f"{project.source}{glob}", **NOTES).warnings
    assert warning.endswith("lead nowhere, and were ignored: batch.")
    assert project.refresh(exclude="batch").warnings == ()


def test_the_files_kind_names_dead_links_too(project):
    for name in ("ep_0", "ep_1"):
        (project.source / name).mkdir()
        (project.source / name / "meta.json").write_text(f'{{"name": "{name}"}}')
    for name in ("ep_2", "ep_1/joints.csv"):
        (project.source / name).symlink_to("nowhere")
    (warning,) = project.build(kind="files", split="train").warnings
    assert warning.endswith("ignored: ep_2, ep_1/joints.csv.")


def test_a_dead_link_inside_a_run_is_named(project):
    project.add("1")
    (project.source / "1" / "depth_09999.tiff").symlink_to("nowhere")
    assert "ignored: 1/depth_09999.tiff." in project.build(split="train").warnings[0]


def test_a_source_of_dead_links_says_so(project):
    (project.source / "batch").symlink_to("nowhere")
    for settings in ({}, NOTES):
        with pytest.raises(runsets.NotFoundError, match=r"lead nowhere: .*/batch\."):
            project.build(**settings)


def test_published_runs_behind_a_dead_link_fail_and_are_not_dropped(project, tmp_path):
    notes.write(project.source, *range(20))
    (project.source / "batch").symlink_to(notes.write(tmp_path / "disk", "far"))
    first = project.build(**NOTES)
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    with pytest.raises(runsets.BuildError, match="its link leads nowhere"):
        project.refresh()
    assert project.refresh(on_error="skip").dataset == first.dataset
    (project.source / "batch").unlink()
    assert statuses(project.refresh())["batch/far.note"] == "removed"


def test_a_folder_that_is_named_like_a_run_is_mentioned(project):
    project.add("scene_1", "scene_2")
    for name in ("scene_4/log.txt", "logs/a.txt"):
        (project.source / name).parent.mkdir(exist_ok=True)
        (project.source / name).touch()
    warnings = project.build(split="train").warnings
    named = [warning.rpartition("ignored: ")[2] for warning in warnings]
    assert named == ["scene_4."]


def test_a_partly_copied_file_is_named(project):
    notes.write(project.source, "ep_1")
    (project.source / "ep_2.note.part").touch()
    (project.source / "ep_1.done").touch()
    (warning,) = project.build(**NOTES).warnings
    assert warning.endswith("partly copied runs, and were ignored: ep_2.note.part.")


@pytest.mark.parametrize("glob", ["", "/*", "/**/*.note"])
def test_the_mirror_in_a_mac_zip_file_is_passed_over(project, glob):
    notes.write(project.source / "set", "a")
    shutil.copytree(project.source / "set", project.source / "__MACOSX" / "set")
    result = project.build(f"{project.source}{glob}", **NOTES)
    assert (list(splits_of(result)), result.warnings) == (["set/a.note"], ())
