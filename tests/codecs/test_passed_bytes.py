"""Bytes that are stored as they came must be readable under their features."""

import io
import random

import h5py
import numpy as np
import pytest
from PIL import Image

import runsets
from runsets import schema
from runsets.codecs import (
    example_writing,
    image_checks,
    jpeg,
    png,
    tensorflow_decoding,
)

PIXELS = np.random.default_rng(0).integers(0, 255, (32, 32, 3), dtype="uint8")
JPEG, PNG = jpeg.encode(PIXELS), png.encode(PIXELS)
MIDDLE = (JPEG.index(b"\xff\xda") + len(JPEG)) // 2
PADDED_JPEG = JPEG[:-2] + bytes(20) + JPEG[-2:]


def png_of(*chunks):
    return PNG[:33] + b"".join(b"".join(png._chunk(*chunk)) for chunk in [*chunks, (b"IEND", b"")])


STREAM = PNG[41:-16]
DAMAGED = {
    "false marker": JPEG[:MIDDLE] + b"\xff\x37" + JPEG[MIDDLE + 2 :],
    "lost bytes": JPEG[:MIDDLE] + JPEG[-100:],
    "short stream": png_of((b"IDAT", STREAM[:-100])),
    "unknown chunk": png_of((b"IDAT", STREAM), (b"ABCD", b"")),
}
FEATURES = {
    "image": schema.Image((32, 32, 3), format=None),
    "pair": schema.Tensor((2,), "int64"),
    "packed": schema.Tensor((4,), "uint8", "zlib"),
}
GOOD = {"image": [JPEG], "pair": np.array([1, 2]), "packed": [b"x\x9cc```\0\0\0\x04\0\x01"]}


@runsets.register_reader
class Serialized(runsets.Reader):
    kind = "serialized"
    detected = False

    def find(self, folder):
        return [folder.run(name) for name in folder.files if name.endswith(".example")]

    def read(self, run):
        return runsets.Contents(enumerate([example_writing.serialize(GOOD), run.read()]), FEATURES)


@pytest.fixture
def build(tmp_path):
    def build(source, **keywords):
        return runsets.build(source, data_dir=tmp_path / "d", workers=0, progress=False, **keywords)

    return build


def recording(path, frame):
    with h5py.File(path, "w") as file:
        file["action"] = np.zeros((2, 14))
        rows = [np.frombuffer(data.ljust(4000, b"\0"), "uint8") for data in (JPEG, frame)]
        file["observations/images/top"] = rows
    return path


def record(path, **changes):
    fields = {key: value for key, value in (GOOD | changes).items() if value is not None}
    path.write_bytes(example_writing.serialize(fields))
    return path


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_picture_is_refused_however_it_comes(tmp_path, build, damage):
    data = DAMAGED[damage]
    with pytest.raises(runsets.BuildError, match=r"top, row 1: the \w+('s pixels are| is) c"):
        build(recording(tmp_path / "episode_0.hdf5", data), options={"swap_red_blue": False})
    source = record(tmp_path / "a.example", image=[data])
    for edits in ({}, {"rename": {"pair": "two"}}):
        with pytest.raises(runsets.BuildError, match="example 1: image: the"):
            build(source, kind="serialized", **edits)
    with pytest.raises(runsets.DataError, match="image: the"):
        runsets.write(
            "w", [{"image": data}], features={"image": FEATURES["image"]}, data_dir=tmp_path
        )
    assert build(source, kind="serialized", drop="image").published


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pair": np.array([1, 2, 3])}, "pair: found 3 values"),
        ({"pair": np.array([1, 2], "float32")}, "pair: found values of another type"),
        ({"pair": None}, "pair: missing"),
        ({"packed": [b"not zlib"]}, "packed: "),
        ({"image": [jpeg.encode(PIXELS[:16])]}, "image: found shape"),
        ({"image": [JPEG, JPEG]}, "image: found 2 images"),
        ({"image": [b"GIF89a cut off"]}, "image: the image cannot be decoded"),
    ],
)
def test_every_serialized_record_must_fit_its_features(tmp_path, build, change, message):
    with pytest.raises(runsets.BuildError, match=f"example 1: {message}"):
        build(record(tmp_path / "a.example", **change), kind="serialized")


@pytest.mark.parametrize("form", ["BMP", "GIF", "PNG"])
def test_other_writers_may_store_any_picture_that_tensorflow_reads(tmp_path, build, form):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert("RGB" if form == "BMP" else "P").save(file, form)
    assert build(
        record(tmp_path / "a.example", image=[file.getvalue()]), kind="serialized"
    ).published


def test_a_jpeg_with_padding_is_stored_with_a_warning(tmp_path, build):
    source = recording(tmp_path / "episode_0.hdf5", PADDED_JPEG)
    result = build(source, options={"swap_red_blue": False})
    assert ["stray bytes" in text for text in result.runs[0].warnings].count(True) == 1
    frames = runsets.open(result.path)[0]["observations"]["images"]["top"]
    np.testing.assert_array_equal(frames[0], frames[1])


def test_surplus_codes_are_damage_except_in_a_dataset_that_is_built_already(tmp_path, build):
    data = JPEG[:-2] + bytes(range(1, 100)) + JPEG[-2:]
    with pytest.raises(runsets.DataError, match="extraneous bytes"):
        image_checks.check(data)
    result = build(record(tmp_path / "a.example", image=[data]), kind="serialized")
    assert "stray bytes" in result.runs[0].warnings[0]


def test_a_view_refuses_a_jpeg_that_stops_tensorflow():
    with pytest.raises(runsets.DataError, match="cannot be decoded"):
        tensorflow_decoding.decode(FEATURES["image"], DAMAGED["false marker"])


def test_tensorflow_decodes_every_spoilt_jpeg_that_passes():
    import tensorflow as tf

    rng = random.Random(0)
    passed = 0
    for _ in range(500):
        data = bytearray(JPEG)
        for _ in range(2):
            at = rng.randrange(2, len(data) - 4)
            data[at : at + 2] = rng.choice([b"", b"\xff"]) + rng.randbytes(1)
        try:
            image_checks.check(bytes(data))
        except runsets.DataError:
            continue
        passed += 1
        tf.image.decode_image(bytes(data))
    assert 0 < passed < 400
