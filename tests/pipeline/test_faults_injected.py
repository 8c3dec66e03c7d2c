"""Every command that writes, stopped at each of its filesystem operations in turn."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import injection
import runsets
from projects import tree
from tallies import Tallies, cut, files_of, numbers, stock_numbers


def stopped(folder, action, fault, *, least):
    """Yields the project as each stop left it."""
    command = [sys.executable, injection.__file__, folder, action, fault]
    stops = int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert stops >= least
    return [Tallies(folder, data_dir=folder / str(number)) for number in range(stops)]


def content(folder):
    """Returns a folder's files, but for what differs between two equal builds."""
    clock = re.compile(rb'"created":"[^"]*"|"checksum":"\w+"}\n')
    return {name: clock.sub(b"", data) for name, data in tree(folder).items()}


class StockReader:
    """Loads with stock TFDS. Stops that left the dataset's folder alike share one slow load."""

    def __init__(self):
        self._loaded = {}

    def __call__(self, tallies):
        files = content(tallies.data_dir / "runset/tally").items()
        state = frozenset((re.sub(r"tmp-\w+", "", name), data) for name, data in files)
        if state not in self._loaded:
            self._loaded[state] = stock_numbers("runset/tally", tallies.data_dir)
        return self._loaded[state]


@pytest.mark.parametrize("fault", ["kill", "full"])
@pytest.mark.parametrize("layout", ["link", "pack"])
def test_a_stopped_build_leaves_a_whole_snapshot_and_the_next_is_clean(tmp_path, layout, fault):
    project = Tallies(tmp_path).write("a", "b")
    project.build(layout=layout)
    old, first = project.numbers(), tree(project.snapshot(1))
    new = project.write("b", "c").numbers()
    load, seen, converted = StockReader(), [], []
    for tallies in stopped(tmp_path, "build", fault, least=50):
        seen.append([old, new].index(load(tallies)))
        finished = len(list(tallies.data_dir.glob("tally_run/*/1.0.0/run.json"))) - 2
        if fault == "full":
            assert not tallies.temporary()

        result = tallies.build()
        converted.append(sum(run.status == "built" for run in result.runs))
        assert (result.dataset, converted[-1]) == ("runset/tally:2.0.0", 2 - finished)
        tallies.gc()
        for part in ("runset", "tally_run"):
            assert content(tallies.data_dir / part) == content(tmp_path / "clean" / part)
        assert tree(tallies.snapshot(1)) == first
    assert set(seen) == {0, 1} and set(converted) == {0, 1, 2}
    assert seen == sorted(seen) or fault == "full"  # Some failed operations do no harm.


@pytest.mark.parametrize("fault", ["kill", "full"])
def test_a_stopped_build_that_keeps_packed_shards_and_one_snapshot(tmp_path, monkeypatch, fault):
    monkeypatch.setattr("runsets.store.layout.SHARD_BYTES", injection.SMALL_SHARD)
    project = Tallies(tmp_path).write("a", "b", "c", size=1000)
    first = project.build(layout="pack", keep=1)
    kept = files_of(first.path, "a")[0].read_bytes()
    old, new = project.numbers(), project.write("b", size=1000).numbers()
    seen = set()
    for tallies in stopped(tmp_path, "repack", fault, least=50):
        for snapshot in tallies.data_dir.glob("runset/tally/*.0.0"):
            assert tallies.verify(snapshot).ok
        seen.add([old, new].index(numbers(runsets.info("tally", data_dir=tallies.data_dir).path)))
        result = tallies.build()
        assert files_of(result.path, "a")[0].read_bytes() == kept
        tallies.gc()
        assert content(tallies.data_dir / "runset") == content(tmp_path / "clean/runset")
    assert seen == {0, 1}


