"""Derived datasets: their content, their features, and what is done again when."""

import functools
import os
import shutil
import subprocess
import sys
import textwrap
import types

import numpy as np
import pytest

import runsets
from projects import statuses
from runsets import schema
from runsets.codecs import png
from runsets.edits.code.identity import identify
from view_checks import assert_reads_as_stock, assert_same, numbers, write_numbers


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def parent(data_dir):
    return write_numbers(data_dir, sizes=(3, 1, 2))


def derive(view, function, **options):
    view = runsets.open(view) if isinstance(view, str) else view
    return runsets.derive(
        view, function, **{"name": "out", "workers": 0, "progress": False} | options
    )


def by_number(name="out"):
    return sorted(runsets.open(name), key=lambda example: example["n"])


def built(result):
    return sorted(name for name, status in statuses(result).items() if status == "built")


def tokenize(example):
    return {"n": example["n"], "ids": np.array(list(example["text"].encode()), "int32")}


def test_fields_are_changed_added_renamed_and_dropped(parent):
    def change(example):
        example["deep"]["x"] *= 2
        return {"n": example["n"], "words": example["text"], "x": example["deep"]["x"], "new": 0.1}

    result = derive(parent, change, description="Doubled.")
    for found, old in zip(by_number(), by_number("numbers"), strict=True):
        expected = {"n": old["n"], "words": old["text"], "x": 2 * old["deep"]["x"]}
        assert_same(found, expected | {"new": np.float64(0.1), "origin": old["origin"]})
    assert result.splits == {"train": 4, "test": 2}
    assert runsets.open("out").description == "Doubled."
    assert_reads_as_stock(result.path)


def test_an_example_may_give_none_or_many(parent):
    def repeat(example):
        for copy in range(example["n"] % 3):
            yield {"n": example["n"], "copy": copy}

    derive(parent, repeat)
    found = [(e["n"], e["origin"]["run"], e["origin"]["key"]) for e in by_number()]
    assert found == [
        (1, "r0", "1"),
        (2, "r0", "2#0"),
        (2, "r0", "2#1"),
        (4, "r2", "0"),
        (5, "r2", "1#0"),
        (5, "r2", "1#1"),
    ]
    assert not derive(parent, repeat).published
    derive("out", lambda example: example if example["copy"] else None, name="second")
    assert [example["origin"]["key"] for example in by_number("second")] == ["2#1", "1#1"]


@pytest.mark.parametrize("layout", ["link", "pack"])
def test_only_a_new_run_is_processed_until_the_function_changes(data_dir, layout):
    parent, seen = write_numbers(data_dir, sizes=(3, 1, 2), layout=layout), []

    def logged(example):
        seen.append(int(example["n"]))
        return tokenize(example)

    assert built(derive(parent, logged)) == ["r0", "r1", "r2"]
    shutil.rmtree(data_dir / "derived_run")
    runsets.write("numbers", [parent[0] | {"n": 99, "text": "much longer"}], run="late")
    assert built(derive("numbers", logged)) == ["late"]
    assert sorted(seen) == [0, 1, 2, 3, 4, 5, 99]
    assert bytes(by_number()[-1]["ids"].tolist()) == b"much longer"
    assert len(built(derive("numbers", logged, version=2))) == 4
    assert len(built(derive("numbers", lambda example: {"other": 1}, version=2))) == 4


def test_the_views_selection_is_part_of_what_is_derived(parent):
    derive(parent, tokenize)
    result = derive(parent.filter(lambda n: n["n"] not in (1, 3), fields="n"), tokenize)
    assert statuses(result) == {"r0": "built", "r1": "removed", "r2": "reused"}
    assert sorted(numbers(runsets.open("out"))) == [0, 2, 4, 5]
    derive(runsets.concat([parent["n"], parent["n", :1]]), lambda n: {"n": n})
    assert sorted(numbers(runsets.open("out"))) == sorted([*range(6), parent["n", 0]])


