"""Publishing without a rename: interrupted at every step, and raced."""

import itertools
import os
import pathlib
import subprocess
import sys
import threading
import time
from concurrent import futures

import pytest

import bucket_servers
import notes
import runsets
from bucket_projects import Outage, build, is_copy, is_write, short_waits, stock_load, words  # noqa: F401
from projects import once_before
from runsets.fs import files
from runsets.fs.bucket import version_claims
from runsets.fs.filesystem import ConflictError
from runsets.pipeline import build as pipeline
from runsets.store.dataset import Dataset

each_service = pytest.mark.parametrize("scheme", bucket_servers.SCHEMES)


def check_nothing_reads_as_less(data_dir):
    """Each version is whole or lacks the file without which TFDS loads nothing."""
    dataset = Dataset(data_dir, "scenes")
    for version in dataset.claimed_versions():
        names = files.system(data_dir).names(dataset.path(version))
        if "dataset_info.json" in names or "manifest.json" in names:
            shards = [name for name in names if ".tfrecord-" in name or name.endswith(".index")]
            assert len(shards) == (2 if version == 1 else 4)
            assert {"features.json", "dataset_info.json"} <= set(names)


def test_a_build_cut_off_at_any_write_is_repaired_by_the_next(servers, tmp_path, monkeypatch):
    monkeypatch.setattr(version_claims, "_SURELY_DEAD", -60)
    old, new = (notes.write(tmp_path / n / "notes", *runs) for n, runs in ("0a", ("1", "ab")))
    repaired = set()
    for writes in itertools.count():
        build(old, data_dir := servers.url("gs"))
        try:
            with servers.proxy("gs").faulty(Outage(writes, is_write)):
                build(new, data_dir)
            break
        except runsets.StorageError:
            check_nothing_reads_as_less(data_dir)
        assert words(data_dir, "scenes:1.0.0") == ["a"] and words(data_dir) in (["a"], ["a", "b"])
        repaired.add(build(new, data_dir).dataset)
        dataset = Dataset(data_dir, "scenes")
        assert dataset.claimed_versions() == dataset.versions() and len(dataset.versions()) == 2
        assert words(data_dir) == ["a", "b"]
        check_nothing_reads_as_less(data_dir)
    # Some were completed under their own number, and some given up for the next.
    assert writes > 15 and repaired == {"runset/scenes:2.0.0", "runset/scenes:3.0.0"}


@each_service
def test_after_an_interruption_even_an_idle_build_makes_tfds_load_again(servers, tmp_path, scheme):
    build(folder := notes.write(tmp_path / "notes", "a", "b"), data_dir := servers.url(scheme))
    notes.write(folder, "c")
    with servers.proxy(scheme).faulty(Outage(3, is_copy)), pytest.raises(runsets.StorageError):
        build(folder, data_dir)
    assert Dataset(data_dir, "scenes").claimed_versions() == [1, 2]
    if scheme == "gs":  # The one service that TensorFlow reads.
        pinned = stock_load(data_dir, tmp_path / "pinned", "runset/scenes:1.0.0")
        assert pinned == ["a.note", "b.note"]
        with pytest.raises(Exception, match=r"2\.0\.0|not found"):
            stock_load(data_dir, tmp_path / "broken")
    (folder / "c.note").unlink()
    assert not build(folder, data_dir).published
    assert stock_load(data_dir, tmp_path / "repaired") == ["a.note", "b.note"]


def test_a_killed_process_leaves_nothing_in_the_way(servers, tmp_path):
    build(folder := notes.write(tmp_path / "notes", "a", "b"), data_dir := servers.url("gs"))
    notes.write(folder, "c")
    code = (
        "import sys, notes, runsets; runsets.build(name='scenes', data_dir=sys.argv[1], workers=0)"
    )
    variables = os.environ | {"PYTHONPATH": str(pathlib.Path(notes.__file__).parent)}
    with servers.proxy("gs").faulty(lambda request: process.kill() if is_copy(request) else None):
        process = subprocess.Popen([sys.executable, "-c", code, data_dir], env=variables)
        assert process.wait() == -9
    result = build(folder, data_dir)
    assert {run.status for run in result.runs} == {"reused"}
    assert words(data_dir) == ["a", "b", "c"]


