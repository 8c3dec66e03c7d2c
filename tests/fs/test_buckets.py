"""Builds from buckets and into them, and the other commands there."""

import contextlib
import itertools
import re

import numpy as np
import pytest

import bucket_servers
import hdf5_samples
import l5kit_samples
import notes
import projects
import runsets
import womd_samples
from bucket_projects import Flaky, build, portable, short_waits, words  # noqa: F401
from runsets.fs import files
from runsets.pipeline.finding import search
from runsets.store.manifest import Source

each_service = pytest.mark.parametrize("scheme", bucket_servers.SCHEMES)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Two real runs, and the snapshot that a local build makes of them."""
    project = projects.Project(tmp_path_factory.mktemp("local")).add("a", "deep/b")
    return project.source, project.build().path


def downloads(log, folder):
    """Returns the logged requests that fetched content from below a URL."""
    key = folder.split("/", 3)[3]
    fetch = re.compile(rf"/{bucket_servers.BUCKET}/({key}/|o/{key}/.*alt=media)")
    return [entry for entry in log if entry.method == "GET" and fetch.search(entry.target)]


@pytest.mark.parametrize(("origin", "home"), [("gs", "s3"), ("s3", "az"), ("az", "gs")])
def test_a_build_from_bucket_to_bucket_equals_the_local_one_despite_faults(
    servers, local, origin, home
):
    source = bucket_servers.upload(local[0], servers.url(origin))
    data_dir, faults = servers.url(home), {origin: Flaky(), home: Flaky(0.25)}
    with contextlib.ExitStack() as stack:
        for scheme, fault in faults.items():
            stack.enter_context(servers.proxy(scheme).faulty(fault))
        result = build(source, data_dir, kind=None)
    assert all(set(f.injected) == {503, "drop", "lose", "cut"} for f in faults.values())
    assert result.path == f"{data_dir}/runset/scenes/1.0.0"
    assert portable(result.path) == portable(local[1])

    assert downloads(servers.proxy(origin).log, source)
    for scheme in faults:
        servers.proxy(scheme).log.clear()
    assert not build(source, data_dir, kind=None).published
    assert not downloads(servers.proxy(origin).log, source)
    at_home = servers.proxy(home).log
    assert {entry.method for entry in at_home} <= {"GET", "HEAD"}
    assert not [entry for entry in at_home if ".tfrecord" in entry.target]


def test_the_command_builds_with_worker_processes(servers, local):
    source = bucket_servers.upload(local[0], servers.url("gs")).replace("gs:", "gcs:")
    data_dir = servers.url("s3")
    done = projects.command("build", source, "--name=scenes", "--data-dir", data_dir, "--workers=1")
    assert done.returncode == 0, done.stderr
    assert 'runsets.open("runset/scenes:1.0.0"' in done.stdout
    assert portable(f"{data_dir}/runset/scenes/1.0.0") == portable(local[1])


@each_service
def test_a_listing_of_more_than_a_thousand_objects_is_read_to_its_end(servers, tmp_path, scheme):
    folder = notes.write(tmp_path / "notes", "0000", "0999", "1000", "1049")
    for number in range(1050):
        (folder / f"{number:04}.log").touch()
    source, log = bucket_servers.upload(folder, servers.url(scheme)), servers.proxy(scheme).log
    with servers.proxy(scheme).faulty(Flaky()):
        result = build(source, servers.url(scheme))
    assert portable(result.path) == portable(build(folder, tmp_path / "data").path)
    log.clear()
    assert len(files.system(source).list(source).files) == 1054 and len(log) == 2


def test_a_thousand_folders_cost_a_few_listings(servers, tmp_path):
    folder = notes.write(tmp_path / "notes", *(f"{number:04}/run" for number in range(1010)))
    source, log = bucket_servers.upload(folder, servers.url("gs")), servers.proxy("gs").log
    log.clear()
    found = search.search(Source(source), notes.Notes(), str(tmp_path / "data")).runs
    assert [run.name for run in found] == [f"{number:04}/run.note" for number in range(1010)]
    assert len(log) < 20


@each_service
def test_an_update_sends_only_the_new_run_and_copies_the_rest_on_the_server(
    servers, tmp_path, scheme
):
    folder, data_dir = notes.write(tmp_path / "notes", "a", "b"), servers.url(scheme)
    source = bucket_servers.upload(folder, servers.url(scheme))
    build(source, data_dir)
    files.system(source).replace(f"{source}/b.note", b"notes/x")  # The same size.
    (log := servers.proxy(scheme).log).clear()
    result = build(None, data_dir)
    assert projects.statuses(result) == {"a.note": "reused", "b.note": "built"}
    assert len(downloads(log, source)) == 1
    assert not [entry for entry in downloads(log, data_dir) if ".tfrecord" in entry.target]
    assert (words(data_dir), words(data_dir, "scenes:1.0.0")) == (["a", "x"], ["a", "b"])


@pytest.mark.parametrize("options", [{"layout": "pack"}, {"file_format": "array_record"}])
def test_other_layouts_and_formats_equal_the_local_ones(servers, tmp_path, options):
    folder = notes.write(tmp_path / "notes", *"abcde")
    paths = []
    for data_dir in (servers.url("gs"), str(tmp_path / "data")):
        build(folder, data_dir)
        files.system(data_dir).remove(f"{data_dir}/notes_run")
        paths.append(build(folder, data_dir, **options).path)
        assert files.system(data_dir).names(f"{data_dir}/runset") == ["scenes"]
    assert portable(paths[0]) == portable(paths[1])


WRITERS = {
    "hdf5": lambda folder: hdf5_samples.write_robomimic(folder / "demos.hdf5", (3, 4)),
    "l5kit": lambda folder: l5kit_samples.write_store(folder / "x.zarr", [l5kit_samples.scene()]),
    "womd": lambda folder: womd_samples.write_shard(
        folder / womd_samples.shard_name(0, 1), [womd_samples.scenario()]
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_each_kind_reads_from_a_bucket_and_blames_no_run_for_an_outage(servers, tmp_path, kind):
    (folder := tmp_path / "source").mkdir()
    WRITERS[kind](folder)
    source, proxy = bucket_servers.upload(folder, servers.url("gs")), servers.proxy("gs")
    result = build(source, tmp_path / "whole", kind=None)
    assert portable(result.path) == portable(build(folder, tmp_path / "local", kind=kind).path)
    total = len(downloads(proxy.log, source))
    for refused in {0, total // 2, total - 1}:
        # In a new place each time, since a reader may remember what it has read.
        source, numbers = bucket_servers.upload(folder, servers.url("gs")), itertools.count()

        def refuse_one(request, refused=refused, numbers=numbers):
            return 403 if "alt=media" in request.target and next(numbers) == refused else None

        with proxy.faulty(refuse_one), pytest.raises(runsets.StorageError):
            build(source, tmp_path / str(refused), kind=None, on_error="skip")


def test_globs_and_labels_work_in_a_bucket(servers, tmp_path):
    folder = notes.write(tmp_path / "notes", "day1/a", "day2/b", "day2/deep/c", "night/d")
    source = bucket_servers.upload(folder, servers.url("gs"))
    result = build([f"x={source}/day?/*.note", f"{source}/**/c.note"], tmp_path / "data")
    assert set(projects.statuses(result)) == {"x/day1/a.note", "x/day2/b.note", "day2/deep/c.note"}
    with pytest.raises(runsets.NotFoundError, match="does not exist"):
        build(f"{source}/day", tmp_path / "data")


def test_an_outage_stops_the_build_and_skips_no_run(servers, tmp_path):
    source = bucket_servers.upload(notes.write(tmp_path / "notes", "a", "b"), servers.url("gs"))
    outage = servers.proxy("gs").faulty(lambda r: 503 if "b.note?alt=media" in r.target else None)
    with outage, pytest.raises(runsets.StorageError, match=r"b\.note after 10 attempts"):
        build(source, tmp_path / "data", on_error="skip")
    assert not runsets.ls(data_dir=tmp_path / "data")


@each_service
def test_a_view_fetches_only_the_fields_it_reads(servers, local, scheme):
    runsets.copy(local[1], data_dir := servers.url(scheme), progress=False)
    here, there = runsets.open(local[1]), runsets.open("scenes", data_dir=data_dir)
    np.testing.assert_equal(there[1], here[1])
    (log := servers.proxy(scheme).log).clear()
    np.testing.assert_equal(there.select("segmentations")[0], here.select("segmentations")[0])
    fetched = sum(entry.received for entry in log if ".tfrecord" in entry.target)
    assert 0 < fetched < runsets.info(local[1]).bytes / 2 / 10


@pytest.mark.parametrize("layout", ["link", "pack"])
def test_a_cut_shard_in_a_bucket_does_not_reach_the_next_snapshot(servers, tmp_path, layout):
    folder, data_dir = notes.write(tmp_path / "notes", "a", "b"), servers.url("gs")
    path = build(folder, data_dir).path
    shard = next(name for name in bucket_servers.contents(path) if ".tfrecord" in name)
    files.system(path).replace(f"{path}/{shard}", b"cut")
    with pytest.raises(runsets.DataError, match=f"{shard} is cut or missing"):
        build(notes.write(folder, "c"), data_dir, layout=layout)
    assert runsets.info("scenes", data_dir=data_dir).path == path


@each_service
def test_verify_rm_and_gc_work_in_a_bucket(servers, tmp_path, scheme):
    folder, data_dir = notes.write(tmp_path / "notes", "a", "b"), servers.url(scheme)
    build(folder, data_dir)
    (folder / "b.note").write_text("notes/x")
    path = build(folder, data_dir).path
    whole, options = bucket_servers.contents(path), {"data_dir": data_dir, "workers": 0}
    shard = next(name for name in whole if ".tfrecord" in name)
    files.system(path).replace(f"{path}/{shard}", whole[shard][::-1])
    assert not runsets.verify("scenes", **options).ok
    assert runsets.verify("scenes", repair=True, **options).ok
    assert bucket_servers.contents(path) == whole

    assert runsets.rm("scenes:1.0.0", data_dir=data_dir).freed_bytes > 0
    assert not bucket_servers.contents(f"{data_dir}/runset/scenes/1.0.0")
    assert not runsets.gc(data_dir=data_dir).runs  # It is too young.
    (run,) = runsets.gc(data_dir=data_dir, grace=0).runs
    assert not files.exists(f"{data_dir}/{run}") and words(data_dir) == ["a", "x"]
    assert [each.versions for each in runsets.ls(data_dir=data_dir)] == [("2.0.0",)]
