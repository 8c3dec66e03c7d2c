"""What passes for an unchanged run, and what is hashed again."""

import shutil

import pytest

import notes
import runsets
from projects import Project, statuses
from runsets.fs import disk


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A project on a disk whose files all have one time, as after `tar` and `chmod`."""
    real = disk._stat
    monkeypatch.setattr(disk, "_stat", lambda status: (status.st_size, 1, 1, *real(status)[3:]))
    return Project(tmp_path)


def word(project):
    return runsets.open("scenes", data_dir=project.data_dir)[0]["word"]


@pytest.mark.parametrize("how", ["another path", "renamed", "relinked"])
def test_a_twin_of_equal_size_and_time_does_not_pass_for_the_original(project, tmp_path, how):
    raw, fix = (notes.write(tmp_path / name, "a") for name in ("raw", "fix"))
    (project.source / "a.note").symlink_to(raw / "a.note")
    project.build(project.source if how == "relinked" else raw, kind="notes")
    if how == "renamed":
        raw.rename(tmp_path / "old")
        fix.rename(raw)
    elif how == "relinked":
        (project.source / "a.note").unlink()
        (project.source / "a.note").symlink_to(fix / "a.note")
    project.refresh(source=fix if how == "another path" else None)
    assert word(project) == "fix/a"


def test_a_copied_source_converts_nothing(project, tmp_path):
    project.build(notes.write(tmp_path / "raw", "a", "b"), kind="notes")
    result = project.build(shutil.copytree(tmp_path / "raw", tmp_path / "mounted/raw"))
    assert set(statuses(result).values()) == {"reused"}
    assert not result.published


def test_rehash_sees_an_edit_that_changed_no_time_and_is_not_inherited(project, tmp_path):
    raw = notes.write(tmp_path / "raw", "a", "b")
    project.build(raw, kind="notes", split="train", exclude="b.note")
    (raw / "a.note").write_text("new/a")
    assert not project.refresh().published
    assert statuses(project.refresh(rehash=True)) == {"a.note": "built"}
    assert word(project) == "new/a"
    (raw / "a.note").write_text("old/a")
    assert not project.refresh().published
