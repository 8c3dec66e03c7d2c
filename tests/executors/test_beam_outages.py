"""Beam builds when a bucket or Dataflow is slow to answer."""

import logging
import os
import threading
import time
import types

import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dataflow import dataflow_runner

import bucket_servers
import notes
import runsets
from bucket_projects import build, words
from calls import Call
from runsets.errors import OutageError
from runsets.executors.beam import dataflow_watch, job_files, worker
from runsets.executors.beam.executor import BeamExecutor
from runsets.fs.bucket import requests

FASTER = 60
# Run as each worker process starts.
SCALED_CLOCK = f"""
from runsets.fs.bucket import requests
requests.WAITS = tuple(seconds / {FASTER} for seconds in requests.WAITS)
"""


def test_a_build_survives_five_minutes_of_throttling(servers, tmp_path, monkeypatch):
    source = bucket_servers.upload(notes.write(tmp_path / "notes", *"abc"), servers.url("gs"))
    (tmp_path / "sitecustomize.py").write_text(SCALED_CLOCK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(requests, "WAITS", tuple(each / FASTER for each in requests.WAITS))
    data_dir, refused = servers.url("gs"), []

    def throttle(request):
        has_begun = refused or ".note?alt=media" in request.target
        if has_begun and time.monotonic() < min(refused, default=1e99) + 300 / FASTER:
            refused.append(time.monotonic())
            return 429
        return None

    with servers.proxy("gs").faulty(throttle):
        build(source, data_dir, runner="FnApiRunner", workers=2)
    assert refused[-1] - refused[0] > 240 / FASTER and words(data_dir) == ["a", "b", "c"]


def test_an_outage_fails_the_task_so_that_the_runner_may_try_it_again(tmp_path):
    def read(marker=tmp_path / "is back"):
        if not marker.exists():
            raise OutageError("the bucket is busy")
        return "read"

    spool = job_files.JobFiles.inside(str(tmp_path))
    (task,) = spool.write([Call(read)])
    try:
        with pytest.raises(OutageError):
            worker._run_task(tuple(task), spool)
        assert spool.answers(task) is None
        executor = BeamExecutor(1, "FnApiRunner", None)
        executor.begin(str(tmp_path), dry_run=False)
        with pytest.raises(runsets.StorageError, match="the bucket is busy"):
            list(executor.run([Call(read)]))
        (tmp_path / "is back").touch()
        worker._run_task(tuple(task), spool)
    finally:
        worker.end_children(spool)
    assert [answer.result() for answer in spool.answers(task)] == ["read"]


class Service:
    """Stands in for Dataflow's API below Beam's own polling. It refuses the second request."""

    def __init__(self, ending):
        running = self._state("RUNNING")
        self._states = [running, None, running, running, running, self._state(ending)]

    def get_job(self, job_id):
        state = self._states.pop(0) if len(self._states) > 1 else self._states[0]
        if state is None:
            raise RuntimeError("429 Too Many Requests")
        return types.SimpleNamespace(id=job_id, current_state=state)

    def list_messages(self, job_id, **options):
        from google.cloud import dataflow

        warning = dataflow.JobMessageImportance.JOB_MESSAGE_WARNING
        message = dataflow.JobMessage(message_text="Quota exceeded", message_importance=warning)
        return [message], None

    @staticmethod
    def _state(name):
        from google.cloud import dataflow

        return dataflow.JobState[f"JOB_STATE_{name}"]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("ending", ["DONE", "FAILED"])
def test_a_refused_poll_ends_no_job_and_warnings_are_shown(monkeypatch, ending):
    shown = []
    quick = types.SimpleNamespace(sleep=lambda seconds: time.sleep(0.001), time=time.time)
    monkeypatch.setattr(dataflow_runner, "time", quick)
    monkeypatch.setattr(dataflow_watch, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(logging.root, "handlers", [logging.NullHandler()])
    monkeypatch.setattr("runsets.fs.waiting.LOGGER.warning", lambda a, b: shown.append(a % b))
    runner = dataflow_runner.DataflowRunner()
    runner.dataflow_client = Service(ending)
    job = types.SimpleNamespace(id="job", current_state=Service._state("RUNNING"))
    result = dataflow_runner.DataflowPipelineResult(job, runner, PipelineOptions([]))
    with dataflow_watch.relaying_messages():
        if ending == "DONE":
            dataflow_watch.wait(result, threading.Event())
        else:
            with pytest.raises(dataflow_runner.DataflowRuntimeException):
                dataflow_watch.wait(result, threading.Event())
    assert result.state == ending and "The job goes on" in shown[0]
    assert any(line.startswith("Dataflow: ") and "Quota exceeded" in line for line in shown)
