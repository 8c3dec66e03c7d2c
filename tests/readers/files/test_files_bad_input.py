"""A bad run of the kind `files` fails by name, with found against expected."""

import io
import os
import pickle
import re
import shlex
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import video_samples
from files_samples import LFS_POINTER, pixels, saved
from runsets import limits

ROWS = np.zeros((3, 2))
SOUND = {
    "a.png": pixels(),
    "a.jpg": pixels(),
    "a.tif": pixels(),
    "a.bmp": pixels(),
    "a.webp": pixels(),
    "a.exr": {"Z": np.ones((6, 8), np.float32)},
    "a.npy": ROWS,
    "a.npz": {"x": ROWS},
    "a.pkl": {"x": ROWS},
    "a.h5": {"x": ROWS},
    "a.parquet": {"x": [1, 2]},
    "a.json": {"x": [1, 2]},
    "a.jsonl": [{"x": 100_000}],
    "a.mp4": video_samples.pictures(3),
}


class Call:
    def __init__(self, function, *arguments):
        self.reduced = (function, arguments)

    def __reduce__(self):
        return self.reduced


def header(shape, descr="<f8"):
    file = io.BytesIO()
    described = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, described)
    return file.getvalue()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
def test_a_cut_off_file_is_named(bench, name, kept):
    data = (bench.write({f"take_1/{name}": SOUND[name]}) / "take_1" / name).read_bytes()
    text = bench.fault({name: data[: int(len(data) * kept)]})
    assert f"take_1/{name}" in text
    assert "Error:" not in text  # The mark of an exception that no reader expected.


@pytest.mark.parametrize("name", [*SOUND, "a.csv", "a.yaml", "a.txt"])
def test_a_git_lfs_pointer_is_called_that(bench, name):
    assert f"{name}: it is a Git LFS pointer" in bench.fault({name: LFS_POINTER})


def animation(image_format):
    first, second = (Image.fromarray(pixels(seed)) for seed in range(2))
    first.save(file := io.BytesIO(), image_format, save_all=True, append_images=[second])
    return file.getvalue()