def test_an_unfinished_folder_that_no_one_claimed_is_kept_and_superseded(servers, tmp_path):
    build(folder := notes.write(tmp_path / "notes", "a"), data_dir := servers.url("gs"))
    files.system(data_dir).replace(stray := f"{data_dir}/runset/scenes/2.0.0/stray", b"x")
    result = build(folder, data_dir)
    assert result.dataset == "runset/scenes:3.0.0" and "2.0.0 is unfinished" in result.warnings[-1]
    assert files.exists(stray) and not build(folder, data_dir).published


@each_service
def test_racing_builds_lose_no_update(servers, tmp_path, scheme):
    build(notes.write(tmp_path / "first", "a"), data_dir := servers.url(scheme))
    sources = [notes.write(tmp_path / name, name) for name in "bcd"]
    with futures.ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda source: build(source, data_dir, add=True), sources))
    assert len({result.dataset for result in results}) == 3
    assert words(data_dir) == words(data_dir, build(None, data_dir).dataset) == list("abcd")


class Stall:
    """Holds back the copies into version 2.0.0 and, if `silent`, the first claim's heartbeat."""

    def __init__(self, *, silent):
        self.reached, self.resume, self._silent = threading.Event(), threading.Event(), silent

    def __call__(self, request):
        if is_copy(request) and "2.0.0" in request.target:
            self.reached.set()
            self.resume.wait(60)
        beat = self.reached.is_set() and b'"version":"2.0.0","last"' in request.body
        return 403 if beat and self._silent else None


def test_a_build_waits_for_a_slow_one_that_lives(servers, tmp_path):
    build(notes.write(tmp_path / "first", "a"), data_dir := servers.url("gs"))
    stall = Stall(silent=False)
    with servers.proxy("gs").faulty(stall), futures.ThreadPoolExecutor() as pool:
        slow = pool.submit(build, notes.write(tmp_path / "b", "b"), data_dir, add=True)
        assert stall.reached.wait(60)
        late = pool.submit(build, notes.write(tmp_path / "c", "c"), data_dir, add=True)
        time.sleep(2 * version_claims.PATIENCE)
        waited = not late.done()
        stall.resume.set()
    assert waited and [r.result().dataset[-5:] for r in (slow, late)] == ["2.0.0", "3.0.0"]
    assert words(data_dir) == ["a", "b", "c"]


def test_a_build_that_was_taken_for_dead_starts_over_and_loses_nothing(servers, tmp_path):
    build(notes.write(tmp_path / "first", "a"), data_dir := servers.url("gs"))
    stall = Stall(silent=True)
    with servers.proxy("gs").faulty(stall), futures.ThreadPoolExecutor() as pool:
        asleep = pool.submit(build, notes.write(tmp_path / "b", "b"), data_dir, add=True)
        assert stall.reached.wait(60)
        other = build(notes.write(tmp_path / "c", "c"), data_dir, add=True)
        stall.resume.set()
    assert (other.dataset[-5:], asleep.result().dataset[-5:]) == ("3.0.0", "4.0.0")
    assert Dataset(data_dir, "scenes").claimed_versions() == [1, 3, 4]
    assert words(data_dir) == ["a", "b", "c"]


def commit(folder, shard):
    with files.system(folder).stage(folder, scratch=folder) as stage:
        stage.write("shard", shard)
        stage.write("run.json", b"of " + shard)
        stage.commit(last=["run.json"])


@each_service
def test_two_workers_may_publish_one_run(servers, scheme):
    folder = servers.url(scheme)
    with futures.ThreadPoolExecutor() as pool:
        errors = [each.exception() for each in [pool.submit(commit, folder, b"x") for _ in "1234"]]
    assert all(error is None or isinstance(error, ConflictError) for error in errors)
    with pytest.raises(ConflictError):
        commit(folder, b"y")
    assert bucket_servers.contents(folder) == {"run.json": b"of x", "shard": b"x"}


