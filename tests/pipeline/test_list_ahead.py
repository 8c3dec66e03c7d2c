"""Workers that list a large source find what the driver alone does."""

import contextlib

import pytest

from runsets.executors.jobs import Failure
from runsets.executors.local import LocalExecutor
from runsets.pipeline.finding import list_ahead, search
from runsets.store.manifest import Source
from tallies import TallyReader


class Counting(LocalExecutor):
    """Gives its results last first, and loses the third as a dead worker would."""

    listed = 0

    def run(self, jobs):
        self.listed += sum(len(job.paths) for job in jobs)
        for number, result in sorted(super().run(jobs), reverse=True):
            yield number, Failure("its worker process died") if number == 2 else result


@pytest.fixture
def source(tmp_path):
    for number in range(12):
        for inner in "abcd":
            (folder := tmp_path / "source" / str(number) / inner).mkdir(parents=True)
            (folder / "run.tally").write_text("1 1")
    (tmp_path / "source/5/loop").symlink_to(tmp_path / "source")
    (tmp_path / "source/6/dead").symlink_to("nowhere")
    (tmp_path / "source/99").mkdir()
    return Source(str(tmp_path / "source"))


def found(source, executor=None):
    result = search.search(source, TallyReader(), "/no/data", executor=executor)
    return [(run.name, run.unpack()) for run in result.runs], result.leftovers


def test_the_runs_and_leftovers_are_the_same_and_in_the_same_order(source, monkeypatch):
    alone = found(source)
    monkeypatch.setattr(list_ahead, "_TRIAL_SECONDS", -1)
    monkeypatch.setattr(list_ahead, "_WORTH_SECONDS", -1)
    monkeypatch.setattr(list_ahead, "_FOLDERS_A_JOB", 2)
    with contextlib.closing(Counting(2)) as executor:
        assert found(source, executor) == alone
    assert len(alone[0]) == 48 and executor.listed in (12, 13)


def test_a_small_source_starts_no_worker(source):
    executor = Counting(2)
    found(source, executor)
    assert not executor.listed
