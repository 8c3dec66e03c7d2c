"""Builds on real Beam runners."""

import concurrent.futures
import functools
import json
import os
import signal
import subprocess
import sys
import time

import apache_beam as beam
import distributed
import psutil
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

import beam_samples
import runsets
from beam_samples import KIND, counters, leftovers, readings
from calls import Call
from projects import DUMMY_DATA, Project, statuses, tree
from runsets.executors.beam import job_files
from runsets.executors.beam.executor import BeamExecutor
from runsets.executors.workers import Workers
from runsets.pipeline import build
from runsets.pipeline.request import Request
from runsets.store import layout
from runsets.store.dataset import Dataset


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as running:
        yield running


@pytest.fixture(scope="module")
def local_files(tmp_path_factory):
    @functools.cache
    def built(**settings):
        project = Project(tmp_path_factory.mktemp("local"))
        project.build(DUMMY_DATA, workers=2, **settings)
        return stored(project)

    return built


def on_dask(cluster):
    address = cluster.scheduler_address
    return {"runner": "DaskRunner", "beam_options": {"dask_client_address": address}}


def stored(project):
    """Returns the cache's and the snapshots' files, but the manifest, which holds the time."""
    found = tree(project.data_dir)
    assert sum("tfrecord-" in path or "array_record-" in path for path in found) > 8
    return {p: data for p, data in found.items() if p[0] != "." and "manifest" not in p}


def until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def test_two_fnapi_worker_processes_publish_the_local_bytes(project, local_files, capfd):
    options = ["direct_num_workers=2", "direct_running_mode=multi_processing"]
    project.build(DUMMY_DATA, runner="FnApiRunner", beam_options=options)
    assert capfd.readouterr() == ("", "")
    assert stored(project) == local_files()


def test_a_dask_cluster_publishes_the_local_bytes(project, local_files, cluster):
    project.build(DUMMY_DATA, **on_dask(cluster))
    assert stored(project) == local_files()


@pytest.mark.parametrize("runner", ["FnApiRunner", "DaskRunner"])
def test_packing_on_beam_gives_the_local_bytes(project, local_files, runner, monkeypatch):
    monkeypatch.setattr(layout, "SHARD_BYTES", 2**20)
    settings = {"layout": "pack", "seed": 3, "file_format": "array_record"}
    result = project.build(DUMMY_DATA, runner=runner, workers=2, **settings)
    assert sum(".array_record-" in name for name in os.listdir(result.path)) > 2
    assert stored(project) == local_files(**settings)


def test_a_killed_dask_worker_costs_only_its_current_run(project, cluster):
    names = beam_samples.write(project, *"abcde", "wait", *"fghij")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        building = pool.submit(project.build, kind=KIND, **on_dask(cluster))
        try:
            victim = until(lambda: dict(readings(project)).get(names[5]))
            until(lambda: len(list(project.data_dir.glob("*/*/1.0.0"))) >= 5)
            assert victim in [nanny.pid for nanny in cluster.workers.values()]
            children = psutil.Process(victim).children()
            os.kill(victim, signal.SIGKILL)
            until(lambda: [name for name, _ in readings(project)].count(names[5]) == 2)
            until(lambda: not any(map(is_alive, children)))
        finally:
            (project.source / "go").touch()
        result = building.result()
    assert statuses(result) == dict.fromkeys(names, "built")
    assert sorted(name for name, _ in readings(project)) == sorted([*names, names[5]])
    assert not leftovers(project)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_bad_and_crashing_runs_come_back_as_results_and_are_counted(project):
    (cached,) = beam_samples.write(project, "a")
    project.build(kind=KIND, name="other")
    good, bad, crash, after = beam_samples.write(project, "b", "bad", "crash", "c")
    executor = BeamExecutor(1, "FnApiRunner", None)
    request = Request.of(source=project.source, kind=KIND, on_error="skip")
    result = build.run(Dataset(str(project.data_dir), "scenes"), request, Workers(executor))
    expected = {cached: "reused", good: "built", bad: "failed", crash: "failed", after: "built"}
    assert statuses(result) == expected
    reasons = {run.name: run.reason for run in result.runs}
    assert "this note is bad" in reasons[bad]
    assert "worker process died with SIGKILL" in reasons[crash]
    assert counters(executor.last_result) == {"built": 2, "reused": 1, "failed": 2}


