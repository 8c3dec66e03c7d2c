"""Datasets that are already built, as runs of one master."""

import json
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds

from hdf5_builds import assert_same, build, failure, load, statuses, warnings
from runsets import schema
from runsets.features import features_json
from runsets.shards import tfrecord
from tfds_samples import pets, write_dataset

F = tfds.features
STOCK = "tensorflow_datasets.core.features."


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def ids(result, split="all"):
    return sorted(int(example["id"]) for example in load(result.path, split).values())


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def stock_examples(path):
    dataset = tfds.builder_from_directory(path).as_dataset("train")
    return [plain(example) for example in tfds.as_numpy(dataset)]


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if key != "origin"}
    if hasattr(value, "to_list"):
        return value.to_list()
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.name, value.tolist()
    return value if isinstance(value, bytes) else [plain(item) for item in value]


def test_datasets_of_both_formats_join_and_equal_keys_do_not_collide(source, out):
    write_dataset(source / "a/1.0.0", {"train": pets(range(5)), "test": pets([7])})
    write_dataset(source / "b/1.0.0", {"train": pets(range(3))}, file_format="array_record")
    result = build(source, out)
    assert list(statuses(result)) == ["a/1.0.0/test", "a/1.0.0/train", "b/1.0.0/train"]
    assert result.splits == {"train": 8, "test": 1}
    examples = load(result.path)
    for run in ("a/1.0.0/train", "b/1.0.0/train"):
        assert_same(examples[run, "2"]["pose"], np.full((2, 2), 2 / 7))
    assert tfds.builder_from_directory(result.path).info.features["label"].names == ["cat", "dog"]


def test_a_dataset_from_an_ordinary_builder_keeps_its_records_byte_for_byte(source, out):
    class RunsetsTestDigits(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=F.FeaturesDict({"id": np.int64}))

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            return ((index, {"id": index}) for index in range(6))

    def records(folder):
        found = []
        for path in sorted(folder.rglob("*.tfrecord-0000?-of-0000?")):
            with path.open("rb") as file:
                found += tfrecord.read_records(file, path.name)
        return found

    config = tfds.download.DownloadConfig(num_shards=2, try_download_gcs=False)
    RunsetsTestDigits(data_dir=source).download_and_prepare(download_config=config)
    assert ids(build(source, out)) == list(range(6))
    pairs = zip(records(source), records(out / "runset"), strict=True)
    assert all(after.startswith(before) for before, after in pairs)


def test_every_stock_feature_reads_back_as_from_the_source(source, out):
    frames = np.arange(96, dtype=np.uint8).reshape(2, 4, 4, 3)
    cases = {
        "audio": (F.Audio(sample_rate=8000), np.arange(5)),
        "box": (F.BBoxFeature(), F.BBox(0.0, 0.25, 0.5, 1.0)),
        "depth": (F.Image(shape=(4, 4, 1), dtype=np.float32), np.ones((4, 4, 1), np.float32)),
        "mask": (F.LabeledImage(labels=["sky", "road"]), frames[0, ..., :1] % 2),
        "maybe": (F.Tensor(shape=(), dtype=np.int32, optional=True), None),
        "pair": (F.Translation(["de", "en"]), {"de": "Hund", "en": "dog"}),
        "many": (F.TranslationVariableLanguages(["de", "en"]), {"de": ["a", "b"], "en": "c"}),
        "ragged": (F.Sequence(F.Sequence(np.int32)), [[1], [2, 3]]),
        "rounded": (F.Scalar(np.float64, doc="Kept as the source stores it."), 0.1),
        "steps": (F.Dataset({"tag": F.ClassLabel(names=["x", "y"])}), [{"tag": "y"}]),
        "video": (F.Video((None, 4, 4, 3)), list(frames)),
        "zipped": (F.Tensor(shape=(None, None), dtype=np.uint8, encoding="zlib"), frames[0, 0]),
    }
    features = {key: feature for key, (feature, _) in cases.items()}
    write_dataset(source, {"train": [{key: value for key, (_, value) in cases.items()}]}, features)
    result = build(source, out)
    assert stock_examples(result.path) == stock_examples(source)
    published = tfds.builder_from_directory(result.path).info.features
    assert {key: type(published[key]) for key in cases} == {k: type(f) for k, f in features.items()}
    assert published["mask"].names == ["sky", "road"]
    assert published["steps"]["tag"].names == ["x", "y"]
    assert published["rounded"].doc.desc == "Kept as the source stores it."


@pytest.mark.parametrize(
    ("features", "example"),
    [
        (F.Translation(["de", "en"]), {"de": "Hund", "en": "dog"}),
        (F.Sequence({"x": F.ClassLabel(names=["a", "b"])}), {"x": [1, 0]}),
    ],
    ids=["translation", "sequence"],
)
def test_features_need_not_be_a_plain_dict(source, out, features, example):
    write_dataset(source, {"train": [example]}, features)
    assert stock_examples(build(source, out).path) == stock_examples(source)


