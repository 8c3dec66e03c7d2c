"""Whatever changes what a user's function gives is noticed, by `derive` and by `--map`."""

import importlib
import os
import subprocess
import sys
import sysconfig
import textwrap

import pytest

import runsets
from runsets.edits.code import names


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working directory, with a dataset `p` whose two runs have x = 1."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.chdir(tmp_path)
    for run in "ab":
        runsets.write("p", [{"x": 1, "run": run}], run=run)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__") or vars(module).get("__path__")):
            del sys.modules[name]


def save(path, text):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write(textwrap.dedent(text))


def derive(file="f.py", name="q", **options):
    function = names.load(names.absolute(f"{file}:f"))
    options = {"workers": 0, "progress": False} | options
    return runsets.derive(runsets.open("p"), function, name=name, **options)


def build(**options):
    options = {"workers": 0, "progress": False, "options": {"keep_origin": False}} | options
    return runsets.build("data/runset/p", name="q", data_dir="out", **options)


def ys(result):
    return [int(example["y"]) for example in runsets.open(result.path)]


def install(site, version, factor, *, from_folder=False):
    save(f"{site}/tool/__init__.py", f"def g(x): return x * {factor}")
    info = f"{site}/a_tool-1.dist-info"
    save(f"{info}/METADATA", f"Name: a-tool\nVersion: {version}\n")
    save(f"{info}/RECORD", f"tool/__init__.py,sha256={factor},1\n")
    if from_folder:
        save(f"{info}/direct_url.json", "{}")
    os.utime(site, ns=(factor, factor))
    sys.modules.pop("tool", None)
    importlib.invalidate_caches()


@pytest.mark.parametrize("place", ["ros-packages/mine", "lib/site-packages/mine"])
def test_code_that_no_package_installed_is_the_users_wherever_it_lies(place):
    for factor in (2, 3):
        save(f"{place}/f.py", f"def f(e): return {{'y': e['x'] * {factor}}}")
        assert ys(derive(f"{place}/f.py")) == [factor] * 2


FOLLOWED = {
    "member": "import h\ndef f(e): return {'y': h.g(1)}",
    "value": "from h import K\ndef f(e): return {'y': K}",
    "in the body": "def f(e):\n  import h\n  return {'y': h.g(1)}",
    "spelled out": "import importlib\ndef f(e): return {'y': importlib.import_module('h').g(1)}",
    "getattr": "import h\ndef f(e): return {'y': getattr(h, 'G'.lower())(1)}",
    "handed on": "import h\ndef use(m): return m.g(1)\ndef f(e): return {'y': use(h) + h.ZERO}",
    "its dict": "import h\ndef f(e): return {'y': h.__dict__['K'] + h.ZERO}",
    "namespace": "import n.h\ndef use(m): return m.h.K\ndef f(e): return {'y': use(n)}",
}


def save_helpers(factor):
    for path in ("h.py", "n/h.py"):
        save(path, f"K, ZERO = {factor}, 0\ndef g(x): return x * K")


@pytest.mark.parametrize("source", FOLLOWED.values(), ids=FOLLOWED)
@pytest.mark.parametrize("run", [derive, lambda: build(map="f.py:f")], ids=["derive", "map"])
def test_an_edited_neighbour_is_noticed_in_the_same_process_and_second(source, run):
    save("f.py", source)
    for factor in (2, 3):
        save_helpers(factor)
        assert ys(run()) == [factor] * 2
        assert not run().published


def test_an_edited_map_file_or_module_is_noticed_and_workers_run_it(folder):
    sys.path.append(str(folder))
    for name in ("f.py:f", "f:f"):
        for factor in (2, 3):
            save("f.py", f"def f(e): return {{'y': {factor}}}")
            assert ys(build(map=name, workers=1)) == [factor] * 2


def test_neighbours_of_one_name_in_two_folders_stay_apart():
    for factor in (2, 3):
        save(f"{factor}/f.py", FOLLOWED["member"])
        save(f"{factor}/h.py", f"def g(x): return {factor}")
    assert [ys(build(map=f"{factor}/f.py:f"))[0] for factor in (2, 3, 2)] == [2, 3, 2]


