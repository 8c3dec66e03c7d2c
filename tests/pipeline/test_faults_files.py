"""Sources, caches and filesystems that are not as a build would like them."""

import errno
import fcntl
import os
import pathlib
import shutil
import tempfile

import pytest

import misbehaving  # noqa: F401
import runsets
from projects import once_before, statuses, tree
from runsets.pipeline import publish
from tallies import Tallies, cut, files_of, flip, numbers

CACHE_DAMAGE = {
    "no receipt": lambda folder: (folder / "run.json").unlink(),
    "cut receipt": lambda folder: cut(folder / "run.json"),
    "another's receipt": lambda folder: shutil.copy(
        next(path for path in folder.parents[1].glob("*/*/run.json") if path.parent != folder),
        folder,
    ),
    "cut shard": lambda folder: cut(next(folder.glob("*tfrecord*"))),
    "flipped shard": lambda folder: flip(next(folder.glob("*tfrecord*")), within=b".tally"),
    "no index": lambda folder: (folder / "train-00000.index").unlink(),
    "other labels": lambda folder: (folder / "parity.labels.txt").write_text("odd\neven\n"),
    "no features": lambda folder: (folder / "features.json").unlink(),
    "other JSON as features": lambda folder: (folder / "features.json").write_text("[]"),
    "empty folder": lambda folder: (shutil.rmtree(folder), folder.mkdir()),
    "a file": lambda folder: (shutil.rmtree(folder), folder.touch()),
}


@pytest.fixture
def tallies(tmp_path):
    return Tallies(tmp_path).write("a", "b")


def refusing(code):
    def call(*arguments):
        raise OSError(code, os.strerror(code))

    return call


def damage_a(tallies, damage):
    uuid = runsets.info("tally", data_dir=tallies.data_dir).runs[0]["uuid"]
    CACHE_DAMAGE[damage](tallies.data_dir / "tally_run" / uuid / "1.0.0")


@pytest.mark.parametrize("damage", CACHE_DAMAGE)
def test_a_damaged_cached_run_is_converted_again(tallies, damage):
    tallies.build(layout="pack")
    damage_a(tallies, damage)
    result = tallies.build(name="other")
    assert statuses(result) == {"a.tally": "built", "b.tally": "reused"}
    assert tallies.verify("other").ok and numbers(result.path) == tallies.numbers()


@pytest.mark.parametrize("layout", ["link", "pack"])
@pytest.mark.parametrize("damage", CACHE_DAMAGE)
def test_a_damaged_cache_does_not_poison_the_snapshot_after_a_packed_one(tallies, damage, layout):
    tallies.build(layout="pack")
    damage_a(tallies, damage)
    result = tallies.write("c").build(layout=layout)
    assert tallies.verify().ok and numbers(result.path) == tallies.numbers()


@pytest.mark.parametrize("damage", [cut, pathlib.Path.unlink])
def test_a_cut_shard_is_not_linked_into_the_next_snapshot(tallies, damage):
    damage(files_of(tallies.build().path, "a")[0])
    with pytest.raises(runsets.DataError, match="verify tally --repair"):
        tallies.write("c").build()
    tallies.verify(repair=True)
    assert numbers(tallies.build().path) == tallies.numbers()


def test_a_damaged_state_file_is_named_with_the_way_out(tallies):
    tallies.build()
    cut(state := tallies.data_dir / "runset/tally/.state.json")
    with pytest.raises(runsets.DataError, match=r"\.state\.json is damaged.*Delete it"):
        tallies.build()
    state.unlink()
    assert not tallies.build().published


def just_before_publishing(monkeypatch, action):
    monkeypatch.setattr(fcntl, "flock", refusing(errno.ENOLCK))
    once_before(monkeypatch, publish, "_write_snapshot", action)


@pytest.mark.parametrize("layout", ["link", "pack"])
def test_without_locks_a_build_survives_a_gc_that_takes_its_runs(tallies, monkeypatch, layout):
    taken = []
    just_before_publishing(monkeypatch, lambda: taken.extend(tallies.gc(grace=0).runs))
    assert numbers(tallies.build(layout=layout).path) == tallies.numbers()
    assert len(taken) == 2


