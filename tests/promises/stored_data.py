"""Makes and unpacks an archive of what a release stores: a dataset of every kind, and views.

| In the archive | What |
|---|---|
| `sources/`, `extended_sources/` | the made-up runs; the same with one more |
| `data/` | the data directory |
| `views.pickle` | views by name |
| `contents.json` | how each dataset was built, and digests of the values that the release read |
"""

import hashlib
import json
import pathlib
import pickle
import shutil
import sys
import tarfile

import numpy as np
import PIL.Image
import xxhash

import kind_suites
import kubric_samples
import runsets

RELEASES = pathlib.Path(__file__).parents[1] / "data" / "releases"
QUIETLY = {"workers": 0, "progress": False}

# The datasets take these in turn.
_FORMS = [
    {"layout": "link", "file_format": "tfrecord"},
    {"layout": "pack", "file_format": "tfrecord"},
    {"layout": "link", "file_format": "array_record"},
    {"layout": "link", "file_format": "tfrecord"},
    {"layout": "pack", "file_format": "array_record"},
]
_RENDER_SIZE = 8


def write_notes(data_dir, run, start=0):
    """Writes a run of the dataset `written`. Recorded releases did the same, so never change it."""
    examples = [
        {"number": n, "text": f"note {n}", "points": np.full((n % 3, 2), n / 7)}
        for n in range(start, start + 3)
    ]
    return runsets.write("written", examples, run=run, data_dir=data_dir)


def derive_doubles(data_dir):
    """Derives the dataset `derived`. The function's code is in its UUIDs, so never change it."""

    def double(example):
        return {"number": 2 * example["number"], "words": example["text"].split()}

    view = runsets.open("written", data_dir=data_dir)
    return runsets.derive(view, double, name="derived", **QUIETLY)


def value_digests(view):
    """Returns each field's dtype, shape and a digest of its values, for every example in order."""
    return [dict(_leaf_digests(example, "")) for example in view]


def make(archive, scratch):
    """Writes the archive with the imported runsets, working in the empty folder `scratch`."""
    data_dir = scratch / "data"
    builds = _write_sources(scratch)
    for name, build in builds.items():
        source = scratch / "sources" / build["source"]
        runsets.build(source, name=name, data_dir=data_dir, **build["settings"], **QUIETLY)
    write_notes(data_dir, "first")
    derive_doubles(data_dir)
    views = _views(data_dir)
    with open(scratch / "views.pickle", "wb") as file:
        _ViewPickler(file, scratch).dump(views)
    names = [*builds, "written", "derived"]
    contents = {
        "bytecode": sys.implementation.cache_tag,
        "builds": builds,
        "values": {name: value_digests(runsets.open(name, data_dir=data_dir)) for name in names},
        "views": {name: [repr(view), value_digests(view)] for name, view in views.items()},
    }
    (scratch / "contents.json").write_text(json.dumps(contents, indent=1))
    shutil.rmtree(data_dir / ".runsets")
    for pattern in ("manifest.json", ".state.json"):
        for path in data_dir.rglob(pattern):
            _replace_folder(path, scratch, "/runs")
    with tarfile.open(archive, "x:xz") as tar:
        for path in sorted(scratch.iterdir()):
            tar.add(path, path.name, filter=_without_owner)


def read_contents(archive):
    with tarfile.open(archive) as tar:
        return json.load(tar.extractfile("contents.json"))


def unpack(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")


def load_views(folder):
    """Returns the views of an archive that was unpacked into this folder."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, relative_path):
            return f"{folder}{relative_path}"

    with open(folder / "views.pickle", "rb") as file:
        return Unpickler(file).load()


class _ViewPickler(pickle.Pickler):
    """Pickles as usual, except that the snapshots' paths leave out the folder."""

    def __init__(self, file, folder):
        super().__init__(file)
        self._folder = str(folder)

    def persistent_id(self, value):
        if isinstance(value, str) and value.startswith(self._folder):
            return value.removeprefix(self._folder)
        return None


def _write_sources(scratch):
    """Writes the sources, and returns each dataset's source and settings by its name."""
    builds = {}
    for number, (title, suite) in enumerate(kind_suites.SUITES.items()):
        name = title.removeprefix("Test").lower()
        is_render = issubclass(suite, kind_suites.Renders)
        source = "renders" if is_render else name
        for folder, runs in (("sources", 2), ("extended_sources", 3)):
            path = scratch / folder / source
            if not path.exists():
                path.mkdir(parents=True)
                suite().write_source(path, runs)
                if is_render:
                    _shrink_renders(path)
        settings = {"kind": suite.kind, "options": dict(suite.options)}
        builds[name] = {"source": source, "settings": settings | _FORMS[number % len(_FORMS)]}
    return builds


def _shrink_renders(folder):
    size = (_RENDER_SIZE, _RENDER_SIZE)
    for run in folder.iterdir():
        for path in run.glob("segmentation_*.png"):
            PIL.Image.open(path).resize(size, PIL.Image.Resampling.NEAREST).save(path)
        for layer in ("rgba", "depth", "normal", "object_coordinates", *kubric_samples.FLOWS):
            frames = kubric_samples.layer(run, layer)
            step = frames.shape[1] // _RENDER_SIZE
            suffix = "tiff" if layer == "depth" else "png"
            kubric_samples.write_layer(run, layer, frames[:, ::step, ::step], suffix)
        with kubric_samples.editing(run) as document:
            document["metadata"]["resolution"] = size
        with kubric_samples.editing(run, "events.json") as events:
            del events["collisions"][4:]


def _views(data_dir):
    """Returns a view of each sort, since each pickles other classes."""
    scenes = runsets.open("kubric", data_dir=data_dir)
    notes = runsets.open("written", split="train", data_dir=data_dir)
    return {
        "whole": notes,
        "run": runsets.open("written", run="first", data_dir=data_dir),
        "slice": notes[::-2],
        "list": notes[[2, 0, 2]],
        "fields": scenes.select("depth", "camera"),
        "column": scenes["video", :, 1:3],
        "concat": runsets.concat([notes[:1], notes[[2]]]),
        "mix": runsets.mix([notes[:1], notes[1:]], [1, 2], seed=3, length=6),
        "part of a mix": runsets.mix([notes[:1], notes[1:]], length=6)[1::2],
    }


def _leaf_digests(value, path):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaf_digests(item, f"{path}/{key}")
    elif isinstance(value, list):
        yield path, f"list of {len(value)}"
        for index, item in enumerate(value):
            yield from _leaf_digests(item, f"{path}[{index}]")
    else:
        array = np.asarray(value)
        data = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
        digest = hashlib.sha256(data).hexdigest()[:8]
        yield path, f"{type(value).__name__} {array.dtype}{list(array.shape)} {digest}"


def _replace_folder(path, folder, replacement):
    """Replaces a path in a stored document, and gives that its new checksum."""
    body, separator, _ = path.read_bytes().rpartition(b',"checksum":')
    body = body.replace(bytes(folder), replacement.encode())
    path.write_bytes(body + separator + b'"%s"}\n' % xxhash.xxh3_128_hexdigest(body).encode())


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)