@pytest.mark.parametrize("runner", ["FnApiRunner", "DaskRunner"])
def test_a_storage_error_comes_back_as_itself_and_stops_the_other_workers(project, runner, capfd):
    beam_samples.write(project, "wait", "outage")
    before = set(psutil.Process().children())
    with pytest.raises(runsets.StorageError, match=r"^the bucket is down$"):
        project.build(kind=KIND, runner=runner, workers=2)
    assert "Traceback" not in capfd.readouterr().err
    new = set(psutil.Process().children()) - before
    assert not [p for p in new if is_alive(p) and "popen_loky" in " ".join(p.cmdline())]
    assert not leftovers(project)


def test_workers_are_stopped_even_if_their_jobs_cannot_be_withdrawn(project, servers):
    beam_samples.write(project, "wait", "outage")
    options = {"data_dir": servers.url("gs"), "kind": KIND, "workers": 2, "progress": False}
    before = set(psutil.Process().children())
    refusing = servers.proxy("gs").faulty(lambda r: 403 if r.method == "DELETE" else None)
    try:
        with refusing, pytest.raises(runsets.StorageError):
            runsets.build(project.source, name="scenes", runner="FnApiRunner", **options)
        new = set(psutil.Process().children()) - before
        assert not [p for p in new if is_alive(p) and "popen_loky" in " ".join(p.cmdline())]
    finally:
        (project.source / "go").touch()


def test_repeated_tasks_of_several_runs_convert_each_once(project, monkeypatch):
    monkeypatch.setattr(job_files, "MOST_TASKS", 3)
    monkeypatch.setattr(job_files, "_FILE_BYTES", 20_000)
    names = beam_samples.write(project, *map(str, range(20)))
    result = project.build(kind=KIND, runner=FnApiRunner(bundle_repeat=2))
    assert statuses(result) == dict.fromkeys(names, "built")
    assert sorted(name for name, _ in readings(project)) == names


def test_jobs_may_be_lazy_and_their_exceptions_keep_type_and_trace(project):
    executor = BeamExecutor(1, "BundleBasedDirectRunner", None)
    executor.begin(str(project.data_dir), dry_run=False)
    assert list(executor.run(iter([]))) == []
    assert dict(executor.run(Call(pow, n, 2) for n in range(4))) == {0: 0, 1: 1, 2: 4, 3: 9}
    with pytest.raises(ZeroDivisionError) as caught:
        list(executor.run([Call(lambda: 1 / 0)]))
    assert "in <lambda>" in caught.value.__notes__[0]
    assert not leftovers(project)


def test_workers_that_lack_a_module_or_the_data_directory_say_so(project, monkeypatch):
    class Unimportable:
        def __reduce__(self):
            return __import__, ("a_module_that_is_absent",)

    executor = BeamExecutor(1, "FnApiRunner", None)
    executor.begin(str(project.data_dir), dry_run=False)
    with pytest.raises(runsets.UsageError, match=r"workers lack code.*a_module_that_is_absent"):
        list(executor.run([Unimportable()]))
    write = functools.partialmethod(job_files.JobFiles.write, dry_run=True)
    monkeypatch.setattr(job_files.JobFiles, "write", write)
    with pytest.raises(runsets.StorageError, match=r"workers must see .* a shared disk"):
        list(executor.run([Call(int)]))


def test_a_spooled_job_that_was_altered_is_not_run(project):
    spool = job_files.JobFiles.inside(str(project.data_dir))
    (task,) = spool.write([Call(str, "one")])
    (path,) = project.data_dir.rglob("jobs/*")
    assert next(spool.jobs(task))().result() == "one"
    path.write_bytes(path.read_bytes().replace(b"one", b"two"))
    with pytest.raises(runsets.StorageError, match="not as this build wrote it"):
        next(spool.jobs(task))


def test_a_runner_that_fails_is_a_clear_error(project):
    beam_samples.write(project, "a")
    options = {"dask_client_address": "nonsense://127.0.0.1:1"}
    with pytest.raises(runsets.RunsetsError, match=r"(?s)The Beam job failed.*Nothing was publ"):
        project.build(kind=KIND, runner="DaskRunner", beam_options=options)
    assert not leftovers(project)