def test_runs_of_one_name_in_two_parents_stay_apart(parent, data_dir):
    other = write_numbers(data_dir, "more", sizes=[1], start=50)
    result = derive(runsets.concat([parent, other]), tokenize)
    assert built(result) == ["more/r0", "numbers/r0", "r1", "r2"]


def test_features_that_differ_by_accident_are_widened_without_calling_again(parent):
    seen = []

    def accidental(example):
        n = int(example["n"])
        seen.append(n)
        return {
            "n": n,
            "names": ["x"] * (n == 4),
            "things": [{"size": 0.5}] * (n == 3),
            "total": sum([0.5] * (n > 3)),
            "pairs": np.ones((2, 1 + (n == 3) + 5 * (n > 50)), "int8"),
        }

    derive(parent, accidental)
    runsets.write("numbers", [parent[0] | {"n": 99}], run="late")
    result = derive("numbers", accidental)
    assert built(result) == ["late"] and sorted(seen) == [0, 1, 2, 3, 4, 5, 99]
    found = by_number()
    assert [e["pairs"].shape[1] for e in found] == [1, 1, 1, 2, 1, 1, 6]
    assert [e["total"] for e in found] == [0, 0, 0, 0, 0.5, 0.5, 0.5]
    assert [e["names"].tolist() for e in found[3:5]] == [[], ["x"]]
    assert [e["things"]["size"].tolist() for e in found[3:5]] == [[0.5], []]
    assert_reads_as_stock(result.path)


def test_a_late_run_can_widen_the_published_ones(parent):
    def grid(example):
        return {"n": example["n"], "grid": np.ones((1, 1 + (example["n"] > 50)))}

    derive(parent, grid)
    runsets.write("numbers", [parent[0] | {"n": 99}], run="late")
    assert built(derive("numbers", grid)) == ["late"]
    assert [e["grid"].shape[1] for e in by_number()] == [1] * 6 + [2]
    assert not derive("numbers", grid).published


def test_a_real_difference_between_runs_is_an_error(parent):
    with pytest.raises(runsets.BuildError, match=r"Run r1 does not match.*\n  x: found text"):
        derive(parent, lambda example: {"x": "three" if example["n"] == 3 else 1.5})


def test_some_features_can_be_declared(parent):
    def classify(example):
        return {"n": example["n"], "in": {"kind": ["even", "odd"][example["n"] % 2], "z": 1}}

    derive(parent, classify, features={"in": {"kind": schema.Label(["even", "odd"])}})
    assert [example["in"]["kind"] for example in by_number()] == [0, 1] * 3
    with pytest.raises(runsets.BuildError, match="kind: declared, but missing"):
        derive(parent, classify, features={"kind": np.int64})


def test_unchanged_images_are_copied_and_changed_ones_encoded(project, monkeypatch):
    project.add("0").build()
    encoded, encode = [], png.encode
    monkeypatch.setattr(png, "encode", lambda p: encoded.append(p.shape) or encode(p))

    def change(example):
        example["segmentations"] += 1
        return example | {"video": example["video"][:2, ::2], "rgb": example["video"]}

    old = runsets.open("scenes")
    new = runsets.open(derive(old, change).path)
    assert_same(new[0], change(old[0]))
    assert sorted(encoded) == [(32, 64, 3)] * 2 + [(64, 64, 1)] * 6
    assert new.features["rgb"] == old.features["video"]
    assert new.features["instances"] == old.features["instances"]


def test_a_failure_names_the_run_and_the_example(parent):
    def fragile(example):
        return {"x": 1 / (int(example["n"]) - 5)}

    with pytest.raises(runsets.BuildError, match="Run r2 failed: example 1: ZeroDivisionError"):
        derive(parent, fragile)
    result = derive(parent, fragile, on_error="skip")
    assert statuses(result) == {"r0": "reused", "r1": "reused", "r2": "failed"}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda example: 3, "gave .*3.*, expected a dict"),
        (lambda example: {"x": object()}, "x: found <object"),
        (lambda example: {"origin": {"run": "mine"}, "x": 1}, "origin: runsets keeps"),
        (lambda example: None, "No run gave any example"),
    ],
)
def test_a_result_that_cannot_be_stored_is_refused(parent, function, message):
    with pytest.raises(runsets.BuildError, match=message):
        derive(parent, function)


