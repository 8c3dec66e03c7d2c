"""A user's code finds in a worker what it set up in the driver, and cannot make a build hang."""

import contextlib
import json
import os
import signal
import sys
import textwrap
import time

import psutil
import pytest

from calls import Call
from runsets.executors.local import LocalExecutor
from tallies import Tallies, numbers

forked_and_fresh = pytest.mark.parametrize("forks", [True, False], ids=["forked", "fresh"])

READER = """
import ctypes, os, sys, time
import runsets
{on_import}

class Own(runsets.Reader):
    kind = "own"

    def find(self, folder):
        return [folder.run(name) for name in folder.files]

    def read(self, run):
        number = 1
{on_read}
        return runsets.Contents([(0, {{"number": number}})])
"""


@contextlib.contextmanager
def building(folder, on_read, on_import="", **options):
    """Gives the command that builds one run with a reader's file, and then ends what it left."""
    code = READER.format(on_import=on_import, on_read=textwrap.indent(on_read, " " * 8))
    (folder / "own.py").write_text(code)
    tallies = Tallies(folder, kind=folder / "own.py").write("a")
    with tallies.build_command("--workers=2", "--json", **options) as build:
        try:
            yield build
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(build.pid, signal.SIGKILL)


@forked_and_fresh
def test_workers_have_the_paths_and_variables_that_a_readers_file_sets(tmp_path, forks):
    (tmp_path / "lib").mkdir()
    (tmp_path / "near.py").write_text("VALUE = 1")
    (tmp_path / "lib/far.py").write_text("VALUE = 20")
    (tmp_path / "lib/offset.txt").write_text("4000")
    on_import = (
        f"os.chdir({str(tmp_path / 'lib')!r}); sys.path.append(os.getcwd()); "
        "os.environ['OWN_SCALE'] = '300'"
    )
    on_read = (
        "import far, near\n"
        "number = near.VALUE + far.VALUE + int(os.environ['OWN_SCALE'])\n"
        "number += int(open('offset.txt').read())"
    )
    with building(tmp_path, on_read, on_import, forks=forks) as build:
        output, errors = build.communicate(timeout=120)
    assert build.returncode == 0, output + errors
    assert numbers(tmp_path / "data/runset/tally/1.0.0") == [4321]


def test_a_worker_follows_the_drivers_variables_and_keeps_its_own(monkeypatch):
    def read():
        os.environ.setdefault("OWN_FIRST", os.environ.get("OWN_SHARED", "lost"))
        return os.environ["OWN_FIRST"], os.environ.get("OWN_SHARED")

    monkeypatch.setenv("OWN_SHARED", "1")
    with contextlib.closing(LocalExecutor(1)) as executor:
        assert dict(executor.run([Call(read)])) == {0: ("1", "1")}
        monkeypatch.delenv("OWN_SHARED")
        assert dict(executor.run([Call(read)])) == {0: ("1", None)}


@forked_and_fresh
@pytest.mark.parametrize(
    "start_child",
    [
        "os.fork() or time.sleep(600)",
        "os.system('sleep 600 &')",
        "ctypes.CDLL(None).fork() or time.sleep(600)",
    ],
    ids=["fork", "shell", "fork-in-c"],
)
def test_a_crash_is_noticed_while_the_readers_own_child_lives(tmp_path, start_child, forks):
    if sys.version_info[:2] == (3, 12) and not forks:
        pytest.skip("At exit, Python 3.12 waits for its resource tracker, and that for the child.")
    with building(tmp_path, f"{start_child}\nos._exit(3)", forks=forks) as build:
        assert build.wait(timeout=30) == 1
        (run,) = json.loads(build.stdout.readline())["runs"]
    assert "died with exit code 3" in run["reason"]


def test_a_child_that_a_job_forks_does_not_answer_for_it():
    def job(number):
        child = os.fork()
        if not child:
            raise SystemExit
        os.waitpid(child, 0)
        return number

    with contextlib.closing(LocalExecutor(1)) as executor:
        assert dict(executor.run(Call(job, number) for number in (5, 6))) == {0: 5, 1: 6}


@forked_and_fresh
def test_a_build_that_ignores_sigterm_still_ends_its_unused_workers(tmp_path, forks):
    before = ("sh", "-c", 'trap "" TERM; exec "$@"', "sh")
    with building(tmp_path, "pass", before=before, forks=forks) as build:
        assert build.wait(timeout=30) == 0


def test_a_segmentation_fault_shows_the_line_of_the_reader(tmp_path):
    with building(tmp_path, "ctypes.string_at(0)") as build:
        _, errors = build.communicate(timeout=120)
    assert 'own.py", line 14 in read' in errors


@pytest.mark.parametrize("is_garbage", [True, False], ids=["cycles", "leak"])
def test_memory_that_jobs_leave_behind_does_not_pile_up(is_garbage):
    def job():
        held = [b"x" * 200_000_000]
        held.append(held)
        if not is_garbage:
            vars(time).setdefault("leaked", []).append(held)
        time.sleep(0.11)
        return os.getpid(), psutil.Process().memory_info().rss

    with contextlib.closing(LocalExecutor(1)) as executor:
        results = [result for _, result in executor.run(Call(job) for _ in range(9))]
    workers, sizes = zip(*results, strict=True)
    assert max(sizes) < 1_600_000_000
    assert len(set(workers)) == (1 if is_garbage else 2)
