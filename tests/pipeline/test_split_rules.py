"""Splits by rule follow the examples' values, hold for later runs, and convert nothing."""

import collections
import json
import random

import pytest

import notes
import runsets
from projects import DUMMY_DATA, splits_of, statuses, tree
from runsets.cli import main
from runsets.pipeline.convert_job import Convert
from view_checks import STORES

COLOUR = "split_part(word, '-', 1)"
RED = f"{COLOUR} = 'red'"


def write(project, runs):
    """Writes runs that have an example for each of their colours, and content of their own."""
    for name, colours in runs.items():
        path = project.source / f"{name}.note"
        path.write_text(" ".join(f"{colour}-{name}" for colour in colours.split()))


def members(result, split):
    return {name.removesuffix(".note") for name, its in splits_of(result).items() if its == split}


def coloured(start=0, **sizes):
    return {f"{c}{n}": c for c, size in sizes.items() for n in range(start, start + size)}


def colours_in(result, split):
    return collections.Counter(name.rstrip("0123456789") for name in members(result, split))


@pytest.fixture
def three(project):
    write(project, {"a1": "blue red", "a2": "blue", "b1": "green", "c1": "blue"})
    project.first = project.build(kind="notes", split="train=1", group_by="^.")
    return project


@pytest.mark.parametrize("store", STORES, ids=lambda store: "-".join(store.values()))
def test_rules_equal_plain_python_as_runs_and_rules_change(project, store):
    rng = random.Random(str(store))
    palette = ["red", "green", "blue", "grey", "pink", "teal", "gold", "plum"]
    runs = {"z0": "white"}
    for _ in range(6):
        before = dict(runs)
        for _ in range(6):
            name = f"{rng.choice('abcdefgh')}{rng.randrange(3)}"
            runs[name] = " ".join(rng.choices(palette, k=rng.randrange(4)))
        write(project, runs)
        out, first, second = rng.sample(palette, 3)
        result = project.build(
            kind="notes",
            split="train=1",
            group_by="^.",
            assign_where=["val=", "test=", f"val=word ^@ '{first}'", f"test=word ^@ '{second}'"],
            exclude_where=["", f"{COLOUR} = '{out}' -- a comment"],
            yes=True,
            **store,
        )
        kept = {name: text for name, text in runs.items() if text and out not in text}
        expected = {}
        for name, text in kept.items():
            seen = " ".join(other for each, other in kept.items() if each[0] == name[0])
            split = "test" if second in seen else "val" if first in seen else "train"
            expected |= {f"{colour}-{name}": split for colour in text.split()}
        found = runsets.query(
            "scenes", "SELECT word, split FROM examples", data_dir=project.data_dir
        )
        assert dict(zip(*found.to_pydict().values(), strict=True)) == expected
        built = {name[:2] for name, status in statuses(result).items() if status == "built"}
        assert built - {"z0"} <= {name for name in runs if runs[name] != before.get(name)}


def test_a_run_made_next_week_obeys_and_moving_its_group_needs_confirming(three):
    with pytest.raises(runsets.ConfirmationError, match=r"a2.note \(train to test\)"):
        three.refresh(assign_where={"test": RED})
    result = three.refresh(assign_where={"test": RED}, yes=True)
    assert members(result, "test") == {"a1", "a2"}
    assert set(statuses(result).values()) == {"reused"}
    write(three, {"a3": "green", "d1": "red", "e1": "green"})
    assert members(three.refresh(), "test") == {"a1", "a2", "a3", "d1"}
    assert not three.refresh().published
    write(three, {"b2": "red"})
    with pytest.raises(runsets.ConfirmationError, match=r"b1.note \(train to test\)"):
        three.refresh()
    assert "b1" in members(three.refresh(assign={"train": "b1*"}), "train")


def test_a_dry_run_writes_nothing_and_says_what_it_cannot_know(three):
    write(three, {"d1": "red"})
    before = tree(three.data_dir)
    result = three.refresh(assign_where={"test": RED}, dry_run=True)
    assert members(result, "test") == {"a1", "a2"}
    assert any("cannot be applied to 1 run" in warning for warning in result.warnings)
    assert tree(three.data_dir) == before


def test_runs_that_are_not_converted_yet_raise_no_false_alarm(three):
    three.refresh(assign_where={"test": RED}, yes=True)
    (three.source / "a1.note").rename(three.source / "a7.note")
    result = three.refresh(exclude_where="word = 'none'")
    assert members(result, "test") == {"a2", "a7"}
    assert result.warnings == ("--exclude-where \"word = 'none'\" matches no run.",)


