"""The TFDS face: builders, `tfds.load` and `tfds build`."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds

import runsets
from projects import DUMMY_DATA, Project, records, statuses, tree

Mode = tfds.download.GenerateMode


class TestKubricRun(tfds.testing.DatasetBuilderTestCase):
    DATASET_CLASS = runsets.KubricRun
    EXAMPLE_DIR = DUMMY_DATA
    BUILDER_CONFIG_NAMES_TO_TEST = (runsets.RunConfig(source=DUMMY_DATA / "0"),)
    SPLITS = {"train": 1}  # noqa: RUF012


class TestRunset(tfds.testing.DatasetBuilderTestCase):
    DATASET_CLASS = runsets.Runset
    EXAMPLE_DIR = DUMMY_DATA
    BUILDER_CONFIG_NAMES_TO_TEST = (runsets.RunsetConfig(name="scenes", source=DUMMY_DATA),)
    SPLITS = {"train": 7, "test": 1}  # noqa: RUF012


def run_names(dataset):
    return sorted(example["origin"]["run"].decode() for example in tfds.as_numpy(dataset))


def master(project, **fields):
    config = runsets.RunsetConfig(name="scenes", source=project.source, workers=0, **fields)
    return runsets.Runset(config=config, data_dir=project.data_dir)


def tfds_build(*arguments):
    """Runs TFDS's own command line in this process, which has already imported TensorFlow."""
    from tensorflow_datasets.scripts.cli import main

    main.main(main._parse_flags(["tfds", "build", *map(str, arguments), "--imports", "runsets"]))


def test_load_by_name_version_and_run(project):
    first = project.add("a", "b").build(split="train")
    project.add("c").build()
    where = {"split": "train", "data_dir": project.data_dir}
    assert run_names(tfds.load("runset/scenes", **where)) == ["a", "b", "c"]
    assert run_names(tfds.load("runset/scenes:1.0.0", **where)) == ["a", "b"]
    assert run_names(tfds.load(f"kubric_run/{first.runs[1].uuid}", **where)) == ["b"]
    with pytest.raises(Exception, match=r"no snapshot 3\.0\.0.*It has: 1\.0\.0, 2\.0\.0"):
        tfds.load("runset/scenes:3.0.0", **where)
    with pytest.raises(runsets.NotFoundError, match="Did you mean scenes"):
        tfds.load("runset/scene", **where)


def test_load_with_a_source_builds_and_then_refreshes(project):
    def load(**options):
        arguments = {"source": str(project.source), "split": "train"}
        where = {"data_dir": project.data_dir, "builder_kwargs": arguments}
        dataset, info = tfds.load("runset", split="train", with_info=True, **where, **options)
        return run_names(dataset), info.full_name

    project.add("a", "b")
    assert load() == load() == (["a", "b"], "runset/renders/1.0.0")
    project.add("c")
    assert load(download=False) == (["a", "b"], "runset/renders/1.0.0")
    assert load() == (["a", "b", "c"], "runset/renders/2.0.0")


def test_a_builder_is_prepared_only_while_its_snapshot_is_current(project):
    builder = master(project.add("a", "b"))
    assert not builder.is_prepared()
    builder.download_and_prepare()
    project.build()  # Records the stamps of files that were too fresh to trust.
    assert master(project).is_prepared()
    project.edit("a")
    assert not builder.is_prepared()
    builder.download_and_prepare()
    assert (str(builder.version), builder.info.splits.total_num_examples) == ("2.0.0", 2)
    assert statuses(builder.result) == {"a": "built", "b": "reused"}


def test_a_pickled_builder_stays_on_its_snapshot(project):
    builder = master(project.add("a", "b"), kind="movi_a", split="train")
    builder.download_and_prepare()
    pickled = pickle.dumps(builder)
    project.add("c").build()
    copy = pickle.loads(pickled)
    copy.download_and_prepare()
    assert run_names(copy.as_dataset(split="train")) == ["a", "b"]
    assert pickle.loads(pickle.dumps(builder.data_path)) == builder.data_path