def test_no_other_dataset_is_overwritten(parent, data_dir):
    write_numbers(data_dir, "precious", sizes=[2])
    for name, message in (("numbers", "the parent"), ("precious", "not a derived dataset")):
        with pytest.raises(runsets.UsageError, match=message):
            derive(parent, tokenize, name=name)


def test_state_that_cannot_be_seen_needs_a_stated_version(parent):
    hidden = (n for n in range(100))

    def function(example):
        return {"x": next(hidden)}

    with pytest.raises(runsets.UsageError, match=r"\(generator\).*Pass version="):
        derive(parent, function)
    with pytest.raises(runsets.UsageError, match="cannot be sent to workers"):
        derive(parent, function, version=1, workers=1)
    assert derive(parent, function, version=1).published


def test_beam_derives_the_same_bytes(parent, tmp_path):
    local = derive(parent, tokenize)
    beam = derive(parent, tokenize, data_dir=tmp_path / "beam", runner="FnApiRunner", workers=1)
    assert len(built(beam)) == 3
    assert repr(runsets.open(beam.path)) == repr(runsets.open(local.path))


SCRIPT = """
import dataclasses, functools, re, sys
import numpy as np
import helpers, runsets

STOP, PATTERN = {"a", "b", "c", "d"}, re.compile("[0-9]")

@dataclasses.dataclass
class Scale:
    by: float
    def __call__(self, x):
        return x * self.by

@functools.cache
def table():
    return np.arange(3)

def function(example, scale=Scale(2.0)):
    digits = [w for w in PATTERN.findall(example["text"]) if w not in STOP | {"x", "y", "z"}]
    return {"n": helpers.shift(example["n"]), "x": scale(table()), "digits": digits}

result = runsets.derive(runsets.open("numbers"), function, name="out", workers=int(sys.argv[1]))
print(result.published)
"""


def test_a_scripts_function_is_the_same_in_every_process(parent, tmp_path):
    def run(workers, shift):
        (tmp_path / "helpers.py").write_text(f"def shift(n):\n    return n + {shift}\n")
        environment = os.environ | {"PYTHONHASHSEED": str(workers)}
        command = [sys.executable, "-B", tmp_path / "main.py", str(workers)]
        return subprocess.check_output(command, env=environment, text=True).strip()

    (tmp_path / "main.py").write_text(SCRIPT)
    assert [run(1, 10), run(0, 10), run(0, 200)] == ["True", "False", "True"]
    assert [by_number(name)[0]["n"] for name in ("out:1.0.0", "out")] == [10, 200]


GUARDED = """
import threading, time

LOCK, SEEN, SHIFT, UNUSED = threading.Lock(), {}, 10, time.time()

def shift(n):
    with LOCK:
        return SEEN.setdefault(int(n), n + SHIFT)

def function(example):
    return {"n": shift(example["n"])}
"""


def run_with_guarded_module(folder, *lines):
    """Runs a script beside a module that cannot be copied, since it holds a lock."""
    (folder / "guarded.py").write_text(GUARDED)
    start = [
        "import pathlib, guarded, runsets",
        "def derive(function, name='out', workers=1):",
        "    runsets.derive(runsets.open('numbers'), function, name=name, workers=workers)",
    ]
    (folder / "main.py").write_text("\n".join([*start, *lines]))
    command = [sys.executable, "-B", folder / "main.py"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    "lines",
    [
        ["derive(guarded.function)"],
        ["derive(lambda example: {'n': guarded.shift(example['n'])})"],
        ["derive(guarded.function, 'trial', workers=0)", "derive(guarded.function)"],
    ],
)
def test_workers_import_a_module_that_cannot_be_copied(parent, tmp_path, lines):
    done = run_with_guarded_module(tmp_path, *lines)
    assert done.returncode == 0, done.stderr
    assert [example["n"] for example in by_number()] == list(range(10, 16))