UNSEEN = {
    "globals": "from h import g\ndef f(e): return {'y': globals()['G'.lower()](1)}",
    "eval": "from h import g\ndef f(e): return {'y': eval('g(1)')}",
    "sys.modules": "import h, sys\ndef f(e): return {'y': sys.modules['h'].g(1)}",
    "import_module": "import h, importlib as i\nf = lambda e, n='h': {'y': i.import_module(n).K}",
    "im": "import h\nfrom importlib import import_module as im\ndef f(e): return {'y': im('h').K}",
}


@pytest.mark.parametrize("means", UNSEEN)
def test_code_that_is_looked_up_counts_as_changed_or_needs_a_version(means):
    save("f.py", UNSEEN[means])
    for factor in (2, 3):
        save_helpers(factor)
        result = derive()
        assert ys(result) == [factor] * 2 and f"uses {means}, behind" in result.warnings[0]
    assert not derive(version=1).warnings and not derive(version=1).published
    with pytest.raises(runsets.UsageError, match=f"uses {means}.*--code-version"):
        build(map="f.py:f")
    assert ys(build(map="f.py:f", code_version=1)) == [3, 3] and not build().published
    save_helpers(4)
    assert ys(build(code_version="2")) == [4, 4]


@pytest.mark.parametrize("source", ["import tool\ndef f(e):", "def f(e):\n  import tool"])
@pytest.mark.parametrize("run", [derive, lambda: build(map="f.py:f")], ids=["derive", "map"])
@pytest.mark.parametrize("from_folder", [False, True])
def test_another_version_of_a_package_counts(folder, source, run, from_folder):
    site = str(folder / "env" / "site-packages")
    sys.path.append(site)
    save("f.py", source + "\n  return {'y': tool.g(1)}")
    for factor in (2, 30):
        install(site, 1 if from_folder else factor, factor, from_folder=from_folder)
        assert ys(run()) == [factor] * 2
        assert not run().published


READING = {
    "open": "def f(e): return {'y': int(open('k.txt').read())}",
    "generator": "import pathlib\ndef f(e): yield {'y': int(pathlib.Path('k.txt').read_text())}",
    "cached": """
        import functools, numpy
        @functools.cache
        def k(): return int(numpy.loadtxt('k.txt'))
        def f(e): return {'y': k()}""",
}


@pytest.mark.parametrize(("how", "workers"), [*((how, 0) for how in READING), ("cached", 1)])
def test_derive_notices_a_file_that_the_function_was_seen_to_read(how, workers):
    save("f.py", READING[how])
    for factor in (2, 3):
        save("k.txt", str(factor))
        result = derive(workers=workers)
        assert ys(result) == [factor] * 2 and not derive().published
    assert all(run.reason.endswith("k.txt changed") for run in result.runs)
    save("k.txt", "4")
    assert ys(derive(name="other")) == [4, 4]  # The cache is not trusted either.


def test_files_that_the_function_writes_do_not_count():
    save(
        "f.py",
        """
        import tempfile
        def f(e):
            with open("log", "a") as log, tempfile.NamedTemporaryFile() as scratch:
                log.write(open(scratch.name).read() + ".")
            return {"y": len(open("log").read())}""",
    )
    assert ys(derive()) and ys(build(map="f.py:f"))
    assert not derive().published


def test_too_many_files_to_watch_count_as_changed(monkeypatch):
    monkeypatch.setattr("runsets.authoring.derive_inputs.MOST_FILES", 1)
    save("f.py", "def f(e): return {'y': int(open('k/' + e['run']).read())}")
    for factor in (2, 3):
        save("k/a", "1"), save("k/b", str(factor))
        result = derive()
        assert sorted(ys(result)) == [1, factor] and "depends=" in result.warnings[0]
    assert not derive(depends=["k"]).warnings and not derive(depends="k").published


def test_depends_names_what_is_read_unseen():
    save("f.py", "import subprocess as s\ndef f(e): return {'y': int(s.getoutput('cat k/k'))}")
    for factor in (2, 3):
        save("k/k", str(factor))
        assert ys(derive(depends=["k/k"])) == ys(build(map="f.py:f", depends="k")) == [factor] * 2
    os.rename("k", "moved")
    with pytest.raises(runsets.NotFoundError, match="/k does not exist"):
        build()
    assert not build(depends=["moved"]).published


