"""Input that declares too much is refused before memory is spent on it."""

import io
import json
import os
import shutil
import struct
import tracemalloc
import zlib

import h5py
import numpy as np
import pytest

import runsets
from runsets import json_text, limits, schema
from runsets.codecs import (
    decoding,
    encoding,
    example_writing,
    image_files,
    png,
)
from runsets.readers.l5kit import metadata
from runsets.shards import tfrecord
from tallies import Tallies


def refusal(action, *, most_bytes=2**25):
    """Returns the message with which an action fails, having reserved little memory."""
    tracemalloc.start()
    try:
        with pytest.raises(runsets.RunsetsError) as caught:
            action()
        assert tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()
    return str(caught.value)


def png_declaring(height, width):
    data = png.encode(np.zeros((1, 1, 4), np.uint8))
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def test_the_dimensions_of_an_image():
    assert "the limit is 268,435,456" in refusal(lambda: png.Png(png_declaring(2**20, 2**20)))
    assert "cannot hold" in refusal(lambda: png.Png(png_declaring(2**14, 2**14)))
    jpeg = b"\xff\xd8\xff\xc0\0\x11" + struct.pack(">BHHB", 8, 65535, 65535, 3) + b"\xff\xd9"
    assert "pixels in an image" in refusal(lambda: image_files.decode(jpeg))


@pytest.mark.parametrize("parse", [json_text.parse, json_text.parse_large])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_nesting_of_json(parse, encoding):
    deepest = "[" * limits.JSON_DEPTH + "]" * limits.JSON_DEPTH
    assert parse(deepest.encode(encoding), "x")
    one_more = f'{{"key": {deepest}}}'.encode(encoding)
    assert "x: levels of nesting" in refusal(lambda: parse(one_more, "x"))
    assert "x: levels of nesting" in refusal(lambda: parse(("[" * 10**6).encode(encoding), "x"))


def test_the_size_of_a_source_s_json(project):
    project.add("a").build()
    os.truncate(project.source / "a/metadata.json", limits.JSON_BYTES + 1)
    message = refusal(project.build)
    assert "Run a" in message and "metadata.json: bytes of JSON" in message


def test_the_size_and_nesting_of_a_manifest(tmp_path):
    path = Tallies(tmp_path).write("a").build().path
    os.truncate(f"{path}/manifest.json", limits.JSON_BYTES + 1)
    assert "bytes of JSON" in refusal(lambda: runsets.info(path))
    with open(f"{path}/manifest.json", "w") as file:
        file.write("[" * 10**6)
    assert "is damaged" in refusal(lambda: runsets.info(path))


@pytest.mark.parametrize(("length", "words"), [(2**40, "the limit is"), (2**30, "cut off")])
def test_the_declared_size_of_a_record(length, words):
    file = io.BufferedReader(io.BytesIO(tfrecord.frame(length, 0)[0] + b"short"))
    assert words in refusal(lambda: list(tfrecord.read_records(file, "x")), most_bytes=2**27)


@pytest.mark.parametrize("how", ["bytes", "zlib"])
def test_the_declared_shape_of_a_stored_array(how):
    decode = decoding.Decoder({"x": schema.Tensor((2**31,), "uint8", how)})
    assert "x: found 5 stored bytes" in refusal(
        lambda: decode(example_writing.serialize({"x": [b"short"]}))
    )


def test_the_declared_size_of_a_zarr_chunk():
    stated = {"zarr_format": 2, "shape": [1], "chunks": [2**40], "dtype": [["x", "<f8"]]}
    data = json.dumps(stated | {"compressor": None}).encode()
    assert "bytes in one chunk" in refusal(lambda: metadata.parse(data, "x"))


def build_hdf5(folder):
    where = {"data_dir": folder / "data", "workers": 0, "progress": False}
    return runsets.build(folder / "in", kind="hdf5", **where)


@pytest.mark.parametrize("chunks", [None, (16, 16)])
def test_the_declared_size_of_an_hdf5_array(tmp_path, chunks):
    (tmp_path / "in").mkdir()
    with h5py.File(tmp_path / "in/run.h5", "w") as file:
        file.create_dataset("data/demo_0/x", (2**20, 2**20), "f4", chunks=chunks)
    assert "x: bytes declared but never written" in refusal(lambda: build_hdf5(tmp_path))


@pytest.mark.parametrize("how", ["none", "bytes"])
def test_an_example_near_2_gb_points_to_clip(how):
    encode = encoding.Encoder({"x": schema.Tensor((None,), "float32", how)})
    huge = np.broadcast_to(np.float32(1), 2**29)
    message = refusal(lambda: encode({"x": huge}))
    assert "the limit is" in message and "clip" in message


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_an_hdf5_file_cannot_read_outside_itself(tmp_path, way):
    (tmp_path / "in").mkdir()
    outside = str(tmp_path / "outside.h5")
    with h5py.File(outside, "w") as file:
        file["x"] = np.arange(4, dtype="u1")
    with h5py.File(tmp_path / "in/run.h5", "w") as file:
        episode = file.create_group("data/demo_0")
        episode["y"] = np.arange(4)
        if way == "link":
            episode["x"] = h5py.ExternalLink(outside, "x")
        elif way == "storage":
            episode.create_dataset("x", (4,), "u1", external=[(outside, 0, 4)])
        else:
            virtual = h5py.VirtualLayout((4,), "u1")
            virtual[:] = h5py.VirtualSource(outside, "x", (4,))
            episode.create_virtual_dataset("x", virtual)
    with pytest.raises(runsets.BuildError, match=r"\bx\b.*(external|elsewhere)"):
        build_hdf5(tmp_path)


def test_a_tfds_source_cannot_name_shards_outside_itself(tmp_path):
    built = Tallies(tmp_path).write("a").build().path
    source = shutil.copytree(built, tmp_path / "in/copy/1.0.0")
    (source / "manifest.json").unlink()
    info = (source / "dataset_info.json").read_text()
    (source / "dataset_info.json").write_text(info.replace("{DATASET}", f"{built}/{{DATASET}}"))
    with pytest.raises(runsets.BuildError):
        runsets.build(source, kind="tfds", name="x", data_dir=tmp_path / "other", workers=0)
