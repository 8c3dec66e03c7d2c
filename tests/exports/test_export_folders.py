"""What an export does to its folder, on good and bad days, and what it costs in memory."""

import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import bucket_servers
import report_samples
import runsets
from bucket_projects import Outage, is_copy, short_waits  # noqa: F401
from export_readers import export, load_dataset, tar_samples
from runsets.cli import main
from runsets.exports import parquet
from runsets.schema import Tensor

FORMATS = ["parquet", "webdataset", "tfds"]
every_format = pytest.mark.parametrize("format", FORMATS)


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    """Two snapshots of one dataset, with 3 and then 5 examples to train on."""
    data_dir = tmp_path_factory.mktemp("data")
    first = report_samples.write(data_dir, {"a": numbers(0, 3), "test": numbers(3, 4)})
    return first, report_samples.write(data_dir, {"b": numbers(4, 6)})


def numbers(start, stop):
    return [{"n": n} for n in range(start, stop)]


def read(folder, format, split="train"):
    if format == "parquet":
        return list(load_dataset(folder, split=split)["n"])
    if format == "webdataset":
        return [int(sample["n.npy"]) for sample in tar_samples(folder, split, "rgb8")]
    return list(runsets.open(f"{folder}/made/1.0.0", split=split)["n"])


def shard_folder(folder, format):
    return folder / ("made/1.0.0" if format == "tfds" else "data")


def contents(folder):
    found = bucket_servers.contents(str(folder))
    return {name: data for name, data in found.items() if not name.endswith(".lock")}


@every_format
def test_an_export_takes_the_place_of_an_earlier_one(snapshots, format, tmp_path):
    small = {} if format == "tfds" else {"shard_bytes": 1}
    for snapshot, expected in zip(snapshots[::-1], ([0, 1, 2, 4, 5], [0, 1, 2]), strict=True):
        export(snapshot, tmp_path / "out", format, **small)
        assert read(tmp_path / "out", format) == expected
    export(snapshots[0], tmp_path / "fresh", format, **small)
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_datasets_does_not_answer_from_its_copy_of_an_earlier_export(snapshots, tmp_path):
    for snapshot, size in zip(snapshots, (3, 5), strict=True):
        export(snapshot, tmp_path, "parquet")  # The files' names are the same.
        assert len(read(tmp_path, "parquet")) == size


def test_another_format_replaces_an_export_and_spares_gits_files(snapshots, tmp_path):
    export(snapshots[0], tmp_path, "webdataset")
    (tmp_path / ".gitattributes").write_text("mine")
    export(snapshots[0], tmp_path, "parquet")
    assert read(tmp_path, "parquet") == [0, 1, 2]
    assert not (tmp_path / "fields.json").exists()
    assert (tmp_path / ".gitattributes").read_text() == "mine"


@every_format
@pytest.mark.parametrize(
    "theirs", ["notes.txt", "README.md", ".hidden", "a/x", "data/x", "made/1.0.0/x", "made/run/x"]
)
def test_a_folder_that_holds_something_else_is_refused(snapshots, format, theirs, tmp_path):
    (tmp_path / theirs).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / theirs).write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(runsets.UsageError, match="holds something else"):
        export(snapshots[0], tmp_path, format)
    assert sorted(tmp_path.rglob("*")) == before