def test_a_map_must_declare_the_files_that_it_reads():
    save("f.py", READING["open"]), save("k.txt", "2")
    with pytest.raises(runsets.UsageError, match=r"reads k\.txt.*--depends"):
        build(map="f.py:f", on_error="skip")  # It may keep the file's content for other runs.
    assert ys(build(map="f.py:f", depends="k.txt")) == [2, 2]
    save("k.txt", "3")
    result = build()
    assert ys(result) == [3, 3] and result.runs[0].reason == "the code or its inputs changed"


SEEKING = {
    "asking": """
        import os
        def f(e): return {'y': int(open('k/k').read()) if os.path.exists('k/k') else 1}""",
    "trying": """
        def f(e):
            try: return {'y': int(open('k/k').read())}
            except OSError: return {'y': 1}""",
}


@pytest.mark.parametrize("way", SEEKING)
def test_a_file_that_appears_later_counts(way):
    save("f.py", SEEKING[way]), os.mkdir("k")
    with pytest.raises(runsets.UsageError, match="--depends"):
        build(map="f.py:f")
    assert ys(derive()) == ys(build(map="f.py:f", depends="k")) == [1, 1]
    assert derive().published == (way == "asking")
    save("k/k", "2")
    assert ys(derive()) == ys(build()) == [2, 2]


def test_depends_adds_to_the_inherited_files():
    save("f.py", "import subprocess as s\ndef f(e): return {'y': int(s.getoutput('cat a'))}")
    save("a", "1"), save("b", "")
    build(map="f.py:f", depends="a"), build(depends="b"), save("a", "2")
    assert ys(build()) == [2, 2]
    build(depends=["", "b"]), save("a", "3")
    assert not build().published


def test_a_module_from_a_folder_that_the_function_adds_is_not_trusted():
    save("lib/late_helper.py", "K = 1")
    save(
        "f.py",
        """
        import sys
        def f(e):
            sys.path.insert(0, "lib")
            import late_helper
            return {"y": late_helper.K}""",
    )
    with pytest.raises(runsets.UsageError, match=r"uses sys\.path.*--code-version"):
        build(map="f.py:f")
    assert "sys.path" in derive().warnings[0]


@pytest.mark.parametrize("call", ["os.getenv('FACTOR', '1')", "setting('FACTOR')"])
def test_an_environment_variable_that_is_named_counts(monkeypatch, call):
    helper = "import os\ndef setting(name): return os.getenv(name, '1')"
    save("f.py", f"{helper}\ndef f(e): return {{'y': int({call})}}")
    assert ys(derive()) == [1, 1]
    monkeypatch.setenv("FACTOR", "2")
    assert ys(derive()) == [2, 2]


EXTENSION = """
#include <Python.h>
static PyObject *k(PyObject *self, PyObject *none) { return PyLong_FromLong(K); }
static PyMethodDef methods[] = {{"k", k, METH_NOARGS}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""


def test_a_rebuilt_c_extension_of_the_project_counts():
    save("fast.c", EXTENSION)
    script = """
        import runsets
        from fast import k
        runsets.derive(runsets.open("p"), lambda e: {"y": k()}, name="q", workers=0)"""
    save("main.py", script)
    compiler = ["cc", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-ofast.so"]
    for factor in (2, 3):
        try:
            subprocess.run([*compiler, f"-DK={factor}", "fast.c"], check=True)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs a C compiler and Python's headers")
        subprocess.run([sys.executable, "main.py"], check=True)
        assert runsets.open("q")[0]["y"] == factor


def test_a_derived_dataset_names_its_parent_and_says_when_that_has_moved_on():
    def cli(*arguments):
        command = [sys.executable, "-m", "runsets", *arguments]
        return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)

    save("f.py", "def f(e): return {'y': 1}")
    derive()
    runsets.derive(runsets.open("q"), dict, name="r", workers=0)
    assert runsets.info("q").parents == ("runset/p:2.0.0",)
    assert "derived from  runset/p:2.0.0" in cli("info", "q")
    runsets.annotate("p", description="The same runs.")
    assert "is up to date" in cli("build", "--name", "q")
    runsets.build(name="p", exclude="b")
    for name in "qr":
        output = cli("build", "--name", name, "--reset")
        assert "p:2.0.0 has moved on to runset/p:4.0.0" in output and "is up to date" not in output
    assert ys(derive()) == [1] and not runsets.build(name="q").behind
    runsets.rm("p", yes=True)
    assert "is no longer at" in runsets.build(name="q").behind[0]
