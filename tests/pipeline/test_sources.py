"""Sources, and the names that their runs get."""

import pytest

import notes
import runsets
from projects import DUMMY_DATA, statuses


def names(result):
    return [run.name.removesuffix(".note") for run in result.runs if run.status != "removed"]


def test_names_are_relative_to_the_source(project):
    folder = notes.write(project.source, "top", "x/2", "x/10", "y/deep/3", ".hidden/4")
    cases = {
        folder: ["top", "x/2", "x/10", "y/deep/3"],
        folder / "x/2.note": ["2"],
        folder / "*/1*": ["x/10"],
        folder / "y*": ["y/deep/3"],
        folder / "**/3.note": ["y/deep/3"],
        f"lab={folder / 'x'}": ["lab/2", "lab/10"],
    }
    for source, expected in cases.items():
        assert names(project.build(source, kind="notes", dry_run=True)) == expected
    assert names(project.build(DUMMY_DATA / "3", dry_run=True)) == ["3"]


def test_the_default_name_is_the_folder_s_made_valid(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notes.write(tmp_path / "lr=0.1 größe [2]", "a")
    for source in ("lr=0.1 größe [2]/", "./lr=0.1 größe [2]/*.note"):
        result = project.build(source, name=None, kind="notes")
        assert (result.dataset, names(result)) == ("runset/lr_0.1_gro_e_2:1.0.0", ["a"])


def test_a_version_folder_takes_the_name_of_the_one_above(project, tmp_path):
    result = project.build(notes.write(tmp_path / "pets/1.0.0", "a"), name=None, kind="notes")
    assert result.dataset == "runset/pets:1.0.0"


def test_colliding_sources_take_their_folders_names(project, tmp_path):
    a, b = notes.write(tmp_path / "a", 1, 2), notes.write(tmp_path / "b", 2, 3)
    assert names(project.build(a, b, kind="notes")) == ["a/1", "a/2", "b/2", "b/3"]
    (b / "2.note").unlink()
    assert names(project.build(a, b)) == ["a/1", "a/2", "b/3"]
    (tmp_path / "new").mkdir()
    moved = [folder.rename(tmp_path / "new" / folder.name) for folder in (b, a)]
    assert not project.build(*moved).published


def test_folders_of_one_name_are_told_apart_by_their_parents(project, tmp_path):
    sources = [notes.write(tmp_path / week / "out", 1) for week in ("w1", "w2")]
    assert names(project.build(*sources, kind="notes")) == ["w1/out/1", "w2/out/1"]


def test_a_published_run_is_never_renamed(project, tmp_path):
    a, b, c = (
        notes.write(tmp_path / name, *runs)
        for name, runs in {"a": [1], "b": [1, 2], "c": [5]}.items()
    )
    project.build(a, kind="notes")
    assert names(project.build(b, a)) == ["1", "b/1", "b/2"]
    assert names(project.build(c, add=True)) == ["1", "5", "b/1", "b/2"]
    notes.write(a, 5)
    result = project.refresh()
    assert names(result) == ["1", "5", "a/5", "b/1", "b/2"]
    assert [name for name, status in statuses(result).items() if status != "reused"] == ["a/5.note"]
    (c / "5.note").rename(c / "6.note")
    assert names(project.refresh(yes=True)) == ["1", "6", "a/5", "b/1", "b/2"]


def test_a_run_reached_twice_is_taken_once(project):
    folder = notes.write(project.source, 1, "x/2")
    assert names(project.build(folder, folder / "x", folder, kind="notes")) == ["1", "x/2"]
    assert not project.build(folder, add=True).published


def test_equal_labels_cannot_hide_a_collision(project, tmp_path):
    a, b = notes.write(tmp_path / "a", 1), notes.write(tmp_path / "b", 1)
    with pytest.raises(runsets.UsageError, match=r"Two runs are named x/1\.note"):
        project.build(f"x={a}", f"x={b}", kind="notes")


def test_a_data_directory_inside_the_source_is_not_searched(project):
    project.data_dir = notes.write(project.source, 1) / "data"
    project.build(kind="notes")
    notes.write(project.data_dir, 2)
    assert names(project.refresh()) == ["1"]
