"""Small runs share open files, and lose no guarantee by it."""

import os

import h5py
import psutil
import pytest

import runsets
from calls import Call
from hdf5_samples import write_robomimic
from projects import tree
from runsets.executors import batches
from runsets.pipeline import convert_job
from runsets.pipeline.finding import division, search
from runsets.pipeline.recipe import Recipe
from runsets.readers.hdf5.reader import Hdf5Reader
from runsets.store import integrity
from runsets.store.manifest import Source

EPISODES = 8


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """A slow machine must not change what a batch does."""
    monkeypatch.setattr(batches, "_SECONDS", 600)


@pytest.fixture
def source(tmp_path):
    return write_robomimic(tmp_path / "source/demo.hdf5", [3] * EPISODES, image_size=0)


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / "data"


def conversions(source, data_dir, *, dry_run=False, **options):
    reader = Hdf5Reader(**options)
    (whole,) = search.search(Source(str(source)), reader, str(data_dir)).runs
    runs = division.runs_inside(reader, whole, division.Divide(reader, whole)())
    recipe = Recipe(reader, "tfrecord")
    return [convert_job.Convert(recipe, run, str(data_dir), dry_run=dry_run) for run in runs]


def together(pending):
    return batches.Batch(list(enumerate(pending)))()


def intact(results, data_dir):
    found = [integrity.cached(result.receipt.run, str(data_dir)) for result in results]
    return all(found) and not list(data_dir.rglob(".runsets-tmp-*"))


def test_a_bad_episode_fails_alone(source, data_dir):
    with h5py.File(source, "a") as file:
        file["data/demo_3/elsewhere"] = h5py.ExternalLink("other.h5", "/")
    results = together(conversions(source, data_dir))
    assert "demo.hdf5: elsewhere: found an external link" in results.pop(3).reason
    assert intact(results, data_dir)


def test_a_file_replaced_in_mid_batch_fails_the_runs_after(source, data_dir, tmp_path):
    other = write_robomimic(tmp_path / "other.hdf5", [4] * EPISODES, image_size=0)
    pending = conversions(source, data_dir)
    results = together([*pending[:5], Call(os.replace, other, source), *pending[5:]])
    assert intact(results[:5], data_dir)
    assert ["changed while it was being read" in each.reason for each in results[6:]] == [True] * 3


def test_episodes_under_different_groups_keep_their_own_parents_attributes(tmp_path, data_dir):
    with h5py.File(path := tmp_path / "labs.h5", "w") as file:
        for lab in "ab":
            file.create_group(lab).attrs["lab"] = lab
            file[f"{lab}/0/x"] = file[f"{lab}/1/x"] = [1.0]
    pending = conversions(path, data_dir, dry_run=True, examples="*/*")
    assert together(pending) == [job() for job in pending]


def test_the_source_is_open_only_during_the_batch(source, data_dir):
    def is_open():
        return str(source) in [file.path for file in psutil.Process().open_files()]

    assert together([*conversions(source, data_dir), Call(is_open)])[-1]
    assert not is_open()


def test_batched_workers_publish_what_one_process_does_and_then_have_nothing_to_do(tmp_path):
    source = write_robomimic(tmp_path / "demo.hdf5", [2] * 600, image_size=0)
    built = [runsets.build(source, data_dir=tmp_path / str(n), workers=n) for n in (0, 2)]
    assert tree(tmp_path / "0/hdf5_run") == tree(tmp_path / "2/hdf5_run")
    assert built[0].runs == built[1].runs
    assert runsets.verify("demo.hdf5", data_dir=tmp_path / "2").ok
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(h5py, "File")  # The stamps vouch for every run.
        again = runsets.build(source, data_dir=tmp_path / "2", workers=0)
    assert [run.reason for run in again.runs] == ["unchanged"] * 600


def test_quick_jobs_travel_in_batches_that_shrink_at_the_end():
    queue = batches.Batches(enumerate(range(4000)))
    sizes = []
    while batch := queue.take(workers=2):
        sizes.append(len(queue.finish(batch, [None] * len(batch.jobs))))
    assert sum(sizes) == 4000 and max(sizes) == 256 and len(sizes) < 60
    assert sizes[:8] == [1] * 8 and sizes[-3:] == [2, 1, 1]


def test_a_slow_job_is_made_only_when_a_worker_is_free():
    jobs = enumerate(range(10))
    batches.Batches(jobs).take(workers=8)
    assert next(jobs) == (1, 1)
