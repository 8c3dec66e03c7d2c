"""A view gives what stock TFDS gives, for every kind, both file formats and foreign features."""

import io

import imagecodecs
import numpy as np
import pytest

import runsets
import tfds_samples
from kind_suites import SUITES
from runsets import schema
from runsets.codecs import example_writing, png
from runsets.codecs.decoding import Decoder
from runsets.codecs.encoding import Encoder
from view_checks import assert_reads_as_stock, assert_same, from_tf, stock_examples

RNG = np.random.default_rng(0)


def noise(*shape, dtype="uint8"):
    return RNG.integers(np.iinfo(dtype).max, size=shape, dtype=dtype, endpoint=True)


def pillow(pixels, form, mode=None, **options):
    from PIL import Image

    image, file = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(file, form, **options)
    return file.getvalue()


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
@pytest.mark.parametrize("name", SUITES)
def test_every_kind_reads_as_in_stock_tfds(name, file_format, tmp_path):
    suite = SUITES[name]()
    (tmp_path / "runs").mkdir()
    suite.write_source(tmp_path / "runs", 1 if "Movi" in name else 2)
    result = runsets.build(
        tmp_path / "runs",
        data_dir=tmp_path / "data",
        kind=suite.kind,
        options=suite.options,
        split="train=1",
        file_format=file_format,
        workers=0,
        progress=False,
    )
    assert_reads_as_stock(result.path)


IMAGES = {
    "grey": imagecodecs.png_encode(noise(9, 11)),
    "grey_alpha": imagecodecs.png_encode(noise(9, 11, 2)),
    "rgb": imagecodecs.png_encode(noise(9, 11, 3)),
    "rgba": imagecodecs.png_encode(noise(9, 11, 4)),
    "grey16": imagecodecs.png_encode(noise(9, 11, dtype="uint16")),
    "rgb16": imagecodecs.png_encode(noise(9, 11, 3, dtype="uint16")),
    "rgba16": imagecodecs.png_encode(noise(9, 11, 4, dtype="uint16")),
    "one_bit": pillow(noise(9, 11), "PNG", "1"),
    "palette": pillow(noise(9, 11, 3), "PNG", "P"),
    "clear_palette": pillow(noise(9, 11, 3), "PNG", "P", transparency=bytes(range(200))),
    "keyed": pillow(np.zeros((9, 11, 3), "uint8"), "PNG", transparency=(0, 0, 0)),
    "jpeg": pillow(noise(33, 47, 3), "JPEG"),
    "jpeg_full_chroma": pillow(noise(33, 47, 3), "JPEG", subsampling=0, quality=98),
    "jpeg_progressive": pillow(noise(33, 47, 3), "JPEG", progressive=True),
    "jpeg_grey": pillow(noise(33, 47), "JPEG"),
    "jpeg_cmyk": pillow(noise(33, 47, 3), "JPEG", "CMYK"),
    "ours": png.encode(noise(33, 47, 3)),
    "ours16": png.encode(noise(33, 47, 4, dtype="uint16")),
    "unfiltered16": imagecodecs.png_encode(noise(33, 47, dtype="uint16"), filter=8),
    "mixed_filters": imagecodecs.png_encode(noise(33, 47, 3)),
    "bmp": pillow(noise(9, 11, 3), "BMP"),
}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_in_another_form_than_declared_decodes_as_in_tensorflow(name):
    import tensorflow as tf

    record, compared = example_writing.serialize({"x": [IMAGES[name]]}), 0
    for dtype in ("uint8", "uint16"):
        for channels in (None, 1, 3, 4):
            try:
                expected = tf.image.decode_image(IMAGES[name], channels, tf.as_dtype(dtype))
            except tf.errors.InvalidArgumentError:
                continue
            found = Decoder({"x": schema.Image((None, None, channels), dtype)})(record)
            assert_same(found["x"], expected.numpy(), f"{channels} {dtype}")
            compared += 1
    assert compared >= 3


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    """A snapshot of a dataset that stock TFDS wrote, with features that we never choose."""
    import tensorflow_datasets as tfds

    f, folder = tfds.features, tmp_path_factory.mktemp("foreign")
    features = {
        "maybe": f.Tensor(shape=(2,), dtype=np.int32, optional=True),
        "maybe_float": f.Scalar(np.float32, optional=True),
        "maybe_text": f.Tensor(shape=(), dtype=np.str_, optional=True),
        "audio": f.Audio(sample_rate=8000),
        "video": f.Video((None, 6, 8, 3)),
        "pair": f.Translation(["de", "en"]),
        "many": f.TranslationVariableLanguages(["de", "en"]),
        "steps": f.Dataset({"done": np.bool_, "seen": f.Image(shape=(6, 8, 1))}),
        "photo": f.Image(encoding_format="jpeg"),
        "depth": f.Image(shape=(6, 8, 1), dtype=np.float32),
        "rounded": f.Tensor(shape=(None,), dtype=np.float64),
        "half": f.Tensor(shape=(2, None), dtype=np.float16),
        "huge": np.uint64,
        "grid": f.Tensor(shape=(None, None), dtype=np.int16, encoding="zlib"),
        "cube": f.Sequence(f.Sequence(f.Sequence(np.int32))),
        "words": f.Sequence(f.Sequence(f.Text())),
        "boxes": f.Sequence(f.BBoxFeature()),
    }
    examples = [
        {
            "maybe": [n, 1] if n else None,
            "maybe_float": 0.5 if n else None,
            "maybe_text": "é" if n else None,
            "audio": np.arange(-3, 5 * n),
            "video": list(noise(n + 1, 6, 8, 3)),
            "pair": {"de": "Tür", "en": "door"},
            "many": {"de": ["a", "b"], "en": "c"},
            "steps": [{"done": i == n, "seen": noise(6, 8, 1)} for i in range(n + 1)],
            "photo": noise(20 + n, 30, 3),
            "depth": RNG.random((6, 8, 1), "float32"),
            "rounded": RNG.random(n),
            "half": RNG.random((2, n + 1)).astype("float16"),
            "huge": 2**64 - 1 - n,
            "grid": noise(n, 3, dtype="int16"),
            "cube": [[[1, 2], []], [], [[3]]][: 3 * n],
            "words": [["a", "é"], []][:n],
            "boxes": [f.BBox(0.0, 0.1, 0.5, 1.0)] * n,
        }
        for n in range(3)
    ]
    source = tfds_samples.write_dataset(folder / "pets/1.0.0", {"train": examples}, features)
    return runsets.build(source, name="foreign", data_dir=folder / "data", workers=0).path


