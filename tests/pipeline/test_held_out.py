"""What was held out or excluded stays so, whatever becomes of the runs' names."""

import re
import shlex
import shutil

import h5py
import numpy as np
import pytest

import lerobot_samples
import notes
import runsets
from episode_samples import write_maniskill
from projects import splits_of

HALVES = "train=0.5,test=0.5"


@pytest.fixture
def demos(project):
    """A file of 24 episodes, each of which holds its number."""
    with h5py.File(project.source / "demo.hdf5", "w") as file:
        for number in range(24):
            file[f"data/demo_{number}/actions"] = np.full((2, 1), number)
    return project


def held(project, split=None):
    view = runsets.open(project.name, split=split, data_dir=project.data_dir)
    return {int(np.ravel(example["actions"])[0]) for example in view}


def question(build, *sources, **options):
    with pytest.raises(runsets.ConfirmationError) as caught:
        build(*sources, **options)
    return "\n".join(caught.value.result.errors)


@pytest.mark.parametrize("change", ["label", "block", "both"])
def test_rules_hold_and_every_move_into_train_is_listed(demos, change):
    rules = {"exclude": "demo.hdf5/demo_3", "assign": {"test": "demo.hdf5/demo_7"}}
    demos.build(split=HALVES, **rules)
    before = held(demos, "test")
    source = demos.source if change == "block" else f"lab={demos.source}"
    options = {} if change == "label" else {"block": 4}
    asked = question(demos.build, source, options=options)
    demos.build(source, options=options, yes=True)
    assert held(demos) == set(range(24)) - {3}
    assert 7 in held(demos, "test")
    listed = {int(number) for number in re.findall(r"demo_(\d+), now [^,]*test to train", asked)}
    assert listed == before & held(demos, "train") != set()
    assert not demos.refresh().published


def test_leaving_blocks_lists_the_episodes_that_move(demos):
    demos.build(split=HALVES, options={"block": 4})
    before = held(demos, "test")
    asked = question(demos.refresh, options={"block": ""})
    demos.refresh(options={"block": ""}, yes=True)
    listed = {int(number) for number in re.findall(r"demo_(\d+) \(test to train", asked)}
    assert listed == before & held(demos, "train") != set()


def test_an_episode_taken_out_of_a_held_out_block_is_a_move(demos):
    demos.build(split=HALVES, options={"block": 4})
    name = f"demo.hdf5/demo_{min(held(demos, 'test'))}"
    assert f"{name} (test to train)" in question(demos.refresh, assign={"train": name})


def test_an_episode_is_followed_into_a_block_of_a_renamed_file(demos):
    demos.build(split="train", options={"block": 4}, assign={"test": "demo.hdf5/demo_5"})
    (demos.source / "demo.hdf5").rename(demos.source / "new.hdf5")
    assert "demo_5, now in new.hdf5/demo_4-7 (test to train)" in question(demos.refresh)


def test_new_options_do_not_ask_about_an_episode_that_left_earlier(demos):
    demos.build(split="train", assign={"test": "*_[56]"})
    demos.refresh(exclude="demo.hdf5/demo_5")
    assert demos.refresh(options={"clip": 2}).published


def test_an_episode_taken_out_of_a_block_keeps_its_description(project):
    write_maniskill(project.source)
    first = project.build(name="plain").runs[0]
    result = project.build(options={"block": 10}, assign={"val": first.name})
    assert splits_of(result)[first.name] == "val"
    (alone,) = runsets.open(result.path, split="val")
    (plain,) = [
        example
        for example in runsets.open("plain", data_dir=project.data_dir)
        if example["origin"]["run"] == first.name
    ]
    del alone["origin"], plain["origin"]
    np.testing.assert_equal(alone, plain)


def test_a_rule_that_would_match_nothing_any_more_asks(demos):
    demos.build(split="train", options={"block": 4}, exclude="demo.hdf5/demo_0-3")
    asked = question(demos.refresh, options={"block": 8})
    assert "none of which matches --exclude demo.hdf5/demo_0-3" in asked


