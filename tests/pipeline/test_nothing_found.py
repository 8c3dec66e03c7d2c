"""Where no run is found, the error says what was seen and the nearest way forward."""

import gzip
import shlex
import struct

import h5py
import numpy as np
import pytest

import hdf5_samples
import womd_samples
from files_samples import LFS_POINTER, Bench, pixels, saved
from projects import statuses

HDF5 = saved(".h5", {"signal": np.arange(4.0)})
OWN_BUILDER = "`--kind FILE.py`"


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, ["It holds no files."]),
        ({"a.xyz": b"?", "b.xyz": b"?"}, ["It holds 2 files: a.xyz (1 more like it)", OWN_BUILDER]),
        ({"a.bin": LFS_POINTER}, ["a.bin is a Git LFS pointer", "git lfs pull"]),
        ({"a.zip": LFS_POINTER}, ["a.zip is a Git LFS pointer"]),
        ({"a.zip": b"?", "meta.json": {}}, ["a.zip looks like an archive. Unpack it"]),
        ({"a.tgz": gzip.compress(b"?")}, ["a.tgz is a gzip archive. Unpack it"]),
        ({"a.nwb": HDF5}, ["a.nwb is an HDF5 file", "--option 'files=*.nwb'"]),
        ({"a.mat": bytes(512) + HDF5}, ["a.mat is an HDF5 file"]),
        ({"a.bag": b"#ROSBAG V2.0\n"}, ["a.bag is a ROS bag", OWN_BUILDER]),
        ({"a.bag": b"?"}, ["a.bag looks like a ROS bag"]),
        ({"a/a.db3": b"?", "a/metadata.yaml": "a: 1"}, ["a/a.db3 looks like a ROS bag"]),
        (
            {
                "push.zarr/.zgroup": "{}",
                "push.zarr/meta/episode_ends/0": b"?",
                "videos/0/0.mp4": b"?",
                "videos/1/0.mp4": b"?",
            },
            ["push.zarr looks like a zarr replay buffer", OWN_BUILDER, "`--kind files` would"],
        ),
        ({"a.pt": b"?"}, ["a.pt looks like a file of PyTorch"]),
        ({"a.xlsx": b"?"}, ['Save it as "CSV UTF-8"']),
        ({"data/chunk-000/file-000.parquet": b"?"}, ["looks like a LeRobot dataset"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_what_was_seen_is_said(bench, files, said):
    bench.write(files)
    text = bench.refusal()
    assert text.startswith("Found no runs in ")
    assert [each for each in said if each not in text] == []


def test_the_hint_for_hdf5_under_another_ending_works(bench):
    source = bench.write({"session.nwb": HDF5}) / "session.nwb"
    hint = bench.refusal(source, options={"examples": "/"}).split("`")[1]
    _, kind, _, option = shlex.split(hint)
    options = dict([option.split("=")], examples="/")
    assert statuses(bench.build(source, kind=kind, options=options)) == {"session.nwb": "built"}


def test_the_wrong_kind_is_told_the_right_one(bench):
    bench.write({"episode_0.npy": np.arange(3)})
    assert "`--kind files` finds runs in it." in bench.refusal(kind="hdf5")


@pytest.mark.parametrize("name", ["episode_0.hdf5", "a.tfrecord", "frame_0001.pkl"])
def test_a_pointer_in_place_of_any_kinds_file_is_called_that(bench, name):
    bench.write({name: LFS_POINTER})
    assert f"{name}: it is a Git LFS pointer" in bench.refusal()


def test_a_recording_without_episodes_is_called_that(bench):
    with h5py.File(bench.source / "empty.hdf5", "w") as file:
        file.create_group("data").attrs["total"] = 0
    assert "the recording has no episodes" in bench.refusal()


def test_a_waymo_perception_frame_is_not_called_a_scenario(bench):
    # A context, a timestamp, a pose and a laser.
    frame = b"\x0a\x03\x0a\x01x\x10\x07\x1a\x09\x09" + struct.pack("<d", 1) + b"\x2a\x02\x08\x01"
    womd_samples.write_shard(bench.source / "segment-17.tfrecord", [frame])
    text = bench.refusal()
    assert "It looks like a Frame of Waymo's Perception dataset" in text
    assert "Scenario" not in text


def test_a_mixed_folder_warns_of_what_was_passed_over(bench):
    hdf5_samples.write_aloha(bench.source / "episode_0.hdf5")
    bench.write({"notes.txt": "x", "config.json": {}, ".cache/a.npy": b"?"})
    assert "passes over" not in "".join(bench.build().warnings)
    bench.write({"episode_1.npz": {"a": 1}, "more/rgb_0.png": pixels(), "rest.zip": b"?"})
    (warning,) = [each for each in bench.build().warnings if "passes over" in each]
    assert "is read as kind hdf5, which passes over 3 files" in warning
    assert all(name in warning for name in ("episode_1.npz", "more/rgb_0.png", "`--kind files`"))
    assert "rest.zip looks like an archive" in warning


def test_a_second_source_of_another_kind_is_not_read_as_plain_files(bench):
    bench.write({"a/episode_0.npz": {"x": np.arange(3)}})
    hdf5_samples.write_robomimic(bench.source / "b/demo.hdf5", [3])
    planned = bench.build([bench.source / "a", bench.source / "b"], dry_run=True)
    assert statuses(planned).keys() == {"episode_0.npz", "demo.hdf5/demo_0"}
