"""The committed datasets in data/format_2 use what format 2 added. Never write them again."""

import json
import pathlib
import shutil
import sys
import tempfile

import pytest
import xxhash

import runsets
from projects import statuses, tree
from runsets.store import layout
from tallies import Tallies, numbers, stock_numbers

FIXTURE = pathlib.Path(__file__).parents[1] / "data" / "format_2"
LAYOUTS = ("link", "pack")
SETTINGS = {
    "set": {"robot": "arm"},
    "rename": {"bytes": "payload"},
    "cast": {"number": "int32"},
    "assign_where": {"test": "number < 6"},
    "exclude_where": "number = 10",
    "supervised_keys": "payload,parity",
    "keep": 3,
}
# The run `a` was held out and then removed, and `d` is ruled out.
NUMBERS = [3, 4, 5, 6, 7, 8, *range(12, 21)]


def sources(folder, **settings):
    return Tallies(folder, **settings).write(*"abcdefg")


def make(target):
    layout.SHARD_BYTES = 1000
    with tempfile.TemporaryDirectory() as folder:
        tallies = sources(folder, data_dir=target)
        for name in LAYOUTS:
            tallies.build(name=name, layout=name, **SETTINGS)
        tallies.path("a").unlink()
        for name in LAYOUTS:
            tallies.build(name=name)
        tallies.gc(keep=1, grace=0)
        shutil.rmtree(target / ".runsets")
        for path in target.glob("runset/*/**/*.json"):
            body, separator, _ = path.read_bytes().rpartition(b',"checksum":')
            if separator:
                body = body.replace(folder.encode(), b"/runs")
                checksum = xxhash.xxh3_128_hexdigest(body).encode()
                path.write_bytes(body + separator + b'"%s"}\n' % checksum)


@pytest.fixture
def old(tmp_path):
    tallies = sources(tmp_path)
    tallies.path("a").rename(tmp_path / "away")
    shutil.copytree(FIXTURE, tallies.data_dir)
    return tallies


def test_it_uses_the_new_keys():
    manifest = json.loads((FIXTURE / "runset/pack/2.0.0/manifest.json").read_text())
    assert manifest["format_version"] == 2 and len(manifest["shuffle_groups"]["train"]) > 1
    assert manifest["settings"].keys() >= {*SETTINGS, "ruled_out"}


@pytest.mark.parametrize("name", LAYOUTS)
def test_it_opens_and_verifies(old, name):
    assert old.verify(name, deep=True).ok
    example = runsets.open(name, run="f.tally", data_dir=old.data_dir)[1]
    assert (example["number"], example["number"].dtype, example["robot"]) == (16, "int32", "arm")
    assert stock_numbers(f"runset/{name}", old.data_dir) == NUMBERS


@pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="The reader's bytecode is in the UUIDs."
)
@pytest.mark.parametrize("name", LAYOUTS)
def test_it_accepts_a_new_run_and_converts_no_other(old, name):
    before = tree(old.snapshot(2, name))
    assert not old.build(name=name, yes=False).published
    result = old.write("h").build(name=name, yes=False)
    assert [run for run, status in statuses(result).items() if status == "built"] == ["h.tally"]
    assert numbers(result.path) == [*NUMBERS, 21, 22, 23]
    assert old.verify(name, deep=True).ok and tree(old.snapshot(2, name)) == before


def test_it_remembers_the_run_that_was_held_out(old, tmp_path):
    (tmp_path / "away").rename(old.path("z"))
    with pytest.raises(runsets.ConfirmationError, match=r"a\.tally, now z\.tally"):
        old.build(name="link", assign={"train": "z.tally"}, yes=False)


if __name__ == "__main__":
    make(pathlib.Path(sys.argv[1]).resolve())