def test_features_json_of_older_releases_is_read(source, out):
    def old(name, **content):
        return {"type": STOCK + name, "content": content}

    image = old("image_feature.Image", shape=[None, 2, 1], dtype="uint8", encoding_format=None)
    label = {"numClasses": "2"}
    stored = old(
        "features_dict.FeaturesDict",
        id=old("tensor_feature.Tensor", shape=[], dtype="int64"),
        sound=old(
            "audio_feature.Audio", file_format=None, shape=[None], dtype="int64", sample_rate=8
        ),
        frames=old("sequence_feature.Sequence", feature=image, length=None),
        label={
            "type": STOCK + "class_label_feature.ClassLabel",
            "proto_cls": "tensorflow_datasets.ClassLabel",
            "content": json.dumps(label),
        },
    )
    features = {
        "id": np.int64,
        "sound": F.Audio(sample_rate=8),
        "frames": F.Sequence(F.Image(shape=(None, 2, 1))),
        "label": F.ClassLabel(names=["cat", "dog"]),
    }
    example = {"id": 3, "sound": np.arange(2), "frames": [np.ones((1, 2, 1), "u1")], "label": 1}
    for name in ("new", "old"):
        write_dataset(source / name, {"train": [example]}, features)
    (source / "old/features.json").write_text(json.dumps(stored))
    expected = stock_examples(source / "new")
    assert stock_examples(build(source / "old", out / "alone").path) == expected
    assert build(source, out / "both").splits == {"train": 2}


@pytest.mark.parametrize(
    ("ours", "theirs", "difference"),
    [
        (F.Scalar(np.int32, optional=True), F.Scalar(np.int32), "optional"),
        (F.BBoxFeature(bbox_format="XYXY"), F.BBoxFeature(), "box, XYXY"),
        (F.LabeledImage(labels=["a", "b"]), F.LabeledImage(labels=["b", "a"]), "classes: b, a"),
    ],
    ids=["optional", "box format", "an image's labels"],
)
def test_features_of_one_shape_and_another_meaning_differ(ours, theirs, difference):
    [line] = schema.differences(*(features_json.declared({"x": x}) for x in (ours, theirs)))
    assert difference in line


def test_a_dataset_with_other_features_is_named(source, out):
    for name in "abc":
        write_dataset(source / name, {"train": pets([1])})
    (source / "c/label.labels.txt").write_text("dog\ncat\n")
    assert "label: found label (2 classes: dog, cat), expected" in failure(source, out)
    assert statuses(build(source, out, on_error="skip"))["c/train"] == "failed"


def test_a_snapshot_keeps_its_origin_under_another_name(source, tmp_path):
    write_dataset(source / "a", {"train": pets([4])})
    build(source, tmp_path / "first")
    second = build(tmp_path / "first", tmp_path / "second")
    assert "Left out tfds_run" in warnings(second)
    [((run, _), example)] = load(build(second.path, tmp_path / "third").path).items()
    assert run.endswith("1.0.0/train")
    assert example["source_origin"]["run"] == b"runset/made/1.0.0/train"
    assert example["source_source_origin"]["run"] == b"a/train"
    assert example["id"] == 4
    mixed = build([second.path, source], tmp_path / "mixed", options={"keep_origin": False})
    assert ids(mixed) == [4, 4]


def test_an_origin_that_means_something_else_is_kept(source, out):
    features = {"origin": F.ClassLabel(names=["Peru", "Mali"])}
    write_dataset(source, {"train": [{"origin": "Mali"}]}, features)
    result = build(source, out)
    [example] = load(result.path).values()
    names = tfds.builder_from_directory(result.path).info.features["source_origin"].names
    assert names[example["source_origin"]] == "Mali"


def test_of_several_versions_the_latest_finished_one_is_taken(source, tmp_path):
    for version, number in (("1.9.0", 1), ("1.10.0", 2), ("incomplete.AB12CD_2.0.0", 3)):
        write_dataset(source / "pets" / version, {"train": pets([number])})
    (source / "pets/3.0.0").mkdir()
    result = build(source, tmp_path / "latest")
    assert ids(result) == [2]
    assert "Left out 1.9.0" in warnings(result)
    assert ids(build(source, tmp_path / "all", options={"versions": "all"})) == [1, 2]


def test_a_changed_split_converts_alone(source, out):
    write_dataset(source / "a", {"train": pets([1, 2]), "test": pets([3])})
    build(source, out)
    shutil.rmtree(source / "a")
    write_dataset(source / "a", {"train": pets([1, 2]), "test": pets([3, 4, 5])})
    assert statuses(build(source, out)) == {"a/test": "built", "a/train": "reused"}


def cut_shard(folder):
    path = next(folder.glob("*-00001"))
    path.write_bytes(path.read_bytes()[:70])


def miscount(folder):
    edit_json(folder / "dataset_info.json", lambda i: i["splits"][0].update(shardLengths=[2, 3]))


def change_feature(key, **fields):
    def change(stored):
        features = stored["featuresDict"]["features"]
        features[key] = {**features["id"], **fields}

    return lambda folder: edit_json(folder / "features.json", change)


def as_parquet(folder):
    edit_json(folder / "dataset_info.json", lambda info: info.update(fileFormat="parquet"))


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (cut_shard, "cut off"),
        (miscount, "-00001: found 2 records, expected 3 as dataset_info.json says"),
        (lambda f: next(f.glob("*-00001")).unlink(), "1 of the 2 shards that dataset_info.json"),
        (lambda f: (f / "features.json").unlink(), "features.json is missing"),
        (change_feature("age"), "record 0: found no age, which features.json declares"),
        (
            change_feature("id", pythonClassName="lab.Mesh"),
            "id: found a lab.Mesh, expected a stock",
        ),
        (as_parquet, "found shards of the format parquet"),
    ],
)
def test_a_damaged_dataset_is_named(source, out, file_format, damage, fault):
    damage(write_dataset(source, {"train": pets(range(4))}, file_format=file_format))
    assert fault in failure(source, out)
