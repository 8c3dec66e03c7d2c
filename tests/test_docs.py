"""The manual's examples run, its output is real, and its links lead somewhere.

Blocks tagged `python`, `bash` or `console run` run in page order, in a folder that holds only
dummy_data/ and scripts/examples/. What a `console run` block shows must be what its commands print,
and a `text output` block what the Python before it prints. `...` stands for any text.
"""

import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
import types

import pytest

from projects import DUMMY_DATA, ROOT

INDEX = ROOT / "docs" / "README.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|bash|console run|text output)\n(.*?)^```$", re.M | re.DOTALL)
# The folder in which the pages' output has the clone.
CLONE = "/tmp/runsets"


def page_name(page):
    return str(page.relative_to(ROOT))


def assert_shown(shown, printed):
    printed = re.sub(r"^Converting: .*\n", "", printed, flags=re.M).replace(os.getcwd(), CLONE)
    is_real = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
    assert is_real, f"The page shows:\n{shown}\nThe output is:\n{printed}"


def run_console(block):
    for entry in re.split(r"^\$ ", block, flags=re.M)[1:]:
        command, _, shown = entry.partition("\n")
        done = subprocess.run(
            ["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert_shown(shown, done.stdout)
        assert done.returncode == (1 if "error: " in shown else 0)


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=page_name)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    import tensorflow_datasets as tfds

    shutil.copytree(DUMMY_DATA, tmp_path / "dummy_data")
    shutil.copytree(ROOT / "scripts" / "examples", tmp_path / "scripts" / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tensorflow_datasets"))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    # TFDS read the variable when it was imported.
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", os.environ["TFDS_DATA_DIR"])
    script = types.ModuleType("__main__")
    for language, code in BLOCK.findall(page.read_text()):
        printed = capsys.readouterr().out
        if language == "bash":
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
        elif language == "console run":
            run_console(code)
        elif language == "text output":
            assert_shown(code, printed)
        else:
            exec(compile(code, page.name, "exec"), vars(script))


@pytest.mark.parametrize(
    "block", ["$ echo 8 built\n7 built\n", "$ echo warning >&2\n", "$ false\n"]
)
def test_output_that_is_not_real_is_noticed(block):
    with pytest.raises(AssertionError):
        run_console(block)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_and_the_index_list_every_page():
    readme, index = PAGES[0].read_text(), INDEX.read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [page.name for page in PAGES[1:] if f"({page.name})" not in index] == [INDEX.name]


def test_the_api_reference_is_current():
    script = "scripts/write_api_reference.py"
    is_current = runpy.run_path(ROOT / script)["page"]() == (ROOT / "docs" / "api.md").read_text()
    assert is_current, f"docs/api.md is stale. Remake it with `python {script}`."
