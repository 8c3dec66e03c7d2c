"""Runs that are written from Python, and a dataset's description and metadata."""

import shutil

import numpy as np
import pytest

import runsets
import tfds_samples
from projects import statuses
from runsets import schema
from view_checks import assert_reads_as_stock, assert_same, numbers, write_numbers

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


def read_back(name="a", **options):
    view = runsets.open(name, **options)
    return list(view.select(*view.features.keys() - {"origin"}))


def described(name="a"):
    fields = schema.fields(runsets.open(name).features)
    return {path: field.describe() for path, field in fields.items() if "origin" not in path}


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_inferred_features_give_every_value_back_exactly(file_format):
    examples = [
        {
            "exact": np.float64(0.1 + n),
            "huge": np.array([2**64 - 1 - n, 0], "uint64"),
            "points": RNG.random((n, 3)),
            "grid": RNG.random((n + 1, 2 - n)).astype("float16"),
            "flags": np.array([True, n > 0]),
            "nested": {"text": "é" * n, "words": np.array(["a", "bc"][:n], object)},
            "rows": [np.arange(i, dtype="int32") for i in range(2 * n + 2)],
        }
        for n in range(3)
    ]
    result = runsets.write("a", iter(examples), file_format=file_format)
    assert_same(read_back(), examples)
    assert described()["points"] == "float64[?,3]" and described()["flags"] == "bool[2]"
    assert_reads_as_stock(result.path)


def test_python_values_take_the_type_that_holds_them_all():
    runsets.write(
        "a",
        [
            {"x": 0, "ids": [], "blob": b"text?", "things": [], "matrix": [[1, 2]]},
            {
                "x": 0.1,
                "ids": [2**60],
                "blob": b"\xff",
                "things": [{"k": "v"}],
                "matrix": [[1.5, 2]],
            },
        ],
    )
    assert described() == {
        "blob": "string",
        "ids": "int64[?]",
        "matrix": "float64[?,2]",
        "things/k": "text[?]",
        "x": "float64",
    }
    view = runsets.open("a")
    assert list(view["blob"]) == [b"text?", b"\xff"]
    assert (view["x", 1], view["ids", 1, 0]) == (0.1, 2**60)


def test_declared_features_can_be_ours_or_those_of_tfds():
    import tensorflow_datasets as tfds

    features = {
        "photo": schema.Image((None, None, 3), "uint16"),
        "kind": tfds.features.ClassLabel(names=["cat", "dog"]),
        "in": {"caption": str, "curve": tfds.features.Tensor(shape=(None,), dtype=np.float64)},
    }
    photo = RNG.integers(2**16, size=(4, 5, 3), dtype="uint16")
    inner = {"caption": "a dog", "curve": RNG.random(3)}
    result = runsets.write(
        "a", [("k", {"photo": photo, "kind": "dog", "in": inner})], features=features
    )
    assert_same(read_back(), [{"photo": photo, "kind": np.int64(1), "in": inner}])
    assert runsets.open("a").origin(0).key == "k"
    assert_reads_as_stock(result.path)


def test_a_generator_may_reuse_its_array():
    def examples():
        buffer = np.zeros(2)
        for _ in range(3):
            buffer += 1
            yield {"x": buffer}

    runsets.write("a", examples())
    assert np.asarray(runsets.open("a")["x", :, 0]).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ([{"x": 1}, {"x": "one"}], "example 1: x: found text, expected int64"),
        ([{"x": 1}, {"y": 1}], "example 1: x: present in only some"),
        ([{"x": np.int64(1)}, {"x": np.float64(1)}], "x: found float64, expected int64"),
        ([{"x": 2**53 + 1}, {"x": 0.5}], "example 0: x: .* cannot hold exactly"),
        ([{"x": "a"}, {"x": b"a"}], "both text and bytes"),
        ([{"x": None}], "x: found None"),
        ([{"x": 1j}], "x: TFDS cannot store complex128"),
        ([{"x": []}], "x: every list is empty"),
        ([{"x": {}}], "x: found an empty dict"),
        ([{"x": 1, "origin": "here"}], "origin: runsets adds"),
        ([("k", {"x": 1}), ("k", {"x": 2})], "Two examples have the key k"),
        ([3], "example 0: found 3, expected a dict"),
        ({"x": [1, 2]}, "expected a list of examples"),
        ([], "no examples"),
    ],
)
def test_what_cannot_be_stored_exactly_is_refused(examples, message, data_dir):
    with pytest.raises(runsets.RunsetsError, match=message):
        runsets.write("a", examples)
    assert not list(data_dir.glob("runset/a/*.0.0"))