@every_format
def test_a_file_and_a_snapshot_are_refused(snapshots, format, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(runsets.UsageError, match="is a file"):
        export(snapshots[0], tmp_path / "file", format)
    with pytest.raises(runsets.StorageError, match="Cannot export to"):
        export(snapshots[0], tmp_path / "file/inside", format)
    for ours in (snapshots[0], os.path.dirname(snapshots[0])):
        with pytest.raises(runsets.UsageError, match="holds something else"):
            export(snapshots[0], ours, format)


@pytest.mark.parametrize(
    ("format", "changed"),
    [("parquet", "README.md"), ("parquet", "data/mine.parquet"), ("tfds", "made/1.0.0/stats.json")],
)
def test_what_a_user_added_to_an_export_is_not_lost(snapshots, format, changed, tmp_path):
    export(snapshots[0], tmp_path, format)
    (tmp_path / changed).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(runsets.UsageError, match=os.path.basename(changed)):
        export(snapshots[1], tmp_path, format)
    assert contents(tmp_path) == before


_KILLED = """
import os, signal, sys
import runsets
from runsets.fs.disk_stage import DiskStage
setattr(DiskStage, sys.argv[4], lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL))
runsets.export(sys.argv[1], sys.argv[2], format=sys.argv[3])
"""


@pytest.mark.parametrize("step", ["set_aside", "commit"])
def test_a_killed_export_does_not_load_and_the_next_clears_it(snapshots, step, tmp_path):
    folder = tmp_path / "out"
    killed = subprocess.run([sys.executable, "-c", _KILLED, snapshots[1], folder, "parquet", step])
    assert killed.returncode == -signal.SIGKILL
    assert list(folder.glob(".runsets-tmp-*/*")) and not (folder / "data").exists()
    with pytest.raises(FileNotFoundError):
        load_dataset(folder)
    export(snapshots[1], folder, "parquet")
    assert read(folder, "parquet") == [0, 1, 2, 4, 5]
    assert not list(folder.glob(".runsets-tmp-*"))


@every_format
def test_a_damaged_shard_stops_the_export_and_the_earlier_one_stays(format, tmp_path):
    snapshot = report_samples.write(tmp_path / "data", {"a": numbers(0, 3), "test": numbers(3, 4)})
    export(snapshot, tmp_path / "out", format)
    before = contents(tmp_path / "out")
    (shard,) = pathlib.Path(snapshot).glob("*test.tfrecord*")
    shard.write_bytes(shard.read_bytes().replace(b"origin", b"Origin"))
    with pytest.raises(runsets.DataError, match=shard.name):
        export(snapshot, tmp_path / "out", format)
    assert contents(tmp_path / "out") == before


def test_a_value_too_large_for_parquet_is_named(tmp_path, monkeypatch):
    snapshot = report_samples.write(tmp_path / "data", {"big": [{"x": np.zeros(100)}]})
    monkeypatch.setattr(parquet, "_MOST_IN_VALUE", 99)
    with pytest.raises(runsets.DataError, match="run big: x has 100 numbers"):
        export(snapshot, tmp_path / "out", "parquet")


@every_format
def test_splits_are_chosen_and_renamed(snapshots, format, tmp_path):
    result = export(snapshots[0], tmp_path, format, split="test=held-out")
    name = "held_out" if format == "parquet" else "held-out"
    assert result.splits == {name: 1}
    assert read(tmp_path, format, name) == [3]
    assert not list(shard_folder(tmp_path, format).glob("*train*"))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--format parqet", 2, "Did you mean parquet?"),
        ("--format parquet --split tset", 1, "Did you mean test?"),
        ("--format parquet --split train=x --split test=x", 2, "both train and test"),
        ("--format parquet --split train=a-b --split test=a_b", 2, "--split test=NAME"),
        ("--format parquet --split train=../x", 2, "not a valid split name"),
        ("--format parquet --as movi_e", 2, "for --format tfds"),
        ("--format parquet --shard-bytes 0", 2, "at least 1"),
        ("--format tfds --shard-bytes 9", 2, "same shards"),
        ("--format tfds --jpeg-as-png", 2, "same records"),
        ("--format tfds --file-format riegeli", 2, "array_record, tfrecord"),
        ("--format tfds --as ../x", 2, "Give --as one such as"),
        ("--format tfds --as x/..", 2, "Give --as one such as"),
        ("--format tfds --as runset/x", 2, "runsets copy"),
    ],
)
def test_bad_arguments_are_refused(snapshots, arguments, status, message, tmp_path, capsys):
    assert main.run(["export", snapshots[0], str(tmp_path / "out"), *arguments.split()]) == status
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_command_exports_a_pinned_snapshot(snapshots, tmp_path, capsys):
    data_dir = str(pathlib.Path(snapshots[0]).parents[2])
    command = ["export", "made:2.0.0", str(tmp_path), "--format=parquet", "--data-dir", data_dir]
    assert main.run(command) == 0
    load = f'datasets.load_dataset("{tmp_path}")'
    assert capsys.readouterr().out.endswith(f"Load it with:\n{load}\n")
    assert main.run([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "dataset": "runset/made:2.0.0",
        "format": "parquet",
        "path": str(tmp_path),
        "name": None,
        "splits": {"train": 3, "test": 1},
        "shards": 2,
        "bytes": sum(file.stat().st_size for file in tmp_path.glob("data/*")),
        "load": load,
        "notes": [],
    }


@every_format
def test_a_bucket_is_a_source_and_a_destination(snapshots, format, servers, tmp_path):
    source = runsets.copy(snapshots[0], servers.url("gs"), progress=False).path
    folder = servers.url("gs")
    export(snapshots[1], folder, format)
    result = export(source, folder, format)
    assert (folder in result.load) == (format == "tfds")  # The others' loaders want a disk.
    export(source, tmp_path, format)
    assert read(tmp_path, format) == [0, 1, 2]
    assert contents(folder) == contents(tmp_path)


def test_a_tfds_export_that_tensorflow_cannot_reach_says_to_download_it(snapshots, servers):
    folder = servers.url("s3")
    result = export(snapshots[0], folder, "tfds")
    assert result.load == 'tfds.load("made", split="train", data_dir="FOLDER")'
    assert f"download {folder} " in result.notes[-1]


def test_an_export_that_a_bucket_cut_short_does_not_load(snapshots, servers, tmp_path):
    folder = servers.url("gs")
    with servers.proxy("gs").faulty(Outage(5, is_copy)), pytest.raises(runsets.StorageError):
        export(snapshots[1], folder, "parquet", shard_bytes=1)
    for name, data in contents(folder).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    with pytest.raises(FileNotFoundError):
        load_dataset(tmp_path)
    export(snapshots[1], folder, "parquet")
    assert [name for name in contents(folder) if name.startswith(".runsets-tmp")] == []


_PEAK = """
import pathlib, re, sys
import runsets
from runsets.exports import parquet
parquet._GROUP_BYTES = 2**22
for snapshot in sys.argv[2:]:
    for format in ("webdataset", "parquet"):
        runsets.export(snapshot, f"{sys.argv[1]}/{format}", format=format, progress=False)
    print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def test_ten_times_the_data_takes_no_more_memory(tmp_path):
    row = {"x": np.random.default_rng(0).integers(2**62, size=2**15)}  # 256 KiB
    features = {"x": Tensor((2**15,), "int64", "bytes")}
    small, large = (
        report_samples.write(tmp_path, {"a": [row] * rows}, f"rows{rows}", features=features)
        for rows in (80, 800)
    )
    printed = subprocess.check_output([sys.executable, "-c", _PEAK, tmp_path, small, large])
    before, after = map(int, printed.split())
    assert after - before < 60 * 1024  # In KiB. The data grew by 180 MiB.
    assert pq.read_metadata(next(tmp_path.glob("parquet/data/*"))).num_row_groups > 50
    for folder in tmp_path.iterdir():
        shutil.rmtree(folder)
