"""Workers that search a large source, and link its shards, do what the driver alone does."""

import contextlib
import os

import pytest

import runsets
from runsets.executors.jobs import Failure
from runsets.executors.local import LocalExecutor
from runsets.pipeline.finding import search, walk
from runsets.pipeline.layouts import linking
from runsets.readers.kubric.reader import KubricReader
from runsets.store.manifest import Source
from tallies import Tallies, TallyReader, cut, files_of, numbers


class Counting(LocalExecutor):
    """Gives its results last first, and loses the third as a dead worker would."""

    searched = 0

    def run(self, jobs):
        self.searched += sum(len(job.paths) for job in jobs)
        for number, result in sorted(super().run(jobs), reverse=True):
            yield number, Failure("its worker process died") if number == 2 else result


@pytest.fixture
def source(tmp_path):
    for number in range(12):
        for inner in "abcd":
            (folder := tmp_path / "source" / str(number) / inner).mkdir(parents=True)
            for name in ("metadata.json", "rgba_00000.png", "run.tally"):
                (folder / name).write_text("{}")
    (tmp_path / "source/5/loop").symlink_to(tmp_path / "source")
    (tmp_path / "source/6/dead").symlink_to("nowhere")
    (tmp_path / "source/7/table.csv").write_text("a\n1\n")
    (tmp_path / "source/99").mkdir()
    return tmp_path / "source"


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(walk, "_TRIAL_SECONDS", -1)
    monkeypatch.setattr(walk, "_WORTH_SECONDS", -1)
    monkeypatch.setattr(walk, "_FOLDERS_A_JOB", 4)


def found(source, executor=None, reader=None):
    reader = reader or KubricReader()
    result = search.search(Source(str(source)), reader, "/no/data", executor=executor)
    return [(run.name, run.unpack()) for run in result.runs], result.warnings, result.leftovers


@pytest.mark.parametrize("pattern", ["", "*", "**"])
def test_the_runs_warnings_and_leftovers_are_the_same_and_in_order(source, eager, pattern):
    alone = found(source / pattern)
    with contextlib.closing(Counting(2)) as executor:
        assert found(source / pattern, executor) == alone
    assert len(alone[0]) >= 48 and executor.searched >= 12


def test_a_reader_of_a_user_searches_in_one_process(source, eager):
    executor = Counting(2)
    assert len(found(source, executor, TallyReader())[0]) == 48
    assert not executor.searched


def test_a_small_source_starts_no_worker(source):
    executor = Counting(2)
    assert len(found(source, executor)[0]) == 48
    assert not executor.searched


def test_workers_link_every_shard_and_notice_a_cut_one(tmp_path, monkeypatch):
    monkeypatch.setattr(linking, "_MANY_RUNS", 1)
    monkeypatch.setattr(linking, "_SHARDS_A_JOB", 3)
    tallies = Tallies(tmp_path).write(*"abcdefg")
    tallies.build()
    result = tallies.write("h").build(workers=2)
    assert numbers(result.path) == tallies.numbers() and tallies.verify().ok
    shard, _ = files_of(result.path, "f")
    assert shard.stat().st_nlink == 3
    cut(shard)
    with pytest.raises(runsets.DataError, match=f"{shard.name} is cut or missing"):
        tallies.write("i").build(workers=2)


def test_a_job_of_links_can_be_done_again_after_its_worker_died(tmp_path, monkeypatch):
    once = linking._Link.__call__
    monkeypatch.setattr(linking._Link, "__call__", lambda job: once(job) + once(job))
    tallies = Tallies(tmp_path).write(*"abc")
    result = tallies.build()
    assert numbers(result.path) == tallies.numbers() and tallies.verify().ok
    assert not [name for name in os.listdir(result.path) if name.startswith(".")]
