import dataclasses
import json
import shutil

import numpy as np
import pytest

import runsets
from projects import tree
from runsets.cli import main
from runsets.codecs import example_writing
from runsets.store import cache, layout
from tallies import LAYOUTS, Tallies, TallyReader, cut, files_of, flip, numbers

DAMAGE = {"flipped": flip, "cut": cut, "missing": lambda path: path.unlink()}


@pytest.fixture
def tallies(tmp_path):
    return Tallies(tmp_path).write("a", "b", "c")


def flip_record(path, run):
    """Damages one record of a run, wherever in the shard it lies."""
    flip(files_of(path, run)[0], within=f"{run}.tally".encode())


@pytest.mark.parametrize(("layout", "file_format"), LAYOUTS)
def test_an_intact_snapshot_passes_and_nothing_is_written(tallies, layout, file_format):
    tallies.build(layout=layout, file_format=file_format)
    before = tree(tallies.data_dir)
    found = tallies.verify(deep=True, repair=True)
    assert (found.ok, found.runs, found.examples, found.damage) == (True, 3, 9, ())
    assert tree(tallies.data_dir) == before


@pytest.mark.parametrize(("layout", "file_format"), LAYOUTS)
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("which", [0, 1], ids=["shard", "index"])
@pytest.mark.parametrize("cached", [True, False], ids=["cached", "uncached"])
def test_damage_is_named_and_repaired_to_the_same_bytes(
    tallies, layout, file_format, damage, which, cached
):
    path = tallies.build(layout=layout, file_format=file_format).path
    before, file = tree(path), files_of(path, "b")[which]
    DAMAGE[damage](file)
    if not cached:
        shutil.rmtree(tallies.data_dir / "tally_run")

    found = tallies.verify()
    assert not found.ok
    assert [each.file for each in found.damage] == [file.name]
    assert found.damaged_runs == ("b.tally",) or (layout == "pack" and found.damaged_runs)

    repaired = tallies.verify(repair=True)
    assert (repaired.ok, repaired.successor, repaired.warnings) == (True, None, ())
    assert str(file) in repaired.restored
    assert tree(path) == before
    assert not tallies.temporary()


def test_every_byte_of_a_snapshot_is_checked(tmp_path):
    tallies = Tallies(tmp_path).write("a", examples=1)
    tallies.build()
    for file in sorted(tallies.snapshot(1).iterdir()):
        for at in range(0, file.stat().st_size, 7 if file.suffix == ".json" else 1):
            flip(file, at=at)
            try:
                assert not tallies.verify().ok, (file.name, at)
            except runsets.DataError:
                assert file.name == "manifest.json"
            flip(file, at=at)
    assert tallies.verify().ok


def test_in_a_packed_shard_only_the_hit_run_is_named_and_needs_its_source(tallies):
    path = tallies.build(layout="pack").path
    before = tree(path)
    flip_record(path, "b")
    shutil.rmtree(tallies.data_dir / "tally_run")
    tallies.path("a").unlink()
    tallies.write("c")
    assert tallies.verify().damaged_runs == ("b.tally",)
    assert tallies.verify(repair=True).ok
    assert tree(path) == before


@pytest.mark.parametrize("chosen", ["link", "pack"])
def test_runs_of_many_shards_are_repaired(tmp_path, monkeypatch, chosen):
    monkeypatch.setattr(layout, "SHARD_BYTES", 500)
    tallies = Tallies(tmp_path).write("a", "b", examples=20)
    tallies.build(layout=chosen)
    before, shards = tree(tallies.snapshot(1)), sorted(tallies.snapshot(1).glob("runset-*"))
    assert len(shards) > 6
    for shard in shards[1::2]:
        cut(shard)
    assert tallies.verify(repair=True).ok
    assert tree(tallies.snapshot(1)) == before


def test_a_repair_reaches_every_hard_link_of_the_damaged_file(tallies):
    tallies.build()
    tallies.write("d").build()
    tallies.build(name="other")
    before = tree(tallies.data_dir / "runset"), tree(tallies.data_dir / "tally_run")
    flip_record(tallies.snapshot(1), "b")
    for name in ("tally:1.0.0", "tally:2.0.0", "other"):
        assert tallies.verify(name).damaged_runs == ("b.tally",)

    assert len(tallies.verify(repair=True).restored) == 3
    assert (tree(tallies.data_dir / "runset"), tree(tallies.data_dir / "tally_run")) == before
    assert files_of(tallies.snapshot(1), "b")[0].stat().st_nlink == 4


@pytest.mark.parametrize("file_format", layout.FILE_FORMATS)
def test_an_index_is_repaired_without_a_source(tmp_path, file_format):
    tallies = Tallies(tmp_path).write("a", size=50_000)
    path = tallies.build(file_format=file_format).path
    before = tree(path)
    cut(files_of(path, "a")[1])
    shutil.rmtree(tallies.source)
    assert tallies.verify(repair=True).ok
    assert tree(path) == before