def test_an_excluded_run_cannot_come_back_unasked_in_a_renamed_folder(project):
    notes.write(project.source, "day1/a", "day1/bad", "day2/a")
    project.build(kind="notes", split="train", exclude="day1/bad.note")
    (project.source / "day1").rename(project.source / "monday")
    assert "none of which matches --exclude day1/bad.note" in question(project.refresh)
    assert project.refresh(exclude="monday/bad.note", yes=True).splits == {"train": 2}
    (project.source / "day2").rename(project.source / "tuesday")
    assert project.refresh().warnings == ()


def test_a_copy_leaks_whatever_its_row_in_a_table(project, tmp_path):
    notes.write(project.source, "a")
    shutil.copy(project.source / "a.note", project.source / "b.note")
    (tmp_path / "tasks.csv").write_text("run,task\na.note,lift\nb.note,raise\n")
    settings = {"split": "train", "assign": "test=b.note", "table": tmp_path / "tasks.csv"}
    assert project.build(kind="notes", **settings).warnings[0].startswith("LEAK")


def test_rows_in_other_blocks_ask(project):
    with h5py.File(project.source / "rows.hdf5", "w") as file:
        file["actions"] = np.arange(40)
    options = {"rows": True, "block": 10}
    project.build(options=options, assign={"test": "rows.hdf5/10", "train": "rows.hdf5/*5"})
    assert "may move examples of" in question(project.refresh, options={"block": 5})
    project.build(name="other", options=options, split="train", exclude="rows.hdf5/10")
    asked = question(project.refresh, name="other", options={"block": 5})
    assert "change which rows or lines are meant by --exclude rows.hdf5/10" in asked
    project.build(name="whole", options=options, split="train", assign={"test": "rows.hdf5/*"})
    assert project.refresh(name="whole", options={"block": 5}).splits == {"test": 40}


def test_rules_follow_a_label_that_changes_again(project):
    notes.write(project.source, *"abc")
    project.build(f"x[1]={project.source}", kind="notes", split="train", exclude="x[[]1]/a.note")
    result = project.build(f"y={project.source}")
    assert splits_of(result).keys() == {"y/b.note", "y/c.note"}


@pytest.mark.parametrize("name", ["held.note", "renamed.note"])
def test_a_held_out_run_that_left_cannot_come_back_in_train_unasked(project, tmp_path, name):
    notes.write(project.source, "a", "b", "held")
    project.build(kind="notes", split="train", assign={"test": "held.note"})
    shutil.move(project.source / "held.note", tmp_path / "aside")
    project.refresh(assign={"train": "held.note"})
    runsets.gc(data_dir=project.data_dir, keep=1)
    shutil.move(tmp_path / "aside", project.source / name)
    assert "(test to train)" in question(project.refresh)
    assert project.refresh(yes=True).splits == {"train": 3}
    assert not (project.data_dir / "runset" / "scenes" / ".held_out.json").exists()


def test_a_render_that_is_renamed_and_edited_is_followed(project):
    project.add("a", "b", "held").build(split="train", assign={"test": "held"})
    (project.source / "held").rename(project.source / "new")
    project.edit("new")
    assert "held, now new (test to train)" in question(project.refresh)


def test_a_question_about_lost_runs_says_which_were_held_out(project):
    notes.write(project.source, "a", "b", "held")
    project.build(kind="notes", split="train", assign={"test": "held.note"})
    other = notes.write(project.source.parent / "other", "x", "y", "z")
    assert "changed copies of the held-out held.note." in question(project.build, other)


