"""The layout `pack` with many records and shards, at a scale shrunk to suit a test."""

import collections
import pathlib
import pickle
import tracemalloc

import numpy as np
import pytest

import runsets
from projects import Project, command, records, text_field
from runsets import schema
from runsets.codecs import example_writing
from runsets.executors.local import LocalExecutor
from runsets.executors.workers import Workers
from runsets.fs import disk
from runsets.pipeline import build, publish
from runsets.pipeline.layouts import packing
from runsets.pipeline.request import Request
from runsets.shards import external_shuffle, permutation, scattered_read, tfrecord
from runsets.store import layout
from runsets.store.dataset import Dataset


@runsets.register_reader
class Sized(runsets.Reader):
    """Each number in a file is an example of that many bytes."""

    kind = "packing_sizes"
    detected = False

    def find(self, folder):
        return [folder.run(name) for name in folder.files]

    def read(self, run):
        examples = (
            example_writing.serialize({"text": [b"x" * int(n)]}) for n in run.read().split()
        )
        return runsets.Contents(enumerate(examples), {"text": schema.Text()})


def project_of(folder, sizes_by_run):
    project = Project(folder)
    for number, sizes in enumerate(sizes_by_run):
        (project.source / str(number)).write_text(" ".join(map(str, sizes)) + " " * number)
    project.linked = project.build(kind=Sized.kind, split="train", name="linked").path
    return project


def shrink(monkeypatch, *, shard, window, pile):
    monkeypatch.setattr(layout, "SHARD_BYTES", shard)
    monkeypatch.setattr(scattered_read, "WINDOW_BYTES", window)
    monkeypatch.setattr(packing, "_PILE_BYTES", pile)


def packed(project, name, **options):
    return project.build(kind=Sized.kind, split="train", layout="pack", name=name, **options).path


def shards(path):
    """Returns the records of each shard, read without its index."""
    found = []
    for shard in sorted(pathlib.Path(path).glob("*.tfrecord-*")):
        with shard.open("rb") as file:
            found.append(list(tfrecord.read_records(file, shard.name)))
    return found


def in_order(path):
    return [record for shard in shards(path) for record in shard]


class Watching(LocalExecutor):
    """Notes each job's kind and pickled size, and the memory that it takes."""

    def __init__(self):
        super().__init__(0)
        self.seen = []

    def run(self, jobs):
        for number, job in enumerate(jobs):
            tracemalloc.start()
            result = job()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            self.seen.append((type(job).__name__, len(pickle.dumps(job)), peak))
            yield number, result


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    rng = np.random.default_rng(0)
    sizes = [rng.integers(0, 800, count) for count in [1, 5000, *rng.integers(1, 500, 28)]]
    return project_of(tmp_path_factory.mktemp("many"), sizes)


@pytest.mark.parametrize("small_record", [0, 2**15], ids=["fetched", "dealt"])
def test_a_full_shuffle_is_the_seeded_permutation_of_the_linked_records(
    many, monkeypatch, small_record
):
    shrink(monkeypatch, shard=2**19, window=2**18, pile=2**19)
    monkeypatch.setattr(packing, "_SMALL_RECORD", small_record)
    path, linked = (
        packed(many, f"order{small_record}", seed=7, reshuffle=True),
        in_order(many.linked),
    )
    expected = permutation.packed_to_linked(np.arange(len(linked)), len(linked), 7)
    assert in_order(path) == [linked[i] for i in expected]
    counts = [len(shard) for shard in shards(path)]
    assert len(counts) > 10 and max(counts) - min(counts) <= 1
    assert not list(many.data_dir.rglob(".runsets-tmp-*"))


