"""The committed datasets in data/format_1 stand for what users have on their disks.

Never write them again. A new format adds a folder, made by `python test_formats.py FOLDER`.
"""

import dataclasses
import json
import pathlib
import shutil
import sys
import tempfile

import pytest

import runsets
from projects import statuses, tree
from runsets.fs import documents
from runsets.shards import permutation
from runsets.shards.shard import ShardInfo
from runsets.store import run_names
from runsets.store.dataset import State
from runsets.store.manifest import Manifest, Settings
from tallies import LAYOUTS, Tallies, numbers, stock_numbers

FIXTURE = pathlib.Path(__file__).parents[1] / "data" / "format_1"
NAMES = [f"{layout}_{file_format}" for layout, file_format in LAYOUTS]
UUIDS = {
    "tfrecord": [
        "593f65ba-eb36-5b8e-8b3a-acf8c7fd88ef",
        "3a5b19ca-2094-5b03-82ba-2b43f95b9195",
        "b166a295-03a6-5f1d-99a2-83592f19cc9a",
    ],
    "array_record": [
        "77a34c35-0e2c-5f31-9477-af7e686e833f",
        "82ed02cb-dc47-55f4-b5a1-8df821324484",
        "2eaf7457-eccd-5285-b8c5-0715e0b44f41",
    ],
}


def sources(folder, **settings):
    """The fixture's runs. `c` is large enough for its index to locate single fields."""
    tallies = Tallies(folder, split="train=0.5,test=0.5", **settings)
    return tallies.write("a", "b").write("c", examples=1, size=33_000)


def make(target):
    with tempfile.TemporaryDirectory() as folder:
        tallies = sources(folder, data_dir=target)
        for name, (layout, file_format) in zip(NAMES, LAYOUTS, strict=True):
            tallies.build(name=name, layout=layout, file_format=file_format)
        for cls, name in ((Manifest, "manifest.json"), (State, ".state.json")):
            for path in target.rglob(name):
                text = json.loads(path.read_text().replace(folder, "/runs"))
                del text["checksum"]
                path.write_text(json.dumps(text))
                path.write_bytes(
                    documents.to_bytes(documents.read(cls, str(path), version=1), version=1)
                )
    shutil.rmtree(target / ".runsets")


@pytest.fixture
def old(tmp_path):
    tallies = sources(tmp_path)
    shutil.copytree(FIXTURE, tallies.data_dir)
    return tallies


def edit(path, change):
    document = json.loads(path.read_text())
    del document["checksum"]
    change(document)
    path.write_text(json.dumps(document))


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_and_verifies(old, name):
    assert old.verify(name, deep=True).ok
    (example,) = runsets.open(name, run="c.tally", data_dir=old.data_dir)
    assert (example["number"], example["bytes"].shape, example["bytes"][300]) == (6, (33_000,), 55)
    assert stock_numbers(f"runset/{name}", old.data_dir) == list(range(7))


@pytest.mark.parametrize("name", NAMES)
def test_it_accepts_a_new_run_and_converts_no_other(old, name):
    before = tree(old.snapshot(1, name))
    assert not old.build(name=name, yes=False).published
    result = old.write("d").build(name=name, yes=False)
    assert list(statuses(result).values()) == ["reused", "reused", "reused", "built"]
    assert numbers(old.snapshot(2, name)) == list(range(10))
    assert old.verify(name, deep=True).ok and tree(old.snapshot(1, name)) == before


def test_its_cache_is_reused(old):
    assert set(statuses(old.build(name="another")).values()) == {"reused"}
    assert old.gc().runs == ()


@pytest.mark.parametrize(("layout", "file_format"), LAYOUTS)
def test_a_fresh_build_gives_the_pinned_uuids_splits_and_bytes(tmp_path, layout, file_format):
    name = f"{layout}_{file_format}"
    result = sources(tmp_path).build(name=name, layout=layout, file_format=file_format)
    assert [run.uuid for run in result.runs] == UUIDS[file_format]
    assert [run.split for run in result.runs] == ["train", "test", "train"]
    new, pinned = tree(result.path), tree(FIXTURE / "runset" / name / "1.0.0")
    assert new.keys() == pinned.keys()
    # The bytes of an ArrayRecord file are its library's to choose.
    for file in new.keys() - {"manifest.json"} if file_format == "tfrecord" else ():
        assert new[file] == pinned[file], file


