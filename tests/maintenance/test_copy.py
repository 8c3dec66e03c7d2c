"""`runsets copy`, between disks and real bucket servers."""

import contextlib
import itertools
import json
import os
import pathlib
import shutil
from concurrent import futures

import pytest

import bucket_servers
import notes
import runsets
from bucket_projects import Flaky, Outage, build, is_copy, is_write, short_waits, stock_load, words  # noqa: F401
from runsets.cli import main
from runsets.fs import files

PLACES = ("disk", *bucket_servers.SCHEMES)


@pytest.fixture
def place(servers, tmp_path):
    numbers = itertools.count()
    return lambda kind: str(tmp_path / f"{next(numbers)}") if kind == "disk" else servers.url(kind)


@pytest.fixture
def folder(tmp_path):
    return notes.write(tmp_path / "notes", "a", "b", "c")


def copy(data_dir, destination, name="scenes"):
    return runsets.copy(name, destination, data_dir=data_dir, progress=False)


def a_shard(path):
    return next(f"{path}/{name}" for name in files.system(path).names(path) if ".tfrecord" in name)


@pytest.mark.parametrize(("start", "end"), list(itertools.product(PLACES, PLACES)))
def test_a_copy_equals_its_original_despite_faults(servers, place, folder, start, end):
    expected = bucket_servers.contents(build(folder, home := place("disk")).path)
    source, destination = place(start), place(end)
    copy(home, source)
    with contextlib.ExitStack() as stack:
        for scheme in {start, end} - {"disk"}:
            stack.enter_context(servers.proxy(scheme).faulty(Flaky()))
        result = copy(source, destination)
    assert (result.published, result.shards, result.sent_shards) == (True, 3, 3)
    assert result.sent_bytes == sum(len(data) for n, data in expected.items() if "json" not in n)
    assert result.path == f"{destination}/runset/scenes/1.0.0"
    assert bucket_servers.contents(result.path) == expected
    assert files.system(destination).names(f"{destination}/runset") == ["scenes"]


@pytest.mark.parametrize("end", ["disk", "gs"])
@pytest.mark.parametrize("layout", ["link", "pack"])
def test_a_copy_loads_and_is_built_on(place, folder, tmp_path, end, layout):
    build(folder, home := place("disk"), layout=layout)
    build(folder, home, exclude="nothing-yet*")  # Changes the state alone.
    copy(home, destination := place(end))
    shutil.rmtree(home)
    assert words(destination) == ["a", "b", "c"]
    assert stock_load(destination, tmp_path / "mirror") == ["a.note", "b.note", "c.note"]
    notes.write(folder, "d", "nothing-yet")
    result = build(None, destination)
    assert [run.name for run in result.runs if run.status == "built"] == ["d.note"]
    assert result.dataset == "runset/scenes:2.0.0" and words(destination) == list("abcd")


@pytest.mark.parametrize("end", PLACES)
def test_only_shards_that_the_destination_lacks_are_sent(place, folder, end):
    build(folder, home := place("disk"))
    copy(home, destination := place(end))
    again = copy(home, destination)
    assert (again.published, again.sent_shards, again.sent_bytes) == (False, 0, 0)
    second = pathlib.Path(build(notes.write(folder, "d"), home).path)
    expected = bucket_servers.contents(second)
    for shard in second.glob("*.tfrecord-*"):
        if b"notes/d" not in shard.read_bytes():
            shard.unlink()
    result = copy(home, destination)
    assert (result.shards, result.sent_shards) == (4, 1)
    assert bucket_servers.contents(result.path) == expected


def test_an_older_snapshot_is_copied_by_version_and_changes_no_setting(place, folder):
    build(folder, home := place("disk"))
    build(folder, home, exclude="c.note")
    copy(home, destination := place("disk"))
    assert copy(home, destination, "scenes:1.0.0").sent_shards == 1
    assert words(destination, "scenes:1.0.0") == ["a", "b", "c"]
    assert not build(None, destination).published


def test_a_copy_shares_no_file_with_its_source(place, folder):
    path = build(folder, home := place("disk")).path
    assert not pathlib.Path(a_shard(path)).samefile(a_shard(copy(home, place("disk")).path))


def test_within_one_service_no_shard_is_uploaded(servers, place, folder):
    build(folder, home := place("gs"))
    bodies = []
    with servers.proxy("gs").faulty(lambda request: bodies.append(request.body)):
        copy(home, destination := place("gs"))
    assert not any(b"notes/a" in body.replace(b"notes/a.note", b"") for body in bodies)
    assert words(destination) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("end", "step", "left"),
    [("gs", is_write, 2), ("gs", is_copy, 0), ("s3", is_write, 2), ("az", is_copy, 0)],
)
def test_an_interrupted_copy_goes_on_where_it_stopped(servers, place, folder, end, step, left):
    expected = bucket_servers.contents(build(folder, home := place("disk")).path)
    destination = place(end)
    with servers.proxy(end).faulty(Outage(4, step)), pytest.raises(runsets.StorageError):
        copy(home, destination)
    assert not runsets.ls(data_dir=destination)
    arrived = bucket_servers.contents(f"{destination}/runset")
    arrived = [data for name, data in arrived.items() if name.startswith(".runsets-tmp-")]
    lacking = [data for n, data in expected.items() if "json" not in n and data not in arrived]
    result = copy(home, destination)
    assert len(lacking) == left and result.sent_bytes == sum(map(len, lacking))
    assert bucket_servers.contents(result.path) == expected


