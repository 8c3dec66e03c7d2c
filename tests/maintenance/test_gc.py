import errno
import fcntl
import json
import shutil
import subprocess
import sys
import uuid

import pytest

import runsets
from misbehaving import wait_for
from projects import tree
from runsets.cli import main
from runsets.fs import locks
from runsets.fs.filesystem import temporary
from tallies import Tallies, cut, disk_usage, numbers, start


@pytest.fixture
def tallies(tmp_path):
    """Three snapshots, each with another `b`."""
    tallies = Tallies(tmp_path).write("a")
    for _ in range(3):
        tallies.write("b").build()
    return tallies


def versions(tallies):
    return [version for each in runsets.ls(data_dir=tallies.data_dir) for version in each.versions]


def test_a_bare_gc_keeps_all_that_a_snapshot_lists(tallies):
    before = tree(tallies.data_dir)
    removed = tallies.gc()
    assert (removed.snapshots, removed.runs, removed.freed_bytes) == ((), (), 0)
    assert tree(tallies.data_dir) == before


@pytest.mark.parametrize("layout", ["link", "pack"])
def test_the_freed_bytes_are_real_and_a_dry_run_foretells_them(tallies, layout):
    for _ in range(2):
        tallies.write("b").build(layout=layout)
    steps = [
        lambda **o: tallies.rm("tally:4.0.0", **o),
        tallies.gc,
        lambda **o: tallies.gc(keep=1, **o),
    ]
    for step in steps:
        before, used = tree(tallies.data_dir), disk_usage(tallies.data_dir)
        planned = step(dry_run=True)
        assert tree(tallies.data_dir) == before
        removed = step()
        assert vars(removed) == vars(planned) | {"dry_run": False}
        assert removed.freed_bytes == used - disk_usage(tallies.data_dir) > 0
    assert versions(tallies) == ["5.0.0"] and len(tallies.cached()) == 2
    assert numbers(tallies.snapshot(5)) == tallies.numbers()


def test_a_run_stays_while_another_dataset_lists_it(tallies):
    tallies.build(name="other")
    tallies.rm("tally", yes=True)
    assert len(tallies.gc().runs) == 2
    assert {run.status for run in tallies.build().runs} == {"reused"}


@pytest.mark.parametrize("state", ["kept", "lost"])
@pytest.mark.parametrize("name", ["tally:3.0.0", "tally"])
def test_a_removed_number_is_never_used_again(tallies, name, state):
    if state == "lost":
        (tallies.data_dir / "runset/tally/.state.json").unlink()
    tallies.rm(name, yes=True)
    tallies.gc()
    refreshed = runsets.build(name="tally", data_dir=tallies.data_dir, workers=0)
    assert refreshed.dataset == "runset/tally:4.0.0"


def test_keep_spares_the_newest(tallies):
    assert tallies.rm("tally", keep=2).snapshots == ("runset/tally:1.0.0",)
    assert tallies.rm("tally", keep=5).snapshots == ()
    assert versions(tallies) == ["2.0.0", "3.0.0"]


@pytest.mark.parametrize(
    ("names", "options", "error"),
    [
        (["tally"], {}, runsets.UsageError),
        (["tally"], {"keep": 0}, runsets.UsageError),
        (["tally:1.0.0"], {"keep": 1}, runsets.UsageError),
        (["../tally"], {"yes": True}, runsets.UsageError),
        ([".."], {"yes": True}, runsets.UsageError),
        ([], {}, runsets.UsageError),
        (["tally:1.0.0", "tally:9.0.0"], {}, runsets.NotFoundError),
        (["tally:1.0.0", "taly:1.0.0"], {}, runsets.NotFoundError),
    ],
)
def test_a_doubtful_rm_removes_nothing(tallies, names, options, error):
    before = tree(tallies.data_dir)
    with pytest.raises(error):
        tallies.rm(*names, **options)
    assert tree(tallies.data_dir) == before


