"""Runs every command with `--json`, on good and bad days, and describes what it prints.

Recorded releases ran these very steps. Add new ones at the end, and change none.
"""

import contextlib
import io
import json
import pathlib
import shutil

import PIL.Image

import kubric_samples
from runsets.cli import main

_BUILD = "build renders --name scenes --workers 0"
_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def describe(scratch):
    """Returns each step's exit status, and the type at each path of keys in its output."""
    described = {}
    with contextlib.chdir(scratch):
        for name, command in _steps():
            status, printed = _run(command)
            types = {}
            _collect_types(printed, "$", types)
            keys = {path: " or ".join(sorted(names)) for path, names in types.items()}
            described[name] = {"exit status": status, "keys": keys}
    return described


def _steps():
    """Yields names and commands. Between them it changes the files that the commands work on."""
    renders = pathlib.Path("renders")
    for seed, name in enumerate(["changed", "kept", "moved", "removed", "renamed"]):
        _write_run(renders / name, seed)
    settings = "--split train=1 --assign test=kept --option layers=rgba,segmentation"
    yield "build, dry run", f"{_BUILD} {settings} --dry-run"
    yield "build", f"{_BUILD} {settings}"
    yield "build, nothing new", _BUILD
    yield "build, bad setting", f"{_BUILD} --layout none"
    yield "build, unknown flag", f"{_BUILD} --no-such-flag"

    _write_run(renders / "added", 5)
    PIL.Image.new("RGBA", (64, 64), "black").save(renders / "added/rgba_00000.png")
    _write_run(renders / "changed", 6)
    shutil.rmtree(renders / "removed")
    (renders / "renamed").rename(renders / "renamed_again")
    _write_run(renders / "bad", 7)
    (renders / "bad/rgba_00000.png").write_bytes(b"not a picture")
    yield "build, bad run", _BUILD
    changes = "--on-error skip --assign test=moved --exclude unused"
    yield "build, not confirmed", f"{_BUILD} {changes}"
    yield "build, run skipped", f"{_BUILD} {changes} --yes"
    yield "build, other features", f"{_BUILD} --option layers=rgba"

    yield "ls", "ls"
    yield "ls, unknown flag", "ls --no-such-flag"
    yield "info", "info scenes:2.0.0 --runs"
    yield "diff", "diff scenes:1.0.0 scenes:2.0.0"
    yield "diff, other features", "diff scenes:2.0.0 scenes:3.0.0"
    yield "copy", "copy scenes elsewhere"
    yield "report", "report scenes --workers 0 --examples 1"
    yield "show", "show scenes"
    yield "query", "query scenes FROM(SELECT(1))"
    yield "query, no such dataset", "query absent FROM(SELECT(1))"
    yield "card", "card scenes"
    yield "card, written", "card scenes --output card.md --license MIT"
    yield "verify", "verify scenes --deep --workers 0"
    for command in ("info", "report", "show", "card", "verify", "rm"):
        yield f"{command}, no such dataset", f"{command} absent"
    yield "diff, no such dataset", "diff absent scenes"
    yield "query", "query scenes SELECT(1)one"
    yield "query, bad SQL", "query scenes SELECT"
    yield "copy, no such dataset", "copy absent elsewhere"

    min(pathlib.Path("data/runset/scenes/3.0.0").glob("*.tfrecord-*")).unlink()
    yield "verify, damaged", "verify scenes --workers 0"
    yield "verify, repaired", "verify scenes --workers 0 --repair"
    yield "rm", "rm scenes:1.0.0"
    yield "gc", "gc --keep 1"
    yield "gc, bad setting", "gc --keep -1"
    yield "export", "export scenes shared --format parquet"
    yield "export, folder in use", "export scenes renders --format webdataset"


def _write_run(folder, seed):
    shutil.rmtree(folder, ignore_errors=True)
    run = kubric_samples.copy(folder, kubric_samples.ODD / "one_frame")
    with kubric_samples.editing(run) as document:
        document["metadata"]["seed"] = seed


def _run(command):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(io.StringIO()):
        status = main.run([*command.split(), "--data-dir", "data", "--json"])
    stdout.seek(0)
    return status, json.load(stdout)


def _collect_types(value, path, types):
    types.setdefault(path, set()).add(_TYPES[type(value)])
    if isinstance(value, dict):
        for key, item in value.items():
            _collect_types(item, f"{path}.{key}", types)
    elif isinstance(value, list):
        for item in value:
            _collect_types(item, f"{path}[]", types)