def test_runs_and_origins_are_found_in_a_packed_dataset(many, monkeypatch):
    shrink(monkeypatch, shard=2**19, window=2**18, pile=2**19)
    path = packed(many, "origins", reshuffle=True)
    assert records(path) == records(many.linked)
    view = runsets.open("origins", run="1", data_dir=many.data_dir)
    assert len(view) == 5000
    assert (
        view[1234]["origin"]
        == runsets.open("linked", run="1", data_dir=many.data_dir)[1234]["origin"]
    )
    first = collections.Counter(text_field(record, "origin/run") for record in shards(path)[0])
    assert len(first) > 20
    assert first["1"] / first.total() == pytest.approx(5000 / len(in_order(path)), abs=0.07)


def test_small_records_take_few_reads_small_jobs_and_bounded_memory(many, monkeypatch):
    shrink(monkeypatch, shard=2**20, window=2**17, pile=2**18)
    read_ranges, visits = disk.Disk.read_ranges, collections.Counter()

    def counted(self, path, ranges):
        visits[path] += ".tfrecord-" in path
        return read_ranges(self, path, ranges)

    monkeypatch.setattr(disk.Disk, "read_ranges", counted)
    executor = Watching()
    request = Request.of(source=many.source, kind=Sized.kind, split="train", layout="pack")
    result = build.run(Dataset(str(many.data_dir), "watched"), request, Workers(executor))
    size = sum(map(len, in_order(result.path)))
    kinds = collections.Counter(kind for kind, _, _ in executor.seen)
    assert visits.total() <= 3 * kinds["Deal"] + 30  # Not once for each run and window.
    assert max(pickled for kind, pickled, _ in executor.seen if kind == "Pack") < 2000
    assert max(peak for kind, _, peak in executor.seen if kind != "Convert") < size / 5


def test_a_record_larger_than_a_pile_among_small_ones(tmp_path, monkeypatch):
    project = project_of(tmp_path, [[10] * 900, [300_000], [10] * 900])
    shrink(monkeypatch, shard=2**18, window=2**16, pile=2**16)
    assert records(packed(project, "skewed")) == records(project.linked)


def test_dealing_works_on_beam_and_in_a_bucket(tmp_path, servers, monkeypatch):
    import bucket_servers

    project = project_of(tmp_path, [[100] * 700] * 3)
    shrink(monkeypatch, shard=2**18, window=2**18, pile=2**19)
    local = pathlib.Path(packed(project, "scenes"))
    remote = packed(project, "scenes", data_dir=servers.url("gs"), runner="FnApiRunner", workers=1)
    found = {name: data for name, data in bucket_servers.contents(remote).items() if "-0" in name}
    assert found == {path.name: path.read_bytes() for path in local.glob("*-0*")}
    assert len(found) == 4


@pytest.mark.parametrize("damage", ["flip", "cut", "absent"])
def test_a_damaged_pile_is_an_error(tmp_path, damage):
    path, edges = tmp_path / "pile", np.array([0, 2, 4])
    count = 3 if damage == "absent" else 4
    external_shuffle.write(
        str(path), [b"d", b"a", b"cc", b"b"][:count], np.array([3, 0, 2, 1][:count]), edges
    )
    if damage != "absent":
        assert list(external_shuffle.read([str(path)], 0, edges)) == [b"a", b"b", b"cc", b"d"]
        path.write_bytes(path.read_bytes()[:-1] + b"e" * (damage == "flip"))
    with pytest.raises(runsets.DataError, match="is damaged"):
        list(external_shuffle.read([str(path)], 0, edges))


def test_packing_is_suggested_for_many_tiny_shards_only(tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "_MANY_SHARDS", 3)
    project = project_of(tmp_path, [[1], [2]])

    def advised(name, **options):
        result = project.build(kind=Sized.kind, split="train", name=name, **options)
        return any("--layout pack" in warning for warning in result.warnings)

    assert not advised("few")
    (project.source / "third").write_text("3")
    assert advised("many")
    assert not advised("packed", layout="pack")


def test_parquet_is_refused_with_the_reason(project):
    project.add("a")
    options = ["--data-dir", project.data_dir, "--file-format", "parquet"]
    done = command("build", project.source, *options)
    assert done.returncode == 2
    assert "TFDS 4.9.10 silently drops records" in done.stderr
    assert not project.data_dir.exists()
