"""HDF5 files of other layouts, odd types, damage, and links that lead elsewhere."""

import json
import re

import h5py
import imagecodecs
import numpy as np
import pytest

import runsets
from hdf5_builds import assert_same, at, build, failure, load, statuses, warnings
from hdf5_samples import frames, write_jsonl, write_robomimic

WHOLE = {"examples": "/"}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def write(path, contents):
    with h5py.File(path, "w") as file:
        file.update(contents)


def test_an_unknown_layout_asks_where_examples_live(source, out):
    write(source / "lab.h5", {f"trials/t{n}/force": np.arange(n) / 3 for n in (2, 10)})
    message = failure(source, out)
    assert "lab.h5: found trials at the top" in message
    assert "--option examples=" in message
    assert "Did you mean trials?" in failure(source, out, options={"examples": "trails/*"})
    result = build(source, out, options={"examples": "trials/*"})
    assert list(statuses(result)) == ["lab.h5/t2", "lab.h5/t10"]
    assert_same(load(result.path)["lab.h5/t10", "0"]["force"], np.arange(10) / 3)


def test_a_pattern_can_span_levels_and_end_at_datasets(source, out):
    write(source / "lab.dat", {"day1/runs/a": [1, 2], "day2/runs/a": [3]})
    result = build(source, out, kind="hdf5", options={"examples": "day*/runs/*", "files": "*.dat"})
    values = {run: x["value"].tolist() for (run, _), x in load(result.path).items()}
    assert values == {"lab.dat/day1/runs/a": [1, 2], "lab.dat/day2/runs/a": [3]}


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_every_dtype_comes_back_exactly(source, out, file_format):
    arrays = {
        "half": np.array([[6e-8, 65504, np.nan]], np.float16),
        "huge": np.array([2**64 - 1, 0], np.uint64),
        "words": np.array([2**32 - 1], np.uint32),
        "flags": np.array([True, False]),
        "none": np.empty((0, 3), np.int16),
        "scalars/third": np.float64(1 / 3),
        "scalars/huge": np.uint64(2**64 - 1),
        "scalars/small": np.int8(-5),
    }
    table = np.array([(1, [0.1, 0.2], b"ab")], [("id", ">u2"), ("xy", "f8", 2), ("tag", "S4")])
    with h5py.File(source / "lab.h5", "w") as file:
        file.update(arrays, table=table, wave=np.array([1 + 2j], np.complex64), title="é")
        file.update(names=["a", "bc"], origin=np.zeros(3), null=h5py.Empty("f4"))
        file["big_endian"] = np.array([0.1, 0.2], ">f8")
        file["alias"] = h5py.SoftLink("/scalars/third")
        file.create_dataset("lists", (2,), h5py.vlen_dtype("f8"))[1] = [0.7, 8]
        file["half"].attrs.update(unit="m", scale=np.float64(0.1), axes=["t", "x"])
    [example] = load(build(source, out, options=WHOLE, file_format=file_format).path).values()
    for path, array in (arrays | {"alias": arrays["scalars/third"]}).items():
        assert_same(np.asarray(at(example, path), array.dtype), array)
    assert_same(example["big_endian"], [0.1, 0.2])
    assert_same(example["table"]["id"], np.array([1], np.uint16))
    assert_same(example["table"]["xy"], [[0.1, 0.2]])
    assert_same(example["wave"]["imag"], np.array([2], np.float32))
    assert_same(example["source_origin"], np.zeros(3))
    assert_same(example["null"], np.empty(0, np.float32))
    assert (list(example["table"]["tag"]), list(example["names"])) == ([b"ab"], [b"a", b"bc"])
    assert example["title"] == "é".encode()
    assert_same(example["lists"]["values"], [0.7, 8])
    assert_same(example["lists"]["lengths"], [0, 2])
    attributes = example["attributes"]["half"]
    assert (attributes["unit"], attributes["scale"]) == (b"m", 0.1)
    assert list(attributes["axes"]) == [b"t", b"x"]


def test_rows_become_examples_and_appending_converts_only_the_end(source, out):
    pixels, labels = frames(np.random.default_rng(0), 7, 4, 6), np.arange(7) / 7
    files = np.array([bytes(imagecodecs.png_encode(frame)) for frame in pixels])

    def save(count):
        columns = {"image": pixels[:count], "label": labels[:count], "png": files[:count]}
        write(source / "test.h5", {**columns, "classes": ["a", "b"]})

    save(5)
    assert "found 2 rows in classes, expected 5" in failure(source, out, options={"rows": True})
    build(source, out, options={"rows": True, "block": 2, "static": "classes"})
    save(7)
    result = build(source, out)
    assert list(statuses(result).values()) == ["reused", "reused", "built", "built"]
    assert result.splits == {"test": 7}
    examples = {int(key): example for (_, key), example in load(result.path).items()}
    for path, expected in (("image", pixels), ("png", pixels), ("label", labels)):
        assert_same([examples[row][path] for row in range(7)], expected)
    assert list(examples[6]["classes"]) == [b"a", b"b"]