def test_a_dry_run_with_a_runner_writes_nothing(project):
    names = beam_samples.write(project, "a", "b")
    result = project.build(kind=KIND, runner="FnApiRunner", dry_run=True)
    assert statuses(result) == dict.fromkeys(names, "built")
    assert not project.data_dir.exists()


def test_a_script_with_its_own_reader_runs_quietly_on_the_default_runner(project):
    beam_samples.write(project, "a", "b")
    folder = project.source.parent
    (folder / "beside.py").write_text("def shout(text):\n    return text.upper()\n")
    (folder / "script.py").write_text("""
import json, sys, beside, runsets

@runsets.register_reader
class Shouts(runsets.Reader):
    kind = "shouts"
    def find(self, folder):
        return [folder.run(name) for name in folder.files]
    def read(self, run):
        return runsets.Contents([(0, {"text": beside.shout(run.read().decode())})])

result = runsets.build(
    sys.argv[1], data_dir=sys.argv[2], kind="shouts", runner="DirectRunner", progress=False
)
print(json.dumps(result.to_json()))
""")
    words = [sys.executable, folder / "script.py", project.source, project.data_dir]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.stderr == ""
    assert [run["status"] for run in json.loads(done.stdout)["runs"]] == ["built", "built"]


def transformed(project, runner, expected, **settings):
    pipeline = beam.Pipeline(runner, PipelineOptions([]))
    results = pipeline | runsets.BuildRunset(name="scenes", data_dir=project.data_dir, **settings)
    summaries = results | beam.Map(lambda r: (r.dataset, sorted(run.status for run in r.runs)))
    assert_that(summaries, equal_to([expected]))
    return pipeline.run()


def test_the_transform_publishes_the_local_bytes(project, local_files):
    expected = ("runset/scenes:1.0.0", ["built"] * 8)
    result = transformed(project, "FnApiRunner", expected, source=DUMMY_DATA)
    assert counters(result) == {"built": 8}
    assert stored(project) == local_files()


def test_gc_spares_a_transform_that_has_not_run_yet(project):
    beam_samples.write(project, "a", "b")
    pipeline = beam.Pipeline("FnApiRunner", PipelineOptions([]))
    pipeline | runsets.BuildRunset(
        project.source, name="scenes", data_dir=project.data_dir, kind=KIND
    )
    assert not runsets.gc(data_dir=project.data_dir).temporary
    assert runsets.gc(data_dir=project.data_dir, grace=0, dry_run=True).temporary
    assert counters(pipeline.run()) == {"built": 2}
    assert not leftovers(project)


def test_the_transform_refreshes_and_reads_each_run_once(project):
    names = beam_samples.write(project, "a", "b")
    project.build(kind=KIND, on_error="skip")
    transformed(project, "FnApiRunner", ("runset/scenes:1.0.0", ["reused"] * 2))
    names += beam_samples.write(project, "c", "bad")
    expected = ("runset/scenes:2.0.0", ["built", "failed", "reused", "reused"])
    transformed(project, "FnApiRunner", expected)
    assert sorted(name for name, _ in readings(project)) == names
    assert not leftovers(project)


def test_the_transform_carries_a_reader_to_a_dask_cluster(project, cluster):
    beam_samples.write(project, "a", "b")
    options = PipelineOptions([f"--dask_client_address={cluster.scheduler_address}"])
    pipeline = beam.Pipeline("apache_beam.runners.dask.dask_runner.DaskRunner", options)
    pipeline | runsets.BuildRunset(
        project.source, name="scenes", data_dir=project.data_dir, kind=KIND
    )
    result = pipeline.run()
    with result.client:
        result.wait_until_finish()
    assert project.versions() == ["1.0.0"]
    assert not project.refresh().published


def test_the_transform_refuses_the_runner_that_downloads_and_unknown_keywords(project):
    with pytest.raises(runsets.UsageError, match="DirectRunner would download"):
        beam.Pipeline() | runsets.BuildRunset(DUMMY_DATA, data_dir=project.data_dir)
    with pytest.raises(runsets.UsageError, match=r"takes no splits\. Did you mean split"):
        runsets.BuildRunset(DUMMY_DATA, splits="train")
    assert not project.data_dir.exists()
