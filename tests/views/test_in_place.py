"""Datasets that stock TFDS built, opened where they lie."""

import os
import pathlib
import pickle
import shutil
import subprocess
import sys

import pytest

import runsets
from runsets.shards import foreign_shards
from tfds_samples import pets, write_dataset
from view_checks import assert_same, from_tf

SPLITS = {"train": pets(range(30)), "test": pets([40, 41, 42])}


@pytest.fixture(scope="module", params=["tfrecord", "array_record"])
def built(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "pets/1.0.0"
    return write_dataset(folder, SPLITS, file_format=request.param, shard_size=20)


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built, tmp_path / "pets/1.0.0")


def shard(folder, number, split="train"):
    return sorted(folder.glob(f"pets-{split}.*"))[number]


def test_views_batches_and_queries_give_what_was_written(folder):
    before = {path: path.stat().st_mtime_ns for path in folder.parent.rglob("*")}
    view = runsets.open(folder, split="train")
    assert [each["id"] for each in view] == list(range(30))
    assert_same(view[17]["pose"], SPLITS["train"][17]["pose"])
    assert view.batch(list(range(29, 5, -1)))["id"].tolist() == list(range(29, 5, -1))
    assert view.where("label = 1").indices.tolist() == list(range(1, 30, 2))
    assert view.features["label"].names == ("cat", "dog")
    counts = runsets.query(folder, "SELECT split, count(*) n FROM examples GROUP BY 1 ORDER BY 1")
    assert counts.to_pydict() == {"split": ["test", "train"], "n": [3, 30]}
    origin = view.origin(23)
    assert (origin.dataset, origin.run, origin.key) == ("pets:1.0.0", "train/00001", "23")
    assert (origin.number, origin.source) == (3, str(shard(folder, 1)))
    assert {path: path.stat().st_mtime_ns for path in folder.parent.rglob("*")} == before


def test_another_process_reads_a_pickled_view_without_tensorflow(built):
    code = (
        "import pickle, sys; view = pickle.load(sys.stdin.buffer); "
        "print(view[1]['id'], 'tensorflow' in sys.modules, 'tensorflow_datasets' in sys.modules)"
    )
    given = pickle.dumps(runsets.open(built, split="test"))
    done = subprocess.run([sys.executable, "-c", code], input=given, capture_output=True)
    assert done.stdout.split() == [b"41", b"False", b"False"], done.stderr


def test_only_shards_that_are_read_are_indexed_and_only_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = write_dataset(tmp_path / "pets/1.0.0", SPLITS, shard_size=10)
    assert runsets.open(folder, split="train")[12]["id"] == 12
    (index,) = (tmp_path / "cache/runsets/indexes").iterdir()
    monkeypatch.setattr(foreign_shards, "IndexWriter", None)
    done = runsets.open(folder, split="train")[10:20].batch(slice(None))
    assert done["id"].tolist() == list(range(10, 20))
    assert list(index.parent.iterdir()) == [index]


def test_a_dataset_that_was_built_again_is_not_stale(folder, built):
    assert len(runsets.open(folder, split="test").where("id = 41")) == 1
    file_format = "tfrecord" if any(folder.glob("*tfrecord*")) else "array_record"
    shutil.rmtree(folder)
    write_dataset(folder, {"test": pets([46, 47, 48])}, file_format=file_format, shard_size=20)
    view = runsets.open(folder, split="test")
    assert [each["id"] for each in view] == [46, 47, 48]
    assert len(view.where("id = 41")) == 0


def test_a_partial_download_reads_where_it_can(folder):
    missing = shard(folder, 0)
    missing.unlink()
    view = runsets.open(folder, split="train")
    assert [each["id"] for each in view[20:]] == list(range(20, 30))
    with pytest.raises(runsets.DataError, match=f"{missing.name} is missing. Copy it"):
        view[3]


@pytest.mark.parametrize("damage", ["cut", "other count"])
def test_a_damaged_shard_is_named(folder, damage):
    path = shard(folder, 0)
    cut = path.read_bytes()[: path.stat().st_size // 100]
    path.write_bytes(cut if damage == "cut" else shard(folder, 1).read_bytes())
    with pytest.raises(runsets.DataError, match=path.name):
        runsets.open(folder, split="train")[0]


def test_the_report_names_the_dataset_and_flags_a_missing_shard(folder, tmp_path):
    shard(folder, 1).unlink()
    done = runsets.report(folder, output=tmp_path / "page.html", data_dir=tmp_path, workers=0)
    assert (done.dataset, done.runs) == ("pets:1.0.0", 3)
    assert {flag.run for flag in done.flags} == {"train/00001"}
    assert "History" not in pathlib.Path(done.path).read_text()


def test_deriving_from_it_points_to_the_tfds_kind(built, tmp_path):
    with pytest.raises(runsets.UsageError, match="kind='tfds', map=function"):
        runsets.derive(runsets.open(built), dict, name="same", data_dir=tmp_path, workers=0)


@pytest.mark.skipif(not os.environ.get("RUNSETS_SAMPLES"), reason="RUNSETS_SAMPLES is not set")
def test_bridge_reads_as_tfds_does_and_draws(tmp_path):
    import tensorflow_datasets as tfds

    path = pathlib.Path(os.environ["RUNSETS_SAMPLES"], "rlds/bridge_dataset/1.0.0")
    stock = [from_tf(each) for each in tfds.builder_from_directory(path).as_dataset("val")]
    view = runsets.open(path, split="val")
    assert_same(list(view), stock)
    window = view.windows({"steps/action": (0, 4)})[1]
    assert_same(window["steps"]["action"], stock[0]["steps"]["action"][1:5])
    assert runsets.show(path, output=tmp_path / "first.png").frames
    done = runsets.report(path, output=tmp_path / "page.html", data_dir=tmp_path, workers=0)
    assert "data:image" in pathlib.Path(done.path).read_text()
