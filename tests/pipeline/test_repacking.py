"""A packed dataset's cost follows the change. Shards are shrunk to 64 KiB."""

import pathlib
import random
import shutil

import pytest

import bucket_projects
import runsets
from runsets.store import layout
from runsets.store.snapshot import Snapshot
from tallies import Tallies, cut, files_of, flip, numbers, stock_numbers

SHARD = 2**16


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(layout, "SHARD_BYTES", SHARD)


def project(folder, runs=200, **settings):
    """About 2 kB a run, and so six shards."""
    return Tallies(folder, layout="pack", **settings).write(*range(runs), size=400)


def shards(path):
    """Returns each shard's size by its inode."""
    stats = [each.stat() for each in pathlib.Path(path).glob("runset-*")]
    return {stat.st_ino: stat.st_size for stat in stats}


def written(before, after):
    old = shards(before.path)
    return sum(size for inode, size in shards(after.path).items() if inode not in old)


def assert_whole(tallies, result):
    assert numbers(result.path) == tallies.numbers()
    view = runsets.open(result.path)
    for index in range(0, len(view), 37):
        assert view.origin(index).run == view[index]["origin"]["run"]
    name = result.runs[0].name
    own = [each["origin"] for each in runsets.open(result.path, run=name)]
    assert [(each["run"], each["key"]) for each in own] == [(name, key) for key in "012"]


def test_adding_runs_writes_only_those_and_needs_no_cache(tmp_path):
    tallies = project(tmp_path)
    first = tallies.build()
    shutil.rmtree(tallies.data_dir / "tally_run")
    second = tallies.write("x", "y", size=400).build()
    assert written(first, second) < 0.012 * sum(shards(second.path).values())
    assert len(tallies.cached()) == 2
    assert_whole(tallies, second)
    assert stock_numbers("runset/tally", tallies.data_dir) == tallies.numbers()
    assert tallies.verify(deep=True).ok


@pytest.mark.parametrize("change", ["remove", "edit", "move"])
def test_one_run_costs_its_group(tmp_path, change):
    tallies = project(tmp_path)
    first = tallies.build()
    if change == "remove":
        tallies.path(7).unlink()
    elif change == "edit":
        tallies.write(7, size=400)
    second = tallies.build(assign={"test": "7.tally"} if change == "move" else None)
    assert 0 < written(first, second) < 1.2 * SHARD
    assert_whole(tallies, second)


def test_many_changes_keep_the_shards_few_and_the_writing_in_proportion(tmp_path):
    tallies, rng = project(tmp_path), random.Random(0)
    last = tallies.build()
    at_first, total = sum(shards(last.path).values()), 0
    for step in range(60):
        new = [f"{step}_{number}" for number in range(rng.randint(1, 4))]
        result = tallies.write(*new, size=400).build()
        total += written(last, result)
        last, sizes = result, shards(result.path).values()
        assert sum(size < SHARD / 2 for size in sizes) <= 4
        assert max(sizes) < 1.3 * SHARD
    assert total < 5 * (sum(sizes) - at_first)
    assert_whole(tallies, last)


def test_a_slice_samples_old_and_new_runs_alike(tmp_path):
    tallies = project(tmp_path, runs=600)
    tallies.build()
    result = tallies.write(*(f"new{number}" for number in range(600)), size=400).build()
    half = runsets.open(result.path, split="train[:50%]").runs
    assert 0.3 < sum(name.startswith("new") for name in half) / len(half) < 0.7


def test_reshuffling_mixes_all_and_the_result_extends(tmp_path):
    tallies = project(tmp_path)
    assert Snapshot(tallies.build().path).manifest.shuffle_groups
    mixed = tallies.build(reshuffle=True)
    manifest = Snapshot(mixed.path).manifest
    assert mixed.published and not manifest.shuffle_groups and manifest.format_version == 1
    assert len(runsets.open(mixed.path, split="train[0shard]").runs) > 70
    assert not tallies.build().published
    more = tallies.write("x", size=400).build()
    assert written(mixed, more) < 3000
    tallies.path(7).unlink()
    assert_whole(tallies, tallies.build())
    with pytest.raises(runsets.UsageError, match="--reshuffle needs `--layout pack`"):
        tallies.build(reshuffle=True, layout="link")


def test_another_seed_deals_the_runs_anew(tmp_path):
    tallies = project(tmp_path)
    groups = [runsets.open(tallies.build(seed=n).path, split="train[0shard]").runs for n in (0, 1)]
    assert len(set(groups[0]) & set(groups[1])) < len(groups[0]) / 2


def test_a_run_of_several_shards_keeps_them_even(tmp_path):
    tallies = project(tmp_path, runs=40).write("large", examples=400, size=400)
    result = tallies.build()
    assert all(SHARD / 4 < size < 1.5 * SHARD for size in shards(result.path).values())
    assert_whole(tallies, result)


def test_a_cut_shard_is_not_taken_over_and_repair_mends_a_shared_one(tmp_path):
    tallies = project(tmp_path)
    cut(files_of(tallies.build().path, 7)[0])
    second = tallies.write("x", size=400).build()
    assert tallies.verify(deep=True).ok
    flip(files_of(second.path, 9)[0])
    assert not tallies.verify().ok
    assert tallies.verify(repair=True).ok
    assert_whole(tallies, tallies.build())


def test_a_bucket_copies_unchanged_shards_on_the_server(tmp_path, servers):
    tallies = project(tmp_path, runs=6, data_dir=servers.url("gs")).write(0, 1, size=20_000)
    tallies.build()
    proxy = servers.proxy("gs")
    seen = []
    with proxy.faulty(seen.append):
        result = tallies.write("x").build()
    assert sum(len(request.body) for request in seen) < SHARD / 2
    assert any(map(bucket_projects.is_copy, seen))
    assert numbers(result.path) == tallies.numbers()