@pytest.mark.parametrize(("start", "end"), [("disk", "disk"), ("disk", "gs"), ("gs", "gs")])
def test_a_damaged_shard_is_not_copied(place, folder, start, end):
    shard = a_shard(build(folder, home := place(start)).path)
    whole, destination, system = files.read(shard), place(end), files.system(shard)
    system.replace(shard, whole[::-1])
    with pytest.raises(runsets.DataError, match=f"{shard} does not have the checksum"):
        copy(home, destination)
    system.remove(shard)
    with pytest.raises(runsets.DataError, match=f"{shard} cannot be read"):
        copy(home, destination)
    assert not files.exists(f"{destination}/runset/scenes/1.0.0")
    system.replace(shard, whole)
    assert 1 <= copy(home, destination).sent_shards <= 3 and words(destination) == ["a", "b", "c"]


def test_a_cut_shard_at_the_destination_is_reported_and_not_reused(place, folder):
    build(folder, home := place("disk"))
    pathlib.Path(a_shard(copy(home, destination := place("disk")).path)).write_bytes(b"cut")
    with pytest.raises(runsets.DataError, match="is cut or missing"):
        copy(home, destination)
    build(notes.write(folder, "d"), home)
    assert copy(home, destination).sent_shards == 2 and words(destination) == list("abcd")


@pytest.mark.parametrize("end", ["disk", "gs"])
def test_another_dataset_of_the_same_name_is_refused(place, folder, tmp_path, end):
    build(folder, home := place("disk"))
    build(notes.write(folder, "d"), home)
    build(notes.write(tmp_path / "others", "x"), destination := place(end))
    files.system(destination).replace(f"{destination}/runset/scenes/3.0.0/mine", b"")
    before = bucket_servers.contents(destination)

    def check(name, reason):
        with pytest.raises(runsets.DataError, match=f"holds something else.*{reason}"):
            copy(home, destination, name)
        assert bucket_servers.contents(destination) == before

    check("scenes:1.0.0", "is another snapshot")
    check("scenes:2.0.0", "is another snapshot")
    runsets.rm("scenes:1.0.0", data_dir=home)
    check("scenes:2.0.0", "shares no run")
    build(notes.write(folder, "e"), home)
    check("scenes:3.0.0", "is not a snapshot")


def test_a_destination_that_is_no_data_directory_is_refused(place, folder):
    path = build(folder, home := place("disk")).path
    for destination in (folder / "a.note", path, files.parent(path)):
        with pytest.raises(runsets.UsageError, match="expected a data directory"):
            copy(home, destination)


@pytest.mark.parametrize("end", ["disk", "gs"])
def test_two_copies_at_once_both_succeed(place, folder, end):
    expected = bucket_servers.contents(build(folder, home := place("disk")).path)
    with futures.ThreadPoolExecutor() as pool:
        first, second = pool.map(copy, [home] * 2, [place(end)] * 2)
    assert bucket_servers.contents(first.path) == expected and second.path == first.path


def test_a_snapshot_that_was_moved_is_copied_by_its_path(place, folder, tmp_path):
    shutil.move(build(folder, place("disk")).path, moved := tmp_path / "moved")
    assert runsets.copy(moved, destination := place("disk")).dataset == "runset/scenes:1.0.0"
    assert words(destination) == ["a", "b", "c"]


def test_the_command_prints_text_or_json(place, folder, capsys):
    build(folder, home := place("disk"))
    command = ["copy", "scenes", destination := place("disk"), "--data-dir", home]
    path = f"{destination}/runset/scenes/1.0.0"
    assert main.run(command) == 0
    assert f"Copied runset/scenes:1.0.0 to {path}\n  sent 3 of 3 shards" in capsys.readouterr().out
    assert main.run([*command, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["path"], printed["published"], printed["shards"]) == (path, False, 3)
    assert main.run(["copy", "absent", *command[2:], "--json"]) == 1
    assert "No dataset absent" in json.loads(capsys.readouterr().out)["errors"][0]


def test_a_destination_that_another_copy_makes_meanwhile_is_accepted(place, folder, monkeypatch):
    expected = bucket_servers.contents(build(folder, home := place("disk")).path)
    away, is_folder = str(place("disk")), os.path.isdir

    def then_make(path):
        answer = is_folder(path)
        if path == away and not answer:
            os.mkdir(away)
        return answer

    monkeypatch.setattr(os.path, "isdir", then_make)
    assert bucket_servers.contents(copy(home, away).path) == expected