@pytest.mark.parametrize("name", ["a*", "a[1]", "a?", "-a", "it's $HOME"])
def test_the_advised_exclude_leaves_out_that_run_alone(project, name):
    notes.write(project.source, "a1", "ab")
    (project.source / f"{name}.note").write_bytes(b"\xff")
    with pytest.raises(runsets.BuildError) as caught:
        project.build(kind="notes")
    _, glob = shlex.split(re.search("`(--exclude .*)`", str(caught.value))[1])
    assert splits_of(project.build(kind="notes", exclude=glob)).keys() == {"a1.note", "ab.note"}


def test_a_mistyped_rule_counts_each_run_once(project):
    notes.write(project.source, *range(13))
    project.build(kind="notes")
    (warning,) = project.refresh(exclude="typo").warnings
    assert warning.startswith("--exclude typo matches no run") and warning.endswith("and 10 more.")


def write_rows(project, numbers):
    with h5py.File(project.source / "rows.h5", "w") as file:
        file["actions"] = np.array(numbers)


def test_rows_that_shift_into_train_are_asked_about_and_added_rows_are_not(project):
    write_rows(project, range(10))
    project.build(options={"rows": True, "block": 4}, split="train", assign={"test": "rows.h5/8"})
    write_rows(project, range(20))
    assert project.refresh().published and held(project, "test") == {8, 9, 10, 11}
    write_rows(project, range(1, 20))
    assert "1 example of rows.h5/8, now in rows.h5/4 (test to train)" in question(project.refresh)


def test_an_episode_that_shifts_into_a_held_out_block_is_asked_about(demos):
    demos.build(options={"block": 4}, split="train", assign={"test": "*/demo_20-23"})
    with h5py.File(demos.source / "demo.hdf5", "r+") as file:
        file["data/demo_23/actions"][...] = 3
        file["data/demo_3/actions"][...] = 99
    assert "demo.hdf5/demo_3, now in demo.hdf5/demo_20-23 (train to test)" in question(
        demos.refresh
    )


def build_notes(project, **options):
    options = {"kind": "notes", "split": "train", "assign": {"test": "a.note"}} | options
    return project.build(**options)


def test_removing_a_held_out_run_whose_copy_is_in_train_is_asked_about(project):
    shutil.copy(notes.write(project.source, "a", "b") / "a.note", project.source / "c.note")
    assert build_notes(project).warnings[0].startswith("LEAK")
    (project.source / "a.note").unlink()
    assert "a.note, whose copy c.note stays (test to train)" in question(project.refresh)


def test_a_copied_dataset_remembers_what_was_held_out(project, tmp_path):
    notes.write(project.source, "a", "b")
    build_notes(project)
    (project.source / "a.note").rename(tmp_path / "away")
    project.refresh()
    runsets.copy(project.name, tmp_path / "mirror", data_dir=project.data_dir, progress=False)
    (tmp_path / "away").rename(project.source / "c.note")
    assert "c.note (test to train)" in question(project.refresh, data_dir=tmp_path / "mirror")


def test_a_derived_dataset_tells_of_its_parent_s_leaks_and_moves(project):
    def derive():
        view = runsets.open(project.name, data_dir=project.data_dir)
        options = {"name": "lengths", "workers": 0, "progress": False}
        return runsets.derive(view, lambda example: {"word": example["word"]}, **options)

    notes.write(project.source, "a", "b")
    build_notes(project)
    assert not derive().warnings
    (project.source / "a.note").rename(project.source / "c.note")
    project.refresh(yes=True)
    assert "1 example of a.note, now in c.note (test to train)" in question(derive)
    shutil.copy(project.source / "c.note", project.source / "a.note")
    project.refresh(yes=True)
    assert derive().warnings[0].startswith("LEAK")


def test_editing_a_held_out_run_whose_copy_is_in_train_is_asked_about(project):
    shutil.copy(notes.write(project.source, "a", "b") / "a.note", project.source / "c.note")
    build_notes(project)
    (project.source / "a.note").write_text("edited")
    assert "a.note, whose copy c.note stays (test to train)" in question(project.refresh)


