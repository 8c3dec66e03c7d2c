"""A program written against a release keeps working: its names, flags and JSON keys all exist."""

import ast
import copy
import json
import pathlib
import subprocess
import sys

import pytest

import runsets
import surface
from stored_data import RELEASES


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    return surface.describe(tmp_path_factory.mktemp("commands"))


@pytest.mark.parametrize("release", sorted(path.name for path in RELEASES.iterdir()))
def test_all_that_a_release_offered_is_still_there(current, release):
    released = json.loads((RELEASES / release / "surface.json").read_text())
    broken = surface.broken_promises(released, current)
    assert not broken, "\n".join([f"Programs written against {release} would break:", *broken])


def test_the_beam_transform_takes_the_settings_that_its_signature_does_not_name(tmp_path):
    settings = {
        "add": True,
        "kind": "kubric",
        "options": {"layers": "rgba"},
        "split": "train=1",
        "group_by": ".",
        "assign": {"test": "0"},
        "exclude": "1",
        "on_error": "skip",
        "layout": "pack",
        "file_format": "tfrecord",
        "seed": 1,
        "reset": True,
    }
    transform = runsets.BuildRunset(tmp_path, name="scenes", data_dir=tmp_path, **settings)
    assert transform.default_label() == "BuildRunset(scenes)"


def test_every_command_is_run_to_success_and_to_failure(current):
    outcomes = {
        (name.split(",")[0], step["exit status"] == 0) for name, step in current["json"].items()
    }
    commands = current["commands"].keys() - {"runsets"}
    assert outcomes == {(command, success) for command in commands for success in (True, False)}


@pytest.mark.parametrize(
    "place",
    [
        "python > runsets.build",
        "python > runsets.build > parameters > seed",
        "python > runsets.schema.Tensor > parameters > encoding",
        "python > runsets.View > members > select",
        "python > runsets.Folder > members > files",
        "python > runsets.Flag > members > frame",
        "builders > KubricRun",
        "kinds > kubric > options > layers",
        "commands > gc",
        "commands > build > parameters > --dry-run",
        "json > diff > keys > $.changed[].reason",
        "json > report > keys > $.flags[].kind",
        "json > info, no such dataset > keys > $.errors[]",
    ],
)
def test_a_removal_is_noticed(current, place):
    *parents, last = place.split(" > ")
    reduced = copy.deepcopy(current)
    holder = reduced
    for key in parents:
        holder = holder[key]
    del holder[last]
    assert surface.broken_promises(current, reduced) == [f"{' > '.join(parents)}: {last} is gone"]
    assert surface.broken_promises(reduced, current) == []


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda a, b=1, *, c=2, d=3: None, None),
        (lambda a=0, b=1, c=2: None, None),
        (lambda a, b=1, *, c=2, d: None, "required: d is now required"),
        (lambda a, b=5, *, c=2: None, "parameters > b > default: was 1, is now 5"),
        (lambda a, d=0, b=1, *, c=2: None, "parameters > b > position: was 1, is now 2"),
        (lambda a, *, b=1, c=2: None, "parameters > b: position is gone"),
        (lambda a, /, b=1, *, c=2: None, "parameters > a: keyword is gone"),
    ],
)
def test_a_signature_may_only_come_to_allow_more(function, complaint):
    released = surface.signature(lambda a, b=1, *, c=2: None)
    broken = surface.broken_promises(released, surface.signature(function))
    assert broken == ([complaint] if complaint else [])


def test_every_type_that_a_public_function_returns_is_exported():
    returned = surface.result_types()
    assert {runsets.Summary, runsets.ChangedRun, runsets.Origin, runsets.Panel} <= returned
    exported = list(surface.public_values().values())
    assert [cls for cls in returned if cls not in exported] == []


def test_no_submodule_shadows_an_exported_name():
    submodules = {path.stem for path in pathlib.Path(runsets.__file__).parent.iterdir()}
    stub = ast.parse(pathlib.Path(runsets.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom) and node.module]
    members = {alias.name for node in imports for alias in node.names}
    assert "build" in members and members & submodules == set()


def test_importing_the_package_loads_nothing_that_it_exports():
    code = "import runsets, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name for name in loaded if name.startswith("runsets.")}
    assert ours <= {"runsets.import_hook", "runsets.notebook"}
    assert not {"asyncio", "numpy", "tensorflow_datasets"}.intersection(loaded)