def frames(*numbers):
    return {f"rgb/{number}.png": pixels() for number in numbers}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (frames(0, 1, 3, 4), "frame 2 is missing: found 4 files, expected 5 from 0 to 4"),
        (frames(0, 2), "frame 1 is missing"),
        (frames(0, 10, 30), "frame 20 is missing"),
        (frames("1", "01"), "rgb/01.png and take_1/rgb/1.png are the same frame"),
        (
            frames(0) | {"rgb/1.png": pixels(0, (5, 8, 3))},
            "1.png: found uint8[5, 8, 3], expected uint8[6, 8, 3]",
        ),
        (
            {"x_0.npy": ROWS, "x_1.npy": ROWS[:2]},
            "found shape (2, 2) in take_1/x_1.npy, expected (3, 2)",
        ),
        ({"step_0.npz": {"a": 1, "b": 2}, "step_1.npz": {"a": 1}}, "step_1.npz: found no b"),
        ({"a.pkl": [{"x": 1, "y": 2}, {"x": 1}]}, "a/y is missing from item 1"),
        ({"a.pkl": [2**53 + 1, 0.5]}, "found 9007199254740993, which no dtype holds exactly"),
        ({"a.npy": header((2**40, 8))}, "is cut off: found 128 bytes, expected 70,368,744,177,792"),
        (frames(0, 1, "1 (1)"), "1 (1).png lies among the frames of rgb"),
        ({"a.png": animation("png")}, "found an animation"),
        ({"a.webp": animation("webp")}, "found an animation"),
        ({"a.tif": animation("tiff")}, "found 2 pages"),
        ({"a.npy": []}, "found no values in take_1/a.npy"),
        ({"a.npy": header((1,), "<U1") + b"\xff" * 4}, "found text that is not Unicode"),
        ({"a.npy": b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"}, "cut off, or is not NumPy's"),
        ({"a.npy": saved(".npy", ROWS) * 2}, "has more after it"),
        ({"a.pkl": pickle.dumps(1) + pickle.dumps(2)[:-1]}, "the pickle is cut off"),
        ({"a.pkl": zipped({"archive/data.pkl": b""})}, "`torch.save` writes such files"),
        ({"a.npz": zipped({"x.bin": b""})}, "expected only NumPy's arrays"),
        ({"a.csv": "t,x\n0,1\n1"}, "a.csv, line 3: found 1 cells, expected 2"),
        ({"a.csv": "t,x\ns,rad\n0,1\n1,2\n"}, "line 2"),
        ({"a.csv": "t,x\n0,5,1,5\n1,5,2,5\n"}, "With decimal commas"),
        ({"a.csv": "t,x,x\n0,1,2\n"}, "the header has x more than once"),
        ({"a.csv": "t,x\n"}, "a header and no rows"),
        ({"a.csv": "t,é\n0,1\n".encode("cp1252")}, 'save it as "CSV UTF-8"'),
        ({"a.csv": "t,x\n0,1\n".encode("utf-16")}, 'save it as "CSV UTF-8"'),
        ({"a.parquet": {"x": pa.array([1, None])}}, "a/x has no value in row 1"),
        ({"a.parquet": {"x": [[1], [1, 2]]}}, "`--option vary=a/x`"),
        ({"a.jsonl": '{"x": 1}\n\n{"x": [1]}\n'}, "in line 3"),
        ({"a.yaml": "x: [1"}, "found broken YAML"),
        ({"a.yaml": "x: &x [*x]"}, "inside what it stands for"),
        ({"a.json": {"x": 1}, "a/x.npy": ROWS}, "found the field a/x a second time"),
        ({"a.npy": ROWS, "a/x.npy": ROWS}, "a/x"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(bench, files, message):
    text = bench.fault(files)
    assert message in text
    assert "Error:" not in text


def test_streams_of_unequal_length_fail_only_where_steps_are_asked_for(bench):
    files = {"wrist.mp4": video_samples.pictures(3), "joints.csv": "x\n1\n2\n3\n4\n5\n"}
    for options in ({"steps": True}, {"clip": 2}):
        text = bench.fault(files, **options)
        assert all(word in text for word in ("wrist", "joints/x", "3", "5")), text
    assert len(bench.read(files)["wrist"]) == 3


@pytest.mark.parametrize("name", ["a.pkl", "a.npy", "a.npz", "a.yaml"])
def test_code_that_a_file_names_is_not_run(bench, tmp_path, name):
    trap = tmp_path / "made_by_the_file"
    value = {"x": Call(os.mkdir, str(trap))}
    if name == "a.yaml":
        value = f"x: !!python/object/apply:os.mkdir [{trap}]"
    text = bench.fault({name: value})
    assert name in text and "mkdir" in text
    assert not trap.exists()


def laughs():
    levels = [f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(12)]
    return "\n".join(["l0: &l0 ha", *levels])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.yaml": laughs()}, "bytes that the YAML expands to"),
        ({"a.yaml": "[" * 300 + "]" * 300}, "levels of nesting"),
        ({"a.json": "[" * 40 + "1" + "]" * 40}, "axes"),
        ({"a.npy": header((0, 2**30, 2**30))}, "items in an array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_small_file_that_stands_for_too_much_is_refused(bench, files, message):
    assert message in bench.fault(files)


@pytest.mark.parametrize(
    ("lowered", "files", "message"),
    [
        ("TABLE_BYTES", {"a.csv": "x\n" + "1\n" * 9000}, "bytes in a file of this format"),
        ("ZIPPED_BYTES", {"a.npz": {"x": np.zeros(10**6)}}, "bytes that the npz unpacks to"),
        ("ARRAY_BYTES", {"a.parquet": {"x": np.zeros(10**4)}}, "bytes that the table unpacks to"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_size_has_a_limit(bench, monkeypatch, lowered, files, message):
    monkeypatch.setattr(limits, lowered, 10_000)
    assert message in bench.fault(files)


@pytest.mark.parametrize(
    ("option", "files"),
    [
        ("drop", {"a.jsonl": [{"x": 1, "left arm": 1, "pos[0]": 1}, {"x": 2}]}),
        ("drop", {"a.parquet": {"x": [1, 2], "left arm": [1, None], "pos[0]": [1, None]}}),
        ("vary", {"a.jsonl": [{"left arm": row, "pos[0]": row} for row in ([1], [1, 2])]}),
    ],
)
def test_pasted_advice_keeps_the_advice_that_was_followed_before(bench, option, files):
    options = {}
    for _ in range(2):
        (flag,) = re.findall("`(--option .*?)`", bench.fault(files, **options))
        options[option] = shlex.split(flag)[1].removeprefix(f"{option}=")
    assert "a" in bench.read(files, **options)