def test_an_excluded_run_is_not_read_again_and_returns_unconverted(three, monkeypatch):
    result = three.refresh(exclude_where=RED)
    assert [(run.name, run.reason) for run in result.runs if run.status == "removed"] == [
        ("a1.note", f"excluded where {RED}")
    ]
    write(three, {"d1": "red"})
    result = three.refresh()
    assert not result.published
    assert "leaves out 1 run: d1.note" in result.warnings[0]
    runsets.annotate("scenes", description="Words.", data_dir=three.data_dir)
    assert not runsets.gc(keep=1, data_dir=three.data_dir).runs
    begun = []
    call = Convert.__call__
    with monkeypatch.context() as patch:
        patch.setattr(Convert, "__call__", lambda job: begun.append(job) or call(job))
        write(three, {"e1": "blue"})
        assert three.refresh().warnings == ()
    assert {job.found.name for job in begun} & {"a1.note", "e1.note"} == {"e1.note"}
    assert set(statuses(three.refresh(exclude_where="")).values()) == {"reused"}
    three.refresh(exclude_where=RED, yes=True)
    write(three, {"d1": "blue"})
    (three.source / "a1.note").unlink()
    assert "d1" in members(three.refresh(), "train")
    assert len(runsets.gc(keep=1, data_dir=three.data_dir).runs) == 2


@pytest.mark.parametrize("seed", range(4))
def test_hold_is_exact_and_as_even_as_the_runs_allow(project, seed):
    rng = random.Random(seed)
    sizes = {colour: rng.randrange(1, 14) for colour in ("red", "green", "blue", "grey")}
    wanted = rng.randrange(1, sum(sizes.values()))
    write(project, coloured(**sizes))
    result = project.build(kind="notes", hold={"test": wanted}, balance_by=COLOUR)
    found = colours_in(result, "test")
    assert found.total() == wanted
    for colour, size in sizes.items():
        assert found[colour] == size or found[colour] >= max(found.values()) - 1
    is_uneven = max(found.values()) > min(found[colour] for colour in sizes) + 1
    assert is_uneven == any("uneven" in warning for warning in result.warnings)
    write(project, coloured(20, red=20, pink=10))
    assert members(project.refresh(), "test") == members(result, "test")


def test_hold_takes_no_published_run_and_fills_up_later(project):
    write(project, coloured(red=30))
    first = project.build(kind="notes")
    hashed = members(first, "test")
    result = project.refresh(hold="test=4", balance_by=COLOUR)
    assert not result.published
    assert "has only 0 groups" in result.warnings[0]
    renamed = min(members(first, "train"))
    (project.source / f"{renamed}.note").rename(project.source / "other.note")
    write(project, coloured(30, red=2))
    assert members(project.refresh(), "test") == hashed | {"red30", "red31"}
    write(project, coloured(40, red=20, blue=2))
    full = hashed | {"red30", "red31", "blue40", "blue41"}
    assert members(project.refresh(), "test") == full
    with pytest.raises(runsets.ConfirmationError, match="move 2 published runs"):
        project.refresh(hold="test=2")
    assert members(project.refresh(hold="test=2", yes=True), "test") == hashed | {"red30", "red31"}


def test_held_splits_share_rare_values_and_keep_groups_whole(project):
    write(project, {f"{group}{n}": "red red blue" for group in "abcdefgh" for n in range(2)})
    write(project, {"x0": "blue red", "x1": "blue", "y0": "blue"})
    result = project.build(kind="notes", group_by="^.", hold=["val=2", "test=2"], balance_by=COLOUR)
    groups = [{name[0] for name in members(result, split)} for split in ("val", "test", "train")]
    assert [(len(each), len(each & {"x", "y"})) for each in groups] == [(2, 1), (2, 1), (6, 0)]


def test_a_held_group_that_leaves_is_replaced_and_may_come_back(project):
    write(project, coloured(red=6))
    (held,) = members(project.build(kind="notes", hold="test=1"), "test")
    (project.source / f"{held}.note").unlink()
    write(project, {"new": "red"})
    assert members(project.refresh(), "test") == {"new"}
    write(project, {held: "red"})
    assert members(project.refresh(), "test") == {"new", held}


def test_hold_spares_the_sources_own_held_out_runs(project, monkeypatch):
    def find(reader, folder):
        return [folder.run(name, split=name.partition("-")[0]) for name in folder.files]

    monkeypatch.setattr(notes.Notes, "find", find)
    notes.write(project.source, *(f"{split}-{n}" for split in ("train", "test") for n in range(9)))
    assert project.build(kind="notes", hold="val=6").splits == {"train": 3, "val": 6, "test": 9}


