"""A browser for the report's tests. Each test also fails on a console error or any request."""

import pathlib

import pytest

import runsets
from report_samples import chromium


@pytest.fixture(scope="module")
def watched_page():
    """One page and its problems, for a whole module, since each new page starts a process."""
    with chromium() as browser:
        page, problems = browser.new_page(), []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append("a dialog"), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(("data:", "file:")) or problems.append(r.url))
        yield page, problems


@pytest.fixture
def visit(watched_page, tmp_path):
    page, problems = watched_page
    problems.clear()
    page.set_viewport_size({"width": 1280, "height": 720})

    def run(dataset, examples=1, **options):
        output = tmp_path / "report.html"
        done = runsets.report(dataset, output=output, examples=examples, workers=0, **options)
        page.goto(pathlib.Path(done.path).as_uri())
        return page

    yield run
    assert problems == []
