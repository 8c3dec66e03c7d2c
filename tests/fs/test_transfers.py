"""What a build downloads, and how much of it lies in the temporary folder."""

import errno
import os
import random
import shutil
import tempfile

import h5py
import numpy as np
import pytest

import bucket_servers
import runsets
from bucket_projects import Outage, is_copy, short_waits  # noqa: F401
from runsets.fs import download_folder, files
from runsets.fs.bucket import kept_blocks, requests
from runsets.readers import runs
from runsets.shards.shard_writer import ShardWriter
from runsets.store import layout
from tallies import Tallies, disk_usage, numbers


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def downloaded(log):
    return sum(each.received for each in log if each.method == "GET" and "?list" not in each.target)


def write_episodes(path, count):
    with h5py.File(path, "w") as file:
        for number in range(count):
            file[f"data/demo_{number}/actions"] = np.random.default_rng(number).random((50, 47))


@pytest.mark.parametrize("runner", [None, "FnApiRunner"])
def test_workers_share_one_download_of_a_file_of_episodes(servers, tmp_path, temporary, runner):
    url, path = servers.url("s3"), tmp_path / "demos.hdf5"
    for count in (60, 61):
        write_episodes(path, count)
        requests.upload(f"{url}/demos.hdf5", str(path))
        (log := servers.proxy("s3").log).clear()
        options = {"workers": 2, "runner": runner, "progress": False}
        result = runsets.build(url, name="demos", data_dir=tmp_path / "data", **options)
        assert sum(run.status == "built" for run in result.runs) == (60 if count == 60 else 1)
        assert 1 <= downloaded(log) / path.stat().st_size < 1.1
        assert not list(temporary.glob("runsets-*"))


def test_a_run_too_large_for_memory_is_downloaded_once(servers, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "_KEPT_BYTES", 0)
    tallies = Tallies(tmp_path).write("a", examples=20_000, size=1)
    url = bucket_servers.upload(tallies.source, servers.url("s3"))
    (log := servers.proxy("s3").log).clear()
    result = runsets.build(url, kind="tally", data_dir=tallies.data_dir, workers=0, progress=False)
    assert numbers(result.path) == tallies.numbers()
    assert downloaded(log) == tallies.path("a").stat().st_size


@pytest.mark.parametrize("room", [2**40, 2**22, 0])
def test_any_reads_give_the_object_however_little_is_kept(servers, temporary, monkeypatch, room):
    def usage(folder):
        return shutil._ntuple_diskusage(room, 0, max(room - disk_usage(temporary), 0))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    monkeypatch.setattr(kept_blocks, "_BLOCKS_IN_FILE", 4)
    rng, path = random.Random(0), f"{servers.url('s3')}/x"
    requests.put(path, data := rng.randbytes(3 * 2**20 + 5))
    system = files.system(path)
    stat = system.stat(path)
    with download_folder.keeping():
        for _ in range(30):
            start, length = rng.randrange(len(data) + 9), rng.randrange(2**18)
            with system.open_listed(path, stat) as file:
                file.seek(start)
                assert file.read(length) == data[start : start + length]
            assert disk_usage(temporary) <= room / 2
        assert list(system.read_listed({path: stat})) == [data]
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("scheme", bucket_servers.SCHEMES)
def test_a_run_ten_times_the_size_of_the_temporary_folder_builds(
    servers, tmp_path, temporary, monkeypatch, scheme
):
    room, write = 100_000, ShardWriter.write

    def write_if_there_is_room(writer, record):
        if disk_usage(temporary) + writer.record_bytes + len(record) > room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(writer, record)

    monkeypatch.setattr(ShardWriter, "write", write_if_there_is_room)
    tallies = Tallies(tmp_path, data_dir=servers.url(scheme)).write("a", examples=100, size=10_000)
    with pytest.raises(runsets.StorageError, match=f"temporary folder {temporary} is full"):
        tallies.build()

    monkeypatch.setattr(layout, "SHARD_BYTES", 80_000)
    interrupted = servers.proxy(scheme).faulty(Outage(5, is_copy))
    with interrupted, pytest.raises(runsets.StorageError):
        tallies.build()
    assert numbers(tallies.build().path) == tallies.numbers()
    assert runsets.info("tally", data_dir=tallies.data_dir).bytes > 10 * room
    assert tallies.verify(deep=True, workers=0).ok
    assert len(tallies.gc(grace=0).temporary) == 1
    assert not [name for name in bucket_servers.contents(tallies.data_dir) if "-tmp-" in name]
