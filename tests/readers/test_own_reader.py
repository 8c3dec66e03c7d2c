"""A reader of one's own, registered in code or installed, gets all that a built-in one gets."""

import json
import os
import pathlib
import re
import subprocess
import sys
import tomllib
import zipfile

import pytest

import runsets
from runsets.readers import registry

PAGE = (pathlib.Path(__file__).parents[2] / "docs/writing-a-reader.md").read_text()
READER, USAGE, _DISPLAY, CONTRACT = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
(ENTRY_POINTS,) = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)


def define(code, name):
    namespace = {"__name__": __name__}
    exec(code, namespace)
    return namespace[name]


def python(folder, *arguments, status=0):
    env = {**os.environ, "TFDS_DATA_DIR": str(folder / "data"), "PYTHONPATH": str(folder / "site")}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module", autouse=True)
def imu_reader():
    """Registers the page's reader, for this module alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_registered", {})
        yield define(READER, "ImuReader")


@pytest.fixture
def walks(tmp_path):
    (tmp_path / "walks").mkdir()
    TestImu().write_source(tmp_path / "walks", 3)
    return tmp_path / "walks"


TestImu = define(CONTRACT, "TestImu")


def test_a_script_needs_no_main_guard_for_its_workers(tmp_path):
    (tmp_path / "script.py").write_text(READER + USAGE)
    python(tmp_path, "script.py")
    # Neither reading nor stock TFDS needs the reader.
    assert len(runsets.open("walks", run="0.imu.csv", data_dir=tmp_path / "data")) == 3
    assert len(list((tmp_path / "data/imu_run").glob("*/1.0.0"))) == 3


def test_beam_gives_the_runs_that_a_local_build_gives(walks, tmp_path):
    local = runsets.build(walks, data_dir=tmp_path / "local", workers=0)
    beam = runsets.build(walks, data_dir=tmp_path / "beam", runner="FnApiRunner")
    assert beam.runs == local.runs
    assert sum(beam.splits.values()) == 6


def test_an_installed_entry_point_is_detected_by_the_command(walks, tmp_path):
    entries = tomllib.loads(ENTRY_POINTS)["project"]["entry-points"][registry.ENTRY_POINT_GROUP]
    entries |= {"needs_more": "not_installed:Reader", "misnamed": entries["imu"]}
    lines = [f"[{registry.ENTRY_POINT_GROUP}]", *(f"{k} = {v}" for k, v in entries.items())]
    info = {
        "METADATA": "Metadata-Version: 2.1\nName: imu-reader\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
        "entry_points.txt": "\n".join(lines),
    }
    with zipfile.ZipFile(tmp_path / "imu_reader-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("imu_reader.py", READER.replace("@runsets.register_reader\n", ""))
        for name, text in info.items():
            wheel.writestr(f"imu_reader-1.0.dist-info/{name}", text)
    python(tmp_path, "-m", "pip", "install", "--no-index", "--target", "site", wheel.filename)

    build = ["-m", "runsets", "build", "walks", "--json"]
    result = json.loads(python(tmp_path, *build, "--option", "window=1").stdout)
    assert [(run["builder"], run["examples"]) for run in result["runs"]] == [("imu_run", 5)] * 3
    message = python(tmp_path, *build, "--kind", "needs_more", status=2).stderr
    assert "needs_more = not_installed:Reader cannot be loaded: No module named" in message
    message = python(tmp_path, *build, "--kind", "misnamed", status=2).stderr
    assert "found the name misnamed, expected the reader's kind, imu" in message


class DivesReader(runsets.Reader):
    """All of a file's dives are one run."""

    kind = "dives"

    def find(self, folder):
        return [folder.run(name) for name in folder.files]

    def divide(self, run):
        dives = list(json.loads(run.read()))
        return [run.piece(f"dive_0-{len(dives) - 1}", detail=dives)]

    def members(self, run):
        return {dive: run.piece(dive, detail=[dive]) for dive in run.detail}

    def with_members(self, run, parts):
        return run.piece(run.part, detail=list(parts))

    def fingerprint(self, run):
        depths = json.loads(run.read())
        return {dive: str(depths[dive]) for dive in run.detail}

    def read(self, run):
        depths = json.loads(run.read())
        return runsets.Contents((dive, {"depth": depths[dive]}) for dive in run.detail)


