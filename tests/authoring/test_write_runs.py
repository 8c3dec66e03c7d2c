"""Many written runs in one snapshot, and how many snapshots a dataset keeps."""

import numpy as np
import pytest

import runsets
from projects import splits_of, statuses
from tallies import Tallies


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


def versions(data_dir, name="a"):
    return sorted(int(path.name[:-4]) for path in (data_dir / "runset" / name).glob("*.0.0"))


def test_they_are_the_runs_that_write_would_make(data_dir):
    runs = {f"r{n}": [{"x": n}, {"x": -n}] for n in range(5)}
    together = runsets.write_runs("a", iter(runs.items()))
    for name, examples in runs.items():
        apart = runsets.write("b", examples, run=name)
    assert {r.name: r.uuid for r in together.runs} == {r.name: r.uuid for r in apart.runs}
    assert versions(data_dir) == [1]
    assert np.asarray(runsets.open("a", run="r3")["x"]).tolist() == [3, -3]
    again = runsets.write_runs("a", runs | {"new": [{"x": 9}]})
    assert statuses(again) == dict.fromkeys(runs, "reused") | {"new": "built"}


def test_features_are_inferred_from_all_and_each_may_have_its_split():
    runs = {"short": [{"x": np.zeros(2)}], "long": [{"x": np.ones(3)}]}
    result = runsets.write_runs("a", runs, split={"short": "train", "long": "test"})
    assert splits_of(result) == {"short": "train", "long": "test"}
    assert runsets.open("a").features["x"].shape == (None,)


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        ({"p": [{"x": 1}], "q": [{"x": 0.5}]}, {}, "Run q, example 0"),
        ({"p": [{"x": 1}], "q": [3]}, {}, "Run q, example 0: found 3"),
        ({"p": [{"x": 1}], "q": []}, {}, "no examples to write in q"),
        ([("p", [{"x": 1}]), ("p", [{"x": 2}])], {}, "p is given twice"),
        ({"first": [{"x": 1}]}, {}, "replace=True"),
        ({"p": [{"x": 1}]}, {"split": {"q": "test"}}, "split: found no p"),
        ([{"x": 1}], {}, "expected a name and its examples"),
        ({}, {}, "no runs to write"),
    ],
)
def test_one_bad_run_publishes_none(data_dir, runs, options, message):
    runsets.write("a", [{"x": 0}], run="first")
    with pytest.raises(runsets.RunsetsError, match=message):
        runsets.write_runs("a", runs, **options)
    assert versions(data_dir) == [1]


def test_a_loop_of_writes_is_advised_once_and_keep_ends_that(data_dir):
    said = [runsets.write("a", [{"x": n}]).warnings for n in range(33)]
    assert [n for n, warnings in enumerate(said) if "write_runs" in "".join(warnings)] == [31]
    runsets.write("a", [{"x": 100}], keep=2)
    assert not runsets.write("a", [{"x": 101}]).warnings
    assert versions(data_dir) == [34, 35]
    assert len(runsets.open("a")) == 35


def test_a_build_keeps_so_many_but_spares_what_holds_other_files(tmp_path, data_dir):
    tallies = Tallies(tmp_path)
    for name in "abc":
        tallies.write(name).build()
    (tallies.snapshot(1) / "notes.txt").write_text("mine")
    foreseen = tallies.build(keep=1, dry_run=True).remarks
    assert foreseen == ("--keep 1 would remove runset/tally:2.0.0.",)
    foreseen = tallies.write("d").build(keep=1, dry_run=True).remarks
    assert foreseen == ("--keep 1 would remove runset/tally:2.0.0, runset/tally:3.0.0.",)
    assert versions(data_dir, "tally") == [1, 2, 3]
    view = runsets.open(tallies.snapshot(3))
    result = tallies.build(keep=1)
    with pytest.raises(runsets.DataError, match="open it again if --keep"):
        view[0]
    assert versions(data_dir, "tally") == [1, 4]
    assert "notes.txt" in "".join(result.warnings)
    assert result.remarks == ("--keep 1 removed runset/tally:2.0.0, runset/tally:3.0.0.",)
    tallies.write("e").build(keep=0)
    assert versions(data_dir, "tally") == [1, 4, 5]
    with pytest.raises(runsets.UsageError, match="--keep: found -1"):
        tallies.build(keep=-1)