def test_without_locks_the_loser_of_a_race_builds_on_the_winner(tallies, tmp_path, monkeypatch):
    tallies.build()
    x, y = (Tallies(tmp_path / name, data_dir=tallies.data_dir).write(name) for name in "xy")
    just_before_publishing(monkeypatch, lambda: y.build(add=True))
    result = x.build(add=True)
    assert (result.dataset, len(result.runs)) == ("runset/tally:3.0.0", 4)


def test_a_run_that_changes_while_it_is_read_is_not_published(tmp_path):
    tallies = Tallies(tmp_path, kind="misbehaving").write("a", "grows")
    with pytest.raises(runsets.BuildError, match=r"Run grows.tally .* changed while it was being"):
        tallies.build()
    assert len(tallies.cached()) == 1 and not tallies.snapshot(1).exists()
    assert numbers(tallies.build().path) == [0, 1, 2, 3, 4, 5, 900, 901]


@pytest.mark.parametrize("layout", ["link", "pack"])
@pytest.mark.parametrize("code", [errno.EPERM, errno.EMLINK])
def test_a_filesystem_without_hard_links_works(tallies, monkeypatch, layout, code):
    monkeypatch.setattr(os, "link", refusing(code))
    tallies.build(layout=layout)
    before = tree(path := tallies.write("c").build().path)
    shard = files_of(path, "a")[0]
    assert shard.stat().st_nlink == 1 and numbers(path) == tallies.numbers()
    cut(shard)
    assert tallies.verify(repair=True).ok and tree(path) == before


@pytest.mark.parametrize("what", ["source", "cache"])
def test_a_source_or_a_cache_on_another_device_works(tmp_path, what):
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("there is no second device")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        tallies = Tallies(other if what == "source" else tmp_path, data_dir=tmp_path / "data")
        if what == "cache":
            tallies.data_dir.mkdir()
            (tallies.data_dir / "tally_run").symlink_to(other)
        tallies.write("a", "b").build()
        assert numbers(tallies.write("b").build().path) == tallies.numbers()
        assert len(tallies.gc(keep=1).runs) == 1 and tallies.verify().ok


def test_symlinked_runs_are_followed_and_loops_end(project, tmp_path):
    project.add("real").add("far", source=tmp_path / "archive")
    (project.source / "linked").symlink_to(tmp_path / "archive/far")
    (project.source / "back").symlink_to(project.source)
    (project.source / "real/up").symlink_to("..")
    (project.source / "itself").symlink_to("itself")
    (project.source / "dangling").symlink_to("nothing")
    assert statuses(project.build()) == {"linked": "built", "real": "built"}
    project.edit("linked")
    assert statuses(project.build()) == {"linked": "built", "real": "reused"}


def test_equal_content_in_two_splits_is_reported_as_a_leak(tallies):
    shutil.copy(tallies.path("a"), tallies.path("copy"))
    for _ in ("new", "unchanged"):
        (warning,) = tallies.build(assign="test=copy*").warnings
        assert warning.startswith("LEAK") and "copy.tally (test), a.tally (train)" in warning
    assert tallies.build(exclude="copy*").warnings == ()


def test_equal_content_in_one_split_is_reported_quietly(tallies):
    shutil.copy(tallies.path("a"), tallies.path("copy"))
    assert tallies.write("empty1", "empty2", examples=0).build().warnings == (
        "The runs a.tally, copy.tally have the same content (all in train).",
    )


def test_a_leak_comes_before_many_harmless_copies(tmp_path):
    tallies = Tallies(tmp_path).write(*map(str, range(15)))
    for number in range(15):
        shutil.copy(tallies.path(number), tallies.path(f"{number}-copy"))
    warnings = tallies.build(assign="test=14-copy*").warnings
    assert len(warnings) == 11 and warnings[0].startswith("LEAK")
    assert warnings[-1] == "5 more sets of runs have the same content; 1 of all 15 span splits."


def test_a_copied_render_is_a_leak_on_the_command_line(project, capsys):
    from runsets.cli import main

    shutil.copytree(project.add("a").source / "a", project.source / "b")
    flags = ["--assign=train=a", "--assign=test=b", "--workers=0", f"--data-dir={project.data_dir}"]
    assert main.run(["build", str(project.source), *flags]) == 0
    assert "LEAK between splits: the runs b (test), a (train)" in capsys.readouterr().err
