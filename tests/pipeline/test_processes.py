"""Builds among other processes and other users."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from projects import ROOT
from tallies import Tallies, start

FORKING = """
import os, sys
from runsets.fs import locks
with locks.locked(sys.argv[1], shared=False, wait=True):
    if not os.fork():
        print(flush=True)
        sys.stdin.read()
        os._exit(0)
    if sys.argv[2] == "dies":
        os._exit(0)
"""
POOLED = """
import multiprocessing, sys
from tallies import Tallies
def build(folder):
    return Tallies(folder).write("a").build(workers=1).splits
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(build, sys.argv[1:]))
"""


@pytest.mark.parametrize("parent", ["ends", "dies"])
def test_a_forked_child_has_no_share_in_a_lock(tmp_path, parent):
    from runsets.fs import locks

    path = str(tmp_path / "lock")
    words = [sys.executable, "-c", FORKING, path, parent]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() and holder.wait() == 0
        with locks.locked(path, shared=False, wait=False) as held:
            assert held is locks.Held.BY_US


def test_a_daemon_process_builds_with_workers(tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests" / "support")}
    words = [sys.executable, "-c", POOLED, tmp_path]
    assert subprocess.check_output(words, env=environment, text=True) == "{'train': 3}\n"


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_a_build_leaves_the_handling_of_sigterm_as_it_was(tmp_path, handler):
    before = signal.signal(signal.SIGTERM, handler)
    try:
        Tallies(tmp_path).write("a").build()
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)


@pytest.fixture
def as_a_plain_user():
    """Gives a function that runs a command, which obeys permissions even under root."""
    before = []
    if os.geteuid() == 0:
        before = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
        if not shutil.which("setpriv") or subprocess.call([*before, "true"]):
            pytest.skip("root cannot give up its rights here")

    def run(*arguments):
        process = start(*arguments, before=before)
        output, errors = process.communicate()
        assert "Traceback" not in errors
        return process.returncode, output, errors

    return run


def test_an_unreadable_dataset_is_named_and_spoils_no_other(tmp_path, as_a_plain_user):
    tallies = Tallies(tmp_path).write("a")
    tallies.build(name="mine")
    tallies.write("b").build(name="theirs")
    theirs, where = tallies.snapshot(1, "theirs").parent, ["--data-dir", tallies.data_dir]
    theirs.chmod(0)
    try:
        status, output, errors = as_a_plain_user("ls", "--json", *where)
        assert (status, [each["name"] for each in json.loads(output)]) == (0, ["mine"])
        assert f"theirs is not listed. Cannot read {theirs}: Permission denied" in errors
        assert f"Cannot read {theirs}" in as_a_plain_user("info", "theirs", *where)[2]
        assert "Did you mean mine?" in as_a_plain_user("info", "min", *where)[2]
        assert "Nothing was removed" in as_a_plain_user("gc", *where)[2]
        assert len(tallies.cached()) == 2
        assert "Permission denied" in as_a_plain_user("build", theirs, *where, "--name=x")[2]
    finally:
        theirs.chmod(0o700)
