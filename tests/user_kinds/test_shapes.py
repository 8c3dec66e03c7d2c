"""Each shape of builder gives through runsets the examples that it gives through stock TFDS.

One build takes all the shapes, a source for each, so that few workers have to import TFDS.
"""

import contextlib
import json

import numpy as np
import pytest
import tensorflow_datasets as tfds
from apache_beam.options.pipeline_options import PipelineOptions

import bucket_servers
import runsets
from own_builders import episodes, shapes
from projects import command

SOURCES = {
    "ByConstructor": "sessions",
    "ByConfig": "sessions",
    "ByFolder": "data",
    "ByGlob": "data",
    "ByList": "data",
    "ByManualDir": "data",
    "ByBeam": "data",
}


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items() if key != "origin"}
    if hasattr(value, "to_list"):
        return value.to_list()
    if isinstance(value, np.ndarray | np.generic):
        return str(value.dtype), value.tolist()
    return value if isinstance(value, bytes) else [plain(step) for step in value]


def by_name(dataset):
    return {example["name"]: plain(example) for example in tfds.as_numpy(dataset)}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    for root in ("data", "sessions/monday"):
        episodes.write(folder / root / "train", 0, 1)
        episodes.write(folder / root / "val", 2)
    return folder


@pytest.fixture(scope="module")
def stock(home):
    """Each shape's examples by split and name."""
    session = home / "sessions/monday"
    arguments = {
        "ByConstructor": {"run_dir": str(session)},
        "ByConfig": {"config": shapes.SessionConfig(name="monday", path=session)},
    }
    options = PipelineOptions([], runner="FnApiRunner")
    config = tfds.download.DownloadConfig(manual_dir=home / "data", beam_options=options)
    found = {}
    with contextlib.chdir(home):
        for shape in SOURCES:
            builder = getattr(shapes, shape)(data_dir=home / "stock", **arguments.get(shape, {}))
            builder.download_and_prepare(download_config=config)
            found[shape] = {split: by_name(each) for split, each in builder.as_dataset().items()}
    return found


def settings_file(home, folder, root=None):
    """Each source is a link of its own, since a dataset takes a path once."""
    lines = ['name = "all"']
    for shape, source in SOURCES.items():
        (folder / shape).mkdir()
        (folder / shape / source).symlink_to(home / source)
        lines += ["[[sources]]", f'path = "{root or folder}/{shape}/{source}"']
        lines += [f'label = "{shape}"', f'kind = "{shapes.__file__}:{shape}"']
    (folder / "all.toml").write_text("\n".join(lines))
    return folder / "all.toml"


def found_in(datasets):
    found = {shape: {} for shape in SOURCES}
    for split, dataset in datasets.items():
        for example in tfds.as_numpy(dataset):
            shape = example["origin"]["run"].decode().partition("/")[0]
            found[shape].setdefault(split, {})[example["name"]] = plain(example)
    return found


def through_the_command(file, data_dir, on_beam):
    flags = ["--runner", "FnApiRunner"] if on_beam else ["--workers", "1"]
    done = command("build", "--file", file, "--data-dir", data_dir, *flags)
    assert done.returncode == 0, done.stderr
    return tfds.load("runset/all", data_dir=data_dir)


def through_tfds_build(file, data_dir, on_beam):
    from tensorflow_datasets.scripts.cli import main

    words = ["tfds", "build", "runset", "--imports", "runsets", f"--data_dir={data_dir}"]
    words += ["--config", json.dumps({"file": str(file), "workers": 0})]
    words += ["--beam_pipeline_options=runner=FnApiRunner"] if on_beam else []
    main.main(main._parse_flags(words))
    return tfds.load("runset/all", data_dir=data_dir)


def through_tfds_load(file, data_dir, on_beam):
    config = tfds.download.DownloadConfig(beam_runner="FnApiRunner" if on_beam else None)
    return tfds.load(
        "runset",
        data_dir=data_dir,
        builder_kwargs={"file": str(file), "workers": 0},
        download_and_prepare_kwargs={"download_config": config},
    )


@pytest.mark.parametrize("on_beam", [False, True], ids=["local", "beam"])
@pytest.mark.parametrize("build", [through_the_command, through_tfds_build, through_tfds_load])
def test_each_shape_gives_its_stock_examples(home, stock, tmp_path, build, on_beam):
    assert {len(splits["train"]) for splits in stock.values()} == {2}
    found = found_in(build(settings_file(home, tmp_path), tmp_path / "out", on_beam))
    for shape in SOURCES:
        assert found[shape] == stock[shape], shape


def test_runs_in_a_bucket_reach_each_shape_as_local_paths(home, stock, servers, tmp_path):
    url = servers.url("gs")
    for shape, source in SOURCES.items():
        bucket_servers.upload(home / source, f"{url}/{shape}/{source}")
    runsets.build(file=settings_file(home, tmp_path, url), data_dir=tmp_path / "out", workers=0)
    assert found_in(tfds.load("runset/all", data_dir=tmp_path / "out")) == stock


def test_a_run_loads_under_the_builders_name_and_the_master_has_its_description(home, stock):
    data_dir = home / "one"
    result = runsets.build(home / "data", kind=shapes.ByGlob, data_dir=data_dir, workers=0)
    assert [run.name for run in result.runs] == [
        "train/episode_0",
        "train/episode_1",
        "val/episode_2",
    ]
    one = tfds.load(f"by_glob_run/{result.runs[2].uuid}", split="train", data_dir=data_dir)
    assert by_name(one) == stock["ByGlob"]["val"]
    pairs, info = tfds.load(
        result.dataset, split="val", data_dir=data_dir, as_supervised=True, with_info=True
    )
    assert [(photo.shape, int(task)) for photo, task in pairs] == [((8, 8, 3), 1)]
    assert (info.description, info.redistribution_info.license) == ("Episodes of a toy arm.", "CC0")
