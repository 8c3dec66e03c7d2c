"""Built datasets that are large, partly downloaded, in new versions or of other encodings."""

import json
import pathlib
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds

import runsets
from hdf5_builds import assert_same, build, failure, statuses, warnings
from projects import DUMMY_DATA, records
from runsets.readers.tfds import splits
from tfds_samples import pets, write_dataset

F = tfds.features


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def ids(result, split=None):
    return sorted(int(example["id"]) for example in runsets.open(result.path, split=split))


def shards(folder):
    return sorted(folder.glob("*.tfrecord-*"))


def site(source, name, numbers):
    """Writes the next version of a dataset."""
    runsets.write(name, [{"id": number} for number in numbers], data_dir=source)


@pytest.mark.parametrize("edits", [{}, {"cast": {"pose": "float32"}}], ids=["plain", "edited"])
def test_a_split_converted_in_portions_is_the_same_run(source, tmp_path, monkeypatch, edits):
    write_dataset(source / "a/1.0.0", {"train": pets(range(7))})
    whole = build(source, tmp_path / "whole", **edits)
    monkeypatch.setattr(splits, "PORTION_BYTES", 1)
    parted = runsets.build(source, name="made", data_dir=tmp_path / "parted", workers=2, **edits)
    assert (len(shards(pathlib.Path(whole.path))), len(shards(pathlib.Path(parted.path)))) == (1, 4)
    assert [(run.name, run.uuid) for run in parted.runs] == [("a/1.0.0/train", whole.runs[0].uuid)]
    assert records(parted.path) == records(whole.path)
    assert runsets.verify(parted.path, deep=True, workers=0).ok
    assert [path.name for path in (tmp_path / "parted/tfds_run").glob("*-*")] == [
        whole.runs[0].uuid
    ]
    alone = tfds.builder(f"tfds_run/{whole.runs[0].uuid}", data_dir=tmp_path / "parted")
    assert alone.info.splits["train"].num_examples == 7
    assert not build(source, tmp_path / "parted", **edits).published


def test_a_bad_portion_fails_its_run(source, out, monkeypatch):
    folder = write_dataset(source / "a/1.0.0", {"train": pets(range(7))})
    monkeypatch.setattr(splits, "PORTION_BYTES", 1)
    bad = shards(folder)[2]
    bad.write_bytes(bad.read_bytes()[:-3])
    assert bad.name in failure(source, out)


def test_a_partial_download_is_used_when_asked_and_completed_later(source, out, tmp_path):
    folder = write_dataset(source / "a/1.0.0", {"train": pets(range(6))})
    missing = shards(folder)[1]
    missing.rename(tmp_path / "aside")
    assert "`--on-error skip` takes the others" in failure(source, out)
    result = build(source, out, on_error="skip")
    assert "1 of the 3 shards" in warnings(result) and missing.name in warnings(result)
    keys = {int(e["id"]): e["origin"]["key"] for e in runsets.open(result.path)}
    assert keys == {0: "0", 1: "1", 4: "4", 5: "5"}
    (tmp_path / "aside").rename(missing)
    assert ids(build(source, out)) == list(range(6))


def test_a_shard_that_goes_missing_takes_no_published_example_with_it(source, out):
    folder = write_dataset(source / "a/1.0.0", {"train": pets(range(6))})
    write_dataset(source / "b/1.0.0", {"train": pets([9])})
    build(source, out, on_error="skip")
    shards(folder)[1].unlink()
    result = build(source, out)
    assert statuses(result)["a/1.0.0/train"] == "failed"
    assert len(runsets.open("made", data_dir=out)) == 7


def test_a_glob_takes_just_those_shards(source, out):
    folder = write_dataset(source / "a/1.0.0", {"train": pets(range(6)), "test": pets([9])})
    assert ids(build(f"{folder}/*train*-0000[02]*", out)) == [0, 1, 4, 5]


def test_a_new_version_asks_before_it_leaves_its_split(source, out):
    for number, name in enumerate("ab"):
        site(source, name, [number])
    build(source / "runset", out, assign={"test": "b/1.0.0/train"})
    site(source, "b", [7])
    with pytest.raises(runsets.ConfirmationError, match=r"b/2.0.0/train \(test to train\)"):
        build(source / "runset", out)
    assert ids(build(source / "runset", out, assign={"test": "b/*/train"}), "test") == [1, 7]
    site(source, "b", [8])
    assert ids(build(source / "runset", out), "test") == [1, 7, 8]