def test_foreign_features_read_as_in_stock_tfds(foreign):
    assert_reads_as_stock(foreign)


def test_as_dataset_has_the_types_and_values_of_tfds_load(foreign):
    import tensorflow_datasets as tfds

    ours = runsets.open(foreign).as_dataset()
    assert (
        ours.element_spec == tfds.builder_from_directory(foreign).as_dataset("train").element_spec
    )
    assert_same([from_tf(each) for each in ours], stock_examples(foreign, "train"))


def test_deriving_keeps_foreign_features(foreign):
    parent = runsets.open(foreign)
    result = runsets.derive(parent, lambda example: example, name="same", workers=0)
    derived = runsets.open(result.path)
    assert_same(list(derived), list(parent))
    assert derived.features["steps"].dataset and derived.features["photo"].format == "jpeg"
    assert_reads_as_stock(result.path)


def test_empty_values_keep_their_shape_and_dtype():
    features = {
        "frames": schema.Sequence(schema.Image((4, 5, 3), "uint16")),
        "rows": schema.Sequence(schema.Sequence(schema.BBox())),
        "points": schema.Tensor((None, 3), "int8"),
        "names": schema.Sequence(schema.Text()),
    }
    example = {"frames": [], "rows": [], "points": [], "names": []}
    expected = {
        "frames": np.empty((0, 4, 5, 3), "uint16"),
        "rows": np.empty((0, 0, 4), "float32"),
        "points": np.empty((0, 3), "int8"),
        "names": np.empty(0, object),
    }
    assert_same(Decoder(features)(Encoder(features)(example)), expected)


def test_text_that_is_not_utf8_comes_back_as_bytes():
    assert Decoder({"x": schema.Text()})(example_writing.serialize({"x": [b"\xff"]})) == {
        "x": b"\xff"
    }


LARGE = schema.Sequence(schema.Image((128, 128, 3)), 2)
FRAME = png.encode(noise(128, 128, 3))


@pytest.mark.parametrize(
    ("feature", "stored", "message"),
    [
        (schema.Tensor((3,), "int32"), np.arange(4), "x: found 4 values, expected int32"),
        (schema.Tensor((3,), "int32"), np.arange(6), "x: found 2 items, expected int32"),
        (schema.Tensor((), "int32"), np.ones(1, "float32"), "x: found values of another type"),
        (schema.Text(), np.arange(1), "x: found numbers, expected text"),
        (schema.Tensor((3,), "int32", "bytes"), [b"123"], "x: the bytes are not an array"),
        (schema.Tensor((3,), "int32", "zlib"), [b"123"], "x: the bytes are not an array"),
        (schema.Image((2, 2, 3)), [IMAGES["rgb"]], r"x: found shape \(9, 11, 3\)"),
        (schema.Image(), [b"junk"], "x: found bytes starting b'junk'"),
        (LARGE, [FRAME], "x: found 1 items"),
        (LARGE, [FRAME, FRAME[:900] + b"!!" + FRAME[902:]], "x: the image cannot be decoded"),
        (LARGE, [FRAME, FRAME[:5000]], "x: the image cannot be decoded"),
    ],
)
def test_a_record_that_does_not_fit_its_features_is_refused(feature, stored, message):
    with pytest.raises(runsets.DataError, match=message):
        Decoder({"x": feature})(example_writing.serialize({"x": stored}))


def test_a_missing_field_is_refused():
    with pytest.raises(runsets.DataError, match="no field y"):
        Decoder({"y": schema.Text()})(example_writing.serialize({"x": [b""]}))
