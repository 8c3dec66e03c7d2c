"""What the Kubric tests share: runs to edit, files decoded without runsets, and building."""

import contextlib
import io
import json
import pathlib
import re
import shutil
import struct
import tempfile
import zlib

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile

import runsets

SMALL = pathlib.Path(__file__).parents[2] / "dummy_data"
ODD = pathlib.Path(__file__).parents[1] / "data/kubric_odd"
FLOWS = ("forward_flow", "backward_flow")


def copy(target, source=SMALL / "0", *, without=()):
    """Returns a writable copy of a run, less the files that match the globs."""
    ignore = shutil.ignore_patterns(*without)
    return shutil.copytree(source, target, ignore=ignore, copy_function=shutil.copyfile)


def document(run, name="metadata.json"):
    return json.loads((run / name).read_text())


@contextlib.contextmanager
def editing(run, name="metadata.json"):
    content = document(run, name)
    yield content
    (run / name).write_text(json.dumps(content))


def layer(run, name):
    """Returns a layer's frames as other libraries decode them."""
    frames = []
    for path in sorted(run.glob(f"{name}_[0-9]*")):
        if path.suffix == ".tiff":
            frames.append(tifffile.imread(path))
        elif name == "segmentation":
            frames.append(np.array(PIL.Image.open(path)))
        else:
            frames.append(imagecodecs.png_decode(path.read_bytes()))
    return np.stack([np.atleast_3d(frame) for frame in frames])


def write_layer(run, name, frames, suffix="png"):
    for number, frame in enumerate(frames):
        path = run / f"{name}_{number:05}.{suffix}"
        if suffix == "png":
            path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(frame)))
        else:
            tifffile.imwrite(path, frame, photometric="rgb" if frame.shape[2] == 3 else None)


def png(header, stream, *extra):
    """Returns a PNG with right checksums around any header fields and pixel stream."""
    out = io.BytesIO()
    out.write(b"\x89PNG\r\n\x1a\n")
    head = struct.pack(">IIBBBBB", *header)
    for kind, body in [(b"IHDR", head), *extra, (b"IDAT", stream), (b"IEND", b"")]:
        out.write(struct.pack(">I", len(body)) + kind + body)
        out.write(struct.pack(">I", zlib.crc32(kind + body)))
    return out.getvalue()


def build(source, data_dir, kind=None, *, on_error="fail", split="train=1", **options):
    settings = {"kind": kind, "options": options, "on_error": on_error, "split": split}
    return runsets.build(source, name="scenes", data_dir=data_dir, workers=0, **settings)


def convert(source, kind=None, *, stock=False, **options):
    """Returns the examples, in order of run and key, and all the build's warnings as one text."""
    with tempfile.TemporaryDirectory() as data_dir:
        result = build(source, data_dir, kind, **options)
        if stock:
            import tensorflow_datasets as tfds

            dataset = tfds.builder_from_directory(result.path).as_dataset(split="train")
            found = list(tfds.as_numpy(dataset))
        else:
            found = list(runsets.open("scenes", split="train", data_dir=data_dir))
    found.sort(key=lambda example: (example["origin"]["run"], example["origin"]["key"]))
    warnings = [*result.warnings, *(text for run in result.runs for text in run.warnings)]
    return found, "\n".join(warnings)


def example(source, kind=None, **options):
    """Returns the one example of a run."""
    (only,), _ = convert(source, kind, **options)
    return only


def failures(source, kind=None, **options):
    """Returns why each bad run fails, by name."""
    with tempfile.TemporaryDirectory() as data_dir, pytest.raises(runsets.BuildError) as caught:
        build(source, data_dir, kind, **options)
    return {run.name: run.reason for run in caught.value.result.runs if run.status == "failed"}


def failure(source, kind=None, **options):
    (reason,) = failures(source, kind, **options).values()
    return reason


def text(value):
    return value.decode() if isinstance(value, bytes) else str(value)


def flatten(value, path=""):
    """Returns each leaf by path; a ragged one as `values` and `row_lengths`."""
    if isinstance(value, dict):
        children = (flatten(child, f"{path}/{key}".lstrip("/")) for key, child in value.items())
        return {key: leaf for child in children for key, leaf in child.items()}
    if path.endswith(("/bboxes", "/bbox_frames")):
        rows = [np.asarray(row) for row in value]
        lengths = np.array([len(row) for row in rows], np.int64)
        values = np.concatenate(rows) if rows else np.empty(0)
        return {f"{path}/values": values, f"{path}/row_lengths": lengths}
    return {path: np.asarray(value)}


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def same_examples(found, expected):
    found, expected = (flatten({**x, "origin": {}}) for x in (found, expected))
    assert found.keys() == expected.keys()
    for path in expected:
        np.testing.assert_array_equal(found[path], expected[path], err_msg=path, strict=True)


def matches(pattern, message):
    return re.search(pattern, message, re.DOTALL)
