"""Splits never drift, and a build asks before it loses or moves runs."""

import itertools
import random
import shutil

import pytest

import notes
import runsets
from projects import Project, records, splits_of, text_field


@pytest.fixture
def many(project):
    notes.write(project.source, *range(40))
    project.first = project.build(kind="notes")
    return project


def test_ratios_are_met_and_the_start_of_a_split_is_a_fair_sample(project):
    notes.write(project.source, *range(1000))
    result = project.build(kind="notes", split="train=70%,val=0.2,test=0.1", dry_run=True)
    assert list(result.splits) == ["train", "val", "test"]
    assert list(result.splits.values()) == pytest.approx([700, 200, 100], abs=35)


def test_linked_runs_are_not_in_the_order_of_their_names(many):
    numbers = [int(name.removesuffix(".note")) for name in records(many.first.path)]
    assert 10 < sum(numbers[:10]) / 10 < 30


def test_a_lone_run_trains_and_the_second_fills_the_empty_split(tmp_path):
    for first in range(12):
        project = Project(tmp_path / str(first))
        notes.write(project.source, first)
        assert project.build(kind="notes", split="train=0.5,test=0.5").splits == {"train": 1}
        notes.write(project.source, "x")
        pinned = splits_of(project.refresh())
        assert pinned == {f"{first}.note": "train", "x.note": "test"}
        notes.write(project.source, "y", "z")
        assert pinned.items() <= splits_of(project.refresh()).items()


def test_no_published_run_is_taken_to_fill_a_split(many):
    (only,) = many.build(name="two", split="train", kind="notes").splits
    assert only == "train"
    result = many.refresh(name="two", split="train=0.9999,test=0.0001")
    assert result.splits == {"train": 40}
    assert "No run falls in test" in result.warnings[0]


def test_a_group_shares_a_split(project):
    notes.write(project.source, *(f"s{i}_cam{j}" for i in range(20) for j in range(3)))
    splits = splits_of(project.build(kind="notes", group_by=r"s\d+", split="a=0.5,b=0.5"))
    assert set(splits.values()) == {"a", "b"}
    assert all(len({splits[f"s{i}_cam{j}.note"] for j in range(3)}) == 1 for i in range(20))
    assert not project.refresh(group_by=r"(s\d+)_cam\d").published


def test_assigning_wins_and_the_last_rule_wins(project):
    notes.write(project.source, *range(12))
    result = project.build(kind="notes", assign=["hard=1*", "easy=11.*", "x=typo"])
    splits = splits_of(result)
    assert [splits[f"{i}.note"] for i in (1, 10, 11)] == ["hard", "hard", "easy"]
    assert "--assign typo matches no run" in result.warnings[0]


def test_a_glob_that_one_command_repeats_counts_where_it_comes_last(project):
    notes.write(project.source, 1, 2)
    result = project.build(kind="notes", assign=["val=1.*", "train=*", "test=1.*"])
    assert splits_of(result) == {"1.note": "test", "2.note": "train"}


def test_losing_over_a_tenth_needs_confirming(many):
    for i in range(4):
        (many.source / f"{i}.note").unlink()
    assert many.refresh().published
    for i in range(4, 8):
        (many.source / f"{i}.note").unlink()
    with pytest.raises(runsets.ConfirmationError, match="drop 4 of the 36 published runs: "):
        many.refresh()
    assert many.versions() == ["1.0.0", "2.0.0"]
    assert "needs --yes" in many.refresh(dry_run=True).warnings[-1]
    assert sum(many.refresh(yes=True).splits.values()) == 32


def test_a_wrong_source_is_questioned_before_it_is_converted(many, tmp_path):
    with pytest.raises(runsets.ConfirmationError, match="drop 40 of the 40"):
        many.build(notes.write(tmp_path / "other", "a", "b"))
    assert len(list((many.data_dir / "notes_run").glob("*-*"))) == 40


@pytest.mark.parametrize(
    "change", [{"split": "train=0.5,test=0.5"}, {"assign": "val=3.*"}, {"group_by": "note"}]
)
def test_moving_published_runs_needs_confirming(many, change):
    with pytest.raises(runsets.ConfirmationError, match="to another split"):
        many.refresh(**change)
    assert not many.refresh().published
    moved = many.refresh(**change, yes=True)
    assert splits_of(moved) != splits_of(many.first)
    assert {run.status for run in moved.runs} == {"reused"}


def test_a_renamed_run_counts_as_moved_but_a_copy_does_not(many):
    splits = splits_of(many.first)
    train, test = (next(name for name in splits if splits[name] == s) for s in ("train", "test"))
    (many.source / test).unlink()
    many.refresh()
    shutil.copy(many.source / train, many.source / test)
    assert many.refresh(dry_run=True).warnings[-1].startswith("LEAK")
    (many.source / train).unlink()
    with pytest.raises(runsets.ConfirmationError, match=rf"{train}, now {test} \(train to test\)"):
        many.refresh()


def test_renaming_within_a_split_loses_nothing(project):
    notes.write(project.source, 1, 2, 3)
    project.build(kind="notes", split="train")
    assert project.build(f"label={project.source}").splits == {"train": 3}


@pytest.mark.parametrize("seed", range(4))
def test_any_history_gives_the_examples_of_a_fresh_build_and_moves_no_run(project, tmp_path, seed):
    rng, numbers = random.Random(seed), itertools.count()
    live, known = [next(numbers)], {}
    project.add(*live)
    for step in range(8):
        for _ in range(rng.randint(1, 3)):
            action = rng.choice(["add", "add", "edit", "frame", "remove"])
            name = rng.choice(live)
            if action == "add" or len(live) == 1:
                live.append(next(numbers))
                project.add(live[-1])
            elif action == "edit":
                project.edit(name)
            elif action == "frame":
                frames = rng.sample(sorted((project.source / str(name)).glob("rgba_*")), 2)
                shutil.copy(*frames)
            else:
                live.remove(name)
                project.remove(name)
        settings = {"split": "train=0.6,test=0.4", "layout": rng.choice(["link", "pack"])}
        result = project.build(**settings, yes=True)
        found = records(result.path)
        assert found == records(project.build(**settings, data_dir=tmp_path / str(step)).path)
        assert sorted(text_field(r[0], "origin/run") for r in found.values()) == sorted(
            map(str, live)
        )
        for name, split in splits_of(result).items():
            assert known.setdefault(name, split) == split
