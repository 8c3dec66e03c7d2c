"""Columns are made once for each run, wherever it lies, and losing them costs only time."""

import multiprocessing
import os
import pathlib
import shutil

import pytest

import bucket_servers
import runsets
from bucket_projects import is_write
from runsets.views.columns import held_columns, run_columns
from runsets.views.table import Table
from view_checks import numbers, write_numbers

RELEASE = pathlib.Path(__file__).parents[1] / "data/format_1"


@pytest.fixture
def records_read(monkeypatch):
    """Returns a function that filters as a new process would, and counts the records it reads."""
    counts = []
    read_fields = Table.read_fields

    def counting(self, positions, projector):
        counts.append(len(positions))
        return read_fields(self, positions, projector)

    def filtered(name, data_dir=None, **arguments):
        held_columns.clear()
        counts.clear()
        view = runsets.open(name, data_dir=data_dir, **arguments)
        found = view.where("n % 3 = 0")
        total = sum(counts)
        assert numbers(found) == [n for n in numbers(view) if n % 3 == 0]
        return total

    monkeypatch.setattr(Table, "read_fields", counting)
    return filtered


def stored(data_dir):
    return sorted(pathlib.Path(data_dir).glob(".runsets/columns/*"))


def test_only_new_runs_are_read_in_any_layout(tmp_path, records_read):
    write_numbers(tmp_path)
    assert records_read("numbers", tmp_path, split="test") == 5
    assert records_read("numbers", tmp_path) == 20
    assert records_read("numbers", tmp_path) == 0
    runsets.build(name="numbers", data_dir=tmp_path, layout="pack", workers=0)
    more = [{"n": 99, "text": "", "deep": {"tokens": [1], "x": [0.5, 0.5]}}] * 2
    runsets.write("numbers", more, run="more", data_dir=tmp_path)
    assert records_read("numbers", tmp_path) == 2


def test_gc_removes_only_those_of_runs_that_are_gone(tmp_path, records_read):
    write_numbers(tmp_path)
    runsets.write("other", [{"n": 3}], data_dir=tmp_path)
    records_read("numbers", tmp_path)
    needed = stored(tmp_path)
    records_read("other", tmp_path)
    assert len(stored(tmp_path)) == len(needed) + 1
    runsets.rm("other:1.0.0", data_dir=tmp_path)
    runsets.gc(data_dir=tmp_path)
    assert stored(tmp_path) == needed


@pytest.mark.parametrize("fault", ["flip", "cut", "empty", "swap", "version"])
def test_a_damaged_file_is_made_again(tmp_path, records_read, monkeypatch, fault):
    monkeypatch.setattr(run_columns, "BLOCK_BYTES", 4000)
    write_numbers(tmp_path, sizes=(100, 100))
    records_read("numbers", tmp_path)
    file, other = stored(tmp_path)
    sound = file.read_bytes()
    at = len(sound) * 2 // 3
    flipped = sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]
    contents = {"flip": flipped, "cut": sound[:at], "empty": b"", "swap": other.read_bytes()}
    file.write_bytes(contents.get(fault, sound))
    if fault == "version":
        monkeypatch.setattr(run_columns, "FORMAT_VERSION", 0)
    assert records_read("numbers", tmp_path) == (200 if fault == "version" else 100)
    assert records_read("numbers", tmp_path) == 0


def test_a_damaged_shard_is_named_also_from_inside_a_query(tmp_path, monkeypatch):
    view = write_numbers(tmp_path)
    held_columns.clear()
    monkeypatch.setattr(held_columns, "MOST_BYTES", 0)
    monkeypatch.setattr(run_columns, "BLOCK_BYTES", 1)
    (shard,) = tmp_path.glob("runset/numbers/4.0.0/runset-test*")
    shard.write_bytes(shard.read_bytes()[:-30])
    with pytest.raises(runsets.DataError, match="runsets verify"):
        view.where("n > 1")
    assert len(stored(tmp_path)) == 3


def test_the_users_cache_serves_where_the_folder_cannot(tmp_path, records_read, monkeypatch):
    write_numbers(tmp_path / "data")
    (tmp_path / "data/.runsets/columns").touch()  # Permissions would not stop root.
    moved = shutil.copytree(tmp_path / "data/runset/numbers/4.0.0", tmp_path / "moved")
    before = sorted(os.listdir(moved))
    for name in ("numbers", moved):
        assert [records_read(name, tmp_path / "data") for _ in range(2)] == [25, 0]
    assert sorted(os.listdir(moved)) == before
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "data/.runsets/columns"))
    assert [records_read(moved) for _ in range(2)] == [25, 25]


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_a_bucket_keeps_them_or_else_the_user_does(tmp_path, servers, records_read, scheme):
    write_numbers(tmp_path)
    url = servers.url(scheme)
    runsets.copy("numbers", url, data_dir=tmp_path, progress=False)
    with servers.proxy(scheme).faulty(lambda request: 403 if is_write(request) else None):
        assert [records_read("numbers", url, split="test") for _ in range(2)] == [5, 0]
    assert [records_read("numbers", url) for _ in range(2)] == [20, 0]
    assert len(bucket_servers.contents(f"{url}/.runsets/columns")) == 3


def test_released_snapshots_have_columns(tmp_path):
    data_dir = shutil.copytree(RELEASE, tmp_path / "data")
    for name in os.listdir(data_dir / "runset"):
        view = runsets.open(name, data_dir=data_dir)
        odd = [example["number"] for example in view if example["parity"] == 1]
        assert odd
        assert list(view.where("parity = 1")["number"]) == odd


def test_a_forked_worker_can_query(tmp_path):
    view = write_numbers(tmp_path)
    assert len(view.where("n < 2")) == 2
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert numbers(pool.apply_async(view.where, ["n < 3"]).get(60)) == numbers(
            view.where("n < 3")
        )
