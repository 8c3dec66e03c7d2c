"""Code that a dataset names runs only in a build, and only where a user has named it."""

import json
import shutil

import pytest

import runsets
from projects import command, statuses

# Importing it leaves a mark.
CODE = """
import pathlib
import runsets

pathlib.Path(__file__).with_name("ran").touch()


class Notes(runsets.Reader):
    kind = "notes"

    def find(self, folder):
        return [folder.run(name) for name in folder.files]

    def read(self, run):
        return runsets.Contents([(0, {"n": parse(run.read())})])


def parse(text):
    return int(text)


def double(example):
    return {"n": 2 * example["n"]}
"""


class Home:
    def __init__(self, folder):
        self.folder = folder
        self.code = folder / "mine.py"
        self.code.write_text(CODE)
        self.source = folder / "notes"
        self.source.mkdir()
        for number in (1, 2):
            (self.source / f"{number}.txt").write_text(str(number))
        self.named = {"kind": str(self.code), "map": f"{self.code}:double"}

    def build(self, *source, data="data", **keywords):
        where = {"name": "notes", "data_dir": self.folder / data}
        return runsets.build(*source, **where, workers=0, progress=False, **keywords)

    def has_run(self):
        """Returns whether the code ran since the last time that this was asked."""
        ran = (self.folder / "ran").exists()
        (self.folder / "ran").unlink(missing_ok=True)
        return ran


@pytest.fixture
def home(tmp_path):
    made = Home(tmp_path)
    made.build(made.source, split="train", **made.named)
    assert made.has_run()
    return made


def numbers(data_dir):
    return sorted(int(example["n"]) for example in runsets.open("notes", data_dir=data_dir))


def test_a_refresh_runs_the_code_that_was_named_here_and_sees_an_edit(home):
    assert set(statuses(home.build()).values()) == {"reused"}
    home.code.write_text(CODE.replace("def parse(text):", "def parse(text):  # A comment."))
    assert not home.build().published
    home.code.write_text(CODE.replace("int(text)", "int(text) + 10"))
    assert {run.reason for run in home.build(dry_run=True).runs} == {
        "the code or its inputs changed"
    }
    home.build()
    assert numbers(home.folder / "data") == [22, 24]


def test_nothing_but_a_build_runs_it(home):
    import tensorflow_datasets as tfds

    where = {"data_dir": home.folder / "data"}
    assert numbers(**where) == [2, 4]
    assert len(list(tfds.load("runset/notes", split="train", **where))) == 2
    assert not runsets.Runset(config="notes", **where).is_prepared()
    runsets.info("notes", **where)
    runsets.diff("notes", "notes", **where)
    runsets.report("notes", output=home.folder / "report.html", workers=0, **where)
    runsets.copy("notes", home.folder / "copy", **where)
    assert runsets.verify("notes", workers=0, **where).ok
    for shard in where["data_dir"].glob("notes_run/*/1.0.0/*tfrecord*"):
        shard.write_bytes(b"")
    assert not runsets.verify("notes", repair=True, workers=0, **where).ok
    assert not home.has_run()
    runsets.rm("notes:1.0.0", yes=True, **where)  # As the failed repair advises.
    home.build()
    assert numbers(**where) == [2, 4]


@pytest.mark.parametrize("again", [None, "kind", "map"])
@pytest.mark.parametrize("how", ["copy", "copy, then write", "the folder alone"])
def test_code_that_arrived_with_a_snapshot_runs_only_once_all_of_it_is_named(home, how, again):
    if how == "the folder alone":
        snapshot = "runset/notes/1.0.0"
        shutil.copytree(home.folder / "data" / snapshot, home.folder / "copy" / snapshot)
    else:
        runsets.copy("notes", home.folder / "copy", data_dir=home.folder / "data")
    if how == "copy, then write":
        runsets.write("notes", [{"n": 0}], run="more", data_dir=home.folder / "copy")
    some = {again: home.named[again]} if again else {}
    for dry_run in (True, False):
        with pytest.raises(runsets.UsageError, match=r"mine\.py.*not run.*name it again"):
            home.build(data="copy", dry_run=dry_run, **some)
    assert not home.has_run()
    assert not home.build(data="copy", **home.named).published
    assert not home.build(data="copy").published
    assert home.has_run()


def test_the_code_of_one_source_of_a_settings_file_is_guarded_too(home):
    file = home.folder / "notes.toml"
    file.write_text('[[sources]]\npath = "notes"\nkind = "mine.py"\nmap = "mine.py:double"\n')
    home.build(data="first", file=file)
    runsets.copy("notes", home.folder / "copy", data_dir=home.folder / "first")
    home.has_run()
    for runner in (None, "FnApiRunner"):
        with pytest.raises(runsets.UsageError, match="name it again"):
            runsets.build(name="notes", data_dir=home.folder / "copy", runner=runner)
    assert not home.has_run()
    assert not home.build(data="copy", file=file).published


def test_an_exception_shows_the_users_traceback_once_with_the_runs(home):
    for name in ("bad", "worse"):
        (home.source / name).write_text("x")
    done = command("build", "--name", "notes", "--data-dir", home.folder / "data")
    assert done.returncode == 1
    assert done.stderr.count("Traceback") == done.stderr.count("return int(text)") == 1
    assert "bad" in done.stderr and "worse" in done.stderr
    assert "runsets/user_kinds" not in done.stderr
    state = json.loads((home.folder / "data/runset/notes/.state.json").read_text())
    assert state["named_code"] == sorted(home.named.values())


@pytest.mark.parametrize("call", ["numpy.loadtxt([text])", "h5py.File(text)"])
def test_an_exception_in_a_library_is_placed_at_the_users_line(home, call):
    code = CODE.replace("return int(text)", f"import h5py, numpy; return {call}")
    home.code.write_text(code)
    (home.source / "1.txt").write_text("x")
    with pytest.raises(runsets.BuildError) as raised:
        home.build(home.source, kind=str(home.code))
    line = code[: code.index(call)].count("\n") + 1
    assert raised.value.result.runs[0].reason.endswith(f"(in mine.py, line {line})")


def test_a_run_that_stays_skipped_shows_its_traceback_only_at_first(home, caplog):
    (home.source / "bad").write_text("x")
    home.build(on_error="skip")
    assert "Traceback" in caplog.text
    caplog.clear()
    again = home.build(on_error="skip")
    assert "(in mine.py, line" in caplog.text
    assert "Traceback" not in caplog.text
    assert len(again.tracebacks) == 1
    (home.source / "bad").write_text("y")
    home.build(on_error="skip")
    assert "Traceback" in caplog.text
