import json

import pytest

import runsets
from runsets.cli import main
from runsets.maintenance.comparison import Change
from tallies import Tallies


@pytest.fixture
def tallies(tmp_path):
    tallies = Tallies(tmp_path).write("a", "b", "c", "d")
    tallies.build()
    return tallies


def diff(tallies, before="tally:1.0.0", after="tally"):
    return runsets.diff(before, after, data_dir=tallies.data_dir)


def change_everything(tallies):
    tallies.write("b", "e").path("a").unlink()
    tallies.build(assign="test=c*")


def test_a_snapshot_equals_itself(tallies):
    assert diff(tallies, tallies.snapshot(1), "runset/tally:1.0.0").same


def test_runs_added_removed_changed_and_moved(tallies):
    change_everything(tallies)
    found = diff(tallies)
    assert not found.same
    assert (found.added, found.removed) == (("e.tally",), ("a.tally",))
    assert [(run.name, run.reason) for run in found.changed] == [("b.tally", "content changed")]
    assert found.moved == (Change("c.tally", "train", "test"),)
    assert found.splits == (Change("test", None, 3), Change("train", 12, 9))
    assert found.settings == (Change("assign.c*", None, "test"),)
    assert found.features == found.renamed == ()
    backwards = diff(tallies, "tally", "tally:1.0.0")
    assert (backwards.added, backwards.removed) == (found.removed, found.added)


def test_content_is_followed_to_a_new_name_and_split(tallies):
    tallies.path("a").rename(tallies.path("z"))
    tallies.build(assign="test=z*")
    found = diff(tallies)
    assert found.renamed == (Change("z.tally", "a.tally", "z.tally"),)
    assert found.moved == (Change("z.tally", "train", "test"),)


def test_content_is_followed_to_a_name_that_was_in_use(tallies):
    tallies.build(assign="test=b*")
    tallies.path("a").replace(tallies.path("b"))
    tallies.build()
    found = diff(tallies, "tally:2.0.0")
    assert found.renamed == (Change("b.tally", "a.tally", "b.tally"),)
    assert found.moved == (Change("b.tally", "train", "test"),)
    assert (found.added, found.removed) == ((), ("a.tally",))


def test_a_copy_in_the_same_split_is_the_one_that_was_renamed(tallies):
    tallies.path("y").write_bytes(tallies.path("a").read_bytes())
    tallies.path("a").rename(tallies.path("z"))
    tallies.build(assign="test=y*")
    found = diff(tallies)
    assert found.renamed == (Change("z.tally", "a.tally", "z.tally"),)
    assert found.moved == ()


def test_options_and_formats_explain_changed_runs(tallies):
    tallies.build(options={"scale": 2})
    tallies.build(file_format="array_record")
    first, second = diff(tallies, after="tally:2.0.0"), diff(tallies, "tally:2.0.0")
    assert first.settings == (Change("options.scale", None, 2),)
    assert len(first.changed) == 4 and "option" in first.changed[0].reason
    assert second.settings == (Change("file_format", "tfrecord", "array_record"),)
    assert {run.reason for run in second.changed} == {"file format changed"}


def test_features_are_compared_across_datasets(tmp_path):
    from runsets import schema

    def publish(name, **features):
        example = dict.fromkeys(features, 0)
        runsets.write(name, [example], features=features, data_dir=tmp_path)

    publish("a", x=schema.Tensor((), "int32"), y=schema.Label(["no", "yes"]))
    publish("b", x=schema.Tensor((), "int64"), y=schema.Label(["no", "oui"]), z="int32")
    x, y, z = runsets.diff("a", "b", data_dir=tmp_path).features
    assert (x, z) == (Change("x", "int32", "int64"), Change("z", None, "int32"))
    assert "no, yes" in y.before and "no, oui" in y.after


def test_the_command_prints_text_and_json(tallies, capsys):
    change_everything(tallies)
    arguments = ["diff", "tally:1.0.0", "tally:2.0.0", "--data-dir", str(tallies.data_dir)]
    assert main.run(arguments) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"added e.tally", "removed a.tally", "moved c.tally train -> test"} < set(lines)
    assert main.run([*arguments, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["added"] == ["e.tally"]
    assert main.run([*arguments[:2], "tally:7.0.0", *arguments[3:]]) == 1
    assert "It has: 1.0.0, 2.0.0" in capsys.readouterr().err
