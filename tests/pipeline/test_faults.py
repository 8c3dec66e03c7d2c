"""Real signals, crashes, races and full disks."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import time

import psutil
import pytest

import runsets
from misbehaving import wait_for
from projects import statuses, tree
from runsets.store import layout
from tallies import Tallies, numbers, start

BY_MODULE = {"kind": "misbehaving:MisbehavingReader", "code_version": "1"}


@contextlib.contextmanager
def stuck_build(tallies, forks=False):
    """Gives a build that has finished `a` and `b` and has two workers busy, and its processes."""
    build = tallies.write("a", "b", "waits1", "waits2").build_command("--workers=2", forks=forks)
    try:
        wait_for(lambda: len(list(tallies.source.glob("*.waiting"))) == 2)
        yield build, psutil.Process(build.pid).children(recursive=True)
    finally:
        (tallies.source / "go").touch()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(build.pid, signal.SIGKILL)
        build.communicate()


def gone(processes):
    def ended(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(ended, processes))


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.killpg, signal.SIGTERM),
        (os.kill, signal.SIGKILL),
        (os.killpg, signal.SIGKILL),
    ],
    ids=["ctrl-c", "term-driver", "term-all", "kill-9-driver", "kill-9-all"],
)
@pytest.mark.parametrize("forks", [True, False], ids=["forked", "fresh"])
def test_a_signal_leaves_no_worker_and_the_next_build_carries_on(tmp_path, send, number, forks):
    tallies = Tallies(tmp_path, **BY_MODULE if forks else {"kind": "misbehaving"})
    with stuck_build(tallies, forks) as (build, children):
        own = psutil.Process(build.pid).cmdline()
        assert len(children) >= 2 and all((each.cmdline() == own) == forks for each in children)
        send(build.pid, number)
        # The workers would wait for ever, so that they end at all is what counts.
        _, errors = build.communicate(timeout=60)
        wait_for(lambda: gone(children), 60)
    assert "Traceback" not in errors
    assert build.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert not tallies.snapshot(1).exists()
    if number != signal.SIGKILL:
        assert "leaked" not in errors
        assert list(tallies.data_dir.glob(".runsets/*stamps*"))
    result = tallies.build()
    assert list(statuses(result).values()) == ["reused", "reused", "built", "built"]
    assert numbers(result.path) == tallies.numbers()


def test_ctrl_c_while_workers_start_is_quiet(tmp_path):
    tallies = Tallies(tmp_path, kind="misbehaving").write("waits")
    build = tallies.build_command("--workers=1")

    def worker_is_importing():
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(build.pid).children()
            return any(
                "popen_loky" in " ".join(child.cmdline()) and child.cpu_times().user >= 0.03
                for child in children
            )

    try:
        wait_for(worker_is_importing)
    finally:
        os.killpg(build.pid, signal.SIGINT)
    assert "Traceback" not in build.communicate(timeout=60)[1]
    assert build.returncode == 130


def test_a_worker_that_dies_fails_its_own_run_by_name(tmp_path):
    names = ("a", "greedy", "killed", "m", "quits", "segfault", "z")
    tallies = Tallies(tmp_path, kind="misbehaving").write(*names)
    with pytest.raises(runsets.BuildError) as caught:
        tallies.build(workers=2)
    runs = {run.name.removesuffix(".tally"): run for run in caught.value.result.runs}
    assert [name for name, run in runs.items() if run.status == "built"] == ["a", "m", "z"]
    words = {"greedy": "memory", "killed": "SIGKILL", "quits": "SystemExit", "segfault": "SIGSEGV"}
    for name, word in words.items():
        assert runs[name].reason.startswith(f"Run {name}.tally") and word in runs[name].reason


def test_the_command_carries_on_after_its_forked_workers_die(tmp_path):
    names = ("a", "killed", "m", "segfault", "z")
    tallies = Tallies(tmp_path, **BY_MODULE).write(*names)
    build = tallies.build_command("--workers=2", "--on-error=skip", "--json", forks=True)
    runs = json.loads(build.communicate(timeout=120)[0])["runs"]
    assert [run["name"][0] for run in runs if run["status"] == "built"] == ["a", "m", "z"]
    assert "SIGKILL" in runs[1]["reason"] and "SIGSEGV" in runs[3]["reason"]


def test_racing_builds_all_succeed_and_lose_no_update_with_gc_beside_them(tmp_path):
    first = Tallies(tmp_path).write("a")
    first.build()
    others = [Tallies(tmp_path / name, data_dir=first.data_dir) for name in "xyz"]
    for name, other in zip("xyz", others, strict=True):
        other.write(*(f"{name}{i}" for i in range(8)))
    builds = [other.build_command("--add", "--json", "--workers=1") for other in others]
    while any(build.poll() is None for build in builds):
        first.gc()
        time.sleep(0.02)
    results = [json.loads(build.communicate()[0]) for build in builds]
    assert [build.returncode for build in builds] == [0, 0, 0]
    assert sorted(len(result["runs"]) for result in results) == [9, 17, 25]
    assert all(first.verify(f"tally:{version}.0.0").ok for version in range(1, 5))
    assert len(first.cached()) == len(runsets.info("tally", data_dir=first.data_dir).runs) == 25


def assert_one_message(process, words):
    output, errors = process.communicate()
    lines = [line for line in errors.splitlines() if not line.startswith("Converting:")]
    assert (process.returncode, output, len(lines)) == (1, "", 1), errors
    assert lines[0].startswith("error: Cannot write to") and all(w in lines[0] for w in words)


@pytest.mark.parametrize("file_format", layout.FILE_FORMATS)
def test_a_file_size_limit_gives_one_message(tmp_path, file_format):
    tallies = Tallies(tmp_path, file_format=file_format).write("a")
    before = tree(tallies.build().path)
    tallies.write("b", "c", size=100_000)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    build = tallies.build_command("--workers=2", preexec_fn=limit)
    assert_one_message(build, ["File too large", "Free some space"])
    assert tree(tallies.snapshot(1)) == before and not tallies.snapshot(2).exists()
    assert numbers(tallies.build().path) == tallies.numbers()


class SmallDisk:
    """A filesystem of 1 MiB, mounted in a namespace that only the commands given `inside` see."""

    def __init__(self, folder):
        folder.mkdir()
        script = 'mount -t tmpfs -o size=1m small "$0" && echo mounted && cat'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.holder = subprocess.Popen(["unshare", "-rm", "sh", "-c", script, folder], **pipes)
        self.inside = [
            "nsenter",
            f"--target={self.holder.pid}",
            "-U",
            "-m",
            "--preserve-credentials",
        ]

    def run(self, *words):
        return subprocess.run([*self.inside, *words], check=False).returncode


@pytest.fixture
def small_disk(tmp_path):
    try:
        disk = SmallDisk(tmp_path / "data")
    except FileNotFoundError:
        pytest.skip("unshare is not installed")
    with disk.holder:
        if not disk.holder.stdout.readline() or disk.run("true"):
            pytest.skip("mounting is not allowed here")
        yield disk


def test_a_full_or_read_only_disk_gives_one_message_and_can_be_cleared(tmp_path, small_disk):
    tallies = Tallies(tmp_path)

    def build():
        return tallies.build_command("--workers=0", before=small_disk.inside)

    def succeeds(*words):
        process = start(*words, "--data-dir", tallies.data_dir, before=small_disk.inside)
        output, errors = process.communicate()
        assert process.returncode == 0, errors
        return output

    for version in ("1.0.0", "2.0.0"):
        tallies.write("a", size=120_000)
        assert f"tally:{version}" in build().communicate()[0]
    tallies.write("b", size=120_000)
    assert_one_message(build(), ["No space left", "Free some space"])

    assert small_disk.run("sh", "-c", f"cat /dev/zero > {tallies.data_dir}/filler 2>&-")
    assert "1 snapshot, 1 cached run" in succeeds("gc", "--keep=1")
    small_disk.run("rm", tallies.data_dir / "filler")
    assert "tally:3.0.0" in build().communicate()[0]

    assert not small_disk.run("mount", "-o", "remount,bind,ro", tallies.data_dir)
    tallies.write("c")
    assert_one_message(build(), ["Read-only file system"])
    assert "is intact: 2 runs" in succeeds("verify", "tally")
