"""HDF5 as other tools write it: strings, filters, what cannot be stored, masks and open files."""

import re
import shlex
import shutil
import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest

import runsets
from hdf5_builds import assert_same, at, build, failure, load, statuses
from hdf5_samples import write_robomimic
from projects import ROOT

WRITTEN = ROOT / "tests/data/hdf5_writers"
FORCE = np.arange(12.0).reshape(4, 3) / 7
WHOLE = {"examples": "/", "files": "*"}


def only(source, out, **options):
    (example,) = load(build(source, out, kind="hdf5", options=WHOLE | options).path).values()
    return example


def refusal(source, out, **options):
    """Returns the message, and the value of `drop` that it gives as a shell would read it."""
    message = failure(source, out, kind="hdf5", options=WHOLE | options)
    (option,) = shlex.split(re.search(r"`--option (.*)` leaves", message)[1])
    return message, option.removeprefix("drop=")


def test_a_file_of_pytables_comes_back(tmp_path):
    example = only(WRITTEN / "pytables.h5", tmp_path)
    assert_same(example["force"], FORCE)
    assert_same(example["counts"], np.arange(400, dtype="int32"))
    assert example["log"]["word"].tolist() == [b"go", b"stop"]
    assert (example["operator"], example["attributes"]["TITLE"]) == (b"night shift", b"bench")


def test_a_file_of_pandas_comes_back(tmp_path):
    example = only(WRITTEN / "pandas.h5", tmp_path)
    assert example["fixed"]["axis0"].tolist() == [b"x", b"n"]
    assert_same(example["fixed"]["block0_values"], FORCE[:, :1])
    assert_same(at(example, "table/table/values_block_0"), FORCE[:, :1])


def test_a_file_of_matlab_comes_back_without_its_cells(tmp_path):
    assert refusal(WRITTEN / "matlab.mat", tmp_path)[1] == "cells"
    example = only(WRITTEN / "matlab.mat", tmp_path, drop="cells")
    assert_same(example["force"], FORCE.T)
    assert at(example, "attributes/force/MATLAB_class") == b"double"
    assert at(example, "attributes/robot/MATLAB_fields").tolist() == [b"mass", b"name"]


def test_one_option_leaves_out_all_of_netcdfs_references(tmp_path):
    _, drop = refusal(WRITTEN / "netcdf.nc", tmp_path)
    assert "attributes/*/DIMENSION_LIST" in drop
    example = only(WRITTEN / "netcdf.nc", tmp_path, drop=drop)
    assert_same(example["torque"], FORCE)
    assert at(example, "attributes/torque/units") == b"SI"


@pytest.mark.parametrize("text", [b"2.7.1", b"", "Tür".encode(), b"\xff\0a"])
def test_a_string_of_fixed_length_is_text_wherever_it_lies(tmp_path, text):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data/one/version"] = np.bytes_(text)
        file["data/one/row"] = np.array((text, 1), [("name", "S8"), ("n", "i1")])
        file["data/one"].attrs["own"] = file.attrs["above"] = np.bytes_(text)
    example = only(tmp_path / "a.h5", tmp_path / "out", examples="data/*")
    for path in ("version", "row/name", "attributes/own", "file_attributes/above"):
        assert at(example, path) == text


