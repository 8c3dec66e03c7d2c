"""Does the main job with an installed runsets, beside `renders` and `throws_builder.py`.

    python main_job.py [--light] [--oldest | --newest] [PACKAGE==VERSION ...]

scripts/check_install.sh runs it in each environment. The named versions must be those installed.
"""

import importlib.util
import json
import pathlib
import subprocess
import sys
from importlib import metadata

import h5py
import numpy as np

import runsets

PROGRAMS = pathlib.Path(sys.executable).parent
HERE = {"data_dir": "data"}
QUIETLY = {"progress": False, **HERE}


def command(*words):
    return subprocess.check_output([PROGRAMS / "runsets", *words, "--data-dir", "data"], text=True)


def refusal(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except runsets.RunsetsError as error:
        return str(error)
    raise AssertionError(f"{function} was not refused")


def build_and_read():
    assert json.loads(command("build", "renders", "--json"))["splits"] == {"train": 7, "test": 1}
    assert not runsets.build(name="renders", **QUIETLY).published
    view = runsets.open("renders", split="train", **HERE)
    assert view["video", 3, 2:5].shape == (3, 64, 64, 3)
    assert len(view.where("origin.run = '0'")) == 1
    command("verify", "renders", "--deep")
    command("report", "renders", "--output", "report.html")
    command("export", "renders", "data/parquet", "--format", "parquet")

    actions = np.arange(28.0).reshape(4, 7)
    with h5py.File("lift.hdf5", "w") as file:
        for demo in ("data/demo_0", "data/demo_1"):
            file[f"{demo}/actions"] = actions
            file[f"{demo}/obs/agentview_image"] = np.zeros((4, 32, 32, 3), np.uint8)
    edits = {"set": {"steps/language_instruction": "lift"}, "resize": {"*image": "16x16"}}
    runsets.build("lift.hdf5", name="lift", preset="vla", **edits, **QUIETLY)
    assert (runsets.open("lift", **HERE)[0]["steps"]["action"] == actions).all()
    return view


def through_tfds_and_beam(view):
    import tensorflow_datasets as tfds

    loaded = list(tfds.as_numpy(tfds.load("runset/renders", split="train", **HERE)))
    videos = {example["origin"]["run"].decode(): example["video"] for example in loaded}
    assert len(videos) == 7
    assert all((videos[each["origin"]["run"]] == each["video"]).all() for each in view)
    assert len(list(view.select("video").as_dataset())) == 7
    (one,) = tfds.load(f"kubric_run/{view[0]['origin']['uuid']}", split="train", **HERE)
    assert (one["video"].numpy() == view[0]["video"]).all()

    source = {"source": "renders", "kind": "movi_a"}
    assert len(tfds.load("runset", builder_kwargs=source, split="test", **HERE)) == 1
    config = json.dumps({"name": "scenes", **source})
    flags = ["--imports", "runsets", "--data_dir", "data", "--config", config]
    subprocess.run([PROGRAMS / "tfds", "build", "runset", *flags], check=True)
    assert len(runsets.open("scenes", **HERE)) == 8

    on_beam = runsets.build(
        "renders", name="small", options={"size": "32x32"}, runner="FnApiRunner", **QUIETLY
    )
    assert [run.status for run in on_beam.runs] == ["built"] * 8


def with_boxes_that_an_earlier_release_cached(view):
    uuid = view[0]["origin"]["uuid"]
    manifest = json.loads(pathlib.Path("data/runset/renders/1.0.0/manifest.json").read_text())
    earlier = json.dumps(manifest["features"]["features"])
    pathlib.Path(f"data/kubric_run/{uuid}/1.0.0/features.json").write_text(earlier)
    said = refusal(runsets.KubricRun, config=uuid, **HERE)
    assert "needs tensorflow-datasets 4.9.7 or later" in said


def through_a_builder_of_ones_own():
    import tensorflow_datasets as tfds

    for name, heights in {"train/a": "1 4 1", "train/b": "2 5 2", "val/c": "3 6 3"}.items():
        file = pathlib.Path(f"throws/{name}.txt")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(heights)
    runsets.build("throws", kind="throws_builder.py", workers=0, **QUIETLY)
    found = {
        split: sorted(example["heights"].tolist() for example in examples)
        for split, examples in tfds.as_numpy(tfds.load("runset/throws", **HERE)).items()
    }
    assert found == {"train": [[1, 4, 1], [2, 5, 2]], "val": [[3, 6, 3]]}


def without_tensorflow_and_beam(view):
    for module in ("tensorflow", "tensorflow_datasets", "apache_beam"):
        assert not importlib.util.find_spec(module), module
    assert "pip install tensorflow" in refusal(view.as_dataset)
    assert "pip install tensorflow-datasets" in refusal(getattr, runsets, "Runset")
    assert "pip install apache-beam" in refusal(getattr, runsets, "BuildRunset")
    assert "pip install apache-beam" in refusal(runsets.build, "renders", runner="FnApiRunner")
    assert "pip install gcsfs" in refusal(runsets.ls, data_dir="gs://bucket")
    own = refusal(runsets.build, "renders", kind="throws_builder.py", name="own", **QUIETLY)
    assert "pip install tensorflow-datasets" in own


def with_video_and_a_function_from_the_command():
    import av

    frames = np.random.default_rng(0).integers(256, size=(3, 16, 16, 3), dtype=np.uint8)
    pathlib.Path("takes/take_0").mkdir(parents=True)
    with av.open("takes/take_0/camera.mkv", "w") as file:
        stream = file.add_stream("ffv1", 10, width=16, height=16, pix_fmt="bgr0")
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        file.mux(stream.encode())
    pathlib.Path("edit.py").write_text("def first(take):\n    return {'seen': take['camera'][0]}")
    command("build", "takes", "--map", "edit.py:first")
    assert (runsets.open("takes", **HERE)[0]["seen"] == frames[0]).all()


def with_the_oldest_libraries(view):
    twice = "origin.run = (SELECT max(origin.run) FROM examples)"
    assert "needs duckdb 1.5 or later" in refusal(view.where, twice)
    for ending, needed in {"mp4": "av 18", "exr": "openexr 3.5"}.items():
        file = pathlib.Path(f"{ending}/first/camera.{ending}")
        file.parent.mkdir(parents=True)
        file.write_bytes(b"It is refused before it is decoded.")
        said = refusal(runsets.build, file.parents[1], kind="files", **QUIETLY)
        assert f"needs {needed} or later" in said


def main():
    pins = dict(word.split("==") for word in sys.argv[1:] if "==" in word)
    assert {package: metadata.version(package) for package in pins} == pins
    view = build_and_read()
    if "--light" in sys.argv:
        without_tensorflow_and_beam(view)
    else:
        through_tfds_and_beam(view)
        through_a_builder_of_ones_own()
    if "--newest" in sys.argv:
        with_video_and_a_function_from_the_command()
    if "--oldest" in sys.argv:
        with_the_oldest_libraries(view)
    if pins.get("tensorflow-datasets") == "4.9.3":
        with_boxes_that_an_earlier_release_cached(view)
    if "fsspec" in pins:
        assert "needs gcsfs 2026.12 or later" in refusal(runsets.ls, data_dir="gs://bucket")


if __name__ == "__main__":
    main()