@pytest.mark.parametrize("action", ["gc", "rm"])
def test_a_killed_removal_leaves_whole_snapshots_and_used_numbers(tmp_path, action):
    project = Tallies(tmp_path).write("a")
    held = [project.write("b").build() and project.numbers() for _ in range(2)]
    (project.data_dir / "runset/tally/.state.json").unlink()
    load = StockReader()
    for tallies in stopped(tmp_path, action, "kill", least=20):
        left = [number for number in (1, 2) if tallies.snapshot(number).exists()]
        assert all(tallies.verify(f"tally:{number}.0.0").ok for number in left)
        assert load(tallies) == held[1] if left else action == "rm"
        assert tallies.build(options={"scale": 2}).dataset == "runset/tally:3.0.0"
        tallies.gc(keep=1)
        assert len(tallies.cached()) == 2 and not tallies.temporary()


@pytest.mark.parametrize("layout", ["link", "pack"])
def test_a_killed_repair_can_be_repeated(tmp_path, layout):
    project = Tallies(tmp_path).write("a")
    before = tree(project.build(layout=layout).path)
    cut(files_of(project.snapshot(1), "a")[0])
    for tallies in stopped(tmp_path, "repair", "kill", least=30):
        assert tallies.verify(repair=True).ok
        tallies.gc()
        assert tree(tallies.snapshot(1)) == before


@pytest.mark.parametrize("layout", ["link", "pack"])
def test_a_snapshot_and_its_runs_are_flushed_before_it_is_published(tmp_path, monkeypatch, layout):
    flushed, published, fsync = [], [], os.fsync

    def watched(rename):
        def call(old, new):
            if "/runset/" in new and ".runsets-tmp-" not in new:
                parts = [old, *(os.scandir(old) if os.path.isdir(old) else ())]
                parts += [tallies.data_dir / "tally_run", *tallies.data_dir.glob("*/*-*/**/*")]
                assert {os.stat(part).st_ino for part in parts} <= set(flushed), new
                published.append((new, len(flushed)))
            rename(old, new)

        return call

    monkeypatch.setattr(os, "fsync", lambda fd: (fsync(fd), flushed.append(os.fstat(fd).st_ino)))
    monkeypatch.setattr(os, "rename", watched(os.rename))
    monkeypatch.setattr(os, "replace", watched(os.replace))
    tallies = Tallies(tmp_path).write("a", "b")
    assert numbers(tallies.build(layout=layout).path) == tallies.numbers()
    assert len(published) >= 2  # The snapshot and the state.
    for path, moment in published:
        assert flushed[moment] == os.stat(os.path.dirname(path)).st_ino


@pytest.mark.parametrize("loss", ["emptied", "zeroed", "gone"])
def test_a_run_that_lost_power_before_its_flush_is_converted_again(tmp_path, loss):
    project = Tallies(tmp_path).write("a")
    project.build()
    expected = content(project.data_dir / "tally_run")
    of_the_run = [name for name in expected if "/1.0.0/" in name]
    assert len(of_the_run) == 6  # One holds the names of labels.
    for number, name in enumerate(of_the_run):
        tallies = Tallies(tmp_path, data_dir=tmp_path / str(number))
        shutil.copytree(project.data_dir / "tally_run", tallies.data_dir / "tally_run")
        path = tallies.data_dir / "tally_run" / name
        if loss == "gone":
            path.unlink()
        else:
            path.write_bytes(bytes(path.stat().st_size if loss == "zeroed" else 0))
        assert [run.status for run in tallies.build().runs] == ["built"], name
        assert content(tallies.data_dir / "tally_run") == expected


def test_a_killed_first_build_publishes_nothing(tmp_path):
    project = Tallies(tmp_path).write("a")
    project.data_dir.mkdir()
    for tallies in stopped(tmp_path, "build", "kill", least=50):
        assert tallies.snapshot(1).exists() == bool(runsets.ls(data_dir=tallies.data_dir))
        assert tallies.build().dataset == "runset/tally:1.0.0"
        assert content(tallies.snapshot(1)) == content(tmp_path / "clean/runset/tally/1.0.0")