def test_a_run_prepared_alone_is_the_one_the_master_uses(project, tmp_path):
    project.add("a", "b")
    config = runsets.RunConfig(source=project.source / "a", options={"size": "32x32"})
    builder = runsets.MoviRun(config=config, data_dir=project.data_dir)
    assert not builder.is_prepared()
    builder = pickle.loads(pickle.dumps(builder))
    builder.download_and_prepare()
    assert builder.info.features["video"].shape == (6, 32, 32, 3)
    result = project.build(kind="movi_a", options={"size": "32x32"})
    assert statuses(result) == {"a": "reused", "b": "built"}
    assert result.runs[0].uuid == builder.builder_config.name
    apart = project.build(kind="movi_a", options={"size": "32x32"}, data_dir=tmp_path / "apart")
    assert records(apart.path) == records(result.path)


def test_a_run_builder_refuses_what_is_not_its_one_run(project):
    project.add("a", "b")
    with pytest.raises(runsets.UsageError, match="holds the runs a, b; expected exactly one"):
        runsets.KubricRun(source=project.source, data_dir=project.data_dir)
    with pytest.raises(runsets.UsageError, match="named by its UUID"):
        runsets.KubricRun(config="mine", source=project.source / "a", data_dir=project.data_dir)
    builder = runsets.KubricRun(source=project.source / "a", data_dir=project.data_dir)
    project.edit("a")
    with pytest.raises(runsets.DataError, match=r"Run a .*changed"):
        builder.download_and_prepare()
    assert not builder.is_prepared()


@pytest.mark.parametrize("name", ["../x", "a/b", "/x", "", "."])
def test_a_name_that_would_leave_the_data_directory_is_refused(project, name):
    with pytest.raises(runsets.UsageError, match="not a valid dataset name"):
        runsets.RunsetConfig(name=name, source=project.source)
    with pytest.raises(runsets.UsageError, match="not a valid dataset name"):
        runsets.KubricRun(config=name, data_dir=project.data_dir)


def test_the_split_generators_give_tfds_s_own_writer_the_same_examples(project, tmp_path):
    ours = master(project.add("a", "b", "c"), layout="pack")
    ours.download_and_prepare()

    class Stock(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=ours.info.features)

        def _split_generators(self, dl_manager):
            return ours._split_generators(dl_manager)

        def _generate_examples(self):
            raise AssertionError

    stock = Stock(data_dir=tmp_path / "stock")
    stock.download_and_prepare()
    assert set(stock.info.splits) == {"train", "test"}
    for split in stock.info.splits:
        a, b = (
            {e["origin"]["run"].numpy(): e for e in builder.as_dataset(split=split)}
            for builder in (ours, stock)
        )
        assert a.keys() == b.keys()
        for name in a:
            for field in ("video", "depth", "forward_flow"):
                np.testing.assert_array_equal(a[name][field], b[name][field])
            assert (
                a[name]["instances"]["bboxes"].to_list() == b[name]["instances"]["bboxes"].to_list()
            )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A built project, and each builder's arguments to `tfds build`."""
    project = Project(tmp_path_factory.mktemp("built")).add("a", "b")
    config = {"name": "scenes", "source": str(project.source), "workers": 0}
    one = {"source": str(project.source / "a")}
    commands = {
        name: [name, "--data_dir", project.data_dir, "--config", json.dumps(each)]
        for name, each in (("runset", config), ("kubric_run", one))
    }
    for arguments in reversed(commands.values()):
        tfds_build(*arguments)
    assert project.versions() == ["1.0.0"]
    assert len(list((project.data_dir / "kubric_run").iterdir())) == 2
    return project, commands


def published(project):
    return {name: data for name, data in tree(project.data_dir).items() if name[0] != "."}


@pytest.mark.parametrize("builder", ["runset", "kubric_run"])
@pytest.mark.parametrize(
    "flags",
    [
        ["--overwrite"],
        ["--download_config", '{"download_mode": "force_redownload"}'],
        ["--download_config", '{"download_mode": "reuse_cache_if_exists"}'],
    ],
)
def test_overwriting_deletes_and_alters_nothing(built, builder, flags):
    project, commands = built
    project.build()
    before = published(project)
    inodes = {path: path.stat().st_ino for path in project.data_dir.rglob("*tfrecord*")}
    tfds_build(*commands[builder], *flags)
    assert published(project) == before
    assert inodes == {path: path.stat().st_ino for path in inodes}


