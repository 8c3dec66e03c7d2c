"""Opening snapshots, and indexing examples, fields and frames."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest

import runsets
from projects import DUMMY_DATA, SAMPLE_RUNS
from runsets import schema
from runsets.codecs import tensorflow_decoding
from runsets.fs.disk import Disk
from runsets.views import table
from view_checks import assert_same, numbers, write_numbers


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module", params=["link", "pack"])
def counted(data_dir, request):
    return write_numbers(data_dir, request.param, layout=request.param)


@pytest.fixture(scope="module", params=["tfrecord", "array_record"])
def scenes(data_dir, request):
    options = {"name": request.param, "file_format": request.param, "workers": 0}
    return runsets.open(runsets.build(DUMMY_DATA, data_dir=data_dir, **options).path)


@pytest.fixture
def reads(monkeypatch):
    """The length of each range that is read from a shard."""
    lengths, read_ranges = [], Disk.read_ranges

    def counting(self, path, ranges):
        lengths.extend(length for _, length in ranges if "-of-" in path)
        return read_ranges(self, path, ranges)

    monkeypatch.setattr(Disk, "read_ranges", counting)
    return lengths


def dataset_of(view):
    return view.origin(0).dataset


def test_a_dataset_opens_by_name_version_or_path(tmp_path, monkeypatch):
    write_numbers(tmp_path, sizes=(2, 3))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    moved = shutil.copytree(tmp_path / "runset/numbers/1.0.0", tmp_path / "moved")
    names = ["numbers", "runset/numbers:2.0.0", "numbers:1.0.0", moved, str(moved)]
    assert [len(runsets.open(name)) for name in names] == [5, 5, 2, 2, 2]
    assert repr(runsets.open(moved)) == repr(runsets.open("numbers:1.0.0"))
    with pytest.raises(runsets.NotFoundError, match="Did you mean numbers"):
        runsets.open("number")


def test_splits_select_what_they_do_in_tfds(tmp_path):
    import tensorflow_datasets as tfds

    write_numbers(tmp_path, file_format="array_record")
    specs = ["train", "all", "test+train", "train[:10%]", "train[33%:-12.5%] + test[1:]"]
    specs += ["train[-3:]", "train[3:1_1]", "train[1shard]", "train[1shard:]", "train[:-1shard]"]
    specs += [tfds.Split.TEST, *tfds.even_splits("train+test", 3)]
    for spec in specs:
        stock = tfds.data_source("runset/numbers", split=spec, data_dir=tmp_path)
        view = runsets.open("numbers", split=spec, data_dir=tmp_path)
        assert numbers(view) == [stock[i]["n"] for i in range(len(stock))], spec


@pytest.mark.parametrize(
    "split",
    ["", "train[3]", "train[:101%]", "train[:99]", "train[1%:2shard]", "all[:2]", "train[::2]", 3],
)
def test_a_malformed_split_is_refused(counted, data_dir, split):
    with pytest.raises(runsets.UsageError, match="split"):
        runsets.open(dataset_of(counted), split=split, data_dir=data_dir)


def test_a_run_opens_in_its_own_order(counted, data_dir):
    def opened(**options):
        return runsets.open(dataset_of(counted), data_dir=data_dir, **options)

    assert numbers(opened(run="r2")) == list(range(8, 20))
    assert numbers(opened(run=["r3", "r1"])) == [20, 21, 22, 23, 24, 7]
    with pytest.raises(runsets.NotFoundError, match="no run r22. Did you mean r2"):  # noqa: RUF043
        opened(run="r22")
    with pytest.raises(runsets.NotFoundError, match="r3 is in the split test"):
        opened(run="r3", split="train")
    with pytest.raises(runsets.NotFoundError, match="Did you mean train"):
        opened(split="trian")


def test_slices_lists_and_masks_compose(counted):
    everything = numbers(counted)
    assert sorted(everything) == list(range(25))
    assert counted[3:15][4:9][1]["n"] == everything[8]
    assert counted[-1]["text"] == f"é{everything[-1]}"
    assert counted[np.int32(2)]["n"] == everything[2]
    assert numbers(counted[[5, -1, 5]][::-1]) == [everything[i] for i in (5, -1, 5)]
    assert numbers(counted[np.asarray(counted["n"]) < 3]) == [n for n in everything if n < 3]
    assert list(counted[5:5]) == list(counted[[]]) == []


@pytest.mark.parametrize(
    "index",
    [25, -26, 2**70, [0, 25], [True], 1.0, None, True, [[1]], [0.5], slice(0, 2, 0), slice("a", 2)],
)
def test_a_bad_index_is_an_index_error(counted, index):
    with pytest.raises(IndexError):
        counted[index]


def test_an_unknown_field_is_a_key_error_with_near_matches(counted):
    with pytest.raises(KeyError, match="Did you mean deep/tokens"):
        counted["deep/token"]
    with pytest.raises(KeyError, match="Did you mean deep/tokens"):
        counted.select("tokens")
    with pytest.raises(KeyError, match="No field text"):
        counted.select("n")["text"]


def test_fields_narrow_to_selections_subtrees_and_columns(counted):
    whole, narrow = counted[4], counted.select("text", "deep/x")
    assert_same(narrow[4], {"text": whole["text"], "deep": {"x": whole["deep"]["x"]}})
    assert list(schema.fields(narrow.features)) == ["deep/x", "text"]
    assert list(schema.fields(narrow.select("deep").features)) == ["deep/x"]
    assert_same(counted["deep"][4], whole["deep"])
    for found in (counted["deep"]["x"][4], counted["deep/x", 4], counted[4, "deep", "x"]):
        assert_same(found, whole["deep"]["x"])
    assert counted["deep/x"].features == schema.Tensor((2,), "float64", "bytes")
    assert np.asarray(counted["deep/x", :6]).shape == (6, 2)
    assert np.asarray(counted["deep/x", :0]).shape == (0, 2)
    with pytest.raises(ValueError, match="differ in shape"):
        np.asarray(counted["deep/tokens"])


def test_keys_that_hold_slashes_are_paths_too(tmp_path):
    view = runsets.open(runsets.write("a", [{"s/x": 1, "s/y": 2}], data_dir=tmp_path).path)
    assert view["s", 0] == {"x": 1, "y": 2}
    assert view.select("s/x")[0] == {"s/x": 1}


@pytest.mark.parametrize("field", ["video", "forward_flow", "depth", "camera/positions"])
def test_further_indices_cut_a_value_as_numpy_does(scenes, field):
    whole, s = scenes[field, 3], np.s_
    cuts = [s[2:5,], s[-1,], s[::-2, 1], s[4:4,], s[[5, 0, 5],], s[..., 0], s[1, 1:], s[:, [2, 0]]]
    for cut in [*cuts, (np.arange(6) > 3,)]:
        assert_same(scenes[(field, 3, *cut)], whole[cut], str(cut))
        lazy = scenes[(field, slice(2, 5), *cut)]
        assert_same(lazy[1], whole[cut])
        assert schema.fields(lazy.features)[""].shape == whole[cut].shape
    assert_same(scenes[field, :, 1:5][3, 1:3], whole[2:4])
    for cut in [s[6,], s[[0, -7],], s[0, 999], s[0, 0, 0, 0, 0]]:
        with pytest.raises(IndexError, match=field):
            scenes[(field, 3, *cut)]


def test_ragged_values_are_cut_row_by_row(scenes):
    number = int(np.argmax(scenes["metadata/num_instances"]))
    boxes = scenes["instances/bboxes", number]
    assert_same(scenes["instances/bboxes", number, 1], boxes[1])
    assert_same(scenes["instances/bboxes", number, 1:, :2, 3], [row[:2, 3] for row in boxes[1:]])
    assert scenes["instances/bboxes", number, :0].shape == (0, 0, 4)
    assert scenes["instances", number, 2]["mass"] == scenes["instances/mass", number][2]


def test_a_value_without_rows_takes_any_index_into_its_rows(tmp_path):
    features = {
        "boxes": schema.Sequence(schema.Sequence(schema.BBox())),
        "photos": schema.Sequence(schema.Image()),
    }
    full = {"boxes": [[[0, 0, 1, 1]]], "photos": [np.zeros((2, 2, 3), "uint8")]}
    examples = [full, {"boxes": [], "photos": []}]
    view = runsets.open(runsets.write("a", examples, features=features, data_dir=tmp_path).path)
    assert [each.shape for each in view["boxes", :, :, 0]] == [(1, 4), (0, 4)]
    assert [each.shape for each in view["photos", :, :, 1, [0, 1]]] == [(1, 2, 3), (0, 2, 3)]
    assert_same(view["photos", 0, 1:, 0, 0], np.empty((0, 3), "uint8"))
    with pytest.raises(IndexError, match="boxes"):
        view["boxes", 1, 0]


def test_only_the_wanted_frames_are_read_and_decoded(scenes, reads, monkeypatch):
    decoded, decode = [], tensorflow_decoding.decode
    monkeypatch.setattr(
        tensorflow_decoding, "decode", lambda *a: decoded.append(len(a[1])) or decode(*a)
    )
    clip = scenes.select("video", "segmentations")[5, 2:5]
    assert (len(clip["video"]), len(clip["segmentations"])) == (3, 3)
    assert len(decoded) == 6 and sum(reads) <= sum(decoded) + 48  # ArrayRecord's block headers.
    partial = sum(reads)
    scenes[5]
    assert 10 * partial < sum(reads) - partial


def test_filter_reads_only_its_fields_and_indexes_the_root(scenes, reads):
    sizes = [int(n) for n in scenes["metadata/num_instances"]]
    reads.clear()
    busy = scenes[1:].select("video")
    busy = busy.filter(
        lambda e: e["metadata"]["num_instances"] > 2, fields=["metadata/num_instances"]
    )
    assert sum(reads) < 50 * len(scenes)
    few = busy.filter(lambda e: e["metadata"]["num_instances"] < 7, fields="metadata")
    assert few.indices.tolist() == [i for i, n in enumerate(sizes) if i and 2 < n < 7] != []
    assert_same(few[0], {"video": few.root[few.indices[0]]["video"]})


def test_runs_are_selected_from_the_manifest_alone(counted, reads):
    chosen = counted[::-1].select_runs("r[01]", "r3")
    assert sorted(chosen.runs) == ["r0", "r1", "r3"] and not reads
    assert numbers(chosen) == [n for n in numbers(counted)[::-1] if not 8 <= n < 20]
    with pytest.raises(runsets.NotFoundError, match="No run matches r9"):
        counted.select_runs("r9")


def test_every_example_traces_to_its_run_and_source(counted, scenes):
    for number, example in enumerate(counted):
        origin = counted["n"].origin(number)
        assert example["origin"] == {"key": origin.key, "run": origin.run, "uuid": origin.uuid}
        assert (origin.number, origin.source) == (int(origin.key), None)
        assert origin.split == ("test" if example["n"] >= 20 else "train")
    assert {scenes.origin(i).source for i in range(len(scenes))} == set(map(str, SAMPLE_RUNS))


def test_another_process_reads_a_pickled_view_without_tensorflow(scenes):
    view = runsets.mix([scenes[::2], scenes[[1, 3]]], [1, 2]).select("video", "origin")
    code = """if True:
        import pickle, sys
        view = pickle.load(sys.stdin.buffer)
        print(repr(view), view[3]["video"].sum())
        assert not [name for name in sys.modules if name.startswith("tensorflow")]
    """
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(view))
    assert output.decode() == f"{view!r} {view[3]['video'].sum()}\n"


def test_views_pickle_small(counted):
    counted[0]
    long = runsets.mix([counted, counted[3:]], length=10**12)
    assert long[10**11]["n"] in range(25)
    for view in (counted, long, long[5::7], runsets.concat([long, counted])["n"]):
        assert len(pickle.dumps(view)) < 1500
    assert len(pickle.dumps(counted[np.repeat(np.arange(25), 4000)])) < 10_000


def test_a_repr_differs_whenever_the_data_does(counted, tmp_path):
    other = write_numbers(tmp_path, dataset_of(counted)[7:-6], start=1)
    views = [counted, other, counted[1:], counted[::-1], counted.select("n"), counted["n"]]
    views += [counted[[*range(20), last]] for last in (1, 2)]
    views += [counted["deep/x", :, axis] for axis in (0, 1, [1, 0], [True, False])]
    views += [runsets.mix([counted], seed=seed) for seed in (0, 1)]
    assert len(set(map(repr, views))) == len(views)
    assert dataset_of(counted) in repr(counted) and dataset_of(counted) == dataset_of(other)


def test_a_view_refuses_other_data_under_its_path(tmp_path):
    view = write_numbers(tmp_path / "data", sizes=[3])
    pickled = pickle.dumps(write_numbers(tmp_path / "data", "second", sizes=[3]))
    shutil.rmtree(tmp_path / "data")
    for name in ("numbers", "second"):
        write_numbers(tmp_path / "data", name, sizes=[3], start=1)
    for stale in (view, pickle.loads(pickled)):
        with pytest.raises(runsets.DataError):
            stale[0]


def test_a_damaged_shard_is_an_error_not_a_wrong_example(tmp_path):
    view = write_numbers(tmp_path, sizes=[3])
    (shard,) = (tmp_path / "runset/numbers/1.0.0").glob("*-of-*")
    shard.write_bytes(shard.read_bytes().replace("é1".encode(), "é7".encode()))
    assert view[0]["text"] == "é0"
    with pytest.raises(runsets.DataError, match="runsets verify"):
        view[1]


def test_open_files_and_kept_indexes_do_not_grow_with_the_shards(tmp_path, monkeypatch):
    count = table._CACHED_READERS + 30
    monkeypatch.setattr("runsets.store.layout.SHARD_BYTES", 1)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    result = runsets.write("many", [{"n": n} for n in range(count)], data_dir=tmp_path)
    assert len(list(tmp_path.glob("runset/many/1.0.0/*-of-*"))) == count
    before = psutil.Process().num_fds()
    assert numbers(runsets.open(result.path)) == list(range(count))
    assert psutil.Process().num_fds() <= before
    assert table._reader.cache_info().currsize == table._CACHED_READERS