def test_exclude_and_assign_reach_the_members_of_a_run(tmp_path):
    source = tmp_path / "log.json"
    source.write_text(json.dumps({f"dive_{number}": number for number in range(4)}))
    rules = {"split": "train", "exclude": ["*/dive_1"], "assign": "test=*/dive_2"}
    result = runsets.build(source, kind=DivesReader, data_dir=tmp_path / "d", workers=0, **rules)
    depths = {
        split: sorted(int(each["depth"]) for each in runsets.open(result.path, split=split))
        for split in result.splits
    }
    assert depths == {"train": [0, 3], "test": [2]}


def test_a_new_version_converts_again(walks, tmp_path, imu_reader, monkeypatch):
    def statuses():
        return {run.status for run in runsets.build(walks, data_dir=tmp_path / "d", workers=0).runs}

    assert [statuses(), statuses()] == [{"built"}, {"reused"}]
    monkeypatch.setattr(imu_reader, "version", 2)
    assert statuses() == {"built"}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, "Mine.kind: found '', expected a name like my_logs"),
        ({"kind": "My Logs"}, "Mine.kind: found 'My Logs'"),
        ({"kind": "mine", "builder": "../x"}, "Mine.builder: found '../x'"),
        ({"kind": "womd"}, "The kind womd is built in"),
        ({"kind": "mine", "__annotations__": {"rate": int}}, "Mine.rate is an option, so it needs"),
    ],
)
def test_a_class_that_cannot_work_is_refused_when_registered(members, message):
    with pytest.raises(runsets.UsageError, match=message):
        runsets.register_reader(type("Mine", (runsets.Reader,), members))


def test_what_is_no_reader_is_refused_and_a_mistyped_kind_corrected(walks, tmp_path):
    with pytest.raises(runsets.UsageError, match=r"expected a subclass of runsets\.Reader"):
        runsets.register_reader(dict)
    with pytest.raises(runsets.UsageError, match=r"Unknown kind 'imo'\. Did you mean imu\?"):
        runsets.build(walks, kind="imo", data_dir=tmp_path / "data")


@pytest.mark.parametrize(
    ("right", "wrong", "promise"),
    [
        ('"start": i', '"start": np.random.randint(2**30)', "equal_bytes"),
        ('"start": i', '"start": len(run.path)', "equal_bytes"),
        ('"start": i', '"start": np.random.randint(2**30)', "what_the_reader_yielded"),
        ("raise runsets.DataError", "raise ValueError", "damaged_file"),
        ("{name}: expected", "expected", "damaged_file"),
        (
            "(name,) = run.files",
            "(name,) = run.files; open(run.path + '~', 'w').close()",
            "only_read",
        ),
        ('".imu.csv")]', '".csv") and (name < "1" or folder.run(name).read()[0])]', "names_alone"),
        (
            "def read",
            "def fingerprint(self, run): return {'t': str(run.files)}\n    def read",
            "new_run",
        ),
    ],
)
def test_the_contract_catches_a_reader_that_breaks_it(tmp_path, right, wrong, promise):
    assert right in READER
    code = READER.replace(right, wrong).replace('"imu"', '"faulty"; detected = False')
    define(code, "ImuReader")
    suite = type("Faulty", (TestImu,), {"kind": "faulty"})()
    (tmp_path / "first").mkdir()
    (tmp_path / "the second").mkdir()
    built = suite._built(tmp_path / "first")
    (test,) = (getattr(suite, name) for name in dir(suite) if promise in name)
    with pytest.raises(ValueError if wrong == "raise ValueError" else AssertionError):
        test(*[built, tmp_path / "the second"][: test.__code__.co_argcount - 1])


def test_editing_a_registered_reader_converts_again_and_undoing_that_does_not(walks, tmp_path):
    def build(code, **keywords):
        define(code.replace('"imu"', '"edited"; detected = False'), "ImuReader")
        result = runsets.build(walks, kind="edited", data_dir=tmp_path / "d", workers=0, **keywords)
        return {(run.status, run.reason) for run in result.runs}, result.runs[0].uuid

    edited = READER.replace('"start": i', '"start": i + 1')
    build(edited, dry_run=True)
    assert not (tmp_path / "d").exists()
    _, first = build(READER)
    assert build(edited)[0] == {("built", "the code or its inputs changed")}
    assert runsets.open("walks", data_dir=tmp_path / "d")[0]["start"] % 4 == 1
    assert build(READER) == (
        {("reused", "the code or its inputs changed, converted earlier")},
        first,
    )