def test_one_render_read_with_two_options_leaks(project, tmp_path):
    project.add(0)
    lines = [
        f'[[sources]]\npath = "{project.source}"\nlabel = "{label}"\noptions.frames = "{frames}"'
        for label, frames in {"a": "0:2", "b": "1:3"}.items()
    ]
    (tmp_path / "both.toml").write_text("\n".join(lines))
    result = project.refresh(file=tmp_path / "both.toml", split="train", assign="test=b/*")
    assert result.warnings[0].startswith("LEAK between splits: the runs b/0 (test), a/0 (train)")


def test_a_built_sources_new_version_asks_only_if_it_moves_an_example(project):
    def publish(site, **splits):
        for split, ids in splits.items():
            examples = [{"id": each} for each in ids]
            place = {"run": split, "split": split, "data_dir": project.source}
            runsets.write(site, examples, **place, replace=True, yes=True)

    # With these, the two runs that a new version replaces are too few to ask about.
    publish("other", **{f"train{number}": [100 + number] for number in range(20)})
    publish("site", train=[0, 1], test=[2, 3])
    project.build(project.source / "runset")
    publish("site", train=[0, 1, 4], test=[2, 3])
    assert project.refresh().splits["train"] == 3
    publish("site", train=[0, 1, 2], test=[3])
    assert re.search(r"1 example of \S+/test, now in \S+/train", question(project.refresh))


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_lerobot_episode_is_followed_to_its_new_number(project, monkeypatch, version):
    def record(*recordings):
        def renumbered(index, length, first):
            actions = rows(recordings[index], length)
            table = rows(index, length, first)
            for key in ("action", "observation.state"):
                table = table.set_column(table.column_names.index(key), key, actions[key])
            return table

        monkeypatch.setattr(lerobot_samples, "rows", renumbered)
        shutil.rmtree(project.source)
        lerobot_samples.write(project.source, [3] * len(recordings), version=version)

    rows = lerobot_samples.rows
    record(0, 1, 2)
    project.build(split="train", assign="test=*1")
    record(2, 1, 0)
    assert project.refresh().published
    record(1, 0)
    assert re.search(r"episode_000001, now \S+0 \(test to train", question(project.refresh))


def test_a_group_that_an_automatic_label_divides_is_warned_of(project):
    monday = notes.write(project.source / "monday", "hall/a")
    tuesday = notes.write(project.source / "tuesday", "hall/b")
    settings = {"group_by": "^([^/]+)/", "split": "train", "assign": "test=tuesday/*"}
    project.build(monday, tuesday, kind="notes", **settings)
    (tuesday / "hall/a.note").write_text("another take")
    assert "(tuesday), which divides these groups between splits: hall." in "".join(
        project.refresh().warnings
    )
    assert "divides these" not in "".join(project.refresh(group_by="(hall)/").warnings)


@pytest.mark.parametrize("workers", [0, 1])
def test_examples_that_published_runs_trade_are_followed(project, workers):
    def cut(at):
        steps = np.arange(8.0)[:, None]
        for split, part in {"train": steps[:at], "test": steps[at:]}.items():
            (project.source / split).mkdir(exist_ok=True)
            np.savez(project.source / f"{split}/episode_0.npz", action=part)

    cut(4)
    project.build(options={"clip": 2})
    cut(2)
    assert project.refresh().splits == {"train": 1, "test": 3}
    cut(6)
    asked = question(project.refresh, workers=workers)
    assert "2 examples of test/episode_0.npz, now in train/episode_0.npz" in asked


def test_an_edited_render_is_followed_to_a_name_that_was_in_use(project):
    project.add(0, 1, 2).build(split="train", assign="test=[12]")
    project.edit(0)
    project.edit(1)
    assert project.refresh().published
    project.remove(0)
    (project.source / "1").rename(project.source / "0")
    project.edit(0)
    assert "1, now 0 (test to train)" in question(project.refresh)