def test_a_run_begun_with_other_bytes_is_never_mixed_with_them(servers):
    dead, live = servers.url("gs"), servers.url("gs")
    for folder in (dead, live):
        files.system(folder).replace(f"{folder}/shard", b"old")
    commit(dead, b"new")
    assert bucket_servers.contents(dead) == {"run.json": b"of new", "shard": b"new"}

    def finish_meanwhile(request):
        if "shard?alt=media" in request.target:
            files.system(live).replace(f"{live}/run.json", b"of old")

    with servers.proxy("gs").faulty(finish_meanwhile), pytest.raises(ConflictError):
        commit(live, b"new")
    assert bucket_servers.contents(live) == {"run.json": b"of old", "shard": b"old"}


def commit_with_index(folder, content):
    """Returns whether this writer won."""
    with files.system(folder).stage(folder, scratch=folder) as stage:
        for name in RUN_FILES:
            stage.write(name, content)
        try:
            stage.commit(last=RUN_FILES[-2:])
        except ConflictError:
            assert len(set(bucket_servers.contents(folder).values())) == 1  # It is whole by now.
            return False
    return True


RUN_FILES = ["index", "shard", "dataset_info.json", "run.json"]


@pytest.mark.parametrize(
    "begun",
    [{"index": b"a", "shard": b"b"}, dict.fromkeys(RUN_FILES[:3], b"dead"), {}],
    ids=["each has sent one", "a third has died", "none"],
)
def test_writers_with_unlike_bytes_leave_those_of_the_one_that_wins(servers, begun):
    folder = servers.url("az")  # Its emulator refuses a second create-only write in one step.
    for name, content in begun.items():
        files.system(folder).replace(f"{folder}/{name}", content)
    with futures.ThreadPoolExecutor() as pool:
        racing = {each: pool.submit(commit_with_index, folder, each) for each in (b"a", b"b")}
    (winner,) = [content for content, won in racing.items() if won.result()]
    assert bucket_servers.contents(folder) == dict.fromkeys(RUN_FILES, winner)


def test_gc_completes_a_snapshot_that_lacks_only_its_manifest(servers, tmp_path):
    data_dir = servers.url("gs")
    outage = Outage(0, lambda request: b"scenes/1.0.0/manifest.json" in request.body)
    with servers.proxy("gs").faulty(outage), pytest.raises(runsets.StorageError):
        build(notes.write(tmp_path / "notes", "a"), data_dir)
    assert not runsets.ls(data_dir=data_dir)
    removed = runsets.gc(data_dir=data_dir, grace=0)
    assert not removed.snapshots and not removed.runs
    assert words(data_dir) == ["a"]


@pytest.mark.parametrize("own", [(), ("b",)])
def test_a_build_keeps_a_setting_made_while_it_ran(servers, tmp_path, monkeypatch, own):
    build(source := notes.write(tmp_path / "notes", "a"), data_dir := servers.url("gs"))
    once_before(monkeypatch, pipeline, "publish", lambda: build(None, data_dir, exclude="secret*"))
    build(None, data_dir, exclude=[f"{name}*" for name in own])
    notes.write(source, "secret", *own)
    build(None, data_dir)
    assert words(data_dir) == ["a"]


def test_a_number_used_and_removed_while_a_build_ran_is_not_reused(servers, tmp_path, monkeypatch):
    def publish_and_remove():
        build(notes.write(tmp_path / "other", "c"), data_dir, add=True)
        runsets.rm("scenes:2.0.0", data_dir=data_dir)

    build(notes.write(tmp_path / "first", "a"), data_dir := servers.url("gs"))
    once_before(monkeypatch, pipeline, "publish", publish_and_remove)
    result = build(notes.write(tmp_path / "second", "b"), data_dir, add=True)
    assert result.dataset == "runset/scenes:3.0.0"