def test_split_positions_and_the_shuffle_are_pinned():
    assert [run_names.position(name) for name in ("0", "a.tally", "scene/é")] == [
        0.8524597087739743,
        0.14711031236658556,
        0.3767066432481805,
    ]
    assert run_names.position("a.tally", purpose="order") == 0.8589572449865521
    assert permutation.packed_to_linked(range(10), 10, 0).tolist() == [9, 5, 2, 7, 1, 6, 8, 3, 4, 0]


@pytest.mark.parametrize("pattern", ["manifest.json", ".state.json", "run.json", "*.index"])
def test_a_newer_format_is_refused_with_advice(old, pattern):
    for path in old.data_dir.rglob(pattern):
        data = path.read_bytes().replace(b"RSIX\1", b"RSIX\3")
        path.write_bytes(data.replace(b'"format_version":1', b'"format_version":3,"new":0'))
    before = tree(old.data_dir / "runset"), tree(old.data_dir / "tally_run")
    with pytest.raises(runsets.NewerFormatError, match=r"format version 3.*Upgrade runsets"):
        if pattern == "*.index":
            runsets.open("pack_tfrecord", split="train", data_dir=old.data_dir)[0]
        else:
            old.write("d").build(name="pack_tfrecord")
    assert tree(old.data_dir / "runset") == before[0]
    assert tree(old.data_dir / "tally_run").items() >= before[1].items()


def test_a_manifest_that_was_only_indented_still_reads(old):
    path = old.snapshot(1, "link_tfrecord") / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2))
    assert old.verify("link_tfrecord").ok


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m["runs"][0].update(builder="../../outside"),
        lambda m: m["runs"][0].update(uuid="/outside"),
        lambda m: m["shards"].update({"../outside": m["shards"].pop("train")}),
        lambda m: m["features"]["labels"].update({"../outside": ["x"]}),
        lambda m: m["settings"].update(file_format="/../outside"),
        lambda m: m.update(name=".."),
    ],
)
def test_a_path_in_a_manifest_cannot_lead_outside(old, change):
    edit(old.snapshot(1, "link_tfrecord") / "manifest.json", change)
    before = tree(old.data_dir.parent)
    with pytest.raises(runsets.DataError, match=r"manifest\.json is damaged"):
        old.verify("link_tfrecord", repair=True)
    assert tree(old.data_dir.parent) == before


@pytest.mark.parametrize("labels", [{"parity": 0}, {"parity": ["\ud800"]}, {"\ud800": ["x"]}])
def test_labels_that_no_file_can_hold_are_refused(old, labels):
    path = old.snapshot(1, "link_tfrecord") / "manifest.json"
    edit(path, lambda manifest: manifest["features"].update(labels=labels))
    with pytest.raises(runsets.DataError, match=r"manifest\.json is damaged"):
        old.verify("link_tfrecord")


def test_the_manual_names_every_stored_key():
    from runsets.store import manifest, receipts

    text = (FIXTURE.parents[2] / "docs" / "formats.md").read_text()
    classes = [Manifest, State, manifest.Settings, manifest.Source, manifest.RunEntry]
    classes += [ShardInfo, receipts.Receipt, receipts.RunId]
    keys = {field.name for cls in classes for field in dataclasses.fields(cls)}
    assert [key for key in sorted(keys) if f"`{key}`" not in text] == []


@pytest.mark.parametrize("length", [0, 1, 500, 501, 1500])
def test_a_document_written_in_blocks_has_the_same_bytes(length):
    numbers = list(range(length))
    metadata = {"empty": {}, 1: numbers, "é\udcff": {"deep": numbers}}
    settings = Settings(exclude=tuple(map(str, numbers)), metadata=metadata)
    whole = documents.to_bytes(settings, version=1)
    assert b"".join(documents.to_blocks(settings, version=1)) == whole


if __name__ == "__main__":
    make(pathlib.Path(sys.argv[1]).resolve())
