"""Dataflow, as far as it goes without Google Cloud: checks, translation and staging."""

import json
import os
import pathlib
import subprocess
import sys
import zipfile
from importlib import metadata

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

import bucket_servers
import runsets
from calls import Call
from projects import ROOT, SAMPLE_RUNS
from runsets.executors.beam import dataflow, job_files
from runsets.executors.beam.executor import BeamExecutor
from runsets.pipeline import convert_job
from runsets.pipeline.finding.found import Found
from runsets.pipeline.recipe import Recipe
from runsets.readers import registry

# With `dry_run`, Beam submits nothing, and looks for neither credentials nor buckets.
OPTIONS = {
    "project": "my-project",
    "region": "us-central1",
    "temp_location": "gs://bucket/tmp",
    "dry_run": True,
    "no_auth": True,
}
WHEEL = f"runsets-{metadata.version('runsets')}-py3-none-any.whl"


def translated(work, workers=None, **options):
    executor = BeamExecutor(workers, "DataflowRunner", OPTIONS | options)
    executor.begin("gs://bucket/data", dry_run=False)
    return executor.translate(work)


@pytest.fixture(scope="module")
def source(servers):
    folder = servers.url("gs")
    bucket_servers.upload(SAMPLE_RUNS[0], f"{folder}/0")
    return folder


def test_the_graph_for_100_000_runs_is_under_1_mb_and_the_package_is_staged():
    recipe = Recipe(registry.reader_class("kubric")(), "tfrecord")

    def job(number):
        path = f"gs://bucket/renders/{number:06}"
        run = runsets.Run(path, path, {"metadata.json": (100, f"{number:032x}", 0)})
        return convert_job.Convert(recipe, Found.of(path[-6:], run, None), "gs://bucket/data")

    job = translated(map(job, range(100_000)), workers=50, sdk_container_image="my/image:1")
    assert 10_000 < job.proto_pipeline.ByteSize() < 200_000
    assert len(job.json()) < 200_000
    assert WHEEL in dataflow.staged_files(job)
    options = job.options.get_all_options()
    assert (options["max_num_workers"], options["sdk_container_image"]) == (50, "my/image:1")


def test_tasks_are_bounded_in_number_and_cover_every_job_once(tmp_path, monkeypatch):
    monkeypatch.setattr(job_files, "MOST_TASKS", 10)
    monkeypatch.setattr(job_files, "_FILE_BYTES", 30_000)
    spool = job_files.JobFiles.inside(str(tmp_path))
    tasks = spool.write(Call(str, number) for number in range(1003))
    assert 10 <= len(tasks) <= 10 + len(list(tmp_path.rglob("jobs/*")))
    found = [pair for task in tasks for pair in enumerate(spool.jobs(task), task.first)]
    assert [(n, job().result()) for n, job in found] == [(n, str(n)) for n in range(1003)]