def test_rows_may_hold_lists_and_images_of_any_size(source, out):
    pictures = [frames(np.random.default_rng(0), 1, side, 4)[0] for side in (2, 5)]
    with h5py.File(source / "lab.h5", "w") as file:
        stored = file.create_dataset("picture", (2,), h5py.vlen_dtype("u1"))
        for row, pixels in enumerate(pictures):
            stored[row] = np.frombuffer(imagecodecs.png_encode(pixels), np.uint8)
        file.create_dataset("times", (2,), h5py.vlen_dtype("f8"))[1] = [0.1, 0.2]
    message = failure(source, out, options={"rows": True})
    assert "picture, row 1: found an image of shape (5, 4, 3), expected (2, 4, 3)" in message
    examples = load(build(source, out, options={"rows": True, "vary": "picture"}).path)
    for row, times in enumerate([[], [0.1, 0.2]]):
        assert_same(examples["lab.h5/0", str(row)]["picture"], pictures[row])
        assert_same(examples["lab.h5/0", str(row)]["times"], times)


def test_any_jsonl_joins_by_line_number(source, out):
    lines = [{"text": f"n{i}", "score": i / 2 if i else 0, "ids": [2**60] * i} for i in range(12)]
    lines[10]["note"] = {"odd": True}
    write_jsonl(source / "train.jsonl", lines)
    write(source / "audio_train.h5", {f"{i}/mel": np.full((i, 2), i) for i in range(12)})
    options = {"jsonl": "*.jsonl", "block": 5}
    examples = load(build(source, out, options=options).path, "train")
    for (_, key), example in examples.items():
        line, index = example["line"], int(key)
        assert_same(example["audio"]["mel"], np.full((index, 2), index))
        assert (line["text"].decode(), line["score"]) == (f"n{index}", index / 2)
        assert line["ids"].tolist() == [2**60] * index
        assert json.loads(line["note"] or "null") == lines[index].get("note")
    assert len(examples) == 12
    write_jsonl(source / "train.jsonl", [*lines, lines[0]])
    message = failure(source, out)
    assert "audio_train.h5: found no group for 1 of the 13 lines of train.jsonl: line 13" in message


def external_link(file, other):
    file["away"] = h5py.ExternalLink(str(other), "/values")


def soft_link_through_an_external_one(file, other):
    file["zone"] = h5py.ExternalLink(str(other), "/")
    file["away"] = h5py.SoftLink("/zone/values")


def external_storage(file, other):
    file.create_dataset("away", (8,), "u1", external=[(str(other), 0, 8)])


def virtual_dataset(file, other):
    layout = h5py.VirtualLayout((3,), "i8")
    layout[:] = h5py.VirtualSource(str(other), "values", (3,))
    file.create_virtual_dataset("away", layout)


def dangling_link(file, _):
    file["away"] = h5py.SoftLink("/gone")


def link_to_itself(file, _):
    file["away"] = h5py.SoftLink("/away")


def circle(file, _):
    file["away"] = file["/"]


def references(file, _):
    file.create_dataset("away", (1,), h5py.ref_dtype)[0] = file["here"].ref


@pytest.mark.parametrize(
    ("add", "fault"),
    [
        (external_link, "an external link to"),
        (soft_link_through_an_external_one, "an external link to"),
        (external_storage, "external storage in"),
        (virtual_dataset, "a virtual dataset"),
        (dangling_link, "a link to /gone, where there is nothing"),
        (link_to_itself, "a link to /away"),
        (circle, "a link to a group above"),
        (references, "references to other objects"),
    ],
)
def test_what_lies_outside_the_group_is_refused_and_can_be_dropped(
    tmp_path, source, out, add, fault
):
    write(tmp_path / "other.h5", {"values": [1, 2, 3]})
    with h5py.File(source / "lab.h5", "w") as file:
        file["here"] = [1]
        add(file, tmp_path / "other.h5")
    message = failure(source, out, options=WHOLE)
    assert re.search(rf"lab.h5: (.*\n  )?away(, zone)?: found {fault}", message)
    assert build(source, out, options={**WHOLE, "drop": "away,zone"}).splits == {"train": 1}


def test_a_dataset_that_was_never_written_is_reported(source, out):
    with h5py.File(source / "lab.h5", "w") as file:
        file.create_dataset("force", (4, 2), "f4", chunks=(1, 2))[:2] = 1
    assert "force was not written in full" in warnings(build(source, out, options=WHOLE))


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda data: data[:5000], "the file is truncated: found 5,000 bytes"),
        (lambda data: b"", "found 0 bytes that are not HDF5"),
        (lambda data: b"<html>Not found</html>", "found 22 bytes that are not HDF5"),
        (lambda data: data[: len(data) // 2].ljust(len(data), b"\0"), "damaged"),
    ],
)
def test_a_damaged_file_is_named(source, out, damage, fault):
    path = write_robomimic(source / "demo.hdf5")
    path.write_bytes(damage(path.read_bytes()))
    message = failure(source, out)
    assert "demo.hdf5: " in message
    assert fault in message


def test_an_empty_episode_fails_alone(source, out):
    with h5py.File(write_robomimic(source / "demo.hdf5"), "a") as file:
        file.create_group("data/demo_3")
    result = build(source, out, on_error="skip")
    assert list(statuses(result).values()) == ["built"] * 3 + ["failed"]
    assert "data/demo_3: found no dataset" in result.runs[3].reason


@pytest.mark.parametrize("options", [{"clip": 0}, {"rows": True, "steps": True}])
def test_options_that_make_no_sense_are_refused(source, out, options):
    write_robomimic(source / "demo.hdf5")
    with pytest.raises(runsets.UsageError, match=next(iter(options))):
        build(source, out, options=options)