@pytest.mark.parametrize("name", ["dataset_info.json", "features.json", "parity.labels.txt"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_the_files_of_tfds_are_checked_and_restored(tallies, name, damage):
    before = tree(tallies.build().path)
    DAMAGE[damage](tallies.snapshot(1) / name)
    assert [each.file for each in tallies.verify().damage] == [name]
    assert tallies.verify(repair=True).ok
    assert tree(tallies.snapshot(1)) == before


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda tallies, _: tallies.write("b"), "has changed"),
        (lambda tallies, _: tallies.path("b").unlink(), "is gone"),
        (lambda tallies, _: shutil.rmtree(tallies.source), "is gone"),
        (lambda _, patch: patch.setattr(TallyReader, "version", 2), "another version"),
    ],
)
def test_a_run_that_cannot_be_repaired_is_explained(tallies, monkeypatch, change, reason):
    flip_record(tallies.build().path, "b")
    change(tallies, monkeypatch)
    found = tallies.verify(repair=True)
    assert (found.ok, found.damaged_runs, found.successor) == (False, ("b.tally",), None)
    (warning,) = found.warnings
    assert warning.startswith("Run b.tally cannot be repaired") and reason in warning


def test_a_repair_follows_a_source_that_has_moved(tallies, tmp_path):
    before = tree(tallies.build().path)
    (tmp_path / "elsewhere").mkdir()
    tallies.source = tallies.source.rename(tmp_path / "elsewhere" / "source")
    assert not tallies.build().published
    flip_record(tallies.snapshot(1), "b")
    assert tallies.verify(repair=True).ok
    assert tree(tallies.snapshot(1)) == before


def test_a_snapshot_that_was_moved_alone_is_checked_and_repaired(tallies, tmp_path):
    moved = shutil.move(tallies.build().path, tmp_path / "alone")
    before = tree(moved)
    shutil.rmtree(tallies.data_dir)
    flip_record(moved, "c")
    assert tallies.verify(moved).damaged_runs == ("c.tally",)
    assert tallies.verify(moved, repair=True).ok
    assert tree(moved) == before


def use_another_codec(monkeypatch):
    """Makes conversions give other bytes for the same values."""
    origin = cache.origin
    monkeypatch.setattr(cache, "origin", lambda *names: origin(*names) * 2)
    monkeypatch.setattr(cache, "_codecs", lambda file_format: "imagecodecs 9999")


@pytest.mark.parametrize("chosen", ["link", "pack"])
def test_other_bytes_from_a_newer_codec_become_a_new_snapshot(tallies, monkeypatch, chosen):
    flip_record(tallies.build(layout=chosen).path, "b")
    shutil.rmtree(tallies.data_dir / "tally_run")
    damaged = tree(tallies.snapshot(1))
    use_another_codec(monkeypatch)

    found = tallies.verify(repair=True)
    assert (found.ok, found.successor) == (True, "runset/tally:2.0.0")
    assert tree(tallies.snapshot(1)) == damaged
    assert tallies.verify(deep=True).ok
    assert numbers(tallies.snapshot(2)) == tallies.numbers()
    assert not tallies.build().published


def test_an_older_snapshot_is_never_published_again_as_the_latest(tallies, monkeypatch):
    tallies.build()
    tallies.write("d").build()
    flip_record(tallies.snapshot(1), "b")
    use_another_codec(monkeypatch)
    found = tallies.verify("tally:1.0.0", repair=True)
    assert not found.ok and "Only a dataset's latest snapshot" in found.warnings[0]
    assert not tallies.snapshot(3).exists()
    assert tallies.verify(repair=True).successor == "runset/tally:3.0.0"
    assert numbers(tallies.snapshot(3)) == tallies.numbers()


def test_deep_finds_an_example_that_was_stored_undecodable(tmp_path):
    """A build refuses such a record, unless its reader vouches for it."""

    @runsets.register_reader
    class Raw(TallyReader):
        kind = "raw_tally"

        def read(self, run):
            return dataclasses.replace(super().read(run), checked=True)

        def example(self, line):
            zero = np.array([0])
            number = [b"four"] if line.startswith(b"4 ") else zero
            return example_writing.serialize({"number": number, "parity": zero, "bytes": [b""]})

    tallies = Tallies(tmp_path, kind="raw_tally").write("a", "b")
    tallies.build(layout="pack")
    assert tallies.verify().ok
    found = tallies.verify(deep=True, repair=True)
    assert (found.ok, found.damaged_runs) == (False, ("b.tally",))
    assert "cannot be decoded" in found.damage[0].problem


def test_a_later_folder_without_a_manifest_is_reported(tallies):
    tallies.build()
    tallies.write("d").build()
    (tallies.snapshot(2) / "manifest.json").unlink()
    assert "runsets rm tally:2.0.0" in tallies.verify().damage[0].problem
    assert tallies.verify("tally:1.0.0").ok
    tallies.rm("tally:2.0.0")
    assert tallies.verify().ok


def test_the_command_names_the_run_and_exits_1(tallies, capsys):
    arguments = ["verify", "tally", "--data-dir", str(tallies.data_dir)]
    flip_record(tallies.build().path, "b")
    assert main.run(arguments) == 1
    printed = capsys.readouterr().out
    assert "1 damaged run: b.tally" in printed
    assert f"Try `runsets {' '.join(arguments)} --repair`." in printed
    assert main.run([*arguments, "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["damaged_runs"] == ["b.tally"]
    assert main.run([*arguments, "--repair", "--deep"]) == 0
    assert "is intact: 3 runs, 9 examples, all decoded" in capsys.readouterr().out


def test_real_renders_are_decoded_and_repaired_by_workers(project):
    path = project.add("a", "b").build().path
    before = tree(path)
    flip(next((project.data_dir / "kubric_run").glob("*/*/*tfrecord*")))
    options = {"data_dir": project.data_dir, "workers": 2, "progress": False}
    found = runsets.verify("scenes", deep=True, repair=True, **options)
    assert found.ok and len(found.restored) == 1
    assert tree(path) == before