def test_all_that_cannot_be_stored_is_listed_with_one_remedy(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        group = file.create_group("data/one")
        group["kept"] = group["secret"] = [1]
        reference = group["kept"].ref
        group["it's [a], b"] = file.attrs["above"] = group.attrs["own"] = reference
        group["table"] = np.array([(5, reference)], [("n", "i1"), ("to", h5py.ref_dtype)])
        group["away"] = h5py.ExternalLink("other.h5", "/")
        h5py.h5d.create(group.id, b"time", h5py.h5t.UNIX_D32LE, h5py.h5s.create_simple((2,)))
    message, drop = refusal(path, tmp_path / "out", examples="data/*", drop="secret")
    assert "6 items cannot be stored" in message
    assert "away: found an external link" in message
    assert "time: found a type that NumPy lacks" in message
    example = only(path, tmp_path / "out", examples="data/*", drop=drop)
    assert example.keys() == {"kept", "table", "origin"}
    assert example["table"] == {"n": [5]}


def test_among_other_files_the_remedy_starts_with_the_files_name(tmp_path):
    run = tmp_path / "source/trial"
    run.mkdir(parents=True)
    shutil.copy(WRITTEN / "matlab.mat", run / "robot.h5")
    (run / "note.txt").write_text("calm")
    settings = {"kind": "files", "options": {"drop": "note"}}
    assert "`--option drop=note,robot/cells`" in failure(run.parent, tmp_path / "out", **settings)
    result = build(run.parent, tmp_path / "out", kind="files", options={"drop": "robot/cells"})
    assert_same(runsets.open(result.path)[0]["robot"]["force"], FORCE.T)


def test_the_usual_plugins_are_read_by_a_process_that_has_not_loaded_them(tmp_path):
    values = np.arange(4000, dtype="int32").reshape(40, 100)
    names = ["Zstd", "LZ4", "Blosc", "Blosc2", "Bitshuffle", "BZip2"]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name in names:
            dataset = file.create_dataset(name, data=values, **getattr(hdf5plugin, name)())
            assert dataset.id.get_storage_size() != values.nbytes
    command = [sys.executable, "-m", "runsets", "build", tmp_path / "a.h5", "--name", "a"]
    subprocess.run([*command, "--data-dir", tmp_path / "out", "--option", "examples=/"], check=True)
    example = runsets.open("a", data_dir=tmp_path / "out")[0]
    for name in names:
        assert_same(example[name], values)


@pytest.mark.parametrize("is_applied", [True, False])
def test_an_unknown_filter_is_named_if_any_chunk_needs_it(tmp_path, is_applied):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        settings = {"chunks": (2,), "compression": 305, "allow_unknown_filter": True}
        dataset = file.create_dataset("x", (4,), "u1", **settings)
        dataset.id.write_direct_chunk((0,), b"\1\2", filter_mask=1)
        dataset.id.write_direct_chunk((2,), b"\3\4", filter_mask=0 if is_applied else 1)
    if is_applied:
        message, _ = refusal(tmp_path / "a.h5", tmp_path / "out")
        assert "x: found the compression filter 305" in message
        assert "damaged" not in message
    else:
        assert only(tmp_path / "a.h5", tmp_path / "out")["x"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("options", [{}, {"block": 2}])
@pytest.mark.parametrize("valid", [["demo_2"], [1.5]])
def test_split_overrides_masks_that_cannot_be_followed(tmp_path, options, valid):
    path = write_robomimic(tmp_path / "demo.hdf5", (2, 3, 4), masks={"train": ["demo_0", "demo_2"]})
    with h5py.File(path, "a") as file:
        file["mask/valid"] = valid
    message = failure(path, tmp_path / "out", options=options)
    assert "mask/valid" in message
    assert "`--split` overrides" in message
    result = build(path, tmp_path / "out", options=options, split="a=0.5,b=0.5")
    assert (result.splits.keys(), sum(result.splits.values())) == ({"a", "b"}, 3)


def test_an_episode_in_two_masks_fails_alone_and_can_be_assigned(tmp_path):
    masks = {"train": ["demo_0", "demo_1"], "valid": ["demo_1"]}
    path = write_robomimic(tmp_path / "demo.hdf5", (2, 3), masks=masks)
    result = build(path, tmp_path / "out", on_error="skip")
    assert list(statuses(result).values()) == ["built", "failed"]
    result = build(path, tmp_path / "out", assign={"valid": "*demo_1"})
    assert result.splits == {"train": 1, "valid": 1}


_RECORDER = """
import sys, h5py
with h5py.File(sys.argv[1], "a") as file:
    actions = file.create_dataset("data/demo_1/actions", (5, 2), "f8")
    actions[:1] = 1
    file.flush()
    print(flush=True)
    input()
    actions[1:] = 1
"""


def test_a_file_waits_while_its_recorder_has_it_open(tmp_path):
    path = tmp_path / "demo.hdf5"
    with h5py.File(path, "w") as file:
        file["data/demo_0/actions"] = np.zeros((3, 2))
    first = build(path, tmp_path / "out")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _RECORDER, path], **pipes) as recorder:
        recorder.stdout.readline()
        during = build(path, tmp_path / "out")
        recorder.communicate(b"\n")
    assert during.path == first.path
    assert {run.status for run in during.runs} == {"waiting"}
    assert "open for writing" in during.runs[0].reason
    with h5py.File(path):  # A reader's lock is no reason to wait.
        after = build(path, tmp_path / "out")
    assert_same(load(after.path)["demo.hdf5/demo_1", "0"]["actions"], np.ones((5, 2)))


@pytest.mark.parametrize("userblock", [0, 512])
def test_a_file_that_is_written_for_live_readers_is_not_published(tmp_path, userblock):
    script = _RECORDER.replace('"a")', f'"w", libver="latest", userblock_size={userblock})')
    script = script.replace("file.flush()", "file.swmr_mode = True")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "a.h5"], **pipes) as recorder:
        recorder.stdout.readline()
        message = failure(tmp_path / "a.h5", tmp_path / "out")
        recorder.communicate(b"\n")
    assert "open for writing" in message
    assert build(tmp_path / "a.h5", tmp_path / "out").splits == {"train": 1}