def test_later_runs_must_fit_the_published_features():
    runsets.write("a", [{"x": np.zeros(3, "float32")}])
    runsets.write("a", [{"x": [1, 2, 0.5]}], split="test")
    assert_same(read_back(split="test"), [{"x": np.array([1, 2, 0.5], "float32")}])
    with pytest.raises(runsets.DataError, match=r"x: found shape \(4,\), expected \(3,\)"):
        runsets.write("a", [{"x": np.zeros(4, "float32")}])
    with pytest.raises(runsets.DataError, match="float32 cannot hold exactly"):
        runsets.write("a", [{"x": [0.1, 0, 0]}])
    with pytest.raises(runsets.DataError, match=r"x: found int64, expected float32\[3\]"):
        runsets.write("a", [{"x": 1}], features={"x": np.int64})


def test_nothing_is_rounded_to_fit_a_dataset_that_tfds_wrote(tmp_path):
    source = tmp_path / "pets/1.0.0"
    tfds_samples.write_dataset(source, {"train": [{"x": 0.25}]}, {"x": np.float64})
    runsets.build(source, name="a", workers=0)
    with pytest.raises(runsets.DataError, match=r"x: found 0\.1, which float32 cannot hold"):
        runsets.write("a", [{"x": 0.1}])
    runsets.write("a", [{"x": 0.5}])
    assert sorted(runsets.open("a")["x"]) == [0.25, 0.5]


def test_a_run_can_be_excluded_again():
    for n in range(2):
        runsets.write("a", [{"n": n}], run=f"r{n}")
    runsets.build(name="a", exclude="r0", workers=0)
    assert numbers(runsets.open("a")) == [1]
    with pytest.raises(runsets.UsageError, match="excludes the run r0"):
        runsets.write("a", [{"n": 0}], run="r0")


def test_a_name_is_written_again_only_deliberately():
    first = runsets.write("a", [{"n": 1}], run="r")
    again = runsets.write("a", [{"n": 1}], run="r")
    assert (again.dataset, again.published, statuses(again)) == (
        first.dataset,
        False,
        {"r": "reused"},
    )
    with pytest.raises(runsets.UsageError, match="replace=True"):
        runsets.write("a", [{"n": 2}], run="r")
    with pytest.raises(runsets.ConfirmationError):
        runsets.write("a", [{"n": 1}], run="r", split="test")
    runsets.write("a", [{"other": "fields"}], run="r", replace=True)
    assert (read_back(), numbers(runsets.open("a:1.0.0"))) == ([{"other": "fields"}], [1])
    with pytest.raises(runsets.UsageError, match="never changes"):
        runsets.write("a:1.0.0", [{"n": 1}])


def test_an_unnamed_run_is_named_by_its_content():
    results = [runsets.write("a", [{"n": n}]) for n in (1, 1, 2)]
    assert [result.published for result in results] == [True, False, True]
    assert sorted(numbers(runsets.open("a"))) == [1, 2]


def test_a_written_run_outlives_builds_packing_gc_and_copying(project, tmp_path):
    project.add("0", "1").build()
    example = runsets.open("scenes", run="0")[0]
    example["video"] = 255 - example["video"]
    runsets.write("scenes", [example], run="negative", split="extra")
    del example["origin"]
    with pytest.raises(runsets.UsageError, match="not written from Python"):
        runsets.write("scenes", [example], run="0", replace=True)

    project.add("2").refresh(layout="pack")
    runsets.gc(keep=1, grace=0)
    shutil.rmtree(project.data_dir / "written_run")
    project.refresh(layout="link", file_format="array_record")
    runsets.copy("scenes", tmp_path / "elsewhere")
    shutil.rmtree(project.data_dir)
    project.add("3").build(data_dir=tmp_path / "elsewhere")
    assert_same(read_back("scenes", split="extra", data_dir=tmp_path / "elsewhere"), [example])
    assert len(runsets.open("scenes", data_dir=tmp_path / "elsewhere")) == 5


def test_description_and_metadata_are_published_and_inherited(data_dir):
    import tensorflow_datasets as tfds

    write_numbers(data_dir, sizes=[2], description="Counting.", metadata={"old": True})
    runsets.annotate("numbers", metadata={"rate": np.float32(0.5), "axes": ("x", "é")})
    runsets.write("numbers", runsets.open("numbers")[:1], run="copy")
    view, info = runsets.open("numbers"), tfds.builder("runset/numbers", data_dir=data_dir).info
    assert view.metadata == dict(info.metadata) == {"rate": 0.5, "axes": ["x", "é"]}
    assert view.description == info.description == "Counting."
    assert runsets.open("numbers:1.0.0").metadata == {"old": True}
    assert not runsets.annotate("numbers", description="Counting.").published


@pytest.mark.parametrize("metadata", [{"a": {1: 2}}, {"a": float("nan")}, {"a": {3}}, [1]])
def test_metadata_that_json_would_change_is_refused(metadata):
    with pytest.raises(runsets.UsageError, match="metadata"):
        runsets.write("a", [{"n": 1}], metadata=metadata)