@pytest.mark.parametrize(
    "change",
    [
        "guarded.SHIFT = 20",
        "file = pathlib.Path(guarded.__file__); file.write_text(file.read_text() + 'SHIFT = 20')",
    ],
)
@pytest.mark.parametrize("function", ["guarded.function", "lambda example: {'n': guarded.SHIFT}"])
def test_workers_refuse_other_code_than_was_identified(parent, tmp_path, change, function):
    done = run_with_guarded_module(tmp_path, change, f"derive({function})")
    assert "imported from guarded is not what the function was identified with" in done.stderr
    assert "pass workers=0" in done.stderr
    assert [dataset.name for dataset in runsets.ls()] == ["numbers"]


SOURCE = """
    import functools
    import numpy as np
    LIMIT, TABLE, UNUSED = 5, np.arange(4), 1
    class Model:
        def __init__(self):
            self.weights = {"w": 0.25}
        @property
        def bias(self):
            return 17
    @functools.lru_cache
    def helper(x):
        return helper(x - 1) if x > 100 else x + 2
    def make(captured):
        model = Model()
        def function(example, default=3):
            '''Docstring.'''
            local = [helper(x) for x in TABLE if x < LIMIT]  # comment
            return np.sum(local) * captured + default + model.bias + 0.5
        return function
    function = functools.partial(make(7), default=8)
"""


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("+ 0.5", "+ 0.6", True),
        ("+ 0.5", "- 0.5", True),
        ("np.sum", "np.max", True),
        ("= 5,", "= 5.0,", True),
        ("arange(4)", "arange(4)[::-1]", True),
        ("x + 2", "x + 1", True),
        ("default=3", "default=4", True),
        ("default=8", "default=9", True),
        ("make(7)", "make(6)", True),
        ("0.25", "0.75", True),
        ("return 17", "return 18", True),
        ("arange(4), 1", "arange(4), 2", False),
        ("Docstring.", "Other words.", False),
        ("# comment", "\n\n", False),
        ("local", "renamed", False),
    ],
)
def test_a_function_is_its_code_and_all_that_it_uses(old, new, changes):
    def digest(source):
        namespace = {"__name__": "__main__"}
        exec(textwrap.dedent(source), namespace)
        identity = identify(namespace["function"])
        assert not identity.opaque
        return identity.digest

    assert old in SOURCE
    assert (digest(SOURCE.replace(old, new)) != digest(SOURCE)) == changes


@pytest.mark.parametrize("use", ["helpers.LIMIT", "getattr(helpers, name)", "vars(helpers)[name]"])
def test_a_module_of_the_users_is_part_of_the_function(use):
    helpers = types.ModuleType("helpers")
    helpers.__file__, helpers.LIMIT = "helpers.py", 1
    function = eval(f"lambda name: {use}", {"helpers": helpers})
    before = identify(function).digest
    helpers.LIMIT = 2
    assert identify(function).digest != before


def test_a_models_weights_are_part_of_the_function():
    import torch

    def digest(seed):
        torch.manual_seed(seed)
        identity = identify(functools.partial(tokenize, torch.nn.Linear(2, 2)))
        assert not identity.opaque
        return identity.digest

    assert digest(0) == digest(0) != digest(1)


def test_datasets_in_a_bucket_are_written_opened_by_url_and_derived(servers):
    data_dir = servers.url("gs")
    write_numbers(data_dir, sizes=(2, 1))
    parent = runsets.open(f"{data_dir}/runset/numbers/2.0.0")
    result = derive(parent, tokenize)
    assert result.path == f"{data_dir}/runset/out/1.0.0"
    assert numbers(runsets.open(result.path)) == numbers(parent) == [0, 1, 2]
