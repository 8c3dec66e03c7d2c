"""Stock `tfds.load` opens an export by the name that a script has hard-coded."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

import report_samples
import runsets
import tfds_samples
from export_readers import export
from runsets import schema
from view_checks import STORES, assert_same, from_tf

DIGIT = {"image": schema.Image((28, 28, 1)), "label": schema.Label(num_classes=10)}


def digits(data_dir, features=DIGIT, **settings):
    def example(n):
        return {"image": np.full(features["image"].shape, n, "uint8"), "label": n}

    runs = {"a": [example(1), example(2)], "b": [example(3)], "test": [example(4)]}
    return report_samples.write(data_dir, runs, features=features, **settings)


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    return digits(tmp_path_factory.mktemp("digits"))


def load(name, folder, split="train"):
    """Loads as a script would, except that nothing may be downloaded."""
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    examples = tfds.load(name, split=split, data_dir=folder, download=False, read_config=config)
    return [from_tf(example) for example in examples]


@pytest.mark.parametrize("kind", ["movi", "rlds"])
def test_a_script_gets_the_views_values(kind, tmp_path_factory, tmp_path):
    built = report_samples.built(kind, tmp_path_factory)
    result = export(built, tmp_path, "tfds", name="movi_e/256x256")
    for split in result.splits:
        expected = list(runsets.open(built, split=split))
        assert_same(load("movi_e/256x256", tmp_path, split), expected)


@pytest.mark.parametrize("store", STORES, ids=str)
def test_every_layout_and_file_format_gives_what_load_opens(store, tmp_path):
    built = digits(tmp_path / "data", **store)
    export(built, tmp_path / "out", "tfds", split={"train": "train", "test": "validation"})
    assert_same(load("made", tmp_path / "out"), list(runsets.open(built, split="train")))
    assert [example["label"] for example in load("made", tmp_path / "out", "validation")] == [4]


def test_array_record_serves_a_data_source(snapshot, tmp_path):
    result = export(snapshot, tmp_path, "tfds", file_format="array_record")
    assert [example["label"] for example in eval(result.load)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("name", "full_name"),
    [
        ("mine", "mine:1.0.0"),
        ("MyDigits", "my_digits:1.0.0"),
        ("mine:0.1.0", "mine:0.1.0"),
        ("mine/small:2.*.*", "mine/small:2.0.0"),
        # TFDS has classes for these, with versions and configs of their own.
        ("mnist", "mnist:3.0.1"),
        ("mnist/other", "mnist/other:1.0.0"),
        ("mnist_corrupted", "mnist_corrupted/identity:1.0.0"),
        ("mnist_corrupted/fog", "mnist_corrupted/fog:1.0.0"),
        ("mnist_corrupted:4.*.*", "mnist_corrupted/identity:4.0.0"),
        ("cifar10:3.0.2", "cifar10:3.0.2"),
    ],
)
def test_the_export_lies_where_tfds_looks(snapshot, name, full_name, tmp_path):
    assert export(snapshot, tmp_path, "tfds", name=name).name == full_name
    # A class that found no files would ask the network, so look first.
    assert (tmp_path / full_name.replace(":", "/") / "dataset_info.json").exists()
    examples = load(name, tmp_path)
    assert [(each["label"], each["image"][0, 0, 0]) for each in examples] == [
        (1, 1),
        (2, 2),
        (3, 3),
    ]
    assert tfds.builder(name, data_dir=tmp_path).is_prepared()


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"image": schema.Image((8, 8, 1))}, r"image: found uint8\[8,8,1\].*expected uint8\[28"),
        ({"image": schema.Tensor((28, 28, 1), "uint8")}, "image: found .*tensor.*expected .*image"),
    ],
)
def test_a_name_whose_class_would_misread_the_records_is_refused(changed, message, tmp_path):
    built = digits(tmp_path / "data", DIGIT | changed)
    with pytest.raises(runsets.UsageError, match=f"{message}.*as in mnist:3.0.1"):
        export(built, tmp_path / "out", "tfds", name="mnist")
    assert not (tmp_path / "out").exists()
    export(built, tmp_path / "out", "tfds", name="mnist:3.0.1")
    expected = list(runsets.open(built, split="train"))
    assert_same(load("mnist:3.0.1", tmp_path / "out"), expected)


def test_other_names_of_classes_than_those_in_tfdss_code_are_refused(tmp_path):
    built = digits(tmp_path / "data", DIGIT | {"label": schema.Label(list("abcdefghij"))})
    with pytest.raises(runsets.UsageError, match="its own builder class"):
        export(built, tmp_path / "out", "tfds", name="fashion_mnist")


def test_a_data_directory_keeps_its_other_datasets(snapshot, tmp_path):
    tfds_samples.write_dataset(tmp_path / "pets/2.0.0", {"train": tfds_samples.pets([7])})
    export(snapshot, tmp_path, "tfds", name="mine/a")
    export(snapshot, tmp_path, "tfds", name="mine/b")
    with pytest.raises(runsets.UsageError, match="holds something else"):
        export(snapshot, tmp_path, "tfds", name="pets:2.0.0")
    with pytest.raises(runsets.UsageError, match=r"version 2\.0\.0, which TFDS would open"):
        export(snapshot, tmp_path, "tfds", name="pets")
    export(snapshot, tmp_path, "tfds", name="pets:1.0.0")
    sizes = [len(load(name, tmp_path)) for name in ("mine/a", "mine/b", "pets:1.0.0", "pets")]
    assert sizes == [3, 3, 3, 1]


def test_the_first_config_becomes_the_default_and_stays_it(snapshot, tmp_path):
    export(snapshot, tmp_path, "tfds", name="mine/a:1.2.0")
    export(snapshot, tmp_path, "tfds", name="mine/b:1.2.0", split={"test": "train"})
    assert (tmp_path / "mine/.config/metadata.json").read_text() == '{"default_config_name": "a"}'
    assert len(load("mine", tmp_path)) == 3


def test_a_config_hides_no_dataset_that_has_none(snapshot, tmp_path):
    export(snapshot, tmp_path, "tfds", name="mine")
    export(snapshot, tmp_path, "tfds", name="mine/b", split={"test": "train"})
    assert len(load("mine", tmp_path)) == 3


def test_a_class_of_tfdss_chooses_the_default_config(snapshot, tmp_path):
    export(snapshot, tmp_path, "tfds", name="mnist_corrupted/fog")
    assert "identity" in (tmp_path / "mnist_corrupted/.config/metadata.json").read_text()


def test_an_export_beside_its_dataset_outlives_it(tmp_path):
    export(digits(tmp_path), tmp_path, "tfds", name="mine/a")
    runsets.rm("made", data_dir=tmp_path, yes=True)
    runsets.gc(data_dir=tmp_path)
    assert [example["label"] for example in load("mine/a", tmp_path)] == [1, 2, 3]