@pytest.mark.parametrize("builder", ["runset", "kubric_run"])
@pytest.mark.parametrize("flags", [["--update_metadata_only"], ["--max_examples_per_split", "1"]])
def test_cutting_and_editing_in_place_are_refused(built, builder, flags, tmp_path):
    project, commands = built
    before = published(project)
    for data_dir in (project.data_dir, tmp_path):
        with pytest.raises(runsets.UsageError, match=f"{flags[0][2:]} is refused"):
            tfds_build(*commands[builder], *flags, "--data_dir", data_dir)
    assert published(project) == before
    assert tree(tmp_path) == {}


def test_overwrite_on_a_changed_source_adds_a_snapshot(project):
    old = tree(project.add("a", "b").build().path)
    project.add("c")
    tfds_build("runset/scenes", "--overwrite", "--data_dir", project.data_dir)
    assert project.versions() == ["1.0.0", "2.0.0"]
    assert tree(project.data_dir / "runset/scenes/1.0.0") == old


def test_file_format_reaches_the_build(project):
    project.add("a", "b")
    tfds_build(
        f"runset/source={project.source},kind=movi_a,split=train",
        *("--file_format", "array_record", "--data_dir", project.data_dir),
    )
    assert len(tfds.data_source("runset/renders", split="train", data_dir=project.data_dir)) == 2


@pytest.mark.parametrize("order", ["runsets, tensorflow_datasets", "tensorflow_datasets, runsets"])
def test_importing_registers_the_builders_in_either_order(order):
    script = f"import {order}; print(tensorflow_datasets.builder_cls('l5kit_run').__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "L5kitRun\n"


def test_every_exported_name_exists():
    assert all(getattr(runsets, name) for name in runsets.__all__)


@pytest.mark.parametrize("method", ["_split_generators", "_generate_examples"])
def test_a_subclass_that_overrides_a_generator_is_refused(project, method):
    project.add("a").build()
    members = {method: lambda *arguments: {}, "__module__": __name__}
    for base, source in ((runsets.Runset, "."), (runsets.KubricRun, "a")):
        cls = type("Mine", (base,), members, skip_registration=True)
        builder = cls(source=project.source / source, data_dir=project.data_dir)
        assert not builder.is_prepared()
        with pytest.raises(runsets.UsageError, match=f"Mine.{method} would have no effect"):
            builder.download_and_prepare()


def test_the_master_chains_the_generators_of_its_runs_builders(project, monkeypatch):
    def names(builder):
        yield builder.builder_config.name, {}

    monkeypatch.setattr(runsets.KubricRun, "_generate_examples", names)
    builder = master(project.add("a", "b"), split="train")
    keys = [key for key, _ in builder._split_generators(None)["train"]]
    assert sorted(keys) == sorted(run.uuid for run in builder.result.runs)


def test_an_unknown_keyword_is_refused(project):
    with pytest.raises(runsets.UsageError, match=r"takes no file_formats\. Did you mean file_f"):
        master(project.add("a")).download_and_prepare(file_formats="array_record")
    assert not project.versions()


def test_a_pinned_builder_gives_no_other_version_after_its_own_is_removed(project):
    project.add("a").build()
    pinned = master(project, version="1.0.0")
    project.add("b").build()
    runsets.rm("scenes:1.0.0", data_dir=project.data_dir, yes=True)
    with pytest.raises(runsets.NotFoundError, match="would give another version"):
        pinned.download_and_prepare()
    runsets.rm("scenes:2.0.0", data_dir=project.data_dir, yes=True)
    with pytest.raises(runsets.NotFoundError, match=r"no snapshot 1\.0\.0"):
        master(project, version="1.0.0")


def test_a_label_that_holds_an_equals_sign_survives(project):
    source = {"lr=0.1": project.add("a").source}
    builder = runsets.Runset(name="scenes", source=source, workers=0, data_dir=project.data_dir)
    builder = pickle.loads(pickle.dumps(builder))
    builder.download_and_prepare()
    assert list(statuses(builder.result)) == ["lr=0.1/a"]