def test_the_staged_wheel_installs_and_stages_itself_again(tmp_path):
    from wheel.wheelfile import WheelFile

    wheel = dataflow.staged_files(translated([int]))[WHEEL]
    with WheelFile(wheel) as archive:  # It checks each file against RECORD.
        archive.extractall(tmp_path)
    assert "Requires-Dist: imagecodecs" in next(tmp_path.glob("*-info/METADATA")).read_text()
    script = f"""
import shutil, runsets
from runsets.executors.beam import dataflow, executor as beam_executor
assert runsets.__file__.startswith({str(tmp_path)!r})
executor = beam_executor.BeamExecutor(None, "DataflowRunner", {OPTIONS})
executor.begin("gs://bucket/data", dry_run=True)
shutil.copy(dataflow.staged_files(executor.translate([int]))[{WHEEL!r}], "again.whl")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    with zipfile.ZipFile(wheel) as first, zipfile.ZipFile(tmp_path / "again.whl") as second:
        assert "runsets/executors/beam/worker.py" in first.namelist()
        assert {n: first.read(n) for n in first.namelist()} == {
            n: second.read(n) for n in second.namelist()
        }


def test_the_users_packages_are_installed_after_runsets_or_in_its_place(tmp_path):
    reader, own = tmp_path / "runsets-lidar-1.tar.gz", tmp_path / "runsets-9-py3-none-any.whl"
    reader.touch()
    own.touch()
    for given, expected in ((reader, [WHEEL, reader.name]), (own, [own.name])):
        job = translated([int], extra_package=str(given))
        packages = job.options.get_all_options()["extra_packages"]
        assert [pathlib.Path(path).name for path in packages] == expected


def test_the_launch_script_translates_a_build_and_writes_nothing(source, servers):
    data_dir = servers.url("gs")
    variables = {key.upper(): OPTIONS[key] for key in ("project", "region", "temp_location")}
    variables |= {"PYTHON": sys.executable, "IMAGE": "my/image:1", "BUILD_IMAGE": "0"}
    words = [ROOT / "scripts" / "dataflow.sh", source, "--data-dir", data_dir, "--json"]
    words += ["--beam-option", "dry_run=true", "--beam-option", "no_auth=true"]
    done = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "translated and not submitted" in done.stderr and WHEEL in done.stderr
    assert "WARNING" not in done.stderr
    result = json.loads(done.stdout)
    assert result["dry_run"] and [run["name"] for run in result["runs"]] == ["0"]
    assert bucket_servers.contents(data_dir) == {}


def test_the_transform_is_translated_with_the_package(source, servers):
    data_dir = servers.url("gs")
    options = PipelineOptions([], **OPTIONS, experiments=["disable_logging_submission_environment"])
    pipeline = beam.Pipeline("DataflowRunner", options)
    with pytest.raises(runsets.UsageError, match="cannot see the source"):
        pipeline | "Local" >> runsets.BuildRunset(SAMPLE_RUNS[0], data_dir=data_dir)
    pipeline = beam.Pipeline("DataflowRunner", options)
    pipeline | runsets.BuildRunset(source, data_dir=data_dir)
    assert WHEEL in dataflow.staged_files(pipeline.run().job)
    assert bucket_servers.contents(data_dir) == {}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"project": None}, "needs the Beam options project, as in `--beam-option project="),
        ({"region": None, "temp_location": None}, "options region, temp_location"),
        ({"temp_location": "/tmp"}, "temp_location: found /tmp, expected gs://"),
        ({"temp_location": "gs://bucket/"}, "expected gs://BUCKET/FOLDER"),
        ({"project": "Not A Project"}, "Invalid Project ID"),
    ],
)
def test_a_job_that_does_not_say_where_to_run_is_refused(change, message):
    with pytest.raises(runsets.UsageError, match=message):
        translated([int], **change)


def test_local_paths_are_refused_also_when_inherited(project, source, servers):
    on_dataflow = {"runner": "DataflowRunner", "beam_options": OPTIONS}
    with pytest.raises(runsets.UsageError, match="cannot see the data directory"):
        project.build(source, **on_dataflow)
    assert not project.data_dir.exists()
    data_dir = servers.url("gs")
    project.add("a").build(data_dir=data_dir)
    with pytest.raises(runsets.UsageError, match=f"cannot see the source {project.source}"):
        project.refresh(data_dir=data_dir, **on_dataflow)


def test_another_cloud_needs_an_image_and_waymo_a_warning(caplog):
    executor = BeamExecutor(None, "DataflowRunner", OPTIONS | {"service_account_email": "a@b.c"})
    with pytest.raises(runsets.UsageError, match="neither the client nor the credentials"):
        executor.check_visible("source", "s3://bucket/runs")
    executor.check_visible("source", "gs://waymo_open_dataset_motion_v_1_3_0/uncompressed")
    assert "workers act as a@b.c, not as you" in caplog.text
    executor = BeamExecutor(None, "DataflowRunner", OPTIONS | {"sdk_container_image": "my/image"})
    executor.check_visible("source", "s3://bucket/runs")