def test_a_new_version_of_what_is_excluded_asks_too(source, out):
    for number, name in enumerate("ab"):
        site(source, name, [number])
    build(source / "runset", out, exclude=["b/1.0.0"])
    site(source, "b", [7])
    with pytest.raises(runsets.ConfirmationError, match=r"what is excluded: b/2\.0\.0/train"):
        build(source / "runset", out)
    assert ids(build(source / "runset", out, exclude=["b/*"])) == [0]


@pytest.mark.parametrize("inside", ["", "runset"])
def test_a_dataset_reads_neither_itself_nor_what_was_made_from_it(out, inside):
    for number, name in enumerate("ab"):
        site(out, name, [number])
    settings = {"options": {"keep_origin": False}}
    assert ids(build(out / inside, out, **settings)) == [0, 1]
    runsets.derive(runsets.open("made", data_dir=out), dict, name="copy", data_dir=out, workers=0)
    runsets.build(out / "runset/copy", name="again", data_dir=out, workers=0, **settings)
    result = build(out / inside, out)
    assert ids(result) == [0, 1] and warnings(result).count("it was made from made") == 2


def test_tensors_of_other_encodings_join_with_their_values(source, out):
    values = {}
    for number, encoding in enumerate(["none", "bytes", "zlib", "zlib"]):
        values[number] = np.random.default_rng(number).random((2, 3), np.float32)
        features = {
            "id": np.int64,
            "x": F.Tensor(shape=(2, 3), dtype=np.float32, encoding=encoding),
        }
        examples = [{"id": number, "x": values[number]}]
        write_dataset(source / f"d{number}/1.0.0", {"train": examples}, features)
        result = build(source, out)
        assert list(statuses(result).values()).count("built") == 1
    for example in tfds.as_numpy(tfds.builder_from_directory(result.path).as_dataset("train")):
        assert_same(example["x"], values.pop(example["id"]))
    assert not values and not build(source, out).published


def test_movi_as_it_is_published_joins_renders(source, out, tmp_path):
    ours = runsets.build(DUMMY_DATA / "0", kind="movi_a", data_dir=tmp_path / "ours", workers=0)
    builder = tfds.builder_from_directory(ours.path)
    stored = builder.info.features.to_json()
    plain = json.loads(json.dumps(stored).replace("zlib", "none").replace("bytes", "none"))
    assert plain != stored
    features = dict(F.FeatureConnector.from_json(plain).items())
    del features["origin"]
    for path, feature in builder.info.features["instances"].feature.items():
        if isinstance(feature, F.ClassLabel):  # JSON leaves out the names.
            features["instances"].feature[path].names = feature.names
    example = runsets.open(ours.path)[0]
    given = next(iter(tfds.as_numpy(builder.as_dataset("train"))))
    given["instances"]["bboxes"] = [
        [F.BBox(*box) for box in boxes] for boxes in given["instances"]["bboxes"].to_list()
    ]
    given["instances"]["bbox_frames"] = given["instances"]["bbox_frames"].to_list()
    write_dataset(source / "movi_a/1.0.0", {"train": [{k: given[k] for k in features}]}, features)
    shutil.copytree(DUMMY_DATA / "1", tmp_path / "renders/1")
    settings = tmp_path / "both.toml"
    settings.write_text(
        'name = "both"\n[[sources]]\npath = "source"\nkind = "tfds"\n'
        '[[sources]]\npath = "renders"\nkind = "movi_a"\n'
    )
    result = runsets.build(file=settings, data_dir=out, workers=0)
    joined = {each["origin"]["run"]: each for each in runsets.open(result.path)}
    assert len(joined) == 2
    theirs = next(each for name, each in joined.items() if "movi_a" in name)
    for key in ("video", "forward_flow", "depth"):
        assert_same(theirs[key], example[key])
    assert_same(theirs["instances"]["positions"], example["instances"]["positions"])


def test_what_a_source_says_of_itself_reaches_the_master(source, out):
    folder = write_dataset(source / "a/1.0.0", {"train": pets([3])})
    told = {
        "description": "Pets.",
        "citation": "@misc{pets}",
        "location": {"urls": ["https://example.org/pets"]},
        "redistributionInfo": {"license": "CC0"},
        "supervisedKeys": {"input": "id", "output": "label"},
    }
    path = folder / "dataset_info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | told))
    builder = tfds.builder_from_directory(build(source, out).path)
    info = builder.info
    assert (info.description, info.citation) == ("Pets.", "@misc{pets}")
    assert (info.homepage, info.redistribution_info.license) == ("https://example.org/pets", "CC0")
    assert list(tfds.as_numpy(builder.as_dataset("train", as_supervised=True))) == [(3, 1)]
