"""The real `datasets` and `webdataset` give an export's values exactly as views do."""

import io
import json

import numpy as np
import PIL.Image
import pyarrow.parquet as pq
import pytest

import report_samples
import runsets
import tfds_samples
from export_readers import (
    assert_parquet_equals,
    assert_tars_equal,
    export,
    load_dataset,
    tar_samples,
)
from runsets import schema
from runsets.readers import registry
from runsets.schema import Image, Sequence, Tensor, Text
from view_checks import STORES

CHECKS = {"parquet": assert_parquet_equals, "webdataset": assert_tars_equal}
both_formats = pytest.mark.parametrize("format", CHECKS)
SAMPLES = [*report_samples.PANELS, *report_samples.OTHER_MOVI]
RNG = np.random.default_rng(0)


def noise(shape, dtype="uint8"):
    """Returns arbitrary bits, but for signalling NaNs, which Python's floats cannot hold."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    array = np.frombuffer(RNG.bytes(size), dtype).reshape(shape).copy()
    if array.dtype.kind == "f":
        array[np.isnan(array)] = np.nan
    return array


def image_file(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def turned():
    exif = PIL.Image.Exif()
    exif[PIL.Image.ExifTags.Base.Orientation] = 6
    return exif


def photo(mode="RGB"):
    return PIL.Image.fromarray(noise((16, 24, 3))).convert(mode)


PNG, JPEG = image_file(photo(), "png"), image_file(photo(), "jpeg")
# Each field's feature, and its value in an example with `n` of whatever varies.
AWKWARD = {
    "png": (Image(), lambda n: PNG),
    "jpeg": (Image(format="jpeg"), lambda n: JPEG),
    "turned_png": (Image(), lambda n: image_file(photo(), "png", exif=turned())),
    "turned_jpeg": (Image(format="jpeg"), lambda n: image_file(photo(), "jpeg", exif=turned())),
    "grey": (Image((4, 5, 1)), lambda n: noise((4, 5, 1))),
    "alpha": (Image((4, 5, 4)), lambda n: noise((4, 5, 4))),
    "deep_grey": (Image((4, 5, 1), "uint16"), lambda n: noise((4, 5, 1), "uint16")),
    "deep_colour": (Image((None, None, 3), "uint16"), lambda n: noise((n + 1, 5, 3), "uint16")),
    "float_image": (Image((4, 5, 1), "float32"), lambda n: noise((4, 5, 1), "float32")),
    "frames": (Sequence(Image()), lambda n: [PNG, *(noise((i + 1, 3, 3)) for i in range(n))][:n]),
    "clips": (Sequence(Sequence(Image())), lambda n: [[PNG] * i for i in range(n)]),
    "deep_frames": (Sequence(Image((2, 2, 3), "uint16")), lambda n: noise((n, 2, 2, 3), "uint16")),
    "huge": (Tensor((), "uint64"), lambda n: 2**64 - 1 - n),
    "huges": (Tensor((None, 2), "uint64"), lambda n: noise((n, 2), "uint64")),
    "half": (Tensor((), "float16"), lambda n: np.float16(n / 3)),
    "halves": (Tensor((3, 2), "float16"), lambda n: noise((3, 2), "float16")),
    "double": (Tensor((None,), "float64"), lambda n: [0.0, -0.0, np.nan, np.inf, 0.1, 5e-324]),
    "flags": (Tensor((None, 2), "bool"), lambda n: noise((n, 2)) > 127),
    "small": (Tensor((2,), "int8"), lambda n: [-128, 127]),
    "wide": (Tensor((2, 1), "uint32"), lambda n: noise((2, 1), "uint32")),
    "six_axes": (Tensor((1, 2, 1, 2, 1, 2), "int16"), lambda n: noise((1, 2) * 3, "int16")),
    "any_shape": (Tensor((None, None), "int32"), lambda n: noise((n, n + 1), "int32")),
    "no_columns": (Tensor((2, 0), "float32"), lambda n: np.zeros((2, 0), "float32")),
    "ragged": (Sequence(Tensor((None, 2), "int32")), lambda n: [[[i, i]] * i for i in range(n)]),
    "ragged_twice": (
        Sequence(Sequence(Sequence(Tensor((), "int64")))),
        lambda n: [[list(range(j)) for j in range(i)] for i in range(n)],
    ),
    "boxes": (
        Sequence(Sequence(schema.BBox())),
        lambda n: [[[0, 0, 0.5, 1]] * i for i in range(n)],
    ),
    "label": (schema.Label(["cube", "sphere", "cone"]), lambda n: n - 1),
    "labels": (Sequence(schema.Label(num_classes=4)), lambda n: list(range(n))),
    "text": (Text(), lambda n: "ż\0\r\n" * n),
    "texts": (Tensor((None, 2), "string"), lambda n: np.full((n, 2), "é", object)),
    "mostly_text": (Text(), lambda n: b"\xff\0" if n == 3 else "fine"),
    "mostly_texts": (Sequence(Text()), lambda n: ["a", "b", b"\xfe"][:n]),
    "blob": (bytes, lambda n: b"a\0" * n),
    "steps": (
        Sequence({"action": Tensor((2,), "float32"), "seen": {"x": Image()}}, dataset=True),
        lambda n: {"action": noise((n, 2), "float32"), "seen": {"x": [PNG] * n}},
    ),
    # `webdataset` would take these for one name, for metadata and for a picture.
    "Name": (Tensor((), "int64"), lambda n: 1),
    "name": (Tensor((), "int64"), lambda n: 2),
    "__key__": (Text(), lambda n: "mine"),
    "name/with/slashes": (Tensor((), "int64"), lambda n: 3),
    "_type": (Text(), lambda n: "mine"),
    "a b.png": (Text(), lambda n: "no picture"),
}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    features = {name: feature for name, (feature, _) in AWKWARD.items()}
    examples = [{name: make(n) for name, (_, make) in AWKWARD.items()} for n in range(4)]
    # Enough records to be decoded together, and one that is decoded alone.
    runs = {"a": examples * 4, "test_empty": examples[:1]}
    return report_samples.write(tmp_path_factory.mktemp("awkward"), runs, features=features)


def test_every_built_in_kind_has_a_sample(tmp_path_factory):
    paths = [report_samples.built(sample, tmp_path_factory) for sample in SAMPLES]
    assert {runsets.info(path).settings["kind"] for path in paths} >= set(registry._BUILT_IN)


@both_formats
@pytest.mark.parametrize("kind", SAMPLES)
def test_every_kind_is_read_value_for_value(kind, format, tmp_path_factory, tmp_path):
    snapshot = report_samples.built(kind, tmp_path_factory)
    export(snapshot, tmp_path, format, jpeg_as_png=True)
    CHECKS[format](tmp_path, snapshot)


@both_formats
@pytest.mark.parametrize("shard_bytes", [None, 1])
def test_awkward_values_stay_exact(awkward, format, shard_bytes, tmp_path):
    result = export(awkward, tmp_path, format, shard_bytes=shard_bytes, jpeg_as_png=True)
    CHECKS[format](tmp_path, awkward)
    assert result.shards == (17 if shard_bytes else 2)
    arrays, binary = result.notes
    assert "deep_colour" in arrays and ("deep_grey" in arrays) == (format == "webdataset")
    assert binary.endswith("not UTF-8: mostly_text, mostly_texts.")


@both_formats
@pytest.mark.parametrize("store", STORES, ids=str)
def test_every_layout_and_file_format_is_read(format, store, tmp_path):
    runs = {name: [{"x": name * n} for n in range(5)] for name in ("a", "b", "test")}
    snapshot = report_samples.write(tmp_path / "data", runs, **store)
    export(snapshot, tmp_path / "out", format)
    CHECKS[format](tmp_path / "out", snapshot)


@both_formats
def test_images_that_only_tfds_stores_keep_their_values(format, tmp_path):
    import tensorflow_datasets as tfds

    stored = [
        image_file(photo("P"), "png"),
        image_file(photo("P"), "png", transparency=3),
        image_file(photo("1"), "png"),
        image_file(photo("RGBA"), "png"),
        image_file(PIL.Image.fromarray(noise((4, 4), "uint16")), "png"),
        image_file(photo("CMYK"), "jpeg"),
        image_file(photo("L"), "jpeg"),
        image_file(photo(), "bmp"),
    ]
    features = {
        "colour": tfds.features.Image(),
        "grey": tfds.features.Image(shape=(None, None, 1)),
    }
    examples = [{"colour": data, "grey": PNG} for data in stored]
    source = tfds_samples.write_dataset(tmp_path / "pets", {"train": examples}, features)
    snapshot = runsets.build(source, data_dir=tmp_path / "data", workers=0, progress=False).path
    export(snapshot, tmp_path / "out", format)
    CHECKS[format](tmp_path / "out", snapshot)


def test_datasets_knows_pictures_labels_and_arrays(awkward, tmp_path):
    import datasets

    export(awkward, tmp_path, "parquet")
    rows = load_dataset(tmp_path, split="train")
    pictures = datasets.List(datasets.Image())
    expected = {
        "png": datasets.Image(),
        "jpeg": datasets.Image(),
        "deep_grey": datasets.Image(),
        "frames": pictures,
        "clips": datasets.List(pictures),
        "steps": {"action": datasets.Array2D((None, 2), "float32"), "seen": {"x": pictures}},
        "label": datasets.ClassLabel(names=["cube", "sphere", "cone"]),
        "labels": datasets.List(datasets.ClassLabel(num_classes=4)),
        "deep_frames": datasets.Array4D((None, 2, 2, 3), "uint16"),
        "text": datasets.Value("string"),
        "blob": datasets.Value("binary"),
    }
    assert {name: rows.features[name] for name in expected} == expected
    # In this format, `datasets` fails on lists of lists of pictures.
    arrays = rows.remove_columns("clips").with_format("numpy", dtype=None)
    for number, example in enumerate(runsets.open(awkward, split="train")[:4]):
        row = arrays[number]
        for name in ("deep_frames", "huges", "halves", "double", "flags", "six_axes"):
            np.testing.assert_array_equal(row[name], example[name], err_msg=name, strict=True)
        assert row["steps"]["action"].tobytes() == example["steps"]["action"].tobytes()
    streamed = next(iter(load_dataset(tmp_path, split="train", streaming=True)))
    assert streamed["png"] == rows[0]["png"]


@pytest.mark.parametrize("jpeg_as_png", [False, True])
def test_pictures_are_not_encoded_again(awkward, jpeg_as_png, tmp_path):
    for format in CHECKS:
        notes = export(awkward, tmp_path / format, format, jpeg_as_png=jpeg_as_png).notes
        assert any("as they are: jpeg." in note for note in notes) != jpeg_as_png
    row = pq.read_table(tmp_path / "parquet/data/train-00000-of-00001.parquet").to_pylist()[1]
    sample = tar_samples(tmp_path / "webdataset", "train")[1]
    assert row["png"]["bytes"] == row["frames"][0]["bytes"] == PNG
    assert sample["png.png"] == sample["frames.000000.png"] == PNG
    assert (row["jpeg"]["bytes"] == JPEG) == (sample.get("jpeg.jpg") == JPEG) != jpeg_as_png
    assert row["turned_jpeg"]["bytes"].startswith(b"\x89PNG")


def test_the_listed_member_of_a_picture_is_the_one_in_the_shards(tmp_path):
    import webdataset

    examples = [{"photo": JPEG, "either": data, "drawing": PNG} for data in (JPEG, PNG)]
    features = {"photo": Image(format="jpeg"), "either": Image(), "drawing": Image()}
    snapshot = report_samples.write(tmp_path / "data", {"a": examples}, features=features)
    export(snapshot, tmp_path / "out", "webdataset")
    fields = json.loads((tmp_path / "out/fields.json").read_text())
    members = [fields[name]["member"] for name in features]
    assert members == ["photo.jpg", "either.jpg;either.png", "drawing.png"]
    samples = webdataset.WebDataset(f"{tmp_path}/out/data/train-000000.tar", shardshuffle=False)
    assert list(samples.to_tuple(*members)) == [(JPEG, JPEG, PNG), (JPEG, PNG, PNG)]
    assert "`photo.jpg`" in (tmp_path / "out/README.md").read_text()


def test_pillow_would_not_give_a_jpegs_values(awkward):
    """The reason for `jpeg_as_png`."""
    by_pillow = np.asarray(PIL.Image.open(io.BytesIO(JPEG)))
    assert not np.array_equal(by_pillow, runsets.open(awkward)["jpeg", 0])


@both_formats
def test_the_printed_line_and_the_cards_load_the_export(awkward, format, tmp_path, monkeypatch):
    folder = tmp_path / 'it\'s "here"'
    result = export(awkward, folder, format, shard_bytes=1)
    library = result.load.partition(".")[0]
    card = (folder / "README.md").read_text()
    (tmp_path / "FOLDER").symlink_to(folder)
    monkeypatch.chdir(tmp_path)
    in_card = card.partition("```python\n")[2].partition("```")[0]
    for code in (f"import {library}\nexamples = {result.load}", in_card):
        exec(code, names := {})
        train = names["examples"]["train"] if format == "parquet" else list(names["examples"])
        assert len(train) == 16
    assert "| train | 1 | 16 | 16 |" in card and "cube, sphere, cone" in card
    assert str(tmp_path.parent) not in card
