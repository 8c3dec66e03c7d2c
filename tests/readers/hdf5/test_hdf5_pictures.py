"""Pictures in every usual form: single or in a sequence, grey or colour, of 8 or 16 bits."""

import math
import pathlib
import time

import h5py
import imagecodecs
import numpy as np
import pytest

import runsets
from hdf5_builds import assert_same, at, build, failure, load, statuses
from runsets import schema
from runsets.readers.hdf5 import pictures
from runsets.readers.hdf5.reader import Hdf5Reader

WHOLE = {"examples": "/"}
SHAPES = {
    "colour": (40, 48, 3),
    "alpha": (40, 48, 4),
    "one_channel": (40, 48, 1),
    "grey": (40, 48),
    "channels_first": (3, 40, 48),
    "frames": (5, 40, 48, 3),
    "grey_frames": (5, 40, 48),
    "frames_channels_first": (5, 3, 40, 48),
    "stereo": (5, 2, 40, 48, 3),
}


def pixels(shape, dtype="uint8"):
    values = np.arange(math.prod(shape)) // 500 * 4099
    return values.astype(dtype).reshape(shape)


def write(path, arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return path


def fields(result):
    return schema.fields(runsets.open(result.path).features)


@pytest.mark.parametrize("dtype", ["uint8", ">u2"])
@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_every_form_keeps_its_shape_and_values_and_is_compressed(tmp_path, dtype, file_format):
    arrays = {name: pixels(shape, dtype) for name, shape in SHAPES.items()}
    path = write(tmp_path / "a.h5", arrays)
    result = build(path, tmp_path / "out", options=WHOLE, file_format=file_format)
    (stock,) = load(result.path).values()
    ours = runsets.open(result.path)[0]
    for name, array in arrays.items():
        assert_same(stock[name], array.astype(array.dtype.name))
        assert_same(ours[name], array.astype(array.dtype.name))
        leaf = fields(result)[name].leaf
        is_usual = array.ndim in (3, 4) and array.shape[-1] <= 4 and dtype == "uint8"
        assert isinstance(leaf, schema.Image) if is_usual else leaf.encoding == "zlib"
    if file_format == "tfrecord":
        (shard,) = pathlib.Path(result.path).glob("*.tfrecord-*")
        assert shard.stat().st_size < path.stat().st_size / 10


def test_single_pictures_may_differ_in_height(tmp_path):
    (tmp_path / "source").mkdir()
    for height in (20, 30):
        write(tmp_path / f"source/{height}.h5", {"colors": pixels((height, 24, 3))})
    examples = load(build(tmp_path / "source", tmp_path / "out", options=WHOLE).path)
    assert sorted(len(each["colors"]) for each in examples.values()) == [20, 30]


@pytest.mark.parametrize("options", [{"steps": True}, {"clip": 8}])
def test_in_an_episode_only_a_name_or_static_makes_rows_one_picture(tmp_path, options):
    """The episodes have 20 steps, and 21: as many as the pictures are high, and not."""
    picture = pixels((20, 24, 3))
    arrays = {}
    for length in (20, 21):
        episode = {"actions": np.zeros((length, 2)), "goal_image": picture, "scene": picture}
        episode |= {"obs/point_rgb": pixels((length, 24, 3)), "obs/ram": pixels((length, 128))}
        arrays |= {f"data/demo_{length}/{name}": array for name, array in episode.items()}
    path = write(tmp_path / "a.h5", arrays)
    result = build(path, tmp_path / "out", options=options | {"static": "scene"})
    images = [p for p, field in fields(result).items() if isinstance(field.leaf, schema.Image)]
    assert [each.rpartition("/")[2] for each in sorted(images)] == ["goal_image", "scene"]
    for example in runsets.open(result.path):
        for each in images:
            assert_same(at(example, each), picture)


def test_rows_are_examples_and_never_a_height(tmp_path):
    arrays = {"points": pixels((20, 24, 3)), "digit": pixels((20, 28, 28))}
    result = build(write(tmp_path / "a.h5", arrays), tmp_path / "out", options={"rows": True})
    example = load(result.path)["a.h5/0", "7"]
    for name, array in arrays.items():
        assert_same(example[name], array[7])


def test_depth_of_16_bits_is_png_in_steps(tmp_path):
    depth = pixels((3, 40, 48, 1), "uint16")
    path = write(tmp_path / "a.h5", {"actions": np.ones((3, 2)), "obs/depth": depth})
    result = build(path, tmp_path / "out", options=WHOLE | {"steps": True})
    assert isinstance(fields(result)["steps/observation/depth"].leaf, schema.Image)
    steps = load(result.path)["a.h5", "0"]["steps"]
    assert_same([step["observation"]["depth"] for step in steps], depth)


def test_png_files_of_16_bits_are_stored_as_they_are(tmp_path):
    depth = pixels((3, 40, 48, 1), "uint16")
    files = [bytes(imagecodecs.png_encode(each)) for each in depth]
    result = build(write(tmp_path / "a.h5", {"depth": np.array(files)}), tmp_path, options=WHOLE)
    assert_same(load(result.path)["a.h5", "0"]["depth"], depth)
    assert files[1] in next(pathlib.Path(result.path).glob("*.tfrecord-*")).read_bytes()
    files[2] = bytes(imagecodecs.png_encode(depth[2].astype("uint8")))
    message = failure(write(tmp_path / "a.h5", {"depth": np.array(files)}), tmp_path, options=WHOLE)
    assert "depth, row 2: found an image of 8 bits, expected 16" in message


def test_the_option_gives_each_form_channels_last(tmp_path):
    names = ("grey", "channels_first", "grey_frames", "frames_channels_first", "colour")
    arrays = {name: pixels(SHAPES[name], "uint16") for name in names}
    file = bytes(imagecodecs.png_encode(pixels((40, 48, 3))))
    arrays |= {"file": np.void(file), "file_as_numbers": np.frombuffer(file, "uint8")}
    options = WHOLE | {"pictures": "*", "static": "channels_first"}
    result = build(write(tmp_path / "a.h5", arrays), tmp_path / "out", options=options)
    example = load(result.path)["a.h5", "0"]
    for name in arrays:
        assert isinstance(fields(result)[name].leaf, schema.Image)
    for name in ("grey", "grey_frames"):
        assert_same(example[name], arrays[name][..., None])
    for name in ("channels_first", "frames_channels_first"):
        assert_same(example[name], np.moveaxis(arrays[name], -3, -1))
    for name in ("file", "file_as_numbers"):
        assert_same(example[name], pixels((40, 48, 3)))


def test_frames_with_channels_first_can_be_a_trainers_camera(tmp_path):
    frames = pixels((5, 3, 40, 48))
    arrays = {"actions": np.ones((5, 2)), "obs/image": frames, "lang": "lift it"}
    path = write(tmp_path / "a.h5", {f"data/demo_0/{name}": each for name, each in arrays.items()})
    result = build(path, tmp_path / "out", preset="vla", options={"pictures": "obs/image"})
    found = runsets.open(result.path)[0]["steps"]["observation"]["image"]
    assert_same(found, np.moveaxis(frames, 1, 3))
    message = failure(path, tmp_path / "other", options={"pictures": "actions"})
    assert "actions: found float64[5, 2], expected pictures" in message


@pytest.mark.parametrize("examples", ["/", "*"])
def test_a_dataset_whose_pictures_were_stored_raw_keeps_building(tmp_path, monkeypatch, examples):
    (tmp_path / "source").mkdir()
    write(tmp_path / "source/0.h5", {"one/colors": pixels((20, 24, 3))})
    time.sleep(0.05)  # So that its times are trusted.
    with monkeypatch.context() as earlier:
        earlier.setattr(pictures, "singles", lambda datasets, options: set())
        earlier.setattr(Hdf5Reader, "_fingerprint_version", 1)
        raw = build(tmp_path / "source", tmp_path / "out", options={"examples": examples})
    write(tmp_path / "source/1.h5", {"one/colors": pixels((21, 24, 3))})
    result = build(tmp_path / "source", tmp_path / "out")
    assert list(statuses(result).values()) == ["built", "built"]
    path = "one/colors" if examples == "/" else "colors"
    assert isinstance(fields(raw)[path].leaf, schema.Tensor)
    assert isinstance(fields(result)[path].leaf, schema.Image)