def test_a_settings_file_keeps_what_is_held(project):
    write(project, coloured(red=5, blue=5, grey=1, pink=1))
    file = project.source.parent / "scenes.toml"
    file.write_text(
        f'source = "renders"\nkind = "notes"\nhold = {{ test = 2 }}\nbalance_by = "{COLOUR}"\n'
        "assign_where = { odd = \"word ^@ 'grey'\" }\nexclude_where = \"word ^@ 'pink'\"\n"
    )
    first = project.refresh(file=file)
    assert first.splits == {"train": 8, "test": 2, "odd": 1}
    write(project, coloured(5, red=9))
    assert members(project.refresh(file=file), "test") == members(first, "test")


def test_written_runs_obey_too(tmp_path):
    runsets.write("squares", [{"x": 1}], run="a", split="train", data_dir=tmp_path)
    runsets.build(
        name="squares", assign_where="big=x > 9", exclude_where="x < 0", data_dir=tmp_path
    )
    assert runsets.write("squares", [{"x": 10}], data_dir=tmp_path).splits == {"train": 1, "big": 1}
    result = runsets.write("squares", [{"x": -1}], run="c", data_dir=tmp_path)
    assert not result.published
    assert result.warnings[0] == "--exclude-where 'x < 0' leaves out 1 run: c."


@pytest.mark.parametrize("flags", [["--workers", "0"], ["--runner", "FnApiRunner"]])
def test_the_flags_work_on_renders(tmp_path, capsys, flags):
    sizes = {
        path.parent.name: json.loads(path.read_text())["metadata"]["num_instances"]
        for path in DUMMY_DATA.glob("*/metadata.json")
    }
    low, high = min(sizes.values()), max(sizes.values())
    rules = ["--assign-where", f"crowded=metadata.num_instances = {high}", "--hold", "test=2"]
    rules += ["--exclude-where", f"len(instances.mass) = {low}"]
    rules += ["--balance-by", "metadata.num_instances % 2"]
    place = ["--data-dir", str(tmp_path)]
    assert main.run(["build", str(DUMMY_DATA), *rules, *place, *flags, "--json"]) == 0
    splits = {run["name"]: run["split"] for run in json.loads(capsys.readouterr().out)["runs"]}
    assert splits.keys() == {name for name in sizes if sizes[name] > low}
    assert all((split == "crowded") == (sizes[name] == high) for name, split in splits.items())
    assert sorted(sizes[name] % 2 for name in splits if splits[name] == "test") == [0, 1]
    assert main.run(["info", "dummy_data", *place]) == 0
    assert rules[1] in capsys.readouterr().out


def test_rules_work_in_a_bucket(project, servers):
    write(project, coloured(red=2, blue=3, grey=1))
    project.data_dir = servers.url("s3")
    project.build(kind="notes", split="train=1", exclude_where="word ^@ 'grey'")
    write(project, {"new": "red"})
    result = project.refresh(assign_where={"test": RED}, yes=True)
    assert result.splits == {"train": 3, "test": 3}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exclude_where": ["word = 'a'", "wrd = 'a'"]}, "--exclude-where .wrd.*Did you mean word"),
        ({"assign_where": "test=orign.run = 'a'"}, "--assign-where .*Did you mean origin.run"),
        ({"balance_by": "wrd"}, "--balance-by .*Did you mean word"),
        ({"exclude_where": "word ="}, "syntax error"),
        ({"exclude_where": [5]}, "expected SQL as text"),
        ({"exclude_where": "count(*) > 1"}, "(?i)aggregate"),
        ({"exclude_where": "random() < 0.1"}, "depends on random"),
        ({"balance_by": "row_number() OVER ()"}, "depends on other examples"),
        ({"assign_where": "test=word = (SELECT min(word) FROM examples)"}, "other examples"),
        ({"assign_where": "size=5"}, "expected a split's name"),
        ({"assign_where": "origin.run = 'a'"}, "expected a split's name"),
        ({"exclude_where": "if(word ^@ 'green', word, '0')::INT > 0"}, "In run b1.note, "),
        ({"hold": "test=0.1"}, "whole number"),
        ({"hold": {"test": -1}}, "whole number"),
        ({"hold": "all=1"}, "not a valid split name"),
    ],
    ids=str,
)
def test_a_bad_rule_is_explained_and_not_inherited(three, settings, message):
    with pytest.raises(runsets.UsageError, match=message):
        three.refresh(**settings)
    assert not three.refresh().published


def test_a_rule_cannot_read_a_file_or_leave_nothing(three):
    with pytest.raises(runsets.UsageError, match="no files"):
        three.refresh(exclude_where=f"word IN (FROM read_csv('{three.source}/a1.note'))")
    with pytest.raises(runsets.BuildError, match="leaves out every run"):
        three.refresh(exclude_where="word != ''", yes=True)
