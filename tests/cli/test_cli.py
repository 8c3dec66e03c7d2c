"""The command line: what it prints, where, and its exit status."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest

import runsets
from projects import DUMMY_DATA, command
from runsets.cli import build, main


@pytest.fixture
def cli(project, capsys):
    def run(*arguments):
        status = main.run([*map(str, arguments), "--data-dir", str(project.data_dir)])
        return status, *capsys.readouterr()

    return run


def test_a_build_is_quiet_and_ends_in_a_line_that_loads_without_runsets(tmp_path):
    done = command("build", DUMMY_DATA, "--data-dir", tmp_path / 'my "data"')
    assert done.returncode == 0
    assert all(line.startswith("Converting: ") for line in done.stderr.splitlines())
    assert "8/8 runs" in done.stderr
    line = done.stdout.splitlines()[-1]
    assert line.startswith('tfds.load("runset/dummy_data:1.0.0", split="train"')
    script = (
        "import sys; sys.modules['runsets'] = None; import tensorflow_datasets as tfds\n"
        f"print([tuple(example['video'].shape) for example in {line}])"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded == f"{[(6, 64, 64, 3)] * 7}\n"


def test_without_tfds_a_build_ends_in_a_line_that_opens_a_view(cli, project, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    status, out, _ = cli("build", project.add("a", "b").source, "--workers", 0)
    line = out.splitlines()[-1]
    assert status == 0
    assert line.startswith('runsets.open("runset/renders:1.0.0", split="train"')
    assert len(eval(line, {"runsets": runsets})) == 1


def test_json_is_one_value_with_the_documented_keys(cli, project):
    status, out, err = cli("build", project.add("a", "b").source, "--json", "--workers", 0)
    result = json.loads(out)
    assert (status, result["dataset"]) == (0, "runset/renders:1.0.0")
    assert result["path"] == str(project.data_dir / "runset/renders/1.0.0")
    assert (result["splits"], result["errors"]) == ({"train": 1, "test": 1}, [])
    keys = {"name", "builder", "uuid", "split", "examples", "status", "reason"}
    assert all(keys <= run.keys() for run in result["runs"])
    assert "tfds.load(" in err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["no-such-folder"], 1, "does not exist"),
        (["--name", "unknown"], 1, "No dataset unknown"),
        ([], 2, "Give a source"),
        ([DUMMY_DATA, "--name", "../x"], 2, "not a valid dataset name"),
        ([DUMMY_DATA, "--split", "80"], 2, "found 80, expected a form like train="),
        ([DUMMY_DATA, "--nam", "x"], 2, "No such option"),
        ([DUMMY_DATA, "--workers", "many"], 2, "--workers"),
    ],
)
def test_a_failure_still_prints_json(cli, arguments, status, message):
    found, out, err = cli("build", *arguments, "--json")
    result = json.loads(out)
    assert (found, result["dataset"], result["path"], result["runs"]) == (status, None, None, [])
    assert message in result["errors"][0]
    assert message in err
    assert "Traceback" not in err


def test_bad_runs_exit_1_and_are_listed(cli, project):
    (project.add("a", "b").source / "b/events.json").write_text("{")
    status, out, err = cli("build", project.source, "--json", "--workers", 0)
    runs = json.loads(out)["runs"]
    assert (status, [run["status"] for run in runs]) == (1, ["built", "failed"])
    assert f"error: {runs[1]['reason']}" in err
    status, out, err = cli("build", project.source, "--on-error", "skip", "--workers", 0)
    assert status == 0
    assert err.count("events.json") == 1
    assert "Left out\n  Run b" in cli("info", "renders")[1]


def test_the_advice_excludes_every_bad_run(cli, project):
    project.add("a", "b", "c")
    for name in "bc":
        (project.source / name / "events.json").write_text("{")
    assert "`--exclude b --exclude c`" in cli("build", project.source, "--workers", 0)[2]


def test_a_log_gets_no_line_for_a_short_inner_phase(cli, project):
    project.add("a", "b").build()
    status, _, err = cli("verify", "scenes", "--workers", 0)
    assert (status, err) == (0, "")


def test_a_library_s_logging_does_not_repeat_a_message(project):
    (project.add("a", "b").source / "b/events.json").write_text("{")
    script = "import logging; logging.basicConfig(); from runsets.cli.main import main; main()"
    words = ["build", project.source, "--on-error=skip", "--workers=0", "--data-dir"]
    done = subprocess.run(
        [sys.executable, "-c", script, *words, project.data_dir], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("events.json")) == (0, 1)


def test_help_shows_each_summary_whole(capsys):
    assert main.run(["--help"]) == 0
    assert "..." not in capsys.readouterr().out.partition("Commands:")[2]


def test_the_help_of_build_has_the_usual_flags_first_and_each_flag_under_one_heading(capsys):
    assert main.run(["build", "--help"]) == 0
    sections = re.findall(r"^(\w[\w ]+):\n((?:  .*\n)+)", capsys.readouterr().out, re.MULTILINE)
    flags = {
        heading: re.findall(r"^  (?:-h, )?(--[\w-]+)", rows, re.MULTILINE)
        for heading, rows in sections
    }
    assert sections[0][0] == "Usual options"
    assert not any("SOURCE" in rows for _, rows in sections)
    assert flags["Usual options"][:3] == ["--name", "--data-dir", "--kind"]
    assert max(map(len, flags.values())) <= 8
    assert flags["Other options"] == ["--json", "--help"], "Give a new flag a heading."
    declared = [opt for param in build.build.params for opt in param.opts if opt.startswith("--")]
    shown = [flag for section in flags.values() for flag in section]
    assert sorted(shown) == sorted([*declared, "--help"])


def test_ls_and_info(cli, project):
    assert "No datasets in" in cli("ls")[1]
    project.add("a", "b").build()
    project.add("c").build()
    (listed,) = json.loads(cli("ls", "--json")[1])
    assert (listed["name"], listed["versions"], listed["runs"]) == ("scenes", ["1.0.0", "2.0.0"], 3)
    assert cli("ls")[1].splitlines()[1].split()[:5] == ["scenes", "2.0.0", "2", "kubric", "3"]
    for name, runs in (("scenes", 3), ("scenes:1.0.0", 2), ("runset/scenes:1.0.0", 2)):
        info = json.loads(cli("info", name, "--json")[1])
        assert (len(info["runs"]), info["features"]["depth"]) == (runs, "float32[6,64,64,1]")
    assert f"kubric_run/{info['runs'][0]['uuid']}" in cli("info", "scenes", "--runs")[1]
    status, out, _ = cli("info", "scene", "--json")
    assert status == 1
    assert "Did you mean scenes?" in json.loads(out)["errors"][0]


@pytest.mark.parametrize(("answer", "versions"), [(b"y\n", 2), (b"n\n", 1)])
def test_a_terminal_gets_a_bar_and_a_question(project, answer, versions):
    project.add("a", "b", "c").build()
    project.add("d").remove("a", "b")
    ours, theirs = pty.openpty()
    words = ["-m", "runsets", "build", "--name", "scenes", "--data-dir", project.data_dir]
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen([sys.executable, *words], **terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        seen = b""
        while b"Go on?" not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, answer)
    os.close(ours)
    assert all(text in seen.decode() for text in ("━", "runs/s", "left", "drop 2 of the 3"))
    assert len(project.versions()) == versions
