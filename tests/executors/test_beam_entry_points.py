"""Beam through TFDS's own switches, and through `derive`."""

import pytest
import tensorflow_datasets as tfds
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import beam_samples
import runsets
from beam_samples import counters
from projects import SAMPLE_RUNS, records, statuses


@pytest.fixture
def pipelines(monkeypatch):
    """The counters of each pipeline that FnApiRunner runs."""
    seen, run_pipeline = [], FnApiRunner.run_pipeline

    def watched(self, pipeline, options):
        result = run_pipeline(self, pipeline, options)
        seen.append(counters(result))
        return result

    monkeypatch.setattr(FnApiRunner, "run_pipeline", watched)
    return seen


def test_tfds_build_takes_beam_pipeline_options(project, pipelines):
    from tensorflow_datasets.scripts.cli import main

    project.add("a", "b")
    words = ["tfds", "build", "runset", "--imports", "runsets", f"--data_dir={project.data_dir}"]
    words += ["--config", f'{{"name": "scenes", "source": "{project.source}"}}']
    words += ["--beam_pipeline_options=runner=DirectRunner,direct_num_workers=2"]
    main.main(main._parse_flags(words))
    assert pipelines == [{"built": 2}]
    assert project.versions() == ["1.0.0"]


def test_download_config_takes_a_runner(project, pipelines):
    config = runsets.RunsetConfig(name="scenes", source=str(project.add("a").source))
    builder = runsets.Runset(config=config, data_dir=project.data_dir)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(beam_runner=FnApiRunner())
    )
    assert pipelines == [{"built": 1}]
    assert builder.info.splits["train"].num_examples == 1


def test_one_runs_builder_takes_options_without_a_runner(project, pipelines):
    config = runsets.RunConfig(source=str(SAMPLE_RUNS[0]))
    builder = runsets.KubricRun(config=config, data_dir=project.data_dir)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(beam_options=PipelineOptions([]))
    )
    assert pipelines == [{"built": 1}]
    assert builder.is_prepared()
    assert not beam_samples.leftovers(project)


def test_deriving_on_beam_gives_the_local_records_and_counts_runs(project, pipelines):
    good, other, odd = beam_samples.write(project, "a", "b", "odd")
    project.build(kind=beam_samples.KIND, split="train")
    suffix = "!"

    def shout(example):
        if example["origin"]["run"] == odd:
            raise ValueError("too odd")
        return {"loud": example["text"].upper() + suffix}

    def derive(folder, **options):
        view = runsets.open("scenes", split="train", data_dir=project.data_dir)
        options |= {"data_dir": project.data_dir / folder, "on_error": "skip", "progress": False}
        return runsets.derive(view, shout, name="loud", **options)

    local, remote = derive("local", workers=0), derive("beam", runner="FnApiRunner", workers=1)
    assert statuses(remote) == {good: "built", other: "built", odd: "failed"}
    assert pipelines == [{"built": 2, "failed": 1}]
    assert records(remote.path) == records(local.path)
    assert b"A 0!" in records(remote.path)[good][0]