def test_nothing_that_runsets_did_not_write_is_removed(tallies, tmp_path):
    tallies.rm("tally:1.0.0")
    (unneeded,) = tallies.gc(dry_run=True).runs
    other = uuid.uuid5(uuid.NAMESPACE_URL, "other")
    foreign = [
        "notes.txt",
        "mnist/3.0.1/dataset_info.json",
        "mnist/incomplete.ABCDEF_3.0.1/shard",
        "tally_run/mine/1.0.0/run.json",
        "tally_run/.runsets-tmp-notes",
        f"tally_run/{other}/1.0.0/dataset_info.json",
        f"{unneeded}/1.0.0/notes.txt",
        "runset/tally/notes.txt",
        "runset/tally/2.0.0/notes.txt",
    ]
    for name in foreign:
        (tallies.data_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (tallies.data_dir / name).write_text("mine")
    before = tree(tallies.data_dir)
    assert len(tallies.gc(keep=1).warnings) == 2
    with pytest.raises(runsets.DataError, match=r"did not write \(notes.txt\)"):
        tallies.rm("tally", yes=True)
    assert tree(tallies.data_dir) == before


def test_a_symlinked_snapshot_is_unlinked_and_not_followed(tallies, tmp_path):
    archive = shutil.move(tallies.snapshot(1), tmp_path / "archive")
    tallies.snapshot(1).symlink_to(archive)
    before = tree(archive)
    tallies.gc(keep=1)
    assert versions(tallies) == ["3.0.0"] and tree(archive) == before


def test_dead_temporary_files_and_broken_cached_runs_go(tallies):
    for folder in ("tally_run", "runset", "runset/tally", "runset/tally/3.0.0", ".runsets"):
        shutil.copytree(tallies.snapshot(1), temporary(str(tallies.data_dir / folder)))
    tallies.rm("tally", keep=1)
    first, second = (tallies.data_dir / run / "1.0.0" for run in tallies.gc(dry_run=True).runs)
    cut(first / "run.json")
    (second / "run.json").unlink()
    removed = tallies.gc()
    assert (len(removed.temporary), len(removed.runs)) == (5, 2)
    assert not tallies.temporary() and tallies.verify().ok


def test_a_damaged_manifest_stops_gc_and_not_rm(tallies):
    cut(tallies.snapshot(3) / "manifest.json")
    with pytest.raises(runsets.DataError, match=r"Nothing was removed.*tally:3.0.0"):
        tallies.gc()
    assert len(tallies.cached()) == 4
    tallies.rm("tally:3.0.0")
    result = tallies.build()
    assert result.dataset == "runset/tally:4.0.0"
    assert {run.status for run in result.runs} == {"reused"}


def test_runs_written_from_python_survive(tmp_path):
    for name in ("first", "second"):
        runsets.write("notes", [{"number": len(name)}], run=name, data_dir=tmp_path)
    assert runsets.gc(data_dir=tmp_path, keep=1).runs == ()
    assert numbers(tmp_path / "runset/notes/2.0.0") == [5, 6]


def test_gc_takes_nothing_from_a_running_build(tmp_path):
    tallies = Tallies(tmp_path, kind="misbehaving").write("a", "waits")
    build = tallies.build_command("--workers=0")
    try:
        wait_for((tallies.source / "waits.waiting").exists)
        assert "A build is running" in tallies.gc().warnings[0]
        assert len(tallies.cached()) == 1
        waiting = start("gc", "--wait", "--data-dir", tallies.data_dir)
        assert "Waiting for" in waiting.stderr.readline()
    finally:
        (tallies.source / "go").touch()
    assert "2 built" in "".join(build.communicate())
    assert "Removed nothing" in waiting.communicate()[0]


@pytest.mark.parametrize("caller", ["the build command", "Python"])
def test_whoever_waits_for_a_lock_is_told_at_once(tallies, caller):
    data_dir = str(tallies.data_dir)
    with locks.locked(f"{data_dir}/.runsets/lock", shared=False, wait=False):
        if caller == "Python":
            script = f"import runsets; runsets.gc(data_dir={data_dir!r}, wait=True)"
            command = [sys.executable, "-c", script]
            waiting = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        else:
            waiting = tallies.write("late").build_command("--workers=0")
        assert waiting.stderr.readline().startswith("Waiting for another runsets command")
    assert "Waiting" not in waiting.communicate()[1]
    assert waiting.returncode == 0


def test_without_locks_only_what_is_old_goes(tallies, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    tallies.rm("tally:1.0.0")
    spared = tallies.gc()
    assert spared.runs == () and "--grace 0" in spared.warnings[0]
    assert len(tallies.gc(grace=1e-9).runs) == 1


def test_the_commands_print_text_and_json(tallies, capsys):
    where = ["--data-dir", str(tallies.data_dir)]
    assert main.run(["rm", "tally", *where]) == 2
    assert main.run(["rm", "tally:1.0.0", "--dry-run", *where]) == 0
    assert "Would remove 1 snapshot, freeing" in capsys.readouterr().out
    assert main.run(["gc", "--keep", "1", "--json", *where]) == 0
    removed = json.loads(capsys.readouterr().out)
    assert (len(removed["snapshots"]), len(removed["runs"])) == (2, 2)
    assert main.run(["gc", "--data-dir", str(tallies.data_dir / "typo")]) == 1
