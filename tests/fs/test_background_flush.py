"""The driver flushes what local workers write, before it publishes any of it."""

import errno
import os
import pathlib
import tempfile
import threading
import types

import pytest

import runsets
from runsets.fs import background_flush
from tallies import Tallies

MANY = "abcdefgh"


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """Neither a slow machine nor other tests' writes may change what is done."""
    monkeypatch.setattr(background_flush, "_SECONDS_BETWEEN", 600)
    monkeypatch.setattr(background_flush, "_UNWRITTEN_KIB_A_CORE", 2**40)


@pytest.fixture
def flushed(monkeypatch):
    """The paths that are flushed, with `all` for each syncfs, and `published` for a snapshot."""
    seen, libc, fsync, rename = [], background_flush._libc(), os.fsync, os.rename

    def syncfs(descriptor):
        seen.append("all")
        return libc.syncfs(descriptor)

    def watched_rename(old, new):
        rename(old, new)
        if "/runset/tally/" in new:
            seen.append("published")

    def watched_fsync(descriptor):
        fsync(descriptor)
        seen.append(pathlib.Path(os.readlink(f"/proc/self/fd/{descriptor}")))

    watched = types.SimpleNamespace(statfs=libc.statfs, syncfs=syncfs)
    monkeypatch.setattr(background_flush, "_libc", lambda: watched)
    monkeypatch.setattr(os, "fsync", watched_fsync)
    monkeypatch.setattr(os, "rename", watched_rename)
    return seen


@pytest.fixture
def tallies(tmp_path):
    if not background_flush._has_sure_syncfs(str(tmp_path)):
        pytest.skip("syncfs is not used on this filesystem")
    return Tallies(tmp_path).write(*MANY)


def each_is_flushed_in_time(tallies, flushed):
    cache = tallies.data_dir / "tally_run"
    return {cache, *cache.glob("*-*"), *cache.glob("*-*/**/*")} <= set(
        flushed[: flushed.index("published")]
    )


def test_many_runs_share_one_flush(tallies, flushed):
    tallies.build()
    assert flushed[: flushed.index("published")].count("all") == 1
    assert not [path for path in flushed if "tally_run" in str(path) and "1.0.0" in str(path)]


def test_a_busy_machine_flushes_each_file(tallies, flushed, monkeypatch):
    monkeypatch.setattr(background_flush, "_UNWRITTEN_KIB_A_CORE", 0)
    tallies.build()
    assert "all" not in flushed and each_is_flushed_in_time(tallies, flushed)


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a tmpfs")
def test_another_kind_of_filesystem_flushes_each_file(flushed):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        tallies = Tallies(pathlib.Path(folder)).write(*MANY)
        tallies.build()
        assert "all" not in flushed and each_is_flushed_in_time(tallies, flushed)


def test_runs_that_an_earlier_build_cached_are_flushed_again(tmp_path, flushed):
    tallies = Tallies(tmp_path).write("a")
    tallies.build()
    tallies.rm("tally", yes=True)
    flushed.clear()
    assert [run.status for run in tallies.build().runs] == ["reused"]
    assert each_is_flushed_in_time(tallies, flushed)


def test_a_failed_flush_publishes_nothing_and_its_runs_are_not_trusted_later(tallies, flushed):
    libc = background_flush._libc()
    syncfs = libc.syncfs
    libc.syncfs = lambda _: (background_flush.ctypes.set_errno(errno.ENOSPC), -1)[1]
    with pytest.raises(runsets.StorageError, match="Free some space"):
        tallies.build()
    assert "published" not in flushed
    libc.syncfs = syncfs
    assert {run.status for run in tallies.build().runs} == {"built"}


def test_a_failure_in_the_background_stops_the_build(tmp_path, monkeypatch):
    def flush(path):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.EIO, os.strerror(errno.EIO), path)

    monkeypatch.setattr(background_flush, "_SECONDS_BETWEEN", -1)
    monkeypatch.setattr(background_flush.disk_writes, "flush", flush)
    tallies = Tallies(tmp_path).write("a")
    with pytest.raises(runsets.StorageError, match="Input/output error"):
        tallies.build()
    assert not tallies.snapshot(1).exists()
